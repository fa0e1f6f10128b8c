//! Runs real instances against a Kafka in memory, on [simulated threads](crate::os::simulated),
//! while things go wrong. A seed decides everything, so any failure can be replayed.
//!
//! [`world`] tells the course of a run, [`mishap`] what goes wrong, and [`checks`] what must hold.

mod checks;
mod client;
mod coverage;
mod deployer;
mod disk;
mod host;
mod kafka;
mod machine;
mod mishap;
mod scenario;
mod upstream;
mod world;

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::layer::SubscriberExt;

use self::coverage::Coverage;
use self::scenario::Scenario;
use crate::os::simulated::{self, Run};

const USUAL_SEEDS: u64 = 1000;
const MOST_FAILURES: usize = 10;
/// Of simulated time.
const LONGEST_RUN: Duration = Duration::from_secs(120);
/// Everything in [`Coverage`] must happen in one run of this many.
const RAREST: u64 = 200;

fn simulate(seed: u64) -> (Run, Coverage) {
    scenario::applications();
    let run = simulated::run(seed, LONGEST_RUN, || world::play(Scenario::random()));
    (run, Coverage::take())
}

fn number_in(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

/// Stops early if seeds fail. Returns in how many runs each thing happened, and the failures.
fn simulate_all(seeds: Range<u64>) -> (Coverage, Vec<(u64, String)>) {
    let (next, results) = (AtomicU64::new(seeds.start), Mutex::<(Coverage, Vec<_>)>::default());
    let work = || {
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < seeds.end
            && results.lock().1.len() < MOST_FAILURES
        {
            let (run, coverage) = simulate(seed);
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

fn replay(seed: u64) {
    fn stamp(writer: &mut Writer<'_>) -> fmt::Result {
        write!(writer, "{:9.4} {:18}", simulated::elapsed().as_secs_f64(), simulated::name())
    }
    scenario::applications();
    let log = tracing_subscriber::fmt()
        .with_timer(stamp as fn(&mut Writer<'_>) -> fmt::Result)
        .with_max_level(tracing::Level::DEBUG)
        .with_target(false)
        .with_ansi(false)
        .with_test_writer();
    // A span would show on the lines of every simulated thread.
    let log = log.finish().with(filter_fn(|metadata| metadata.is_event()));
    let (run, _) = tracing::subscriber::with_default(log, || simulate(seed));
    if let Some(failure) = run.failure {
        panic!("seed {seed} failed {failure}");
    }
}

#[test]
fn nothing_is_lost_repeated_or_misreported_whatever_goes_wrong() {
    let (first, count) = (number_in("SIMULATION_SEED"), number_in("SIMULATION_RUNS"));
    if let (Some(seed), None) = (first, count) {
        return replay(seed);
    }
    let (first, count) = (first.unwrap_or(0), count.unwrap_or(USUAL_SEEDS));
    let (coverage, failures) = simulate_all(first..first + count);
    failures.iter().for_each(|(seed, failure)| println!("seed {seed} failed {failure}\n"));
    if let Some((seed, _)) = failures.iter().min() {
        panic!(
            "seed {seed} failed. To replay it with logs:\n\
             SIMULATION_SEED={seed} cargo checked-test --lib whatever_goes_wrong"
        );
    }
    println!("runs of {count} in which each happened: {coverage:#?}");
    let rare = coverage.rarer_than((count / RAREST) as usize);
    assert!(count < USUAL_SEEDS || rare.is_empty(), "hardly any run met {rare:?}");
}

#[test]
fn a_seed_decides_the_whole_run() {
    let runs = || (0..10).map(simulate).collect::<Vec<_>>();
    let (first, second) = (runs(), thread::spawn(runs).join().unwrap());
    assert_eq!(first, second);
    assert!(first.iter().all(|(run, _)| run.failure.is_none()));
    assert!(first.windows(2).all(|pair| pair[0].0.digest != pair[1].0.digest));
}
