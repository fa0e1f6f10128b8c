//! `weir pause`, `weir resume` and `weir skip`.

use std::time::SystemTime;

use serde_json::{Value, json};
use weir_test_support::rdkafka::admin::AdminOptions;
use weir_test_support::{Instance, Record, wait_until};

use crate::app::{App, COUNT, await_halt, block_on, key, numbered, query, stop};
use crate::offsets::at;

/// Fails at `checked`, behind a repartition, on a record whose `n` is text.
const STRICT: &str = "
nodes:
  events: { stream: IN }
  moved: { from: events, repartition: {} }
  checked: { from: moved, select: { n: value.n * 1 }, on_error: fail, to: OUT }";

fn bad(text: &str) -> Record {
    Record::new("k0", json!({ "n": text }).to_string()).on_partition(0)
}

fn await_phase(instance: &Instance, phase: &str) {
    wait_until(&format!("every task to be {phase}"), || {
        let status = query(instance, "/v1/status");
        let tasks = status["tasks"].as_array().unwrap();
        !tasks.is_empty() && tasks.iter().all(|task| task["phase"] == phase)
    });
}

fn commands(listing: &Value) -> Vec<&str> {
    let interventions = listing["interventions"].as_array().unwrap();
    interventions.iter().rev().map(|it| it["command"].as_str().unwrap()).collect()
}

#[test]
fn a_pause_holds_through_a_swap_and_a_restart_and_loses_nothing() {
    let app = App::new(4, COUNT);
    app.weir("pause", &[]).failed(2, "has no deployment");
    let [first, second] = app.start_all(["a", "b"]);
    let mut at_pause = Vec::new();
    let offsets = || app.broker.committed_offsets(&app.name, &app.input);
    let sent = app.under_load(|| {
        app.await_progress();
        let said = app.weir("pause", &["-m", "wrong rates"]).succeeded().output;
        assert!(said.contains("2 instances"), "{said}");
        at_pause = offsets();
        await_phase(&first, "paused");
        app.deploy(&format!("commit_interval: 50ms{COUNT}"), &[]).succeeded();
        drop([first, second]);
    });
    let processed = at_pause.iter().flatten().sum::<i64>() as usize;
    assert!(0 < processed && processed < sent, "{processed} of {sent}");

    let third = app.launch("c").start();
    await_phase(&third, "paused");
    let results = app.broker.read_committed(&app.output);
    assert_eq!((offsets(), results.len()), (at_pause, processed));
    let last = results.last().unwrap();
    let path = format!("/v1/stores/counts/keys/{}", last.key_text());
    let same_key = results.iter().filter(|it| it.key == last.key);
    assert_eq!(query(&third, &path)["value"], same_key.count());
    let listed = app.weir("deployments", &[]).succeeded().output;
    assert!(listed.contains(": wrong rates\n") && listed.contains("is paused"), "{listed}");

    app.weir("resume", &[]).succeeded();
    app.assert_counted(sent);
    assert_eq!(commands(&query(&third, "/v1/deployments")), ["pause", "resume"]);
}

#[test]
fn a_paused_application_takes_no_deployment_that_must_drain() {
    let app = App::new(2, STRICT);
    let _instance = app.start();
    let direct = STRICT.replace("repartition: {}", "filter: { expr: value.n >= 0 }");
    app.weir("pause", &[]).succeeded();
    app.send(0..10);
    app.deploy(&direct, &[]).failed(1, "`weir resume` first");
    assert!(app.broker.read_committed(&app.output).is_empty());
    app.weir("resume", &[]).succeeded();
    app.deploy(&direct, &[]).succeeded();
    assert!(app.numbers(10).into_iter().eq(0..10));
}

#[test]
fn a_skip_passes_one_record_and_sends_it_to_the_dead_letters_once() {
    let app = App::new(3, &format!("on_error: {{ dead_letter: OTHER }}{STRICT}"));
    let mut instance = app.start();
    app.weir("skip", &[]).failed(1, "no task has halted");
    let good = |n| Record { key: Some(key(0).into()), ..numbered(n) }.on_partition(0);
    app.send_to(&app.input, [good(0), bad("one"), good(1), bad("two"), good(2)]);

    await_halt(&mut instance, "offset 1");
    let said = app.weir("skip", &[]).succeeded().output;
    assert_eq!(said, "Skipped partition 0, offset 1, which failed at `checked`.\n");
    await_halt(&mut instance, "offset 3");
    stop(instance);
    assert_eq!(app.numbers(2), [0, 1]);

    // The order needs no instance, and waits for one.
    app.weir("skip", &[]).succeeded();
    app.weir("skip", &[]).failed(1, "no task has halted");
    let _instance = app.launch("b").start();
    assert_eq!(app.numbers(3), [0, 1, 2]);
    let letters = app.broker.read_committed(&app.other);
    let letters = letters.iter().map(|it| (it.json(), it.header_text("weir.error.offset")));
    let expected = [(json!({ "n": "one" }), Some("1")), (json!({ "n": "two" }), Some("3"))];
    assert_eq!(letters.collect::<Vec<_>>(), expected);
    assert_eq!(commands(&app.deployments()), ["skip", "skip"]);
}

#[test]
fn a_halt_outlasts_an_instance_that_never_reached_the_record() {
    let app = App::new(1, STRICT);
    let mut instance = app.start();
    app.send_to(&app.input, [bad("one")]);
    await_halt(&mut instance, "offset 0");
    // A paused task opens and commits, and reads nothing.
    app.weir("pause", &[]).succeeded();
    stop(instance);
    let next = app.launch("b").start();
    await_phase(&next, "paused");
    stop(next);
    let said = app.weir("skip", &[]).succeeded().output;
    assert_eq!(said, "Skipped partition 0, offset 0, which failed at `checked`.\n");
}

#[test]
fn a_halt_is_forgotten_when_a_restart_has_removed_its_cause() {
    // In a stream the task passes the record. In a global table it has nothing to read.
    for source in ["stream", "global"] {
        let body = format!(
            "
max_clock_skew: ${{SKEW}}
nodes:
  events: {{ stream: IN, to: OUT }}
  timed: {{ {source}: OTHER, timestamp: {{ field: at }} }}"
        );
        let app = App::new(1, &body);
        let is_recorded = || {
            let last = app.broker.read_committed(&app.internal("tasks")).pop();
            last.is_some_and(|it| {
                it.header_text("weir.owner").unwrap().contains(r#""halted":true"#)
            })
        };
        let now_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        let in_two_hours = json!({ "at": now_ms + 2 * 3_600_000 });
        app.send_to(&app.other, [Record::new("k0", in_two_hours.to_string())]);
        let instance = app.launch("a").env("SKEW", "1h").start();
        wait_until("the halt to be committed", is_recorded);
        stop(instance);
        let instance = app.launch("a").env("SKEW", "3h").start();
        wait_until(&format!("the halt in a {source} to be forgotten"), || !is_recorded());
        assert_eq!(query(&instance, "/v1/deployments")["current"], 1);
    }
}

#[test]
fn a_record_that_is_skipped_in_a_global_table_stays_so_at_each_load() {
    let body = "
nodes:
  events: { stream: IN }
  names: { global: OTHER, timestamp: { field: at } }
  named: { from: events, join: { with: names, using: { expr: right } }, to: OUT }";
    let app = App::new(2, body);
    let name = |at: Value, n| Record::new("k0", json!({ "at": at, "n": n }).to_string());
    let names =
        [name(json!("never"), 1), name(json!("soon"), 2), name(json!(1_700_000_000_000_i64), 3)];
    app.send_to(&app.other, names.map(|record| record.on_partition(1)));
    app.send(0..1);
    let mut instance = app.launch("a").start();
    for offset in [0, 1] {
        await_halt(&mut instance, &format!("offset {offset}"));
        let said = app.weir("skip", &[]).succeeded().output;
        assert_eq!(
            said,
            format!("Skipped partition 1, offset {offset}, which failed at `names`.\n")
        );
    }
    assert_eq!(app.numbers(1), [3]);
    stop(instance);

    let fresh = app.launch("b").start();
    app.send(0..1);
    assert_eq!(app.numbers(2), [3, 3]);
    let log = stop(fresh);
    assert!(!log.contains("halted"), "{log}");
}

#[test]
fn a_halt_that_no_record_has_caused_cannot_be_skipped() {
    let app = App::new(1, COUNT);
    app.send(0..5);
    let instance = app.start();
    app.assert_counted(5);
    stop(instance);
    app.send(5..10);
    block_on(app.admin().delete_records(&at(&app.input, 8), &AdminOptions::new())).unwrap();
    let mut instance = app.launch("a").start();
    await_halt(&mut instance, &app.input);
    app.weir("skip", &[]).failed(1, "the halt of task 0");
    assert!(commands(&app.deployments()).is_empty());
}
