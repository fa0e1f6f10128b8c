//! One application with its state loaded, and the things that happen to it.

use std::time::{Duration, Instant};
use std::{fs, thread};

use weir_test_support::{Broker, unique_name, wait_until};

use crate::instance::{Application, Instance};
use crate::report::Figures;
use crate::traffic::{self, Traffic};
use crate::{PARTITIONS, Settings, Side};

const TASKS: usize = PARTITIONS as usize;
const INSTANCES: usize = 4;
const USUAL_COMMIT_MS: u32 = 100;
/// Results come once a commit, so a pause shows only if commits are closer together than it.
const SWAP_COMMIT_MS: u32 = 10;
const SWAPS_PER_REPEAT: u16 = 3;
/// For a rebalance to be over, and a backlog gone, before the next thing happens.
const REST: Duration = Duration::from_secs(2);
/// For changes to gather that are only in memory and in the changelog.
const BEFORE_CRASH: Duration = Duration::from_secs(20);

pub struct Scenario<'a> {
    traffic: Traffic,
    /// The first always runs, but for the moments that are measured.
    instances: Vec<Instance>,
    application: Application<'a>,
    figures: &'a mut Figures,
}

impl<'a> Scenario<'a> {
    pub fn load(
        side: Side,
        broker: &'a Broker,
        settings: &'a Settings,
        megabytes: u64,
        figures: &'a mut Figures,
    ) -> Self {
        let (name, rows) = (unique_name("recovery"), traffic::rows_in(megabytes));
        eprintln!("{side:?}: loading {rows} rows");
        let [table, ..] = ["rows", "probes", "output"].map(|role| {
            let topic = format!("{name}-{role}");
            broker.create_topic(&topic, PARTITIONS);
            topic
        });
        traffic::write_rows(broker, &table, rows);
        let application = Application::new(side, name, broker, settings);
        let first = application.start(0, USUAL_COMMIT_MS);
        let mut loaded = 0;
        while loaded < rows {
            wait_until("more rows to be loaded", || {
                thread::sleep(Duration::from_millis(500));
                let offsets = broker.committed_offsets(&application.name, &table);
                let committed = offsets.into_iter().flatten().sum::<i64>().cast_unsigned();
                std::mem::replace(&mut loaded, committed) < committed
            });
        }
        let traffic = Traffic::start(broker, &application.name, rows);
        let mut scenario = Self { traffic, instances: vec![first], application, figures };
        scenario.settle();
        scenario
    }

    pub fn restart(&mut self) {
        self.start_alone(USUAL_COMMIT_MS, |_| {}, Some("restart on its own disk"));
    }

    pub fn crash(&mut self) {
        thread::sleep(BEFORE_CRASH);
        self.instances.drain(..).for_each(|mut it| it.process.kill());
        self.start_alone(USUAL_COMMIT_MS, |_| {}, Some("restart after SIGKILL"));
    }

    pub fn restore(&mut self) {
        let wipe = |application: &Application<'_>| {
            fs::remove_dir_all(application.state_directory(0)).expect("a state directory");
        };
        self.start_alone(USUAL_COMMIT_MS, wipe, Some("restore from the changelog"));
    }

    pub fn transfer(&mut self) {
        Self::stop(&mut self.instances);
        for (figure, time, memory) in self.application.transfer() {
            self.note(figure, time);
            eprintln!("{figure}: at most {memory} MiB");
        }
        self.start_alone(USUAL_COMMIT_MS, |_| {}, None);
    }

    pub fn join(&mut self) {
        self.resize(INSTANCES - 1);
        drop(fs::remove_dir_all(self.application.state_directory(INSTANCES - 1)));
        let joined = Instant::now();
        self.resize(INSTANCES);
        self.note_gap("an instance with no state joins", joined);
    }

    pub fn leave(&mut self) {
        self.application.standbys = 0;
        // From nothing, so that no one has the leaver's state from an earlier time.
        Self::stop(&mut self.instances);
        (0..INSTANCES)
            .for_each(|it| drop(fs::remove_dir_all(self.application.state_directory(it))));
        self.resize(INSTANCES);
        let left = Instant::now();
        self.resize(INSTANCES - 1);
        self.note_gap("SIGTERM, with no standby", left);
    }

    pub fn hand_over(&mut self) {
        let leaver = self.last_of_all();
        let left = Instant::now();
        assert!(self.instances[leaver].process.terminate().code().is_some(), "it did not exit");
        self.note_gap("SIGTERM, with a standby", left);
        thread::sleep(REST);
        let returned = self.bring_back(leaver);
        self.note_gap("that instance's return", returned);
        self.note_gap("both: one step of a rolling restart", left);
    }

    pub fn fail_over(&mut self) {
        let victim = self.last_of_all();
        let killed = Instant::now();
        self.instances[victim].process.kill();
        // Its last commit may still be on its way to the consumer.
        thread::sleep(REST);
        self.note_gap("SIGKILL, with a standby", killed);
        self.bring_back(victim);
    }

    pub fn swap(&mut self, state: &str) {
        self.start_alone(SWAP_COMMIT_MS, |_| {}, None);
        for tag in 1..=u64::from(self.application.settings.repeats * SWAPS_PER_REPEAT) {
            let started = Instant::now();
            self.application.deploy(tag, SWAP_COMMIT_MS);
            let (switch, took) = (self.traffic.gap_before(tag), started.elapsed());
            self.note_gap(&format!("longest gap during a deploy, {state}"), started);
            self.note(&format!("gap at the switch, {state}"), switch);
            let undisturbed = Instant::now();
            thread::sleep(took);
            self.note_gap(&format!("longest gap with no deploy, {state}"), undisturbed);
        }
        for pause in self.instances[0].switch_pauses() {
            self.note(&format!("pause that the worker logs, {state}"), pause);
        }
    }

    pub fn finish(mut self) {
        self.traffic.finish();
        Self::stop(&mut self.instances);
        self.application.delete_topics();
    }

    /// Stops every instance, does `meanwhile`, and times the first's start until results flow.
    fn start_alone(
        &mut self,
        commit_ms: u32,
        meanwhile: impl Fn(&Application<'_>),
        figure: Option<&str>,
    ) {
        Self::stop(&mut self.instances);
        meanwhile(&self.application);
        thread::sleep(REST / 4);
        let started = Instant::now();
        self.instances.push(self.application.start(0, commit_ms));
        let took = self.traffic.await_results(started);
        figure.into_iter().for_each(|figure| self.note(figure, took));
        self.settle();
    }

    /// Stops them together, so that none hands its tasks to another.
    fn stop(instances: &mut Vec<Instance>) {
        instances.iter_mut().for_each(|it| it.process.signal(libc::SIGTERM));
        instances.drain(..).for_each(|mut it| _ = it.process.wait_exit());
    }

    fn resize(&mut self, count: usize) {
        while self.instances.len() > count {
            self.instances.pop().iter_mut().for_each(|it| _ = it.process.terminate());
        }
        let start = |index| self.application.start(index, USUAL_COMMIT_MS);
        self.instances.extend((self.instances.len()..count).map(start));
        self.settle();
    }

    fn last_of_all(&mut self) -> usize {
        self.resize(INSTANCES);
        INSTANCES - 1
    }

    fn bring_back(&mut self, index: usize) -> Instant {
        let started = Instant::now();
        self.instances[index] = self.application.start(index, USUAL_COMMIT_MS);
        self.settle();
        started
    }

    /// Waits until the tasks are spread evenly, each with its standbys, and that has lasted.
    fn settle(&mut self) {
        let mut since = Instant::now();
        wait_until("every instance to be warm", || {
            let all: Vec<_> = self.instances.iter_mut().map(Instance::holdings).collect();
            let active: usize = all.iter().map(|holdings| holdings.active).sum();
            let warm: usize = all.iter().map(|holdings| holdings.warm).sum();
            let copies = all.len().min(1 + self.application.standbys);
            if active != TASKS
                || warm < copies * TASKS
                || all.iter().any(|it| it.active < TASKS / all.len())
            {
                since = Instant::now();
            }
            since.elapsed() >= REST
        });
        self.traffic.await_results(Instant::now());
    }

    fn note_gap(&mut self, figure: &str, since: Instant) {
        self.note(figure, self.traffic.longest_gap(since));
    }

    fn note(&mut self, figure: &str, time: Duration) {
        self.figures.add(self.application.side, figure, time);
    }
}
