//! Runs real instances against a Kafka in memory, on simulated threads,
//! while things go wrong. A seed decides everything, so any failure can be replayed.
//!
//! [`scenario`] tells what runs, [`world`] how a run goes, [`mishap`] what goes wrong, and
//! [`checks`] what must hold.

mod checks;
mod client;
mod coverage;
mod deployer;
mod disk;
mod host;
mod kafka;
mod machine;
mod mishap;
mod pace;
mod scale;
mod scenario;
mod upstream;
mod world;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{fmt, io, thread};

use parking_lot::Mutex;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::layer::SubscriberExt;

use self::coverage::Coverage;
use self::scenario::{Scenario, fixed, generated, keys};
use crate::sys::simulated::{self, Run};

const MOST_FAILURES: usize = 10;
/// Of simulated time.
const LONGEST_RUN: Duration = Duration::from_secs(120);

/// A kind of scenario, and how it is tested.
struct Suite {
    scenario: fn() -> Scenario,
    stages_wait: bool,
    usual_seeds: u64,
    /// All that `rare` looks at must happen in one run of this many.
    rarest: u64,
    rare: fn(&Coverage, usize) -> Vec<String>,
    /// Picks its test.
    filter: &'static str,
}

const FIXED: Suite = Suite {
    scenario: fixed::random_scenario,
    stages_wait: true,
    usual_seeds: 600,
    rarest: 200,
    rare: Coverage::rare_faults,
    filter: "whatever_goes_wrong",
};

const GENERATED: Suite = Suite {
    scenario: generated::random_scenario,
    stages_wait: true,
    usual_seeds: 400,
    rarest: 100,
    rare: Coverage::rare_features,
    filter: "whoever_is_behind",
};

const KEYS: Suite = Suite {
    scenario: keys::random_scenario,
    stages_wait: true,
    usual_seeds: 150,
    rarest: 50,
    rare: Coverage::rare_routings,
    filter: "whoever_placed",
};

fn number_in(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

impl Suite {
    fn simulate(&self, seed: u64) -> (Run, Coverage) {
        fixed::applications();
        crate::deployment::tests::STAGES_WAIT.set(self.stages_wait);
        let scenario = self.scenario;
        let run = simulated::run(seed, LONGEST_RUN, move || world::play(scenario()));
        (run, Coverage::take())
    }

    /// Stops after `most_failures`. Returns in how many runs each thing happened, and the failures.
    fn simulate_all(
        &self,
        seeds: Range<u64>,
        most_failures: usize,
    ) -> (Coverage, Vec<(u64, String)>) {
        let next = AtomicU64::new(seeds.start);
        let results = Mutex::<(Coverage, Vec<_>)>::default();
        let work = || {
            while let seed = next.fetch_add(1, Ordering::Relaxed)
                && seed < seeds.end
                && results.lock().1.len() < most_failures
            {
                let (run, coverage) = self.simulate(seed);
                let (total, failures) = &mut *results.lock();
                total.add_run(&coverage);
                failures.extend(run.failure.map(|failure| (seed, failure)));
            }
        };
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
                scope.spawn(work);
            }
        });
        results.into_inner()
    }

    fn replay(&self, seed: u64) {
        fn stamp(writer: &mut Writer<'_>) -> fmt::Result {
            write!(writer, "{:9.4} {:18}", simulated::elapsed().as_secs_f64(), simulated::name())
        }
        fixed::applications();
        let log = tracing_subscriber::fmt()
            .with_timer(stamp as fn(&mut Writer<'_>) -> fmt::Result)
            .with_max_level(tracing::Level::DEBUG)
            .with_target(false)
            .with_ansi(false)
            .with_test_writer();
        // A span would show on the lines of every simulated thread.
        let log = log.finish().with(filter_fn(|metadata| metadata.is_event()));
        let (run, _) = tracing::subscriber::with_default(log, || self.simulate(seed));
        if let Some(failure) = run.failure {
            panic!("seed {seed} failed {failure}");
        }
    }

    fn test(&self) {
        let first = number_in("SIMULATION_SEED");
        let count = number_in("SIMULATION_RUNS");
        if let (Some(seed), None) = (first, count) {
            return self.replay(seed);
        }
        let first = first.unwrap_or(0);
        let count = count.unwrap_or(self.usual_seeds);
        let (coverage, failures) = self.simulate_all(first..first + count, MOST_FAILURES);
        failures.iter().for_each(|(seed, failure)| println!("seed {seed} failed {failure}\n"));
        if let Some((seed, _)) = failures.iter().min() {
            panic!(
                "seed {seed} failed. To replay it with logs:\n\
                 SIMULATION_SEED={seed} cargo checked-test --lib {}",
                self.filter
            );
        }
        println!("runs of {count} in which each happened: {coverage:#?}");
        let rare = (self.rare)(&coverage, (count / self.rarest) as usize);
        assert!(count < self.usual_seeds || rare.is_empty(), "hardly any run met {rare:?}");
    }
}

#[test]
fn nothing_is_lost_repeated_or_misreported_whatever_goes_wrong() {
    FIXED.test();
}

#[test]
fn generated_pipelines_give_the_file_runners_results_whoever_is_behind() {
    GENERATED.test();
}

#[test]
fn keys_meet_their_state_whoever_placed_and_spelled_them() {
    KEYS.test();
}

#[test]
fn without_waiting_most_generated_pipelines_give_wrong_results() {
    const SEEDS: u64 = 40;
    let suite = Suite { stages_wait: false, ..GENERATED };
    let (_, failures) = suite.simulate_all(0..SEEDS, usize::MAX);
    let wrong = failures.iter().filter(|(_, why)| why.contains(checks::WRONG_RESULT)).count();
    println!("{wrong} of {SEEDS} runs gave wrong results");
    assert!(wrong as u64 > SEEDS / 2, "only {wrong} of {SEEDS} runs gave wrong results");
}

#[test]
fn a_seed_decides_the_whole_run() {
    for suite in [FIXED, GENERATED, KEYS] {
        let runs = || (0..10).map(|seed| suite.simulate(seed)).collect::<Vec<_>>();
        // A replay has logs, whose arguments would change the run if they took a simulated lock.
        let log =
            tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).with_writer(io::sink);
        let logged_runs = || tracing::subscriber::with_default(log.finish(), runs);
        let first = runs();
        let second = thread::scope(|scope| scope.spawn(logged_runs).join().unwrap());
        assert_eq!(first, second);
        assert!(first.iter().all(|(run, _)| run.failure.is_none()));
        assert!(first.windows(2).all(|pair| pair[0].0.digest != pair[1].0.digest));
    }
}
