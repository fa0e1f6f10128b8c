//! Single records with very large effects.

use crate::faults::{catch_commit, kill_in_commit};
use crate::rig::Api::{EndTxn, Produce};
use crate::rig::Point::{After, Before};
use crate::rig::Shape::{Log, Table};
use crate::rig::{Cluster, EVERYONE, Event, Workload};
use crate::workloads::{KEYS, LEDGER, entry};

const FAN_OUT: usize = 1_000_000;

const FAMILY: Workload = Workload {
    body: "
nodes:
  children: { table: @children }
  parents:  { table: @parents }
  joined:   { from: children, join: { with: parents, by: { field: p } }, store: {}, to: @joined }",
    inputs: &["parents", "children"],
    outputs: &[("joined", Table)],
    stores: &["joined"],
    event: |n| Event {
        topic: "children",
        key: n.to_string(),
        value: Some(r#"{"p":"p"}"#.into()),
        ..entry(n)
    },
};

/// Fourteen entries of one key fit its accumulator. Every later one is refused, except the light.
const HOARDS: Workload = Workload {
    body: "
on_error: { dead_letter: @refused }
nodes:
  entries: { stream: @entries }
  counts:  { from: entries, count: {}, emit: every, to: @counts }
  hoards:  { from: entries, aggregate: ledger.hoard, emit: every, to: @hoards }",
    outputs: &[("counts", Log), ("hoards", Log), ("refused", Log)],
    stores: &["counts", "hoards"],
    event: |n| {
        let bytes = if n.is_multiple_of(2 * KEYS) { 70_000 } else { 0 };
        Event { value: Some(format!(r#"{{"n":{n},"bytes":{bytes}}}"#)), ..entry(n) }
    },
    ..LEDGER
};

fn parent(version: u32) -> Event {
    Event { topic: "parents", key: "p".into(), value: Some(version.to_string()), ..entry(0) }
}

#[test]
fn one_update_fans_out_to_a_million_rows_and_its_instance_is_killed_halfway() {
    let mut cluster = Cluster::new(FAMILY);
    cluster.send([parent(1)]);
    cluster.send_load(FAN_OUT);
    cluster.start_all();
    cluster.catch_up();

    let answers = cluster.internal("joined.answers");
    let joined = cluster.topic("joined");
    let written = |cluster: &Cluster, topic: &str| -> i64 {
        cluster.broker.watermarks(topic).iter().map(|all| all.end).sum()
    };
    let [answered_before, joined_before] = [&answers, &joined].map(|it| written(&cluster, it));
    let traps = EVERYONE.map(|at| cluster.links[at].trap(Before(Produce), &answers));
    cluster.send([parent(2)]);
    let (owner, caught) = cluster.wait_for("the first answers", |_| {
        EVERYONE.into_iter().find_map(|at| Some((at, traps[at].poll()?)))
    });
    drop(traps);
    caught.pass();
    let caught = catch_commit(&cluster, owner, After(EndTxn));
    let first = written(&cluster, &answers) - answered_before;
    cluster.kill(owner);
    drop(caught);
    cluster.start(owner);
    for tenth in 1..=10 {
        let goal = joined_before + tenth * FAN_OUT as i64 / 10;
        cluster
            .wait_for("more results", |cluster| (written(cluster, &joined) >= goal).then_some(()));
    }
    let all = written(&cluster, &answers) - answered_before;
    assert!(0 < first && first < all / 2, "one commit held {first} of {all} bundles of answers");
    cluster.finish();
}

#[test]
fn an_accumulator_outgrows_the_message_size() {
    let mut cluster = Cluster::under_load(HOARDS);
    cluster.broker.wait_for_records(&cluster.topic("refused"), 1);
    for victim in EVERYONE {
        kill_in_commit(&mut cluster, victim, Before(EndTxn));
    }
    cluster.finish();
}
