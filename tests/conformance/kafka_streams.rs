//! weir and Kafka Streams write the same records in the same order.

use std::sync::Arc;

use weir_pipeline::topology::{Op, StoreKind, Topology, WindowKind, Windowing};

use crate::case::{Case, Outputs, difference};
use crate::comparable::is_comparable;
use crate::coverage::{Coverage, ENOUGH_CASES, SHARED};
use crate::engine::{self, Plan};
use crate::for_each_seed;
use crate::generate::{Dialect, Generator};
use crate::oracle::{Oracle, Setup};
use crate::shrink::shrink;

/// One seed in this many runs on RocksDB, which keeps the memory stores honest.
const ROCKSDB_SHARE: u64 = 10;

#[test]
fn generated_cases_match() {
    let mut trial = Trial { oracle: Oracle::start(), fault: |_| {} };
    let mut coverage = Coverage::default();
    let mut records = 0;
    let cases = for_each_seed("generated_cases_match", |seed| {
        let case = comparable_case(seed);
        match trial.run(seed, &case) {
            Verdict::Same(outputs) => {
                coverage.record(&case, &outputs);
                records += outputs.values().map(Vec::len).sum::<usize>();
                Ok(())
            }
            Verdict::Differs(how) => {
                let (case, how) = trial.shrink(seed, case, how);
                Err(format!("{how}\n{case}"))
            }
            Verdict::NoAnswer(why) => Err(format!("{why}\n{case}")),
        }
    });
    println!("{cases} cases agree on all {records} records");
    if cases >= ENOUGH_CASES {
        coverage.assert_has(SHARED);
    }
}

/// Each fault makes one bound a millisecond later on weir's side only.
#[test]
fn an_off_by_one_in_a_window_bound_is_noticed() {
    let faults: [(&str, Fault); 5] = [
        ("grace", |topology| edit_windows(topology, |window| window.grace += 1)),
        ("sliding", |topology| {
            edit_windows(topology, |window| {
                if let WindowKind::Sliding { size } = &mut window.kind {
                    *size += 1;
                }
            });
        }),
        ("hopping", |topology| {
            edit_windows(topology, |window| {
                if let WindowKind::Hopping { size, .. } = &mut window.kind {
                    *size += 1;
                }
            });
        }),
        ("session", |topology| {
            edit_windows(topology, |window| {
                if let WindowKind::Session { gap } = &mut window.kind {
                    *gap += 1;
                }
            });
        }),
        ("within", |topology| {
            for operator in &mut topology.operators {
                if let Op::StreamJoin(join) = &mut operator.op {
                    join.after += 1;
                }
            }
        }),
    ];
    let mut trial = Trial { oracle: Oracle::start(), fault: |_| {} };
    for (bound, fault) in faults {
        trial.fault = fault;
        let caught = (0..200).find_map(|seed| {
            let case = comparable_case(seed);
            match trial.run(seed, &case) {
                Verdict::Differs(how) => Some((seed, trial.shrink(seed, case, how).0)),
                _ => None,
            }
        });
        let (seed, case) = caught.unwrap_or_else(|| panic!("a wrong `{bound}` went unnoticed"));
        assert!(case.input.len() <= 4 && case.nodes.len() <= 5, "shrunk only to\n{case}");
        trial.fault = |_| {};
        assert!(
            matches!(trial.run(seed, &case), Verdict::Same(_)),
            "not the fault's doing:\n{case}"
        );
    }
}

fn edit_windows(topology: &mut Topology, edit: impl Fn(&mut Windowing)) {
    for operator in &mut topology.operators {
        if let Op::Aggregate(aggregate) = &mut operator.op {
            aggregate.window.iter_mut().for_each(&edit);
        }
        operator.shape.window.iter_mut().for_each(|origin| edit(&mut origin.windowing));
    }
    for store in &mut topology.stores {
        if let StoreKind::Windowed(window) = &mut store.kind {
            edit(window);
        }
    }
}

/// The first of the seed's cases that has one right answer.
fn comparable_case(seed: u64) -> Case {
    let mut generator = Generator::new(seed, Dialect::Shared);
    loop {
        let case = generator.case();
        let pipeline =
            engine::compile(&case).unwrap_or_else(|why| panic!("seed {seed}: {why}\n{case}"));
        if is_comparable(&case, &pipeline.topology) {
            return case;
        }
    }
}

type Fault = fn(&mut Topology);

struct Trial {
    oracle: Oracle,
    fault: Fault,
}

enum Verdict {
    Same(Outputs),
    Differs(String),
    NoAnswer(String),
}

impl Trial {
    fn run(&mut self, seed: u64, case: &Case) -> Verdict {
        let mut pipeline = match engine::compile(case) {
            Ok(pipeline) if is_comparable(case, &pipeline.topology) => pipeline,
            Ok(_) => return Verdict::NoAnswer("more than one result is right".into()),
            Err(why) => return Verdict::NoAnswer(why),
        };
        let setup = if seed.is_multiple_of(ROCKSDB_SHARE) {
            Setup::Aligned
        } else {
            Setup::AlignedInMemory
        };
        let expected = match self.oracle.run(case, setup) {
            Ok(outputs) => outputs,
            Err(trace) => return Verdict::NoAnswer(trace),
        };
        (self.fault)(Arc::make_mut(&mut pipeline.topology));
        match engine::run(case, &pipeline, Plan::default()) {
            Ok(outcome) => difference(("Kafka Streams", &expected), ("weir", &outcome.outputs))
                .map_or(Verdict::Same(expected), Verdict::Differs),
            Err(failure) => Verdict::Differs(failure),
        }
    }

    fn shrink(&mut self, seed: u64, case: Case, how: String) -> (Case, String) {
        shrink(case, how, |smaller| match self.run(seed, smaller) {
            Verdict::Differs(how) => Some(how),
            Verdict::Same(_) | Verdict::NoAnswer(_) => None,
        })
    }
}
