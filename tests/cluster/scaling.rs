//! Instances and workers that join and leave under load.

use std::collections::BTreeSet;

use serde_json::Value;
use weir_test_support::{Instance, wait_for};

use crate::app::{App, COUNT, ready, stop};

const TASKS: u64 = 6;

/// What `/v1/status` says of every task, and the instance's own id there.
pub fn status(instance: &Instance) -> (Vec<Value>, Value) {
    let status = instance.try_get("/v1/status").map(|answer| answer.json()).unwrap_or_default();
    let list = |name: &str| status[name].as_array().cloned().unwrap_or_default();
    let own = list("instances").into_iter().find(|it| it["host"] == instance.address());
    own.map(|own| (list("tasks"), own["instance"].clone())).unwrap_or_default()
}

/// The tasks that it runs now.
pub fn tasks(instance: &Instance) -> BTreeSet<u64> {
    let (tasks, id) = status(instance);
    let running = tasks.iter().filter(|task| task["instance"] == id && task["phase"] == "running");
    running.map(|task| task["task"].as_u64().unwrap()).collect()
}

/// Waits until each runs that many tasks, and no two the same one.
pub fn await_spread<const N: usize>(shares: [(&Instance, usize); N]) -> [BTreeSet<u64>; N] {
    wait_for("the tasks to spread evenly", || {
        let held = shares.map(|(instance, _)| tasks(instance));
        let distinct = held.iter().flatten().collect::<BTreeSet<_>>().len();
        let fits = held.iter().zip(shares).all(|(tasks, (_, share))| tasks.len() == share);
        (fits && distinct == shares.iter().map(|it| it.1).sum::<usize>()).then_some(held)
    })
}

#[track_caller]
fn assert_never_stopped(log: &str, task: u64) {
    let starts = log.matches(&format!(" running task={task} ")).count();
    assert_eq!(starts, 1, "{task}: {log}");
    assert!(!log.contains(&format!(" handed over task={task}\n")), "{task}: {log}");
}

#[test]
fn tasks_spread_over_the_workers_and_those_that_stay_keep_running() {
    let app = App::new(TASKS as u16, COUNT);
    let first = app.start();
    let (mut kept, mut others) = (BTreeSet::new(), Vec::new());
    let sent = app.under_load(|| {
        let second = app.launch("b").arg("--workers").arg("2").start();
        let [of_first, of_second] = await_spread([(&first, 2), (&second, 4)]);
        app.await_progress();

        let third = app.launch("c").arg("--workers").arg("3").start();
        let now = await_spread([(&first, 1), (&second, 2), (&third, 3)]);
        assert!(now[0].is_subset(&of_first) && now[1].is_subset(&of_second), "{now:?}");
        app.await_progress();

        stop(third);
        let after = await_spread([(&first, 2), (&second, 4)]);
        assert!(now[0].is_subset(&after[0]) && now[1].is_subset(&after[1]), "{now:?} {after:?}");
        kept.clone_from(&now[0]);
        others.push(second);
    });
    app.assert_counted(sent);
    kept.iter().for_each(|&task| assert_never_stopped(&first.log(), task));
}

#[test]
fn an_instance_id_keeps_its_tasks_through_a_restart_and_the_others_notice_nothing() {
    let app = App::new(TASKS as u16, COUNT);
    // So that a slow restart cannot outlast the session.
    app.set_failover(Some("10m"));
    let [a, b] = ["a", "b"].map(|id| app.launch(id).arg("--instance-id").arg(id));
    let (steady, restarted) = (ready(a.start()), b.start());
    let before = await_spread([(&steady, 3), (&restarted, 3)]);
    let mut survivors = Vec::new();
    let sent = app.under_load(|| {
        app.await_progress();
        stop(restarted);
        let restarted = ready(b.start());
        assert_eq!(await_spread([(&steady, 3), (&restarted, 3)]), before);
        survivors.push(restarted);
    });
    app.assert_counted(sent);
    let log = steady.log();
    before[0].iter().for_each(|&task| assert_never_stopped(&log, task));
    for task in &before[1] {
        assert!(log.matches(&format!(" handed over task={task}\n")).count() <= 1, "{log}");
    }
}
