//! Instances and workers that come and go.

use crate::rig::{Cluster, EVERYONE};
use crate::workloads::LEDGER;

fn join_and_leave(standbys: &str) {
    let mut cluster = Cluster::new(LEDGER);
    let start = |cluster: &mut Cluster, instance, workers: usize| {
        let launch = cluster.launch(instance).env("STANDBYS", standbys);
        cluster.start_with(instance, &launch.arg("--workers").arg(workers.to_string()));
    };
    cluster.resume_load();
    EVERYONE.into_iter().for_each(|instance| start(&mut cluster, instance, 1));
    cluster.await_commits();
    let auditor = cluster.audit();
    for round in 0..9 {
        let (leaver, other) = (round % 3, (round + 1) % 3);
        assert!(cluster.stop(leaver).contains("handed over"));
        if round % 4 == 1 {
            cluster.wipe(leaver);
        }
        start(&mut cluster, leaver, 1 + round % 2);
        if round % 4 == 2 {
            // This one leaves while the group is making room for the first.
            cluster.instance(leaver).wait_for_log("starting application");
            cluster.stop(other);
            start(&mut cluster, other, 1);
        }
        cluster.await_commits();
    }
    auditor.finish();
    cluster.finish();
}

#[test]
fn repeated_joins_and_leaves() {
    join_and_leave("0");
}

#[test]
fn repeated_joins_and_leaves_with_standbys() {
    join_and_leave("1");
}
