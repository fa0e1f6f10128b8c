//! The broker dies in the middle of a commit, while every task has input that it has not read.

use std::net::TcpStream;
use std::time::Duration;

use weir_test_support::{Broker, free_port, wait_until};

use crate::faults::catch_commit;
use crate::rig::Api::{EndTxn, TxnOffsetCommit};
use crate::rig::Point::After;
use crate::rig::Shape::Log;
use crate::rig::{Cluster, EVERYONE, Evidence, Point, Workload};
use crate::workloads::LEDGER;

/// The entries are a day old. If a task takes the outage for idleness, its windows close too soon.
const IDLING: Workload = Workload {
    body: "
  max.partition.fetch.bytes: 400
idle: 1s
nodes:
  entries: { stream: @entries }
  counts:  { from: entries, count: {}, emit: every, to: @counts }
  windows: { from: entries, count: {}, window: { tumbling: 5s, grace: 0s }, emit: final, to: @windows }
  totals:
    from: entries
    group_by: { field: account }
    aggregate: ledger.total
    window: { tumbling: 5s, grace: 1h }
    emit: final
    to: @totals",
    outputs: &[("counts", Log), ("windows", Log), ("totals", Log)],
    stores: &["counts"],
    ..LEDGER
};

fn kill_the_broker(point: Point) {
    let (directory, port) = (Evidence::new(), free_port().to_string());
    let data = directory.path("broker");
    let arguments = ["--port", &port, "--dir", data.to_str().unwrap()];
    let mut first = Broker::start(&arguments);
    let process = first.process().id().cast_signed();
    let mut cluster = Cluster::on(&first, IDLING);
    // Small batches, and small and slow fetches, make the backlog last.
    let mut config = first.client_config();
    config.set("batch.num.messages", "2");
    let producer = weir_test_support::Producer::new(config);
    cluster.input.send(&producer, (0..1800).map(IDLING.event));
    producer.flush();
    cluster.links.iter().for_each(|link| link.delay_fetches(Duration::from_millis(500)));
    cluster.start_all();

    let (input, auditor) = (cluster.topic("entries"), cluster.audit());
    let (offsets, watermarks) = (cluster.offsets(&input), first.watermarks(&input));
    assert!(offsets.iter().zip(&watermarks).all(|(&offset, all)| offset < all.end / 2));
    let caught = catch_commit(&cluster, 0, point);
    // SAFETY: `kill` touches no memory, and the id is still our child's: it is not reaped.
    unsafe { libc::kill(process, libc::SIGKILL) };
    wait_until("the broker to be gone", || TcpStream::connect(first.bootstrap()).is_err());
    drop(caught);
    // By then, several times `idle` has passed.
    cluster.wait_for("every lease to lapse", |cluster| {
        cluster.running().all(|(_, instance)| instance.get("/readyz").status == 503).then_some(())
    });

    EVERYONE.into_iter().for_each(|at| cluster.links[at].delay_fetches(Duration::ZERO));
    let _second = Broker::start(&arguments);
    cluster.catch_up();
    auditor.finish();
    let expected = cluster.over_files(&["--drain"]);
    cluster.finish_with(&expected);
}

#[test]
fn the_broker_is_killed_with_offsets_pending() {
    kill_the_broker(After(TxnOffsetCommit));
}

#[test]
fn the_broker_is_killed_as_it_commits() {
    kill_the_broker(After(EndTxn));
}
