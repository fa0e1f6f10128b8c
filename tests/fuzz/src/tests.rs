//! Every parser takes its samples, and survives them damaged.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::{Parser, TARGETS};

const CASES: u32 = 1000;

#[derive(Clone, Debug)]
enum Damage {
    Overwrite(Vec<u8>),
    Insert(Vec<u8>),
    Remove(usize),
    Truncate,
}

fn damage() -> impl Strategy<Value = (Index, Damage)> {
    let extremes: Vec<Vec<u8>> = vec![
        vec![0],
        vec![0x7f],
        vec![0x80],
        vec![0xff; 4],
        i64::MAX.to_le_bytes().into(),
        i64::MAX.to_be_bytes().into(),
        i64::MIN.to_le_bytes().into(),
        [&[0xff; 9][..], &[1]].concat(),
        b"-".into(),
        b"9".into(),
        b"922337203685477580".into(),
    ];
    let bytes =
        prop_oneof![prop::collection::vec(any::<u8>(), 1..3), prop::sample::select(extremes)];
    let damage = prop_oneof![
        4 => bytes.clone().prop_map(Damage::Overwrite),
        3 => bytes.prop_map(Damage::Insert),
        2 => (1..9usize).prop_map(Damage::Remove),
        1 => Just(Damage::Truncate),
    ];
    (any::<Index>(), damage)
}

fn damaged(mut sample: Vec<u8>, damages: Vec<(Index, Damage)>) -> Vec<u8> {
    for (place, damage) in damages {
        let start = place.index(sample.len() + 1);
        let (removed, added) = match damage {
            Damage::Overwrite(bytes) => (bytes.len(), bytes),
            Damage::Insert(bytes) => (0, bytes),
            Damage::Remove(count) => (count, Vec::new()),
            Damage::Truncate => (sample.len(), Vec::new()),
        };
        sample.splice(start..sample.len().min(start + removed), added);
    }
    sample
}

fn check(parser: &Parser) {
    let Parser { name, samples, read } = parser;
    let samples = samples();
    let refused = samples.iter().filter(|sample| !read(sample));
    let refused: Vec<_> = refused.map(|sample| sample.escape_ascii().to_string()).collect();
    assert!(refused.is_empty(), "{name} refuses its own samples {refused:#?}");
    let inputs = (prop::sample::select(samples), prop::collection::vec(damage(), 1..4))
        .prop_map(|(sample, damages)| damaged(sample, damages));
    let accepted = Cell::new(0);
    let rng_seed = RngSeed::Fixed(1);
    let config =
        ProptestConfig { cases: CASES, rng_seed, failure_persistence: None, ..Default::default() };
    let outcome = TestRunner::new(config).run(&inputs, |bytes| {
        accepted.set(accepted.get() + u32::from(read(&bytes)));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{name}: {failure}"));
    let accepted = accepted.get();
    println!("{name} accepted {accepted} of {CASES}");
    assert!(0 < accepted && accepted < CASES, "{name} accepted {accepted} of {CASES}");
}

#[test]
fn no_parser_panics_on_damaged_input() {
    std::thread::scope(|scope| {
        for target in TARGETS {
            let thread = std::thread::Builder::new().name(target.name.into());
            thread.spawn_scoped(scope, || target.parsers.iter().for_each(check)).unwrap();
        }
    });
}
