//! All that the instances of one run share, and the steps of the run.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use weir_pipeline::topology::Op;

use super::disk::Shelf;
use super::host::Host;
use super::kafka::Broker;
use super::machine::Machine;
use super::mishap::{Mishap, Moment, Step};
use super::scenario::Scenario;
use super::{checks, deployer, upstream};
use crate::sys::simulated::thread::Thread;
use crate::sys::simulated::{Process, elapsed, fail, one_in, random, random_millis};
use crate::sys::thread;

/// Input and mishaps come for this long.
pub const STORM_MS: usize = 5000;
/// How long the instances have to finish afterwards.
const RECOVERY: Duration = Duration::from_secs(30);
/// Longer than the slowest survey and the commit that it leads to.
const QUIET: Duration = Duration::from_millis(600);
/// Less than any timeout that a request can start.
const BROKER_GLANCE: Duration = Duration::from_secs(1);

pub struct World {
    pub scenario: Scenario,
    /// Like every plain lock in the simulation, it is never held while a thread waits.
    pub broker: Mutex<Broker>,
    pub shelf: Shelf,
    /// By their addresses.
    pub hosts: Mutex<BTreeMap<String, Weak<Host>>>,
    pub unreachable_until: Mutex<Duration>,
    armed: Mutex<Vec<Mishap>>,
    broker_thread: Mutex<Option<Thread>>,
    over: AtomicBool,
}

/// The main thread of a run.
pub fn play(scenario: Scenario) {
    let world = World::start(scenario);
    if !one_in(4) {
        world.spawn("cleaner", World::clean_logs);
    }
    let machines: Vec<_> = (0..random(2..4))
        .map(|number| Machine::start(&world, number, random_millis(0..1 + 1500 * number)))
        .collect();
    let has_deployed = deployer::start(&world);

    world.storm();
    while !has_deployed.load(Ordering::Relaxed) {
        thread::sleep(Duration::from_millis(100));
    }
    if let Err(failure) = world.recover(&machines) {
        return fail(failure);
    }
    world.await_closings();
    world.end(&machines);
}

impl World {
    /// Starts the broker and the input.
    pub fn start(scenario: Scenario) -> Arc<Self> {
        let world = Arc::new(Self {
            broker: Mutex::new(scenario.broker()),
            scenario,
            shelf: Shelf::default(),
            hosts: Mutex::default(),
            unreachable_until: Mutex::default(),
            armed: Mutex::default(),
            broker_thread: Mutex::default(),
            over: AtomicBool::new(false),
        });
        *world.broker_thread.lock() = Some(world.spawn("broker", World::keep_time));
        upstream::start(&world);
        world
    }

    /// Stops the instances, and checks the outcome.
    pub fn end(&self, machines: &[Arc<Machine>]) {
        machines.iter().for_each(|machine| machine.stop());
        while !machines.iter().all(|machine| machine.has_stopped()) {
            thread::sleep(Duration::from_millis(100));
        }
        self.over.store(true, Ordering::Relaxed);
        checks::outcome(&self.scenario, &self.broker.lock()).unwrap_or_else(fail);
    }

    pub fn spawn(self: &Arc<Self>, name: &str, work: impl FnOnce(&Self) + 'static) -> Thread {
        let world = Arc::clone(self);
        Process::WORLD.spawn(name, move || work(&world))
    }

    /// Has the broker serve a request.
    pub fn serve<T>(&self, request: impl FnOnce(&mut Broker) -> T) -> T {
        let mut broker = self.broker.lock();
        let answer = request(&mut broker);
        if broker.transactions.has_markers_to_write() {
            self.broker_thread.lock().iter().for_each(Thread::unpark);
        }
        answer
    }

    pub fn take_mishap(&self, moment: Moment, step: Step) -> Option<Mishap> {
        let mut armed = self.armed.lock();
        let index = armed.iter().position(|one| one.step == step && one.moment == moment)?;
        Some(armed.remove(index))
    }

    fn storm(&self) {
        let mut times: Vec<_> = (0..random(3..9)).map(|_| random_millis(0..STORM_MS)).collect();
        times.sort();
        for time in times {
            thread::sleep(time.saturating_sub(elapsed()));
            self.armed.lock().push(Mishap::random());
        }
        thread::sleep(Duration::from_millis(STORM_MS as u64 + 200).saturating_sub(elapsed()));
        self.armed.lock().clear();
        tracing::info!("no more mishaps");
    }

    /// Waits until all input is processed, and every instance is ready and every task answers.
    /// Returns when that held, since asking every task takes time.
    pub fn recover(&self, machines: &[Arc<Machine>]) -> Result<Duration, String> {
        let deadline = elapsed() + RECOVERY;
        loop {
            let looked_at = elapsed();
            let hosts: Option<Vec<_>> = machines.iter().map(|machine| machine.ready()).collect();
            let settled = hosts
                .ok_or_else(|| {
                    format!(
                        "an instance is not ready, with {} moves",
                        self.broker.lock().owners.last.moves.len()
                    )
                })
                .and_then(|hosts| {
                    checks::all_input_is_done(&self.scenario, &self.broker.lock())?;
                    checks::assignment_is_settled(&self.scenario, &self.broker, &hosts)?;
                    checks::every_task_answers(&self.scenario, &hosts)
                });
            match settled {
                Err(_) if elapsed() < deadline => thread::sleep(Duration::from_millis(250)),
                settled => {
                    return settled
                        .map(|()| looked_at)
                        .map_err(|why| format!("long after the last fault, {why}"));
                }
            }
        }
    }

    /// Word of closed windows travels by commits and surveys, so it may be on its way with no input left.
    fn await_closings(&self) {
        let mut operators = self.scenario.topology().operators.iter();
        if !operators.any(|it| matches!(&it.op, Op::Send(send) if send.announce_closed)) {
            return;
        }
        let commits = || {
            let broker = self.broker.lock();
            let tasks = 0..self.scenario.layout.tasks();
            tasks.map(|task| checks::commits(&broker, task).count()).sum::<usize>()
        };
        let mut before = 0;
        while std::mem::replace(&mut before, commits()) != before {
            thread::sleep(QUIET);
        }
    }

    fn keep_time(&self) {
        while !self.over.load(Ordering::Relaxed) {
            let next = self.broker.lock().advance().unwrap_or(Duration::MAX);
            thread::park_timeout(next.saturating_sub(elapsed()).min(BROKER_GLANCE));
        }
    }

    fn clean_logs(&self) {
        while !self.over.load(Ordering::Relaxed) {
            self.broker.lock().compact();
            thread::sleep(random_millis(200..1200));
        }
    }
}
