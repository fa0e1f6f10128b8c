//! Instances that stand still for longer than the group waits, and then go on with their commit.

use crate::faults::{freeze_during, freeze_in_commit};
use crate::rig::Api::{AddOffsetsToTxn, Produce, TxnOffsetCommit};
use crate::rig::Point::{After, Before};
use crate::rig::Shape::Log;
use crate::rig::{Cluster, EVERYONE, Event, Point, Results, Workload};
use crate::workloads::{KEYS, LEDGER, entry};

/// Long before the offsets are sent, just before, as they leave, and once they are accepted.
const POINTS: [Point; 4] =
    [Before(Produce), After(AddOffsetsToTxn), Before(TxnOffsetCommit), After(TxnOffsetCommit)];

const ALARMS: Workload = Workload {
    body: "
nodes:
  switches: { stream: @switches }
  rings:    { from: switches, process: { using: ledger.alarm, stores: { rung: {} } }, keep_key: true, to: @rings }
  counts:   { from: rings, count: {}, emit: every, to: @counts }",
    inputs: &["switches"],
    outputs: &[("rings", Log), ("counts", Log)],
    stores: &["counts"],
    event: |n| Event { topic: "switches", value: Some((n < KEYS).to_string()), ..entry(n) },
};

fn freeze_at_each_point(cluster: &mut Cluster) {
    let auditor = cluster.audit();
    for (point, victim) in POINTS.into_iter().zip(EVERYONE.into_iter().cycle()) {
        freeze_in_commit(cluster, victim, point);
    }
    auditor.finish();
}

#[test]
fn frozen_before_and_after_sending_offsets() {
    let mut cluster = Cluster::under_load(LEDGER);
    freeze_at_each_point(&mut cluster);
    cluster.finish();
}

/// It wakes at offsets that no longer exist, which must not be taken for lost input.
#[test]
fn frozen_until_its_heirs_have_trimmed_what_it_was_reading() {
    let mut cluster = Cluster::under_load(LEDGER);
    for victim in [0, 1] {
        freeze_during(&mut cluster, victim, After(TxnOffsetCommit), |cluster| {
            let topic = cluster.internal("totals.repartition");
            let then = cluster.broker.watermarks(&topic);
            cluster.wait_for("the topic to be trimmed", |cluster| {
                let mut both = cluster.broker.watermarks(&topic).into_iter().zip(&then);
                both.all(|(now, then)| then.end == 0 || now.start > then.end).then_some(())
            });
        });
    }
    cluster.finish();
}

/// The file runner's clock stands still, so here each key's rings must simply count up from 1.
#[test]
fn frozen_in_commits_that_only_timers_cause() {
    let mut cluster = Cluster::new(ALARMS);
    cluster.send_load(KEYS);
    cluster.start_all();
    cluster.catch_up();
    freeze_at_each_point(&mut cluster);
    cluster.send_load(KEYS);
    cluster.catch_up();

    let mut expected = Results::new(ALARMS.outputs);
    let rings = cluster.outputs().read().rows("rings").clone();
    assert_eq!(rings.len(), KEYS);
    for (key, rings) in rings {
        for count in 1..=rings.len() {
            expected.add("rings", key.clone(), Some(&count.to_string()));
            expected.add("counts", key.clone(), Some(&count.to_string()));
        }
    }
    cluster.finish_with(&expected);
}
