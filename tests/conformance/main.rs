//! Generated pipelines, held against Kafka Streams and against themselves at other batch sizes.
//!
//! `CONFORMANCE_SEED` is the first seed, and `CONFORMANCE_CASES` how many follow.

mod batching;
mod case;
mod cluster;
mod comparable;
#[path = "../compat/mod.rs"]
mod compat;
mod coverage;
mod differences;
mod engine;
mod generate;
mod kafka_streams;
mod long;
mod on_broker;
mod oracle;
mod rounds;
mod shrink;
mod transfers;

use std::env;

const MOST_FAILURES: usize = 5;

/// Checks every seed, and returns how many there were. Panics with the first few failures.
fn for_each_seed(test: &str, check: impl FnMut(u64) -> Result<(), String>) -> u64 {
    for_seeds(test, 2_000, check)
}

/// The same, for a test that takes only `usual` seeds unless it is told otherwise.
fn for_seeds(test: &str, usual: u64, mut check: impl FnMut(u64) -> Result<(), String>) -> u64 {
    let number = |name: &str, default| match env::var(name) {
        Ok(text) => text.parse().unwrap_or_else(|_| panic!("{name} is not a number")),
        Err(_) => default,
    };
    let (first, count) = (number("CONFORMANCE_SEED", 0), number("CONFORMANCE_CASES", usual));
    let failures = (first..first + count).filter_map(|seed| {
        let failure = check(seed).err()?;
        let repeat = format!("CONFORMANCE_SEED={seed} CONFORMANCE_CASES=1 cargo checked-test --test conformance {test}");
        Some(format!("seed {seed}: {failure}to repeat: {repeat}\n"))
    });
    let failures: Vec<String> = failures.take(MOST_FAILURES).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
    count
}
