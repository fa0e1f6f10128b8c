//! Results depend on what is in the input, never on how far behind each task was.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use weir_engine::counters::DropReason;
use weir_engine::record::Record;
use weir_engine::{Driver, DriverConfig, MergePool};

use crate::cluster::{Cluster, NOW};
use crate::guests::Native;

const WINDOWS: &str = "nodes:
  in: { stream: in }
  counts: { from: in, count: {}, group_by: { field: g }, window: { tumbling: 10ms, grace: 0s }, emit: final, to: out }";

const TWICE: &str = "nodes:
  in: { stream: in }
  keyed: { from: in, key_by: { field: g } }
  moved: { from: keyed, repartition: {} }
  alarms: { from: moved, process: { using: p.alarm }, keep_key: true, to: alarms }
  counts: { from: moved, count: {}, group_by: { field: h }, window: { session: 3ms, grace: 0s }, emit: final, to: out }";

const JOIN: &str = "nodes:
  in: { stream: in }
  other: { stream: other }
  keyed: { from: other, key_by: { field: g } }
  rows: { from: keyed, to_table: {} }
  looked: { from: in, join: { with: rows, type: left }, to: alarms }
  paired: { from: in, join: { with: keyed, type: outer, within: 4ms, grace: 0s }, to: out }";

const LOOKED_UP_TWICE: &str = "nodes:
  in: { stream: in }
  rows: { table: rows }
  first: { from: in, join: { with: rows, type: left } }
  keyed: { from: first, key_by: { field: left.g } }
  second: { from: keyed, join: { with: rows, type: left } }
  alarms: { from: second, process: { using: p.alarm }, to: alarms }
  counts: { from: second, count: {}, window: { tumbling: 10ms, grace: 0s }, emit: final, to: out }";

/// Both sides of the join come from one topic, and only one crosses a repartition.
const SELF_JOIN: &str = "nodes:
  in: { stream: in }
  keyed: { from: in, key_by: { field: g } }
  paired: { from: in, join: { with: keyed, type: outer, within: 4ms, grace: 0s }, to: out }
  groups: { from: keyed, to_table: {}, store: { ttl: 3ms } }
  looked: { from: in, join: { with: groups, type: left }, to: alarms }";

/// A stream that feeds no cycle meets a table that has come round one.
const AFTER_A_CYCLE: &str = "nodes:
  in: { stream: in }
  other: { stream: other }
  rows: { table: rows }
  first: { from: other, join: { with: rows, type: left } }
  keyed: { from: first, key_by: { field: left.g } }
  second: { from: keyed, join: { with: rows, type: left } }
  latest: { from: second, to_table: {} }
  looked: { from: in, join: { with: latest, type: left }, to: out }";

const REGROUPED: &str = "nodes:
  in: { stream: in }
  counts: { from: in, count: {}, window: { tumbling: 10ms, grace: 0s } }
  changes: { from: counts, to_stream: {} }
  none: { table: none }
  wrapped: { from: changes, join: { with: none, type: left } }
  rows: { from: wrapped, to_table: {} }
  sizes: { from: rows, count: {}, group_by: { field: left }, emit: final }
  finals: { from: sizes, to_stream: {} }
  spans: { from: finals, count: {}, window: { tumbling: 30ms, grace: 0s }, emit: final, to: out }";

/// Each key's records in `out` and `alarms`, in order.
fn results(cluster: &Cluster) -> BTreeMap<String, Vec<String>> {
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    let topics = cluster.topology.topics.iter().map(|topic| &*topic.name);
    for topic in topics.filter(|name| ["out", "alarms"].contains(name)) {
        for record in cluster.read(topic) {
            by_key.entry(format!("{topic} {}", &record[..1])).or_default().push(record);
        }
    }
    by_key
}

/// Gives the same input to the driver, which finishes each record before the next comes, and to
/// tasks that run unevenly, with small buffers and crashes.
/// Returns how many results there were.
fn compare(nodes: &str, seed: u64) -> usize {
    let random = &mut StdRng::seed_from_u64(seed);
    let partitions = random.random_range(1..5);
    let budget = 1 << random.random_range(8..16);
    let pool = MergePool::new(budget * partitions as usize);
    let mut uneven = Cluster::with(nodes, partitions, |config| {
        config.merge_bytes = Some(budget);
        config.merge_pool = pool.clone();
    });
    let config = DriverConfig { partitions, ..DriverConfig::default() };
    let mut driver = Driver::new(uneven.topology.clone(), config).unwrap();
    uneven.batch = random.random_range(1..40);
    let has_other = nodes.contains("other");
    let burst = random.random_range(1..200);
    for time in 1..200 {
        let [key, g, h] = [(); 3].map(|()| random.random_range('a'..'f'));
        let topic = if has_other && random.random() { "other" } else { "in" };
        let key = key.to_string();
        let value = format!(r#"{{"g":"{g}","h":"{h}"}}"#);
        uneven.send(topic, &key, &value, time);
        let key = Some(key.as_bytes());
        let value = Some(value.as_bytes());
        driver.push(uneven.topic(topic), Record { key, value, headers: &[], timestamp: time });
        for _ in 0..if time % burst == 0 { 2 * burst } else { 0 } {
            uneven.stalled = (0..partitions).filter(|it| random.random_ratio(*it + 1, 5)).collect();
            uneven.step().unwrap();
            match random.random_range(0..10) {
                0 => uneven.crash(),
                1..4 => _ = uneven.commit(),
                _ => {}
            }
        }
    }
    uneven.stalled.clear();
    uneven.settle();
    let mut live = Cluster::new(nodes, partitions);
    let mut keep = |topic, partition, record: Record<'_>| live.append(topic, partition, record);
    driver.run(&mut Native::default(), NOW, &mut keep).unwrap();
    assert_eq!(results(&uneven), results(&live), "seed {seed}:\n{nodes}");
    live.read("out").len()
}

#[test]
fn uneven_tasks_give_what_tasks_without_lag_do() {
    for nodes in [WINDOWS, TWICE, JOIN, LOOKED_UP_TWICE, SELF_JOIN, AFTER_A_CYCLE, REGROUPED] {
        let results: usize = (0..25).map(|seed| compare(nodes, seed)).sum();
        assert!(results > 100, "{results} results of {nodes}");
    }
}

#[test]
fn a_task_that_is_behind_holds_its_readers_back_and_is_named() {
    let mut cluster = Cluster::new(WINDOWS, 3);
    // The group `a` is the second task's.
    for (partition, time) in [(1, 1), (0, 2), (1, 25), (1, 35)] {
        cluster.send_to("in", partition, "k", r#"{"g":"a"}"#, time);
    }
    cluster.stalled = vec![0];
    cluster.settle();
    assert_eq!(cluster.read("out"), [""; 0]);
    let waits = Vec::from_iter(cluster.members.iter().flat_map(|member| member.task.waits()));
    assert_eq!(Vec::from_iter(waits.iter().map(|it| (&*it.node, it.held_by))), [("counts", 0)]);

    // Partition 2 never had a record, and holds nothing back.
    cluster.stalled.clear();
    cluster.settle();
    assert_eq!(cluster.read("out"), ["a[0=2@2", "a[20=1@25"]);
    assert!(cluster.members.iter().all(|member| member.task.waits().is_empty()));
}

#[test]
fn a_plain_count_waits_for_no_one() {
    let nodes = "nodes:
      in: { stream: in }
      counts: { from: in, count: {}, group_by: { field: g }, to: out }";
    let mut cluster = Cluster::new(nodes, 3);
    (0..2).for_each(|it| cluster.send_to("in", it, "k", r#"{"g":"a"}"#, 4 + i64::from(it)));
    cluster.stalled = vec![0];
    cluster.settle();
    assert_eq!(cluster.read("out"), ["a=1@5"]);
    assert!(cluster.members.iter().all(|member| member.task.wanted_survey().is_none()));
}

#[test]
fn a_writer_far_ahead_waits_for_one_that_moves_but_not_for_one_that_has_stopped() {
    let mut cluster = Cluster::with(WINDOWS, 2, |config| config.merge_bytes = Some(30_000));
    cluster.batch = 10;
    cluster.stalled = vec![1];
    cluster.members.iter_mut().for_each(|member| member.config.batch_rows = 10);
    cluster.crash();
    cluster.send_to("in", 1, "k", r#"{"g":"a"}"#, 0);
    (1..=1000).for_each(|time| cluster.send_to("in", 0, "k", r#"{"g":"a"}"#, time));
    let mut read_after = |steps| {
        for _ in 0..steps {
            cluster.step().unwrap();
            cluster.commit();
        }
        cluster.members[0].progress.offsets["in"]
    };
    let held_at = read_after(30);
    assert!((300..600).contains(&held_at), "{held_at}");
    assert_eq!(read_after(200), 1000);
}

#[test]
fn records_of_one_partition_keep_their_order_at_equal_times() {
    let nodes = "nodes:
      in: { stream: in }
      keyed: { from: in, key_by: { field: g } }
      moved: { from: keyed, repartition: {} }
      again: { from: moved, key_by: { field: h } }
      rows: { from: again, to_table: {}, emit: every, to: out }";
    let mut cluster = Cluster::new(nodes, 4);
    let values = Vec::from_iter(('a'..='z').map(|g| format!(r#"{{"g":"{g}","h":"x"}}"#)));
    values.iter().for_each(|value| cluster.send_to("in", 2, "k", value, 7));
    cluster.settle();
    assert_eq!(cluster.read("out"), Vec::from_iter(values.iter().map(|it| format!("x={it}@7"))));
}

#[test]
fn a_record_without_a_time_moves_no_clock() {
    let nodes = "nodes:
      in: { stream: in, timestamp: { field: at }, to: copies }
      counts: { from: in, count: {}, window: { tumbling: 10ms, grace: 0s }, emit: final, to: out }";
    let mut cluster = Cluster::new(nodes, 1);
    for (key, value) in
        [("k", r#"{"at":1}"#), ("gone", ""), ("k", r#"{"at":2}"#), ("k", r#"{"at":10}"#)]
    {
        cluster.send("in", key, value, 5000);
        cluster.settle();
    }
    assert_eq!(cluster.read("copies")[1], "gone=null@1");
    assert!(cluster.read("out").contains(&"k[0=2@2".into()), "{:?}", cluster.read("out"));
    assert_eq!(cluster.members[0].task.counters()["counts"].dropped(DropReason::Late), 0);
}

#[test]
fn a_deletion_comes_at_its_kafka_timestamp_but_between_its_neighbours() {
    let direct = "rows: { table: rows, timestamp: { field: at } }";
    let repartitioned = "changes: { stream: rows, timestamp: { field: at } }
  moved: { from: changes, repartition: {} }
  rows: { from: moved, to_table: {} }";
    // Of the lookups at 15, 25 and 35, how many still find the row.
    let cases = [(5, true, 0), (20, true, 1), (5000, true, 2), (30, false, 2), (5000, false, 3)];
    for table in [direct, repartitioned] {
        for (deleted_at, has_next, found) in cases {
            let nodes = format!(
                "nodes:\n  {table}\n  in: {{ stream: in }}\n  joined: {{ from: in, join: {{ with: rows }}, to: out }}"
            );
            let mut cluster = Cluster::new(&nodes, 1);
            cluster.send("rows", "k", r#"{"at":10}"#, 5000);
            cluster.send("rows", "k", "", deleted_at);
            if table == repartitioned {
                // The writer sends the deletion before it has seen what follows.
                cluster.step().unwrap();
                cluster.commit();
            }
            if has_next {
                cluster.send("rows", "other", r#"{"at":30}"#, 5000);
            }
            [15, 25, 35].into_iter().for_each(|time| cluster.send("in", "k", "0", time));
            cluster.settle();
            assert_eq!(cluster.read("out").len(), found, "{table}, deleted at {deleted_at}");
        }
    }
}

#[test]
fn a_deletion_keeps_its_place_at_the_end_of_a_batch_that_outgrows_the_lookahead() {
    let nodes = "nodes:
      rows: { table: rows, timestamp: { field: at } }
      in: { stream: in }
      joined: { from: in, join: { with: rows }, to: out }";
    let mut cluster = Cluster::with(nodes, 1, |config| config.merge_bytes = Some(1000));
    cluster.send("rows", "k", &format!(r#"{{"at":10,"padding":"{}"}}"#, "x".repeat(80_000)), 5000);
    cluster.send("rows", "k", "", 20);
    cluster.send("rows", "other", r#"{"at":30}"#, 5000);
    [15, 25].into_iter().for_each(|time| cluster.send("in", "k", "0", time));
    cluster.batch = 2;
    cluster.settle();
    assert_eq!(cluster.read("out").len(), 1);
}

#[test]
fn a_deletion_comes_before_its_partitions_next_record_wherever_that_goes() {
    let nodes = "nodes:
      changes: { stream: rows, timestamp: { field: at } }
      moved: { from: changes, repartition: {} }
      rows: { from: moved, to_table: {} }
      in: { stream: in }
      joined: { from: in, join: { with: rows }, to: out }";
    for next_key in ["a", "b", "c", "d"] {
        let mut cluster = Cluster::new(nodes, 4);
        // A fetch ends at the deletion.
        cluster.batch = 2;
        cluster.send_to("rows", 0, "k", r#"{"at":10}"#, 5000);
        cluster.send_to("rows", 0, "k", "", 5000);
        cluster.send_to("rows", 0, next_key, r#"{"at":30}"#, 5000);
        [15, 25, 35].into_iter().for_each(|time| cluster.send("in", "k", "0", time));
        cluster.settle();
        assert_eq!(cluster.read("out").len(), 2, "followed by {next_key}");
    }
}

#[test]
fn a_deletion_keeps_its_timestamp_in_a_stage_that_does_not_wait() {
    let nodes = "nodes:
      in: { stream: in, timestamp: { field: at } }
      moved: { from: in, repartition: { partitions: 1 }, to: out }";
    for behind in [1, 2] {
        let mut cluster = Cluster::new(nodes, 3);
        cluster.send_to("in", 1, "k", r#"{"at":10}"#, 5000);
        cluster.send_to("in", 1, "k", "", 20);
        cluster.send_to("in", 2, "other", r#"{"at":30}"#, 5000);
        for stalled in [vec![behind], Vec::new()] {
            cluster.stalled = stalled;
            cluster.settle();
        }
        assert!(cluster.read("out").contains(&"k=null@10".into()), "{:?}", cluster.read("out"));
    }
}

#[test]
fn records_in_the_first_format_pass_first_and_in_the_order_of_their_offsets() {
    let nodes = "nodes:
      in: { stream: in }
      moved: { from: in, repartition: {} }
      rows: { from: moved, to_table: {}, emit: every, to: out }";
    let mut cluster = Cluster::with(nodes, 1, |config| config.merge_bytes = Some(256));
    // A row without flags, and between each two an idle writer's mark.
    for time in (100..150).rev() {
        for value in [&b"\x10\x00\"old\""[..], b"\x21\x00\x00\x01\x02"] {
            let record =
                Record { key: Some(b"k"), value: Some(value), headers: &[], timestamp: time };
            cluster.append(cluster.topic("app.moved.repartition"), 0, record);
        }
    }
    cluster.send("in", "k", "1", 5);
    cluster.step().unwrap();
    cluster.commit();
    cluster.crash();
    cluster.settle();
    let old = (100..150).rev().map(|time| format!(r#"k="old"@{time}"#));
    assert_eq!(cluster.read("out"), Vec::from_iter(old.chain(["k=1@5".into()])));
}
