//! What the loss of one instance costs a large application.

use std::sync::mpsc;
use std::time::Duration;

use super::machine::Machine;
use super::scenario::fixed;
use super::world::World;
use crate::sys::simulated::{self, elapsed, fail, random_millis};
use crate::sys::thread;

const TASKS_EACH: usize = 20;

#[derive(Debug)]
struct Cost {
    /// What instances write to each other in a second in which nothing happens.
    quiet_bytes: usize,
    /// What they write from the crash until they have settled, beyond that.
    failover_bytes: usize,
    settled_after: Duration,
    moves: usize,
}

fn lose_one_of(instances: usize) -> Cost {
    let (report, cost) = mpsc::channel();
    let run = simulated::run(1, super::LONGEST_RUN, move || {
        let world = World::start(fixed::large_scenario((instances * TASKS_EACH) as u32));
        let start = |number| Machine::start(&world, number, random_millis(0..500));
        let mut machines: Vec<_> = (0..instances).map(start).collect();
        let settle = |machines: &[_]| world.recover(machines).map_err(fail).unwrap_or_default();
        settle(&machines);
        let look = || {
            let broker = world.broker.lock();
            (elapsed(), broker.control_bytes, broker.owners.moves)
        };
        let (_, before, _) = look();
        thread::sleep(Duration::from_secs(1));
        let (crashed_at, bytes, moves) = look();
        machines.pop().unwrap().kill();
        let settled_at = settle(&machines);
        let (now, all_bytes, all_moves) = look();
        let (quiet_bytes, settled_after) = (bytes - before, settled_at - crashed_at);
        let usual = quiet_bytes * (now - crashed_at).as_millis() as usize / 1000;
        let failover_bytes = (all_bytes - bytes).saturating_sub(usual);
        report
            .send(Cost { quiet_bytes, failover_bytes, settled_after, moves: all_moves - moves })
            .unwrap();
        world.end(&machines);
    });
    assert_eq!(run.failure, None);
    cost.recv().unwrap()
}

mod long {
    /// Four times the instances and tasks may cost six times as much, as numbers get longer. A square
    /// would be sixteen.
    #[test]
    fn control_traffic_grows_in_proportion_to_instances_and_tasks() {
        let [small, large] = [25, 100].map(super::lose_one_of);
        println!("25 instances: {small:?}\n100 instances: {large:?}");
        assert!(large.quiet_bytes <= 6 * small.quiet_bytes);
        assert!(large.failover_bytes <= 6 * small.failover_bytes);
        assert!(large.moves <= super::TASKS_EACH && large.settled_after <= 2 * small.settled_after);
    }
}
