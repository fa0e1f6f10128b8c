//! A record ahead of the clock counts like any other, but takes no operator's time past the clock.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::cluster::{Cluster, NOW};

const AHEAD: i64 = 3_300_000;

/// Sends each record, as topic, key and time from now, with a restart after it.
fn play(cluster: &mut Cluster, records: &[(&str, &str, i64)]) {
    for &(topic, key, time) in records {
        cluster.send(topic, key, &format!(r#"{{"n":{time}}}"#), NOW + time);
        cluster.settle();
        cluster.crash();
    }
}

fn run(nodes: &str, records: &[(&str, &str, i64)]) -> Cluster {
    let mut cluster = Cluster::new(&format!("nodes:\n  a: {{ stream: a }}\n  {nodes}"), 1);
    play(&mut cluster, records);
    cluster
}

/// The key of each result, and its time from now.
fn results(cluster: &Cluster) -> Vec<String> {
    let show = |record: &String| {
        let time: i64 = record.rsplit('@').next().unwrap().parse().unwrap();
        format!("{}@{}", record.split(['[', '=']).next().unwrap(), time - NOW)
    };
    cluster.read("out").iter().map(show).collect()
}

#[test]
fn windows_stay_open_for_the_present_and_close_as_far_as_the_clock() {
    for window in ["tumbling: 1s", "hopping: 1s, advance: 1s", "sliding: 1s", "session: 1s"] {
        for operation in ["from: a, count: {}", "cogroup: { a: p.sum }"] {
            let nodes = format!(
                "counts: {{ {operation}, window: {{ {window}, grace: 1s }}, emit: final, to: out }}"
            );
            let records = [("a", "old", -9000), ("a", "ahead", AHEAD)];
            let mut cluster = run(&nodes, &records);
            assert_eq!(results(&cluster), ["old@-9000"], "{nodes}");

            play(&mut cluster, &[("a", "present", -500)]);
            cluster.now += 2 * AHEAD;
            play(&mut cluster, &[("a", "last", 2 * AHEAD)]);
            let all = ["old@-9000", "present@-500", "ahead@3300000"];
            assert_eq!(results(&cluster), all, "{nodes}");
        }
    }
}

#[test]
fn a_stream_join_keeps_the_present_and_matches_the_future() {
    let nodes = "b: { stream: b }
  joined: { from: a, join: { with: b, type: outer, within: 1s, grace: 0s }, to: out }";
    let records = [
        ("a", "waiting", -500),
        ("a", "ahead", AHEAD),
        ("b", "ahead", AHEAD + 1),
        ("b", "waiting", -400),
        ("b", "present", -300),
        ("a", "present", -200),
    ];
    assert_eq!(results(&run(nodes, &records)), ["ahead@3300001", "waiting@-400", "present@-200"]);
}

#[test]
fn a_lookup_still_waits_out_its_grace() {
    let nodes = "t: { table: t, store: { history: 1h } }
  joined: { from: a, join: { with: t, grace: 1s }, to: out }";
    let records = [("a", "k", -500), ("a", "other", AHEAD), ("a", "k", -400), ("t", "k", -600)];
    let mut cluster = run(nodes, &records);
    cluster.now += 1000;
    play(&mut cluster, &[("a", "other", 1000)]);
    assert_eq!(results(&cluster), ["k@-500", "k@-400"]);
}

#[test]
fn a_versioned_table_keeps_its_history() {
    let nodes = "t: { table: t, store: { history: 1s } }
  joined: { from: a, join: { with: t }, to: out }";
    let records = [("t", "k", -900), ("t", "k", AHEAD), ("t", "k", -500)];
    let mut cluster = run(nodes, &records);
    play(&mut cluster, &[("a", "k", -700), ("a", "k", 0), ("a", "k", AHEAD)]);
    let pairs = [(-700, -900), (0, -500), (AHEAD, AHEAD)].map(|(left, right)| {
        format!(r#"k={{"left":{{"n":{left}}},"right":{{"n":{right}}}}}@{}"#, NOW + left)
    });
    assert_eq!(cluster.read("out"), pairs);
}

#[test]
fn at_most_every_holds_each_update_for_its_interval_and_no_longer() {
    let nodes = "t: { from: a, to_table: {}, emit: { at_most_every: 1s }, to: out }";
    let mut cluster = run(nodes, &[("a", "k", -500), ("a", "ahead", AHEAD), ("a", "k", -400)]);
    assert_eq!(results(&cluster), [""; 0]);
    cluster.now += 1000;
    play(&mut cluster, &[("a", "last", 1000)]);
    assert_eq!(results(&cluster), ["k@-400", "ahead@3300000"]);
}

#[test]
fn rows_do_not_expire_nor_timers_fire_early() {
    let nodes = "t: { table: t, store: { ttl: 1s } }
  joined: { from: a, join: { with: t }, to: out }";
    let records = [("t", "k", -500), ("t", "other", AHEAD), ("a", "k", 0)];
    assert_eq!(results(&run(nodes, &records)), ["k@0"]);

    let nodes = "alarms: { from: a, process: { using: p.alarm }, to: out }";
    let records = [("a", "due", -10), ("a", "pending", -5), ("a", "ahead", AHEAD)];
    assert_eq!(results(&run(nodes, &records)), ["due@0"]);
}

/// With a grace that makes nothing late, the clock must make no difference.
#[test]
fn records_from_the_future_merge_and_match_as_any_others() {
    for (nodes, has_b) in [
        (
            "n: { from: a, count: {}, window: { session: 20s, grace: 1h }, emit: every, to: out }",
            false,
        ),
        (
            "n: { from: a, count: {}, window: { sliding: 20s, grace: 1h }, emit: every, to: out }",
            false,
        ),
        (
            "n: { from: a, join: { with: b, within: 20s, grace: 1h }, to: out }\n  b: { stream: b }",
            true,
        ),
    ] {
        for seed in 0..20 {
            let mut rng = StdRng::seed_from_u64(seed);
            let record = |_| {
                let topic = if has_b && rng.random_bool(0.5) { "b" } else { "a" };
                (topic, "k", rng.random_range(-100_000..300_000))
            };
            let records: Vec<_> = (0..30).map(record).collect();
            let mut afterwards = run(nodes, &[]);
            afterwards.now += AHEAD;
            play(&mut afterwards, &records);
            let expected = afterwards.read("out");
            assert!(!expected.is_empty());
            assert_eq!(run(nodes, &records).read("out"), expected, "{nodes}, seed {seed}");
        }
    }
}
