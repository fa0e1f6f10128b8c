//! Deployments that must change nothing.

use std::fs;

use weir_test_support::{Process, plugin, wait_until};

use super::{Ended, app_with, padded, tagging, topics_of};
use crate::app::{KEYS, query, ready, stop};

#[test]
fn a_bad_deployment_changes_nothing() {
    let app = app_with(2, &["probe", "ledger"], &tagging("good"));
    let instance = app.start();
    let probe = fs::read(plugin("probe")).unwrap();
    fs::write(app.beside("cut.wasm"), &probe[..probe.len() / 2]).unwrap();
    fs::write(app.beside("foreign.wasm"), b"\0asm\x0d\0\x01\0").unwrap();
    let (topics, uploads) = (topics_of(app.broker, &app), app.uploads());
    let bad = tagging("bad");
    let sent = app.under_load(|| {
        for (from, to, cause) in [
            ("probe.wasm", "cut.wasm", "is truncated"),
            ("probe.wasm", "foreign.wasm", "not a weir plugin"),
            ("probe.tag", "probe.gone", "gone"),
            ("map_values: probe.tag", "filter: probe.tag", "filter"),
            ("probe.wasm, ", "probe.wasm, limits: { memory: 1MiB }, ", "memory"),
            ("stream: IN", "stream: [IN, no-such-topic]", "`no-such-topic` does not exist"),
            ("  counts:", "  renamed:", "refused"),
            ("count: {}", "count: {}, window: { tumbling: 1m, grace: 0s }", "--discard-state"),
        ] {
            app.deploy(&bad.replace(from, to), &[]).failed(2, cause);
        }
        let unsettled = bad
            .replace("probe.wasm", "ledger.wasm")
            .replace("map_values: probe.tag", "map: probe.stamp");
        app.deploy(&unsettled, &[]).failed(2, "release");
        let plan = app.deploy(&bad, &["--dry-run"]).succeeded().output;
        assert!(
            plan.contains("Deployment 2 replaces 1") && plan.contains("kept       counts"),
            "{plan}"
        );

        // Only the instance can know that it lacks a variable.
        let refused =
            Ended::of(app.deploying(&tagging("'${ONLY_HERE}'"), &[]).env("ONLY_HERE", "x"));
        refused.failed(1, "the variable `ONLY_HERE` is not set");
        app.roll_back(&[]).failed(2, "no earlier deployment");
    });
    app.assert_counted(sent);
    assert!(app.tags(sent).iter().all(|tag| tag == "good"));
    assert_eq!(app.deployments()["current"], 1);
    assert_eq!((topics_of(app.broker, &app), app.uploads()), (topics, uploads));
    assert!(!stop(instance).contains("switched"));
}

#[test]
fn an_instance_that_is_not_ready_in_time_holds_everyone_back() {
    let app = app_with(2, &["probe"], &tagging("first"));
    // The frozen instance must still count as alive when the deadline comes.
    let patient =
        |file| fs::write(&file, fs::read_to_string(&file).unwrap().replace(": 4s", ": 1m"));
    patient(app.file()).unwrap();
    let [_awake, mut frozen] = app.start_all(["a", "b"]);
    frozen.signal(libc::SIGSTOP);
    app.deploy(&tagging("late"), &["--timeout", "1s"]).failed(1, "was not ready within 1s");

    // A command that dies after proposing leaves the rest to the instances.
    let mut killed = Process::spawn(&mut app.deploying(&tagging("orphan"), &[]));
    wait_until("the proposal", || app.deployments()["deployments"][0]["state"] == "proposed");
    killed.kill();
    frozen.signal(libc::SIGCONT);
    wait_until("both to switch", || {
        let status = query(&frozen, "/v1/status");
        status["instances"].as_array().unwrap().iter().all(|it| it["deployment"]["number"] == 2)
    });
    app.send(0..KEYS);
    assert!(app.tags(KEYS).iter().all(|tag| tag == "orphan"));
}

#[test]
fn the_chunks_of_a_killed_command_are_collected() {
    // Small chunks make for a long upload.
    let small = format!("topics: {{ config: {{ max.message.bytes: 2000 }} }}{}", tagging("first"));
    let app = app_with(1, &["probe"], &small);
    let _instance = app.start();
    let kept = app.uploads();
    fs::write(app.beside("probe.wasm"), padded("probe", 8 << 20)).unwrap();
    let mut killed = Process::spawn(&mut app.deploying(&small, &["--timeout", "2s"]));
    wait_until("the first chunks", || app.uploads() != kept);
    killed.kill();
    app.await_messages("swept", 1);
    assert_eq!((app.uploads(), &app.deployments()["current"]), (kept, &1.into()));
}

#[test]
fn a_partitioner_must_leave_stored_keys_where_they_are() {
    let placing = |shift| {
        format!(
            "
plugins: {{ versions: {{ path: versions.wasm, settings: {{ shift: {shift} }} }} }}
nodes:
  events: {{ stream: IN, partitioner: versions.by_length }}
  counts: {{ from: events, count: {{}}, emit: every, to: OUT }}"
        )
    };
    let app = app_with(2, &["versions"], &placing(0));
    let _instance = ready(app.launch("a").start());
    let placed = (0..KEYS).map(crate::app::numbered).map(|record| {
        let partition = record.key_text().len() as i32 % 2;
        record.on_partition(partition)
    });
    app.send_to(&app.input, placed);
    app.assert_counted(KEYS);
    app.deploy(&placing(1), &[]).failed(1, "the new partitioner puts it in partition");
    app.deploy(&placing(2), &[]).succeeded();
}
