//! Aggregates of more inputs than a record could hold.

use serde_json::Value;

use crate::cluster::Cluster;
use crate::runs::{Written, spilled};

const LIMIT: usize = 4096;

fn start(members: &str, more: &str) -> Cluster {
    let body = format!(
        "on_error: skip
nodes:
  in: {{ stream: in }}
  all: {{ from: in, aggregate: {{ {members} }}, to: out, {more} }}"
    );
    Cluster::with(&body, 1, |config| config.max_record_bytes = LIMIT)
}

fn send_all(cluster: &mut Cluster, key: &str, numbers: std::ops::Range<i64>, time: i64) {
    numbers.for_each(|number| cluster.send("in", key, &number.to_string(), time));
    cluster.settle();
}

fn last(cluster: &Cluster) -> Value {
    serde_json::from_slice(cluster.records("out").last().unwrap().value.unwrap()).unwrap()
}

#[test]
fn a_distinct_count_goes_far_past_the_size_of_a_record() {
    let members = "exact: { count_distinct: value }, about: { approx_distinct: value }";
    let mut cluster = start(members, "window: { tumbling: 10ms, grace: 0ms }");
    send_all(&mut cluster, "k", 0..12_000, 1);
    cluster.crash();
    send_all(&mut cluster, "k", 8_000..20_000, 2);
    assert_eq!(last(&cluster)["exact"], 20_000);
    let about = last(&cluster)["about"].as_f64().unwrap();
    assert!((about / 20_000.0 - 1.0).abs() < 3.0 * 0.016, "{about}");

    // The set and its lease go a part at a time, and a crash does not make that start again.
    assert_eq!(spilled(&cluster), 20_001);
    for step in 0..80 {
        send_all(&mut cluster, "k", 0..1, 10);
        cluster.crash();
        assert!(step > 0 || spilled(&cluster) > 19_000);
    }
    assert_eq!(spilled(&cluster), 0);
}

#[test]
fn estimates_have_the_stated_error_whatever_the_order_and_the_batches() {
    let run = |is_reversed: bool| {
        let mut cluster = start("about: { approx_distinct: value }", "");
        for key in 0..12 {
            let mut numbers = Vec::from_iter(key * 10_000..key * 10_000 + 3000);
            if is_reversed {
                numbers.reverse();
                cluster.batch = 70;
            }
            numbers.iter().for_each(|it| cluster.send("in", &key.to_string(), &it.to_string(), 1));
        }
        cluster.settle();
        let estimate =
            |json: &&String| serde_json::from_str::<Value>(json).unwrap()["about"].as_f64();
        Vec::from_iter(Written::of(&cluster).table().values().filter_map(estimate))
    };
    let estimates = run(false);
    assert_eq!((estimates.len(), &estimates), (12, &run(true)));
    let variance = estimates.iter().map(|it| (it / 3000.0 - 1.0).powi(2)).sum::<f64>() / 12.0;
    assert!(variance.sqrt() <= 0.016, "{estimates:?}");
}

#[test]
fn entries_stay_for_as_long_as_a_record_may_meet_them() {
    // The last time at which the key's state is still used, and one by which it must be gone.
    for (option, time, last_use, gone) in [
        ("window: { tumbling: 20ms, grace: 5ms }", 10, 24, 25),
        ("window: { session: 20ms, grace: 5ms }", 19, 44, 65),
        ("window: { sliding: 20ms, grace: 5ms }", 30, 35, 100),
        ("store: { ttl: 20ms }", 11, 30, 56),
    ] {
        let mut cluster = start("n: { count_distinct: value }", option);
        send_all(&mut cluster, "k", 0..50, time);
        send_all(&mut cluster, "other", 0..1, last_use);
        assert_eq!(spilled(&cluster), 51, "{option}");
        send_all(&mut cluster, "k", 40..60, time);
        assert_eq!(last(&cluster)["n"], 60, "{option}");
        send_all(&mut cluster, "other", 0..1, gone);
        assert_eq!(spilled(&cluster), 0, "{option}");
    }
}

#[test]
fn a_sliding_window_starts_with_the_entries_of_one_that_has_closed() {
    let mut cluster =
        start("n: { count_distinct: value }", "window: { sliding: 20ms, grace: 5ms }");
    send_all(&mut cluster, "k", 0..50, 30);
    send_all(&mut cluster, "other", 0..1, 55);
    send_all(&mut cluster, "k", 40..60, 50);
    let written = Written::of(&cluster);
    assert_eq!(written.table()[&("k".into(), Some((30, 50)))], r#"{"n":60}"#);
}

#[test]
fn a_record_that_bridges_two_large_sessions_unites_their_sets() {
    let members = "n: { count_distinct: value }, about: { approx_distinct: value }";
    let mut cluster = start(members, "window: { session: 5ms, grace: 50ms }");
    send_all(&mut cluster, "k", 0..1200, 10);
    send_all(&mut cluster, "k", 1100..2400, 20);
    cluster.crash();
    send_all(&mut cluster, "k", 0..1, 15);
    assert_eq!(last(&cluster)["n"], 2400);
    let about = last(&cluster)["about"].as_f64().unwrap();
    assert!((about / 2400.0 - 1.0).abs() < 3.0 * 0.016, "{about}");
    assert_eq!(spilled(&cluster), 2401);
}

#[test]
fn an_input_that_no_changelog_could_hold_is_refused() {
    let mut cluster = start("rows: { count: {} }, n: { count_distinct: value + value }", "");
    for length in [LIMIT * 2 / 3, LIMIT / 3] {
        cluster.send("in", "k", &format!("\"{}\"", "a".repeat(length)), 1);
    }
    cluster.settle();
    assert_eq!(cluster.read("out"), [r#"k={"rows":1,"n":1}@1"#]);
}

#[test]
fn a_row_whose_inputs_are_too_large_still_leaves_its_group() {
    let body = "on_error: skip
nodes:
  in: { table: in }
  all: { from: in, group_by: { field: g }, aggregate: { min: { min: value.s } }, to: out }";
    let mut cluster = Cluster::with(body, 1, |config| config.max_record_bytes = LIMIT);
    for (key, text) in [("a", "a"), ("b", "b"), ("a", &"c".repeat(LIMIT * 2 / 3))] {
        cluster.send("in", key, &format!(r#"{{"g":"x","s":"{text}"}}"#), 1);
    }
    cluster.settle();
    assert_eq!(last(&cluster)["min"], "b");
}
