//! Gives a JVM enough warm-up and heap that it is measured at its best.

use crate::run::{Rates, Run};
use crate::spread::median;

/// The share of a JVM's CPU time that compiling may take, and the same for collecting garbage.
const LIMIT: f64 = 0.1;
/// A little lower for a first run, so that those with the same tuning stay within the limit too.
const JIT_AIM: f64 = 0.08;
const GC_AIM: f64 = 0.09;
const MOST_REHEARSALS: u32 = 8;
const MOST_ENLARGEMENTS: u32 = 3;

/// What the first run of a workload settles for those that follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuning {
    pub heap_mib: u32,
    /// Backlogs like the measured one that come before it, or `None` for as many as the JIT needs.
    /// Code that waits for a backlog and then works it off is compiled only once it has done so.
    pub rehearsals: Option<u32>,
}

impl Tuning {
    /// Whether a backlog that had these rates, after this many others, is the one that counts.
    pub fn is_measured(self, earlier: u32, rates: &Rates) -> bool {
        match self.rehearsals {
            Some(rehearsals) => earlier == rehearsals,
            None => rates.jit_share <= JIT_AIM || earlier == MOST_REHEARSALS,
        }
    }

    /// Makes a first run, and again with half as much heap more while that is short.
    pub fn with_enough_heap(mut self, mut run: impl FnMut(Self) -> Run) -> Run {
        for _ in 0..MOST_ENLARGEMENTS {
            let tried = run(self);
            if tried.rates.gc_share <= GC_AIM {
                return tried;
            }
            self.heap_mib += self.heap_mib / 2;
            eprintln!("That run does not count, and the heap grows to {} MiB", self.heap_mib);
        }
        run(self)
    }
}

/// Part of a JVM's CPU time.
pub struct Overhead {
    pub key: &'static str,
    pub of: fn(&Run) -> f64,
    remedy: &'static str,
}

#[rustfmt::skip]
pub const OVERHEADS: &[Overhead] = &[
    Overhead { key: "jit_share", of: |run| run.rates.jit_share, remedy: "raise BENCH_WARM_UP" },
    Overhead { key: "gc_share", of: |run| run.rates.gc_share, remedy: "enlarge the heap in BENCH_JVM_OPTIONS" },
];

pub fn warn_of_overheads(workload: &str, side: &str, runs: &[Run]) {
    for Overhead { key, of, remedy } in OVERHEADS {
        let share = median(runs, *of);
        if share > LIMIT {
            eprintln!("warning: in `{workload}`, the {key} of {side} is {share:.2}: {remedy}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_open_tuning_goes_by_the_compiler() {
        let measured = |rehearsals, jit_shares: &[f64]| {
            let tuning = Tuning { heap_mib: 256, rehearsals };
            (0..).zip(jit_shares).position(|(earlier, &jit_share)| {
                let rates =
                    Rates { records_per_s: 1.0, records_per_cpu_s: 1.0, jit_share, gc_share: 0.0 };
                tuning.is_measured(earlier, &rates)
            })
        };
        assert_eq!(measured(None, &[0.0]), Some(0));
        assert_eq!(measured(None, &[0.3, 0.1, 0.02, 0.01]), Some(2));
        assert_eq!(measured(None, &[0.5; 20]), Some(8));
        assert_eq!(measured(Some(2), &[0.0, 0.0, 0.5, 0.0]), Some(2));
    }
}
