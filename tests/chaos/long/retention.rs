//! What is deleted behind an instance's back: tombstones, old records, and whole topics.

use weir_test_support::{Record, wait_until};

use crate::rig::Shape::{Log, Table};
use crate::rig::{Cluster, Event, Workload};
use crate::workloads::{DAY_MS, KEYS, LEDGER, entry};

/// The broker compacts its changelogs at once, and keeps tombstones for four seconds.
const ROWS: Workload = Workload {
    body: "
topics:
  config: { delete.retention.ms: 4000, segment.ms: 500, min.cleanable.dirty.ratio: 0 }
nodes:
  rows:   { table: @entries, emit: every, to: @rows }
  totals: { from: rows, group_by: { field: account }, aggregate: ledger.total, to: @totals }",
    outputs: &[("rows", Table), ("totals", Table)],
    stores: &["rows", "totals"],
    ..LEDGER
};

/// An hour of entries passes in three seconds.
const BACKFILL: Workload = Workload {
    body: "
topics:
  config: { segment.ms: 60000 }
nodes:
  entries: { stream: @entries }
  hourly:  { from: entries, aggregate: ledger.total, window: { tumbling: 1h, grace: 0s }, emit: final, to: @hourly }
  daily:   { from: entries, aggregate: ledger.chain, window: { tumbling: 1d, grace: 0s, retention: 3d }, to: @daily }
  totals:
    from: entries
    group_by: { field: account }
    aggregate: ledger.total
    window: { tumbling: 1h, grace: 3d }
    to: @totals",
    outputs: &[("hourly", Log), ("daily", Table), ("totals", Table)],
    stores: &["daily", "totals"],
    event: |n| Event { timestamp: entry(0).timestamp - 30 * DAY_MS + 6000 * n as i64, ..entry(n) },
    ..LEDGER
};

#[test]
fn old_state_comes_back_after_its_tombstones_were_compacted_away() {
    let mut cluster = Cluster::new(ROWS);
    let doomed = (0..KEYS).map(|n| Event { key: format!("doomed-{n}"), ..entry(n) });
    cluster.send(doomed.clone());
    cluster.resume_load();
    // Alone at first, so that it has every task's rows.
    cluster.start(0);
    cluster.catch_up();
    cluster.stop(0);
    cluster.start(1);
    cluster.start(2);
    cluster.send(doomed.map(|event| Event { value: None, ..event }));
    cluster.catch_up();
    cluster.wait_for("the tombstones to be compacted away", |cluster| {
        let changelog = cluster.broker.read_committed(&cluster.internal("rows.changelog"));
        changelog.iter().all(|record| !record.key_text().contains("doomed")).then_some(())
    });

    cluster.stop_all();
    cluster.start(0);
    cluster.compare();
    assert!(cluster.instance(0).log().contains("old enough to have missed deletions"));
    cluster.resume_load();
    cluster.start_all();
    cluster.finish();
}

#[test]
fn old_state_comes_back_after_a_reset() {
    let mut cluster = Cluster::new(LEDGER);
    cluster.send((0..KEYS).map(|n| Event { key: format!("doomed-{n}"), ..entry(n) }));
    cluster.send_load(KEYS);
    cluster.start(0);
    cluster.catch_up();
    cluster.stop(0);
    let changelog = cluster.internal("counts.changelog");
    let old_ends = cluster.broker.watermarks(&changelog);

    let words = ["reset", "--yes", "--to=latest"];
    let mut reset = cluster.command(cluster.broker.bootstrap(), &cluster.file(), &words);
    assert_eq!(reset.wait_exit().code(), Some(0));
    cluster.input.sent.lock().clear();
    for (output, _) in LEDGER.outputs {
        cluster.broker.delete_topic(&cluster.topic(output));
        cluster.broker.create_topic(&cluster.topic(output), 1);
    }
    cluster.resume_load();
    cluster.start(1);
    cluster.start(2);
    cluster.wait_for("the old state's offsets to look right again", |cluster| {
        let ends = cluster.broker.watermarks(&changelog);
        ends.iter().zip(&old_ends).all(|(new, old)| new.end > old.end).then_some(())
    });

    cluster.stop_all();
    cluster.start(0);
    cluster.compare();
    assert!(cluster.instance(0).log().contains("a topic that was deleted since"));
    cluster.resume_load();
    cluster.start_all();
    cluster.finish();
}

#[test]
fn a_backfill_of_month_old_windows_survives_the_loss_of_every_disk() {
    let mut cluster = Cluster::new(BACKFILL);
    cluster.send_load(3000);
    cluster.resume_load();
    cluster.start_all();
    cluster.catch_up();
    cluster.kill_all();

    // Twice, since one round of the broker's may have begun before the last commit.
    let (canary, producer) = (cluster.topic("canary"), cluster.broker.producer());
    cluster.broker.create_topic(&canary, 1);
    for _ in 0..2 {
        producer.send(&canary, &Record::new("k", "v").at((BACKFILL.event)(0).timestamp));
        producer.flush();
        wait_until("retention to strike", || cluster.broker.watermarks(&canary)[0].is_empty());
    }
    (0..3).for_each(|instance| cluster.wipe(instance));
    cluster.start_all();
    cluster.finish();
}
