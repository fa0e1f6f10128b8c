//! Repeated runs that take turns, so that a slow spell of the machine falls on all alike.

use weir_test_support::Broker;

use crate::job::Shape;
use crate::run::{self, Run};
use crate::settings::Settings;
use crate::side::Side;
use crate::tuning::Tuning;
use crate::workload::Workload;

pub struct Bench<'a> {
    pub broker: &'a Broker,
    pub settings: &'a Settings,
}

impl Bench<'_> {
    /// The first entrant's first run decides how long all warm up, so a JVM must come first.
    pub fn alternating<const N: usize>(
        &self,
        workload: &Workload,
        entrants: [(Side, Shape); N],
    ) -> [Vec<Run>; N] {
        let mut runs = [const { Vec::<Run>::new() }; N];
        let (name, repeats) = (workload.name, self.settings.repeats);
        let mut rehearsals = None;
        for repeat in 1..=repeats {
            for ((side, shape), runs) in entrants.into_iter().zip(&mut runs) {
                let once = |tuning| {
                    let run = run::run(side, workload, shape, tuning, self);
                    eprintln!("{name} {repeat}/{repeats}, {}: {run}", side.name());
                    run
                };
                let run = match runs.first() {
                    Some(first) => once(first.tuning),
                    None => {
                        Tuning { heap_mib: workload.heap_mib, rehearsals }.with_enough_heap(once)
                    }
                };
                rehearsals = run.tuning.rehearsals;
                runs.push(run);
            }
        }
        runs
    }

    /// Fails unless all sides give the same results in every run.
    pub fn agreeing<const N: usize>(
        &self,
        workload: &Workload,
        sides: [Side; N],
    ) -> Result<[Vec<Run>; N], String> {
        let shape = self.settings.shape(workload);
        let runs = self.alternating(workload, sides.map(|side| (side, shape)));
        let (name, one, first) = (workload.name, sides[0].name(), runs[0][0].digest);
        if first.results == 0 {
            return Err(format!("in `{name}`, {one} gave no results"));
        }
        for (other, runs) in sides.map(Side::name).into_iter().zip(&runs) {
            if let Some(Run { digest, .. }) = runs.iter().find(|run| run.digest != first) {
                return Err(format!("in `{name}`, {one} gave {first:?} and {other} {digest:?}"));
            }
        }
        Ok(runs)
    }
}
