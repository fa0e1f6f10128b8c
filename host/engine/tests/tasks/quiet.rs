//! How time moves when records do not move it: `idle`, and what writers tell their readers.

use crate::cluster::{Cluster, NOW};

const REGROUPED: &str = "idle: 1s
nodes:
  in: { stream: in }
  counts: { from: in, count: {}, group_by: { field: g }, window: { tumbling: 1s, grace: 0s }, emit: final, to: out }";

#[test]
fn a_window_behind_a_repartition_closes_only_when_every_upstream_task_is_idle() {
    let mut cluster = Cluster::new(REGROUPED, 2);
    cluster.send_to("in", 0, "a", r#"{"g":"x"}"#, 10);
    cluster.idle = vec![0];
    cluster.settle();
    assert_eq!(cluster.read("out"), [""; 0]);

    // Partition 1 was only stalled, so its record is still in time.
    cluster.send_to("in", 1, "b", r#"{"g":"x"}"#, 20);
    cluster.settle();
    cluster.idle = vec![0, 1];
    cluster.settle();
    assert_eq!(cluster.read("out"), ["x[0=2@20"]);
}

#[test]
fn an_idle_reader_follows_the_time_of_busy_writers() {
    let mut cluster = Cluster::new(REGROUPED, 2);
    // The group `x` is the first task's, and `d` the second's.
    for (group, time) in [("x", 10), ("d", 2000)] {
        (0..2)
            .for_each(|it| cluster.send_to("in", it, "k", &format!(r#"{{"g":"{group}"}}"#), time));
    }
    cluster.settle();
    assert_eq!(cluster.read("out"), [""; 0]);
    cluster.idle = vec![0];
    cluster.settle();
    assert_eq!(cluster.read("out"), ["x[0=2@10"]);
}

#[test]
fn an_idle_task_asks_to_be_woken_and_keeps_its_time_over_a_restart() {
    let mut cluster = Cluster::new(REGROUPED, 1);
    assert_eq!(cluster.members[0].task.next_deadline(), None);
    cluster.idle = vec![0];
    cluster.settle();
    assert_eq!(cluster.members[0].task.next_deadline(), Some(NOW + 500));

    cluster.crash();
    cluster.idle.clear();
    cluster.send("in", "a", r#"{"g":"x"}"#, 10);
    cluster.settle();
    assert_eq!(
        cluster.members[0].task.counters()["counts"]
            .dropped(weir_engine::counters::DropReason::Late),
        1
    );
}

#[test]
fn a_regrouped_final_result_waits_for_every_upstream_partition() {
    let mut cluster = Cluster::new(
        "nodes:
          in: { stream: in }
          names: { table: names }
          counts: { from: in, count: {}, window: { tumbling: 1s, grace: 0s } }
          changes: { from: counts, to_stream: {} }
          wrapped: { from: changes, join: { with: names, type: left } }
          rows: { from: wrapped, to_table: {} }
          by_count: { from: rows, count: {}, group_by: { field: left }, emit: final, to: out }",
        2,
    );
    cluster.send_to("in", 0, "a", "0", 10);
    cluster.send_to("in", 0, "a", "0", 5000);
    cluster.settle();
    assert_eq!(cluster.read("out"), [""; 0]);

    cluster.crash();
    cluster.send_to("in", 1, "b", "0", 20);
    cluster.send_to("in", 1, "c", "0", 30);
    cluster.send_to("in", 1, "c", "0", 40);
    cluster.send_to("in", 1, "b", "0", 1000);
    cluster.settle();
    assert_eq!(cluster.read_sorted("out"), ["1[0=2@40", "2[0=1@40"]);
}

#[test]
fn a_timestamp_from_the_future_fails_and_moves_no_time() {
    let mut cluster = Cluster::new(
        "on_error: skip
nodes:
  in: { stream: in }
  counts: { from: in, count: {}, window: { tumbling: 1s, grace: 0s }, to: out }",
        1,
    );
    cluster.send("in", "a", "0", NOW + 3_600_001);
    cluster.send("in", "a", "0", 10);
    cluster.settle();
    assert_eq!(cluster.read("out"), ["a[0=1@10"]);
    let failures = cluster.members[0].task.take_failures();
    assert!(
        failures[0].to_string().contains("offset 0: the timestamp 1003600001"),
        "{}",
        failures[0]
    );
}
