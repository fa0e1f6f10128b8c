//! Neither the size of batches nor a restart changes any output or any store.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::case::{Case, Event, difference};
use crate::coverage::{Coverage, ENOUGH_CASES, SHARED};
use crate::engine::{self, Outcome, Plan};
use crate::generate::{Dialect, Generator};
use crate::shrink::shrink;
use crate::{for_each_seed, for_seeds};

const ONLY_IN_WEIR: &[&str] = &[
    "process: alarm",
    "store: ttl",
    "late port",
    "emit: final of a windowed table",
    "{dead letters,halted}",
];

#[test]
fn batch_size_and_restarts_change_nothing() {
    let mut coverage = Coverage::default();
    let cases = for_each_seed("batch_size", |seed| {
        let (case, plans) = generate(seed);
        engine::compile(&case).map_err(|why| format!("{why}\n{case}"))?;
        let outcome = agreed_outcome(&case, &plans).map_err(|how| {
            let (case, how) =
                shrink(case.clone(), how, |smaller| agreed_outcome(smaller, &plans).err());
            format!("{how}\n{case}")
        })?;
        coverage.record(&case, &outcome.outputs);
        if outcome.outputs.contains_key("dead") {
            coverage.add("dead letters");
        }
        if outcome.details.contains_key("halt") {
            coverage.add("halted");
        }
        Ok(())
    });
    if cases >= ENOUGH_CASES {
        coverage.assert_has(SHARED);
        coverage.assert_has(ONLY_IN_WEIR);
    }
}

#[test]
fn batch_size_and_restarts_change_nothing_ahead_of_the_clock() {
    for_seeds("ahead_of_the_clock", 800, |seed| {
        let (case, plans) = generate(seed);
        let case = Case { clock_lag: 1 + (seed % 40) as i64, ..case };
        agreed_outcome(&case, &plans).map(drop).map_err(|how| {
            let (case, how) = shrink(case, how, |smaller| agreed_outcome(smaller, &plans).err());
            format!("{how}\n{case}")
        })
    });
}

/// The first plan is the reference: one record at a time.
fn generate(seed: u64) -> (Case, [Plan; 4]) {
    let mut case = Generator::new(seed, Dialect::Full).case();
    let mut rng = StdRng::seed_from_u64(!seed);
    for _ in 0..rng.random_range(1..8) {
        case.input.insert(rng.random_range(0..=case.input.len()), Event::Restart);
    }
    let partitions = if rng.random_bool(0.5) { 1 } else { rng.random_range(2..=3) };
    let whole = Plan { partitions, restarts: false, ..Plan::default() };
    let single = Plan { batch_rows: 1, ..whole };
    let cache_bytes = [0, 500, whole.cache_bytes][rng.random_range(0..3)];
    let random = Plan { batch_rows: rng.random_range(2..12), cache_bytes, ..whole };
    let (batch_rows, from_changelogs) = (rng.random_range(1..20), rng.random_bool(0.5));
    (case, [single, random, whole, Plan { batch_rows, restarts: true, from_changelogs, ..whole }])
}

fn agreed_outcome(case: &Case, [reference, others @ ..]: &[Plan; 4]) -> Result<Outcome, String> {
    // Shrinking tries invalid pipelines too.
    let Ok(pipeline) = engine::compile(case) else { return Ok(Outcome::default()) };
    let run =
        |plan: Plan| engine::run(case, &pipeline, plan).map_err(|how| format!("{plan:?}: {how}"));
    let expected = run(*reference)?;
    for &plan in others {
        let outcome = run(plan)?;
        let names = ("one at a time", "this plan");
        let how = difference((names.0, &expected.outputs), (names.1, &outcome.outputs))
            .or_else(|| difference((names.0, &expected.details), (names.1, &outcome.details)));
        if let Some(how) = how {
            return Err(format!("{plan:?}: {how}"));
        }
    }
    Ok(expected)
}
