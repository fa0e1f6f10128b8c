//! Queries while an owner is frozen, and values that an earlier plugin wrote.

use std::fs;

use serde_json::json;
use weir_test_support::{Record, plugin, wait_until};

use super::{assert_refused, await_spread, end_of, list, pages};
use crate::app::{App, COUNT, KEYS, key, query, ready, stop};

#[test]
fn through_a_failover_only_standbys_answer_and_only_when_allowed() {
    let app = App::new(2, &format!("standbys: 1{COUNT}"));
    let [survivor, mut frozen] = ["a", "b"].map(|name| app.launch(name).start());
    await_spread(&[&survivor, &frozen]);
    app.send(0..KEYS);
    let seen = end_of(&app, &app.input);
    query(&survivor, &format!("/v1/stores/counts/keys?min_position={seen}"));
    let paths = (0..KEYS).map(|number| format!("/v1/stores/counts/keys/{}", key(number)));
    let path = { paths }.find(|path| query(&survivor, path)["host"] == frozen.address()).unwrap();
    let standbys = json!([survivor.address()]);
    wait_until("a standby", || query(&survivor, &format!("{path}/owner"))["standbys"] == standbys);
    assert_eq!(query(&survivor, &format!("{path}?stale=true"))["value"], 1);
    wait_until("the standbys to catch up", || {
        let status = query(&survivor, "/v1/status");
        list(&status["tasks"]).iter().all(|task| task["standbys"][0]["lag"] == 0)
    });

    frozen.signal(libc::SIGSTOP);
    // It waits for the standby to have the row, so from here on that must always be there.
    query(&survivor, &format!("{path}?stale=true&min_position={seen}"));
    let mut stale_answers = 0;
    std::thread::scope(|scope| {
        let whole = scope.spawn(|| pages(&[&survivor], "/v1/stores/counts/keys?limit=100"));
        let fresh = scope.spawn(|| query(&survivor, &path));
        wait_until("the survivor to take over", || {
            let (row, page) = (
                survivor.get(&format!("{path}?stale=true")),
                survivor.get("/v1/stores/counts/keys?stale=true"),
            );
            assert_eq!((row.status, page.status), (200, 200), "{row:?} {page:?}");
            let row = row.json();
            assert_eq!((&row["value"], list(&page.json()["items"]).len()), (&json!(1), KEYS));
            assert_eq!(row["stale"] == true, row["lag_ms"].is_u64(), "{row}");
            stale_answers += usize::from(row["stale"] == true);
            row["stale"] == false
        });
        assert_eq!(whole.join().unwrap().len(), KEYS);
        let fresh = fresh.join().unwrap();
        assert_eq!((&fresh["stale"], &fresh["host"]), (&json!(false), &json!(survivor.address())));
    });
    assert!(stale_answers > 0);

    app.send(KEYS..2 * KEYS);
    app.assert_counted(2 * KEYS);
    frozen.signal(libc::SIGCONT);
    assert_eq!(query(&frozen, &path)["value"], 2);
}

#[test]
fn a_position_that_is_not_reached_is_refused_and_never_guessed() {
    let app = App::new(1, COUNT);
    let instance = app.start();
    app.send(0..1);
    let at = |offset| format!("/v1/stores/counts/keys/k0?min_position={}:0:{offset}", app.input);
    assert_eq!(query(&instance, &at(0))["position"], format!("{}:0:0", app.input));
    assert_refused(&instance, &at(1), 503, "behind");
}

#[test]
fn rows_of_an_earlier_state_version_are_migrated_for_the_reader() {
    let plugins = format!("plugins: {{ suite: {{ path: {:?} }} }}", plugin("suite-rust"));
    let nodes = "nodes:
  events: { stream: IN }
  means: { from: events, aggregate: suite.old_tally }";
    let app = App::new(1, &format!("{plugins}\n{nodes}"));
    let launch = app.launch("a");
    let instance = ready(launch.start());
    app.send_to(&app.input, [Record::new("a", "5"), Record::new("a", "2")]);
    let path = format!("/v1/stores/means/keys/a?min_position={}", end_of(&app, &app.input));
    assert_eq!(query(&instance, &path)["value"], json!([7, 2]));
    stop(instance);

    fs::write(app.file(), fs::read_to_string(app.file()).unwrap().replace("old_tally", "tally"))
        .unwrap();
    let instance = ready(launch.start());
    wait_until("the new code", || query(&instance, &path)["value"] == "7/2");
    assert_eq!(query(&instance, "/v1/stores/means/keys")["items"][0]["value"], "7/2");
}
