//! Three brokers with Kafka's own timeouts, which fail under three instances at work.
//!
//! These run one at a time: `make test` runs the one here, and `make chaos` also [`long`], on the
//! optimized binary.

mod long;
mod stalls;

use std::sync::OnceLock;

use weir_test_support::Broker;

use self::stalls::Stalls;
use crate::rig::{Cluster, Workload};
use crate::workloads::LEDGER;

const GROUPS: &str = "__consumer_offsets";
const TRANSACTIONS: &str = "__transaction_state";

/// With one partition each, the leaders of those topics are the coordinators.
fn brokers() -> &'static Broker {
    static SHARED: OnceLock<Broker> = OnceLock::new();
    let settings = ["offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1"];
    SHARED.get_or_init(|| Broker::cluster(3, settings.map(|it| ["--set", it]).as_flattened()))
}

fn leader(topic: &str) -> i32 {
    brokers().placement(topic)[0].leader
}

fn at_work(workload: Workload) -> Cluster<'static> {
    brokers().revive_nodes();
    brokers().await_replicas();
    let mut cluster = Cluster::on(brokers(), workload);
    cluster.resume_load();
    cluster.start_all();
    cluster.catch_up();
    cluster
}

#[test]
fn the_coordinator_moves_the_group_rebalances_and_a_broker_is_killed() {
    let mut cluster = at_work(LEDGER);
    let (auditor, stalls) = (cluster.audit(), Stalls::watch(&cluster));
    brokers().move_leader(GROUPS);
    cluster.stop(0);
    stalls.await_flow(&mut cluster);
    brokers().end_node(leader(TRANSACTIONS), libc::SIGKILL);
    stalls.await_flow(&mut cluster);
    auditor.finish();
    cluster.finish();
}
