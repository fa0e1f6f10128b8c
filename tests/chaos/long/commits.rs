//! Deaths in the middle of a commit, and its requests lost or late.

use crate::faults::{
    INVALID_PRODUCER_EPOCH, catch_commit, delay_end_txn, kill_in_commit, lose_end_txn,
};
use crate::rig::Api::{AddOffsetsToTxn, AddPartitionsToTxn, EndTxn, Produce, TxnOffsetCommit};
use crate::rig::Point::{After, Before};
use crate::rig::{Cluster, EVERYONE, Point};
use crate::workloads::LEDGER;

fn steps() -> impl Iterator<Item = Point> {
    let requests = [AddPartitionsToTxn, Produce, AddOffsetsToTxn, TxnOffsetCommit, EndTxn];
    requests.into_iter().flat_map(|api| [Before(api), After(api)])
}

#[test]
fn killed_at_each_step_and_the_others_take_over() {
    let mut cluster = Cluster::under_load(LEDGER);
    let auditor = cluster.audit();
    for (step, victim) in steps().zip(EVERYONE.into_iter().cycle()) {
        kill_in_commit(&mut cluster, victim, step);
    }
    auditor.finish();
    cluster.finish();
}

#[test]
fn killed_at_each_step_and_back_on_the_same_disk() {
    let mut cluster = Cluster::new(LEDGER);
    let launches = EVERYONE.map(|at| cluster.launch(at).arg("--instance-id").arg(format!("i{at}")));
    cluster.resume_load();
    EVERYONE.into_iter().for_each(|at| cluster.start_with(at, &launches[at]));
    cluster.await_commits();
    let auditor = cluster.audit();
    for (step, victim) in steps().zip(EVERYONE.into_iter().cycle()) {
        let caught = catch_commit(&cluster, victim, step);
        cluster.kill(victim);
        drop(caught);
        cluster.start_with(victim, &launches[victim]);
        cluster.await_commits();
        let log = cluster.instance(victim).log();
        // Expired windows leave their changelog within seconds, and then so does a checkpoint.
        let mut discards = log.lines().filter(|line| line.contains("discarding"));
        assert!(discards.all(|line| line.contains("windows")), "a crash wiped state: {log}");
    }
    auditor.finish();
    cluster.finish();
}

#[test]
fn end_txn_is_lost_and_then_delayed() {
    let mut cluster = Cluster::under_load(LEDGER);
    let auditor = cluster.audit();
    lose_end_txn(&mut cluster, 0, Before(EndTxn));
    lose_end_txn(&mut cluster, 1, After(EndTxn));
    delay_end_txn(&mut cluster, 2);
    auditor.finish();
    cluster.finish();
}

/// librdkafka logs only the first of several equal failures.
#[test]
fn end_txn_is_delayed_soon_after_another_broken_connection() {
    let mut cluster = Cluster::under_load(LEDGER);
    for _ in 0..3 {
        drop(catch_commit(&cluster, 0, Before(AddOffsetsToTxn)));
        cluster.await_commits();
    }
    delay_end_txn(&mut cluster, 0);
    cluster.finish();
}

/// The instance gives up waiting, once for a commit that happened and once for one that did not.
#[test]
fn end_txn_is_held_until_its_sender_gives_up() {
    let mut cluster = Cluster::under_load(LEDGER);
    let auditor = cluster.audit();
    let [done, undone] = [(0, After(EndTxn)), (1, Before(EndTxn))].map(|(victim, point)| {
        let caught = catch_commit(&cluster, victim, point);
        (cluster.instance(victim).log().len(), caught)
    });
    for (victim, logged) in [(0, done.0), (1, undone.0)] {
        cluster.instance(victim).wait_for("the commit to be given up", |process| {
            process.log()[logged..].contains("a commit failed").then_some(())
        });
    }
    let next_commit = catch_commit(&cluster, 1, Before(AddOffsetsToTxn));
    assert_eq!(undone.1.cut().arrive(), INVALID_PRODUCER_EPOCH);
    next_commit.pass();
    auditor.finish();
    cluster.finish();
}

/// A late copy of one commit's offsets must not replace those of the next. They would look like a
/// rewind by an operator, and the next owner would follow it.
#[test]
fn offsets_are_delayed_into_the_next_commit() {
    let mut cluster = Cluster::under_load(LEDGER);
    let caught = catch_commit(&cluster, 0, Before(TxnOffsetCommit));
    let later_commit = cluster.links[0].trap_later(Before(EndTxn), "", 2);
    let (first_copy, later_commit) = (caught.cut(), later_commit.wait());
    let answer = first_copy.arrive();
    let committed = cluster.links[0].trap(After(EndTxn), "");
    later_commit.pass();
    let committed = committed.wait();
    cluster.kill(0);
    drop(committed);
    cluster.start_all();
    cluster.finish();
    assert_eq!(answer, INVALID_PRODUCER_EPOCH);
}
