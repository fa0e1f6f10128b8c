//! Queries while an owner is frozen or halted, and values that an earlier plugin wrote.

use std::fs;
use std::process::Command;

use serde_json::json;
use weir_test_support::{Record, plugin, wait_for, wait_until, weir_binary};

use super::{await_spread, end_of, list, outcome, pages, weir};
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

    let own = 1 - query(&survivor, &path)["partition"].as_u64().unwrap();
    let beyond =
        format!("/v1/stores/counts/keys?partition={own}&min_position={}:{own}:{KEYS}", app.input);

    frozen.signal(libc::SIGSTOP);
    // It waits for the standby to have the row, so from here on that must always be there.
    query(&survivor, &format!("{path}?stale=true&min_position={seen}"));
    let mut stale_answers = 0;
    std::thread::scope(|scope| {
        let whole = scope.spawn(|| pages(&[&survivor], "/v1/stores/counts/keys?limit=100"));
        let fresh = scope.spawn(|| query(&survivor, &path));
        // Its long wait is here so that it overlaps with the others.
        scope.spawn(|| {
            wait_until("a position that never comes to be refused", || {
                let answer = survivor.get(&beyond);
                assert_eq!(answer.status, 503, "{answer:?}");
                answer.json()["error"]["code"] == "behind"
            });
        });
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
fn a_halted_task_still_answers_and_tells_why_without_its_secret() {
    let plugins = "plugins:\n  probe:\n    path: PROBE\n    settings:\n      tag: ${SECRET}";
    let nodes = "nodes:
  events: { stream: IN }
  counts: { from: events, aggregate: probe.count_behaved }";
    let app = App::new(1, &format!("{plugins}\n{nodes}"));
    // The plugin's error happens to quote it.
    let secret = "asked to fail";
    let mut deploy = Command::new(weir_binary());
    deploy.arg("deploy").arg(app.file()).env("KAFKA_BOOTSTRAP", app.broker.bootstrap());
    let (code, report) = outcome(deploy.env("SECRET", secret));
    assert_eq!(code, 0, "{report}");
    let instance = ready(app.launch("a").env("SECRET", secret).start());
    app.send_to(&app.input, ["1", r#"{"do":"error"}"#, "2"].map(|value| Record::new("k", value)));

    let at = |offset| format!("/v1/stores/counts/keys/k?min_position={}:0:{offset}", app.input);
    assert_eq!(query(&instance, &at(0))["position"], format!("{}:0:0", app.input));
    let task = wait_for("the halt", || {
        Some(query(&instance, "/v1/status")["tasks"][0].take()).filter(|it| it["phase"] == "halted")
    });
    assert!(task["lag"] == 2 && task["error"].as_str().unwrap().contains("${SECRET}"), "{task}");
    let (_, printed) = outcome(&mut weir(instance.address(), &["status"]));
    assert!(printed.contains("Task 0 has halted") && !(printed + &instance.log()).contains(secret));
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
