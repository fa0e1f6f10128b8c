//! Switches to other code and other graphs.

use weir_engine::guest::Schedule;
use weir_engine::{Task, TaskError};

use super::code::Code;
use super::fleet::Fleet;

const TAGGED: &str =
    "nodes: { in: { stream: in }, tagged: { from: in, map_values: p.tag, to: out } }";
const COUNTED: &str = "nodes: { in: { stream: in }, n: { from: in, count: {}, to: out } }";
const UNCOUNTED: &str = "nodes: { in: { stream: in } }";

fn tagging(tag: &'static str, refuses: Option<i64>) -> Code {
    Code { tag, refuses, ..Code::default() }
}

fn send_numbers(fleet: &mut Fleet, numbers: std::ops::RangeInclusive<i64>) {
    numbers.for_each(|number| fleet.send("in", "k", &number.to_string(), number));
}

#[test]
fn a_halted_task_resumes_at_its_record_after_a_switch() {
    let mut fleet = Fleet::new(TAGGED, 1, 100);
    fleet.deploy(TAGGED, &tagging("bad", Some(3)), &[]);
    send_numbers(&mut fleet, 1..=4);
    assert!(matches!(fleet.try_settle(), Err(TaskError::Halted(_))));
    fleet.deploy(TAGGED, &tagging("good", None), &[]);
    fleet.settle();
    let expected = [("bad", 1), ("bad", 2), ("good", 3), ("good", 4)];
    assert_eq!(fleet.read("out"), expected.map(|(tag, number)| format!(r#"k=["{tag}",{number}]"#)));
    assert_eq!(fleet.members[0].task.counters()["tagged"].records, 4);
}

#[test]
fn queued_records_meet_the_new_formats_and_selectors() {
    let source = |options: &str| format!("nodes: {{ in: {{ stream: in, to: out, {options} }} }}");
    let mut fleet = Fleet::new(&source("timestamp: { field: a }"), 1, 1);
    for value in [r#"{"a":10,"b":11}"#, r#"{"b":21}"#, r#"{"a":30,"b":31}"#, r#"{"a":40}"#] {
        fleet.send("in", "k", value, 7);
    }
    fleet.step(0).unwrap();
    fleet.deploy(&source("value_format: long"), &Code::default(), &[]);
    assert!(fleet.step(0).is_ok_and(|_| fleet.step(0).is_err()), "only one has eight bytes");
    fleet.deploy(&source("timestamp: { field: b }"), &Code::default(), &[]);
    fleet.step(0).unwrap();
    fleet.deploy(&source(""), &Code::default(), &[]);
    fleet.settle();
    assert_eq!(Vec::from_iter(fleet.records("out").map(|record| record.timestamp)), [10, 7, 31, 7]);
}

#[test]
fn a_task_stops_before_a_newer_deployment_s_record() {
    let file = "nodes:
      in: { stream: in }
      moved: { from: in, repartition: { partitions: 1 } }
      tagged: { from: moved, map_values: p.tag, to: out }";
    let mut fleet = Fleet::new(file, 2, 100);
    let send = |fleet: &mut Fleet, value| {
        // This key is the second task's.
        fleet.send("in", "d", value, 1);
        assert_eq!((fleet.step(1), fleet.commit(1)), (Ok(true), 1));
    };
    send(&mut fleet, "1");
    fleet.activate(file, &tagging("new", None), &[]);
    fleet.switch(1);
    send(&mut fleet, "2");
    fleet.settle();
    assert_eq!(fleet.read("out"), [r#"d=["",1]"#]);
    fleet.switch(0);
    fleet.settle();
    assert_eq!(fleet.read("out"), [r#"d=["",1]"#, r#"d=["new",2]"#]);
}

#[test]
fn a_node_that_moves_across_a_repartition_sees_each_record_once() {
    let file = |before: &str, after: &str| {
        format!(
            "nodes:
              in: {{ stream: in }}
              a: {{ from: in, {before} }}
              moved: {{ from: a, repartition: {{}} }}
              b: {{ from: moved, to: out, {after} }}"
        )
    };
    let mut fleet = Fleet::new(&file("map_values: p.double", ""), 1, 2);
    send_numbers(&mut fleet, 1..=5);
    fleet.step(0).unwrap();
    fleet.activate(&file("", "map_values: p.double"), &Code::default(), &[]);
    assert_eq!(fleet.read("out"), ["k=2", "k=4"], "the drain takes nothing from the source");
    fleet.switch(0);
    fleet.settle();
    assert_eq!(fleet.read("out"), [2, 4, 6, 8, 10].map(|number| format!("k={number}")));
}

#[test]
fn a_drain_first_brings_every_writer_to_the_time_of_the_furthest() {
    let file = |before: &str, after: &str| {
        format!(
            "nodes:
              in: {{ stream: in }}
              a: {{ from: in, {before} }}
              moved: {{ from: a, repartition: {{ partitions: 1 }} }}
              b: {{ from: moved, to: passed, {after} }}
              n: {{ from: moved, count: {{}}, window: {{ tumbling: 10ms, grace: 0s }}, emit: final, to: out }}"
        )
    };
    let mut fleet = Fleet::new(&file("map_values: p.double", ""), 2, 30);
    // These keys are the first task's and the second's.
    (0..50).for_each(|it| {
        [("a", 0), ("d", 1)].iter().for_each(|(key, lag)| fleet.send("in", key, "1", 2 * it + lag))
    });
    fleet.step(1).unwrap();
    fleet.activate(&file("", "map_values: p.double"), &Code::default(), &[]);
    assert_eq!(fleet.read("passed").len(), 60, "all up to the time 59, and no more");
    (0..2).for_each(|partition| fleet.switch(partition));
    fleet.settle();
    assert_eq!(fleet.records("passed").filter(|it| it.value == Some(b"2")).count(), 100);
    assert_eq!(fleet.read("out"), [["a=5"; 9], ["d=5"; 9]].concat());
}

#[test]
fn a_task_halted_at_its_source_can_still_drain() {
    let file = "nodes:
      in: { stream: in }
      tagged: { from: in, map_values: p.tag }
      moved: { from: tagged, repartition: {}, to: out }";
    let mut fleet = Fleet::new(file, 1, 100);
    fleet.deploy(file, &tagging("bad", Some(2)), &[]);
    send_numbers(&mut fleet, 1..=2);
    assert!(fleet.try_settle().is_err());
    fleet.deploy(TAGGED, &tagging("good", None), &[]);
    fleet.settle();
    assert_eq!(fleet.read("out"), [r#"k=["bad",1]"#, r#"k=["good",2]"#]);
}

#[test]
fn state_that_comes_back_starts_empty_even_in_a_task_that_missed_its_absence() {
    for misses_it in [false, true] {
        let mut fleet = Fleet::new(COUNTED, 1, 100);
        send_numbers(&mut fleet, 1..=2);
        fleet.settle();
        fleet.activate(UNCOUNTED, &Code::default(), &["n"]);
        if !misses_it {
            fleet.switch(0);
        }
        fleet.deploy(COUNTED, &Code::default(), &[]);
        send_numbers(&mut fleet, 3..=3);
        fleet.settle();
        assert_eq!(fleet.read("out"), ["k=1", "k=2", "k=1"]);
    }
}

#[test]
fn a_new_store_s_writes_outlast_the_end_of_an_older_commit() {
    let mut fleet = Fleet::new(UNCOUNTED, 1, 100);
    fleet.cache_bytes = 0;
    fleet.deploy(COUNTED, &Code::default(), &[]);
    send_numbers(&mut fleet, 1..=1);
    fleet.step(0).unwrap();
    fleet.prepare(0);
    fleet.complete(0);
    send_numbers(&mut fleet, 2..=2);
    fleet.settle();
    assert_eq!(fleet.read("out"), ["k=1", "k=2"]);
}

#[test]
fn expired_rows_stay_so_when_their_source_is_replaced() {
    let file = |topic: &str| {
        format!(
            "nodes: {{ in: {{ stream: {topic} }}, n: {{ from: in, count: {{}}, store: {{ ttl: 10ms }} }} }}"
        )
    };
    let mut fleet = Fleet::new(&file("in"), 1, 100);
    fleet.send("in", "old", "0", 1);
    fleet.send("in", "new", "0", 50);
    fleet.settle();
    fleet.deploy(&file("other"), &Code::default(), &[]);
    fleet.settle();
    assert_eq!(fleet.query("n"), ["new=1"]);
}

#[test]
fn a_new_schedule_starts_on_a_partition_without_records() {
    let file =
        "nodes: { in: { stream: in }, p: { from: in, process: { using: p.alarm }, to: out } }";
    let mut fleet = Fleet::new(file, 1, 100);
    fleet.settle();
    let schedules = vec![Schedule { name: "tick".into(), interval_ms: 100, wall_clock: true }];
    fleet.deploy(file, &Code { schedules, ..Code::default() }, &[]);
    fleet.settle();
    assert_eq!(fleet.members[0].task.next_deadline(), Some(fleet.now + 100));
    fleet.members[0].task.drain(Some(&[]));
    assert_eq!(fleet.members[0].task.next_deadline(), None);
}

#[test]
fn a_dead_letter_names_its_deployment() {
    let file = format!("on_error: {{ dead_letter: dead }}\n{TAGGED}");
    let mut fleet = Fleet::new(&file, 1, 100);
    fleet.deploy(&file, &tagging("bad", Some(1)), &[]);
    send_numbers(&mut fleet, 1..=1);
    fleet.settle();
    assert_eq!(fleet.headers("dead", "weir.error.deployment"), ["2"]);
}

#[test]
fn a_task_neither_goes_back_nor_switches_with_work_uncommitted() {
    let mut fleet = Fleet::new(COUNTED, 1, 100);
    let first = fleet.config(0);
    let stores = fleet.members[0].stores.clone();
    fleet.deploy(COUNTED, &Code::default(), &[]);
    let progress = fleet.members[0].task.prepare_commit().progress;
    let reopened = Task::open(first.clone(), stores.clone(), progress).err().unwrap();
    assert_eq!(reopened.0, "the task has run deployment 2, and cannot go back to 1");
    assert!(fleet.members[0].task.switch(first, stores.clone()).is_err());

    send_numbers(&mut fleet, 1..=1);
    fleet.step(0).unwrap();
    let config = fleet.config(0);
    assert!(fleet.members[0].task.switch(config, stores).is_err());
}

#[test]
fn a_sample_has_keys_from_both_ends_of_a_table() {
    let file = "nodes:
      in: { stream: in }
      latest: { from: in, to_table: {}, store: { history: 1h } }
      sessions: { from: in, count: {}, window: { session: 1h, grace: 0s } }";
    let mut fleet = Fleet::new(file, 1, 100);
    ["a", "b", "c", "d"].into_iter().for_each(|key| fleet.send("in", key, "0", 1));
    fleet.settle();
    assert_eq!(["latest", "sessions"].map(|store| fleet.sample(store, 2)), [["a", "d"]; 2]);
}
