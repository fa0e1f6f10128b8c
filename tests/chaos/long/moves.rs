//! Instances that fail while a task is on its way from one to another.

use crate::faults::{Blocker, freeze};
use crate::rig::Api::{EndTxn, Produce};
use crate::rig::Point::{After, Before};
use crate::rig::{Caught, Cluster, Point};
use crate::workloads::LEDGER;

/// Instances 0 and 1 run, and 0 leads. Instance 2 has joined, and cannot get warm until the blocker lets it.
fn begin_moves(cluster: &mut Cluster) -> Blocker {
    let blocker = Blocker::in_topic(cluster, &cluster.internal("chains.changelog"));
    cluster.start(2);
    await_moves(cluster, 2);
    blocker
}

fn await_moves(cluster: &mut Cluster, count: usize) {
    cluster.wait_for("the moves", |cluster| {
        let status = cluster.running().next()?.1.try_get("/v1/status")?.json();
        (status["moves"].as_array()?.len() == count).then_some(())
    });
}

/// Starts over with instances 0 and 1, of which 0 leads.
fn start_two(cluster: &mut Cluster) {
    cluster.stop_all();
    for instance in [0, 1] {
        cluster.start(instance);
        cluster.await_commits();
    }
}

/// Lets the moves go on until `victim` comes to `step` in handing a task over.
fn catch_handover(cluster: &mut Cluster, victim: usize, step: usize) -> Caught {
    let blocker = begin_moves(cluster);
    let steps: [(Point, &str); 3] =
        [(Before(EndTxn), ""), (After(EndTxn), ""), (Before(Produce), r#""followed":1"#)];
    let (point, naming) = steps[step];
    // With no input, the only commit is the last one.
    cluster.pause_load();
    cluster.catch_up();
    let trap = cluster.links[victim].trap(point, naming);
    blocker.release();
    let caught = trap.wait();
    cluster.send_load(100);
    cluster.resume_load();
    caught
}

#[test]
fn a_warming_instance_dies_and_no_task_stops() {
    let mut cluster = Cluster::new(LEDGER);
    cluster.resume_load();
    start_two(&mut cluster);
    let auditor = cluster.audit();
    let blocker = begin_moves(&mut cluster);
    let logged = [0, 1].map(|it| cluster.instance(it).log().len());
    assert!(!cluster.kill(2).contains(" running task="));
    await_moves(&mut cluster, 0);
    for (instance, from) in logged.into_iter().enumerate() {
        assert!(!cluster.instance(instance).log()[from..].contains("handed over"));
    }
    blocker.release();
    cluster.start_all();
    auditor.finish();
    cluster.finish();
}

#[test]
fn an_owner_or_the_leader_dies_at_each_step_of_a_move() {
    let mut cluster = Cluster::new(LEDGER);
    cluster.resume_load();
    for (victim, step) in [(1, 0), (1, 1), (1, 2), (0, 0), (0, 2)] {
        start_two(&mut cluster);
        let caught = catch_handover(&mut cluster, victim, step);
        cluster.kill(victim);
        let late = caught.cut();
        cluster.catch_up();
        late.arrive();
    }
    cluster.start_all();
    cluster.finish();
}

#[test]
fn a_former_owner_or_leader_is_frozen_in_a_move_and_wakes_too_late() {
    let mut cluster = Cluster::new(LEDGER);
    cluster.resume_load();
    for (victim, step) in [(1, 0), (1, 2), (0, 1)] {
        start_two(&mut cluster);
        let auditor = cluster.audit();
        let caught = catch_handover(&mut cluster, victim, step);
        freeze(cluster.instance(victim));
        cluster.catch_up();
        cluster.instance(victim).signal(libc::SIGCONT);
        caught.pass();
        cluster.instance(victim).wait_for_log("evicted");
        cluster.await_commits();
        auditor.finish();
    }
    cluster.finish();
}
