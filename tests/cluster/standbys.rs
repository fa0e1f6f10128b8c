//! Warm copies of state, and their promotion.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use serde_json::json;
use weir::store::{KeyRange, MemoryStore, Store};
use weir::{Application, RunOptions};
use weir_test_support::{Instance, Record, wait_until};

use crate::app::{App, COUNT, KEYS, count_of, key, numbered, query, restores, stop, under_load};
use crate::scaling::{await_spread, status, tasks};

/// Waits until it keeps that many standbys that have caught up, and returns its log's length.
fn await_standbys(instance: &Instance, count: usize) -> usize {
    wait_until("the standbys to catch up", || {
        let (tasks, id) = status(instance);
        let standbys = tasks.iter().flat_map(|it| it["standbys"].as_array().into_iter().flatten());
        standbys.filter(|it| it["instance"] == id && it["lag"].is_u64()).count() == count
    });
    instance.log().len()
}

/// A memory store that starts past offset 0 can only be one that was already open.
#[track_caller]
fn assert_promoted(log: &str) {
    for store in ["counts", "fleeting"] {
        assert!(restores(log, store).iter().all(|restore| restore.from > 0), "{store}: {log}");
    }
}

#[test]
fn a_standby_answers_through_a_failover_and_takes_over_with_its_open_stores() {
    let fleeting = "fleeting: { from: events, count: {}, store: { kind: memory } }";
    let app = App::new(2, &format!("standbys: 1{COUNT}\n  {fleeting}"));
    app.send(0..KEYS);
    let first = app.start();
    app.assert_counted(KEYS);
    let sent = under_load(app.broker, &app.input, KEYS, numbered, || {
        let second = app.launch("b").start();
        await_spread([(&first, 1), (&second, 1)]);
        await_standbys(&second, 1);
        // The former owner is the standby of the task that it gave up.
        let before = await_standbys(&first, 1);
        stop(second);
        await_spread([(&first, 2)]);
        assert_promoted(&first.log()[before..]);

        let mut victim = app.launch("b").start();
        await_spread([(&first, 1), (&victim, 1)]);
        let before = await_standbys(&first, 1);
        victim.kill();
        let mut stale = Vec::new();
        wait_until("every key to have an owner again", || {
            let answers = (0..KEYS).map(|k| {
                let answer = first.get(&format!("/v1/stores/fleeting/keys/{}?stale=true", key(k)));
                assert_eq!(answer.status, 200, "{}", answer.body);
                answer.json()
            });
            let earlier = stale.len();
            stale.extend(answers.filter(|answer| answer["stale"] == true));
            stale.len() == earlier && tasks(&first).len() == 2
        });
        assert!(!stale.is_empty() && stale.iter().all(|it| !it["lag"].is_null()), "{stale:?}");
        assert_promoted(&first.log()[before..]);
    });
    app.assert_counted(sent);
    for number in 0..KEYS {
        let answer = query(&first, &format!("/v1/stores/fleeting/keys/{}", key(number)));
        assert_eq!(answer["value"], json!(count_of(number, sent)));
    }
}

#[test]
fn standbys_let_windows_expire_as_the_owner_does_also_in_a_custom_store() {
    const HOUR: i64 = 3_600_000;
    let body = "standbys: 2
nodes:
  events: { stream: IN }
  hourly: { from: events, count: {}, window: { tumbling: 1h, grace: 0s, retention: 2h }, to: OUT }";
    let app = App::new(1, body);
    let text = fs::read_to_string(app.file()).unwrap();
    fs::write(app.file(), text.replace("${KAFKA_BOOTSTRAP}", app.broker.bootstrap())).unwrap();
    let mut owner = app.start();
    let standby = app.launch("b").start();
    let (custom, ended) = (Arc::new(MemoryStore::default()), Arc::<AtomicBool>::default());
    let store: Arc<dyn Store> = custom.clone();
    let options = RunOptions::default()
        .state_dir(app.state_dir("c"))
        .stores(move |_: &Path| Ok(Arc::clone(&store)))
        .stop_when(Arc::clone(&ended));
    let application = Application::load(&app.file()).unwrap();
    let library = thread::spawn(move || application.run(options));
    // A windowed store's keys start with the window's end.
    let has_keys_before = |time: i64| {
        let (end, mut found) = (time.to_be_bytes(), false);
        let range = KeyRange { end: Some(&end), ..KeyRange::default() };
        let mut note = |_: &[u8], _: &[u8]| {
            found = true;
            ControlFlow::Break(())
        };
        custom.scan("hourly", range, &mut note).map(|()| found).unwrap()
    };

    for hour in 1..=6 {
        app.send_to(&app.input, [Record::new("k", "{}").at(hour * HOUR)]);
        app.broker.wait_for_records(&app.output, hour as usize);
        wait_until("the custom store to have a window", || has_keys_before(9 * HOUR));
    }
    wait_until("the custom store to lose the first window", || !has_keys_before(2 * HOUR + 1));
    ended.store(true, Ordering::Relaxed);
    library.join().unwrap().unwrap();

    let path = "/v1/stores/hourly/keys/k/windows";
    let windows = query(&owner, path)["items"].clone();
    assert!((2..6).contains(&windows.as_array().unwrap().len()), "{windows}");
    await_standbys(&standby, 1);
    owner.kill();
    wait_until("the standby to have the owner's windows", || {
        standby.get(&format!("{path}?stale=true")).json()["items"] == windows
    });
}
