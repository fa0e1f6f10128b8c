//! Whenever tasks switch, results are those of tasks that never did.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::code::Code;
use super::fleet::Fleet;

/// `NAME` is a node that gets renamed.
const PIPELINES: [&str; 9] = [
    "NAME: { from: a, aggregate: p.sum, window: { hopping: 20ms, advance: 10ms, grace: 5ms }, emit: final, to: out }",
    "NAME: { from: a, aggregate: p.sum, window: { session: 6ms, grace: 5ms }, to: out }",
    "NAME: { from: a, aggregate: p.sum, window: { sliding: 10ms, grace: 5ms }, to: out }",
    "NAME: { from: a, aggregate: p.sum, store: { ttl: 15ms }, emit: { at_most_every: 7ms }, to: out }",
    "NAME: { from: a, join: { with: b, type: outer, within: 5ms, grace: 3ms }, to: out }",
    "NAME: { from: a, process: { using: p.alarm }, to: out }",
    "NAME: { from: t, aggregate: p.sum, group_by: { field: g }, to: out }",
    "u: { from: b, to_table: {} }\n  NAME: { from: t, join: { with: u, by: { field: g } }, to: out }",
    "w: { from: a, aggregate: p.sum, window: { tumbling: 10ms, grace: 0ms } }\n  \
     NAME: { from: w, aggregate: p.sum, group_by: p.all, emit: final, to: out }",
];

/// Each round renames a node, and every other one has more nodes, which shifts every id.
fn file(pipeline: &str, round: usize) -> String {
    let extra = "x: { stream: x }\n  extra: { from: x, count: {}, group_by: { field: g } }\n  ";
    let node = format!("n{}: {{ was: n{round},", round + 1);
    format!(
        "nodes:\n  {}a: {{ stream: a }}\n  b: {{ stream: b }}\n  t: {{ table: t }}\n  {}",
        if round % 2 == 1 { extra } else { "" },
        pipeline.replace("NAME: {", &node),
    )
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Step,
    Prepare,
    Complete,
    Activate,
    Switch,
    Crash,
}

fn actions() -> impl Strategy<Value = Vec<(Action, u32)>> {
    use Action::*;
    let choices =
        vec![Step, Step, Step, Step, Prepare, Complete, Complete, Activate, Switch, Switch, Crash];
    prop::collection::vec((prop::sample::select(choices), 0..2u32), 0..120)
}

type Event = (u8, u8, i64, i64);

fn events() -> impl Strategy<Value = Vec<Event>> {
    prop::collection::vec((0..4u8, 0..4u8, 0..9i64, 0..8i64), 1..40)
}

fn loaded(pipeline: &str, events: &[Event]) -> Fleet {
    let mut fleet = Fleet::new(&file(pipeline, 0), 2, 2);
    for (time, &(key, group, number, jitter)) in (0..).step_by(2).zip(events) {
        let value = format!(r#"{{"g":"k{group}","n":{number}}}"#);
        fleet.send("a", &format!("k{key}"), &value, time + jitter);
        fleet.send("b", &format!("k{group}"), &number.to_string(), time);
        fleet.send("t", &format!("k{key}"), if number == 0 { "" } else { &value }, time);
    }
    fleet
}

fn disturb(fleet: &mut Fleet, pipeline: &str, actions: &[(Action, u32)]) {
    let mut round = 0;
    for &(action, task) in actions {
        match action {
            Action::Step => _ = fleet.step(task).unwrap(),
            Action::Prepare => fleet.prepare(task),
            Action::Complete => _ = fleet.complete(task),
            Action::Switch => fleet.switch(task),
            Action::Crash => fleet.crash(task),
            Action::Activate if round % 2 == 0 => {
                round += 1;
                fleet.activate(&file(pipeline, round), &Code::default(), &[]);
            }
            Action::Activate => {
                // This one drains a topic, which all tasks must have.
                (0..2).for_each(|task| fleet.switch(task));
                round += 1;
                fleet.deploy(&file(pipeline, round), &Code::default(), &["extra"]);
            }
        }
    }
    (0..2).for_each(|task| fleet.switch(task));
}

/// Across a repartition the order of updates is free, so there each key's last value counts.
fn results(fleet: &Fleet, pipeline: &str) -> Vec<String> {
    let shown = fleet.records("out").map(|record| format!("{record:?}"));
    if pipeline.contains("emit: final") || !pipeline.contains("by:") {
        return shown.collect();
    }
    let last = BTreeMap::from_iter(fleet.records("out").map(|record| (record.key, record.value)));
    last.into_iter().filter(|row| row.1.is_some()).map(|row| format!("{row:?}")).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::with_cases(180) })]

    #[test]
    fn switches_and_crashes_change_no_result(
        pipeline in prop::sample::select(&PIPELINES[..]),
        events in events(),
        actions in actions(),
    ) {
        let mut calm = loaded(pipeline, &events);
        let mut disturbed = loaded(pipeline, &events);
        disturb(&mut disturbed, pipeline, &actions);
        calm.settle();
        disturbed.settle();
        prop_assert_eq!(results(&disturbed, pipeline), results(&calm, pipeline));
    }
}

#[test]
fn a_deletion_that_is_queued_at_a_switch_still_comes_before_its_partitions_next_record() {
    let body = "nodes:
      rows: { table: rows, timestamp: { field: at } }
      in: { stream: in }
      joined: { from: in, join: { with: rows }, to: out }";
    let mut fleet = Fleet::new(body, 1, 1024);
    fleet.send("rows", "k", r#"{"at":10}"#, 5000);
    fleet.send("rows", "k", "", 5000);
    // The next record with a time comes in a fetch of its own.
    fleet.fetch(0);
    fleet.send("rows", "other", r#"{"at":30}"#, 5000);
    [25, 35].into_iter().for_each(|time| fleet.send("in", "k", &time.to_string(), time));
    fleet.fetch(0);
    fleet.deploy(body, &Code::default(), &[]);
    fleet.settle();
    assert_eq!(fleet.read("out"), [r#"k={"left":25,"right":{"at":10}}"#]);
}
