//! A stage reads its inputs by timestamp, and stops exactly at a record that fails.

use weir_engine::record::{Input, Record};
use weir_engine::{Position, Task, TaskError};

use crate::cluster::{Cluster, Member, NOW};
use crate::feeding::Surveys;
use crate::guests::Native;

const JOIN: &str = "nodes:
  in: { stream: in }
  prices: { table: prices }
  priced: { from: in, join: { with: prices, type: left }, to: out }";

#[test]
fn a_record_sees_the_table_as_of_its_timestamp_order() {
    let mut cluster = Cluster::new(JOIN, 1);
    for time in [5, 10, 25, 30] {
        cluster.send("in", "k", "0", time);
    }
    for (price, time) in [("1", 10), ("2", 20), ("", 30)] {
        cluster.send("prices", "k", price, time);
    }
    cluster.settle();
    let expected = [("null", 5), ("1", 10), ("2", 25), ("null", 30)];
    assert_eq!(
        cluster.read("out"),
        expected.map(|(price, time)| format!(r#"k={{"left":0,"right":{price}}}@{time}"#))
    );
}

#[test]
fn a_stage_waits_for_an_empty_input_until_a_later_survey_finds_it_read() {
    let mut cluster = Cluster::new(JOIN, 1);
    let stream = cluster.topic("in");
    let table = cluster.topic("prices");
    let Member { task, config, .. } = &mut cluster.members[0];
    let guest = &mut *cluster.guest;
    let mut surveys = Surveys::default();
    let at = |offset| Position { next_offset: Some(offset), caught_up: true, idle: false };
    let mut takes_record = |task: &mut Task| {
        while task.step(guest, NOW).unwrap() {}
        task.prepare_commit().progress.offsets["in"] > 41
    };
    surveys.make(task, config, &[], |_, _| 0);

    let mut input = Input::new(0);
    input.push(41, Record { key: Some(b"k"), value: Some(b"0"), headers: &[], timestamp: 5 });
    task.set_next_round(2);
    task.push(stream, input, &mut Native::default(), NOW).unwrap();
    task.set_position(stream, at(43));
    task.set_position(table, at(0));
    assert!(!takes_record(task), "the survey is older than the record");
    assert_eq!(task.wanted_survey(), Some(2));

    surveys.make(task, config, &[], |topic, _| if topic == table { 2 } else { 43 });
    assert!(!takes_record(task), "an open transaction hides two offsets");
    task.set_position(table, at(2));
    assert!(takes_record(task));
    assert_eq!(task.wanted_survey(), None);
}

#[test]
fn a_record_that_lost_its_headers_goes_to_on_error_in_its_turn() {
    let mut cluster =
        Cluster::new("on_error: { dead_letter: dead }\nnodes: { in: { stream: in, to: out } }", 1);
    let mut input = Input::new(0);
    let topic = cluster.topic("in");
    let record = |key| Record { key: Some(key), value: Some(b"0"), headers: &[], timestamp: 5 };
    input.push_without_headers(0, record(b"a"));
    input.push(1, record(b"b"));
    cluster.members[0].task.push(topic, input, &mut *cluster.guest, NOW).unwrap();
    cluster.settle();
    assert_eq!([cluster.read("dead"), cluster.read("out")], [["a=0@5"], ["b=0@5"]]);
}

#[test]
fn an_inner_foreign_key_join_keeps_no_result_whose_tombstone_was_overtaken() {
    let nodes = "nodes:
      in: { table: in }
      owners: { table: owners }
      joined: { from: in, join: { with: owners, by: { field: o } }, emit: every, to: out }";
    let missing = r#"{"o":"y"}"#;
    let none = r#"{"o":null}"#;
    for updates in [[missing, r#"{"o":"y","n":1}"#], [none, ""], ["", none], [none, missing]] {
        let mut cluster = Cluster::new(nodes, 1);
        cluster.send("owners", "x", "7", 1);
        cluster.send("in", "k", r#"{"o":"x"}"#, 2);
        cluster.settle();
        // Both are processed before the first one's answer is back.
        updates.into_iter().for_each(|value| cluster.send("in", "k", value, 3));
        cluster.settle();
        cluster.send("in", "k", r#"{"o":"y","n":2}"#, 4);
        cluster.send("in", "never", missing, 4);
        cluster.settle();
        assert_eq!(
            cluster.read("out"),
            [r#"k={"left":{"o":"x"},"right":7}@2"#, "k=null@3"],
            "{updates:?}"
        );
    }
}

#[test]
fn a_halted_task_has_done_all_before_the_record_and_nothing_of_it() {
    let mut cluster = Cluster::new(
        "nodes:
          in: { stream: in, to: copies }
          counts: { from: in, count: {}, to: out }
          keyed: { from: in, key_by: { field: id } }",
        1,
    );
    for (time, value) in (1..).zip([r#"{"id":1}"#, r#"{"id":2}"#, "{}", r#"{"id":4}"#]) {
        cluster.send("in", "k", value, time);
    }
    for _ in 0..2 {
        let Some(Err(TaskError::Halted(failure))) =
            (0..3).map(|_| cluster.step()).find(Result::is_err)
        else {
            panic!("the task did not halt");
        };
        assert_eq!(
            failure.to_string(),
            "node `keyed` failed at topic `in`, partition 0, offset 2: the value has no field `id`; \
             if it may be absent, use `{ expr: value.?id }`"
        );
        cluster.commit();
        assert_eq!(cluster.read("out"), ["k=2@2"]);
        assert_eq!(cluster.read("copies").len(), 2);
        cluster.crash();
    }
}
