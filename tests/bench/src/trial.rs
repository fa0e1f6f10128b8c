//! Repeated runs that take turns, so that a slow spell of the machine falls on all alike.

use weir_test_support::Broker;

use crate::job::Shape;
use crate::run::{self, Run};
use crate::settings::Settings;
use crate::side::Side;
use crate::workload::Workload;

pub struct Bench<'a> {
    pub broker: &'a Broker,
    pub settings: &'a Settings,
}

impl Bench<'_> {
    pub fn alternating<const N: usize>(
        &self,
        workload: &Workload,
        entrants: [(Side, Shape); N],
    ) -> [Vec<Run>; N] {
        let mut runs = [const { Vec::new() }; N];
        let (name, repeats) = (workload.name, self.settings.repeats);
        for repeat in 1..=repeats {
            for ((side, shape), runs) in entrants.into_iter().zip(&mut runs) {
                let run = run::run(side, workload, shape, self.broker, self.settings);
                let (side, rate) = (side.name(), run.rates.records_per_cpu_s);
                let (memory, p99) = (run.peak_rss_mb, run.latency.p99_ms);
                eprintln!(
                    "{name} {repeat}/{repeats}, {side}: {rate:.0} records per CPU second, \
                     {memory:.0} MB, p99 {p99:.0} ms"
                );
                runs.push(run);
            }
        }
        runs
    }

    /// Fails unless both sides give the same results in every run.
    pub fn agreeing(&self, workload: &Workload, sides: [Side; 2]) -> Result<[Vec<Run>; 2], String> {
        let shape = self.settings.shape(workload);
        let runs = self.alternating(workload, sides.map(|side| (side, shape)));
        let mut digests = runs[0].iter().zip(&runs[1]).map(|(a, b)| (a.digest, b.digest));
        let Some((first, second)) = digests.find(|(a, b)| a != b || a.results == 0) else {
            return Ok(runs);
        };
        let [one, other] = sides.map(Side::name);
        Err(format!("in `{}`, {one} gave {first:?} and {other} {second:?}", workload.name))
    }
}
