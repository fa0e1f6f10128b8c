//! One record can cause any amount of work, but no commit carries more than a share of it,
//! and a crash between two of those commits loses and repeats nothing.

use crate::cluster::Cluster;

const KEYS: usize = 25_000;

/// Sends many keys at time 1, then the record `trigger`, and returns what that one causes.
fn caused_by(nodes: &str, value: &str, trigger: impl Fn(&mut Cluster)) -> Vec<String> {
    let mut cluster = Cluster::new(nodes, 1);
    for key in 0..KEYS {
        cluster.send("in", &format!("{key:05}"), value, 1);
    }
    cluster.settle();
    let earlier = cluster.read("out").len();
    trigger(&mut cluster);
    let mut commits = 0;
    while cluster.step().unwrap() {
        assert!(cluster.commit() <= 20_000);
        cluster.step().unwrap();
        cluster.crash();
        commits += 1;
    }
    assert!(commits >= 3, "{commits} commits");
    cluster.read("out").split_off(earlier)
}

fn later_record(cluster: &mut Cluster) {
    cluster.send("in", "later", "0", 5000);
}

fn assert_each_key(records: &[String], rest: &str) {
    assert_eq!(records.len(), KEYS);
    for (key, record) in records.iter().enumerate() {
        assert_eq!(*record, format!("{key:05}{rest}"));
    }
}

#[test]
fn windows_close_in_shares() {
    let nodes = "nodes:
      in: { stream: in }
      counts: { from: in, count: {}, window: { tumbling: 1s, grace: 0s }, emit: final, to: out }";
    assert_each_key(&caused_by(nodes, "0", later_record), "[0=1@1");
}

#[test]
fn a_regrouped_window_waits_for_all_the_shares() {
    let mut cluster = Cluster::new(
        "nodes:
          in: { stream: in }
          firsts: { from: in, count: {}, window: { tumbling: 1s, grace: 0s }, emit: final }
          changes: { from: firsts, to_stream: {} }
          wrapped: { from: changes, join: { with: names, type: left } }
          names: { table: names }
          totals: { from: wrapped, count: {}, group_by: { field: left }, emit: final, to: out }",
        1,
    );
    (0..KEYS).for_each(|key| cluster.send("in", &key.to_string(), "0", 1));
    later_record(&mut cluster);
    cluster.settle();
    assert_eq!(cluster.read("out"), [format!("1[0={KEYS}@1")]);
}

#[test]
fn a_very_late_record_searches_no_more_sessions_than_another() {
    let nodes = "max_clock_skew: 36500d
nodes:
      in: { stream: in }
      visits: { from: in, count: {}, window: { session: 1s, grace: 36500d }, to: out }";
    let mut cluster = Cluster::new(nodes, 1);
    // Without a bound, each of the later two would read an index entry for every minute between.
    for time in [3_000_000_000_000, 900, 100] {
        cluster.send("in", "k", "0", time);
    }
    cluster.settle();
    assert_eq!(cluster.read("out"), ["k[3000000000000=1@3000000000000", "k[100=2@900"]);
}

#[test]
fn many_lookups_of_a_large_row_do_not_share_a_step() {
    let nodes = "nodes:
      in: { stream: in }
      rows: { table: rows }
      joined: { from: in, join: { with: rows }, to: out }";
    let mut cluster = Cluster::new(nodes, 1);
    cluster.send("rows", "k", &"7".repeat(90_000), 0);
    cluster.settle();
    (0..1000).for_each(|_| cluster.send("in", "k", "0", 1));
    cluster.step().unwrap();
    assert_eq!(cluster.commit(), 250);
}

#[test]
fn timers_fire_in_shares() {
    let nodes = "nodes:
      in: { stream: in }
      alarms: { from: in, process: { using: p.alarms }, to: out }";
    assert_each_key(&caused_by(nodes, "0", later_record), "=1@11");
}

#[test]
fn unmatched_records_leave_in_shares() {
    let nodes = "nodes:
      in: { stream: in }
      other: { stream: other }
      joined: { from: in, join: { with: other, type: left, within: 1s, grace: 0s }, to: out }";
    assert_each_key(&caused_by(nodes, "0", later_record), r#"={"left":0,"right":null}@1"#);
}

#[test]
fn held_updates_leave_in_shares() {
    let nodes = "nodes:
      in: { table: in, emit: { at_most_every: 1s }, to: out }";
    assert_each_key(&caused_by(nodes, "0", later_record), "=0@1");
}

#[test]
fn a_foreign_key_fans_out_in_shares() {
    let nodes = "nodes:
      in: { table: in }
      owners: { table: owners }
      joined: { from: in, join: { with: owners, by: { field: o } }, to: out }";
    let records = caused_by(nodes, r#"{"o":"x"}"#, |cluster| cluster.send("owners", "x", "7", 2));
    assert_each_key(&records, r#"={"left":{"o":"x"},"right":7}@2"#);
}

#[test]
fn a_record_meets_its_partners_in_shares() {
    let mut cluster = Cluster::new(
        "nodes:
          in: { stream: in }
          other: { stream: other }
          joined: { from: in, join: { with: other, type: outer, within: 9s, grace: 0s }, to: out }",
        1,
    );
    // Over several segments, with many at each time.
    let time = |number: usize| 14_000 + number as i64 / 4;
    (0..KEYS).for_each(|number| cluster.send("in", "k", &number.to_string(), time(number)));
    cluster.settle();
    cluster.send("other", "k", "7", 21_000);
    cluster.send("other", "later", "0", 99_000);
    let mut commits = 0;
    while cluster.step().unwrap() {
        assert!(cluster.commit() <= 10_000);
        cluster.step().unwrap();
        cluster.crash();
        commits += 1;
    }
    assert!(commits >= 3, "{commits} commits");
    let pairs = (0..KEYS).map(|number| format!(r#"k={{"left":{number},"right":7}}@21000"#));
    assert!(cluster.read("out").into_iter().eq(pairs));
}
