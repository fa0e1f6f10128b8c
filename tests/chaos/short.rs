//! A few faults, for every test run.

use crate::faults::{delay_end_txn, freeze_in_commit, kill_in_commit, lose_end_txn};
use crate::rig::Api::{EndTxn, TxnOffsetCommit};
use crate::rig::Cluster;
use crate::rig::Point::{After, Before};
use crate::swaps::{RELEASES, Release, finish_releases};
use crate::workloads::LEDGER;

#[test]
fn a_kill_in_a_commit_and_a_freeze() {
    let mut cluster = Cluster::under_load(LEDGER);
    let auditor = cluster.audit();
    kill_in_commit(&mut cluster, 0, After(EndTxn));
    freeze_in_commit(&mut cluster, 1, After(TxnOffsetCommit));
    auditor.finish();
    cluster.finish();
}

#[test]
fn a_lost_and_a_delayed_end_txn_around_a_swap() {
    let mut cluster = Cluster::under_load(RELEASES);
    Release::default().await_stamps(&mut cluster);
    lose_end_txn(&mut cluster, 0, Before(EndTxn));
    Release { number: 1, is_direct: true, migrates: true }.deploy(&mut cluster);
    delay_end_txn(&mut cluster, 1);
    finish_releases(cluster, &[0, 1]);
}
