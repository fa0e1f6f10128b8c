//! Measurements that need no Kafka Streams: weir against a bare client, and against itself.

use crate::job::Shape;
use crate::run::Run;
use crate::side::Side;
use crate::spread::median;
use crate::targets::{Bound, Target};
use crate::trial::Bench;
use crate::workload::{HOPPING, MAP, PASS, Size, Workload};
use crate::{expressions, workers};

pub struct Check {
    pub name: &'static str,
    pub run: fn(&Bench<'_>) -> Result<Vec<Target>, String>,
}

pub const CHECKS: &[Check] = &[
    Check { name: "floor", run: floor },
    Check {
        name: "scaling",
        run: |bench| Ok(SAMPLES.iter().flat_map(|it| scaling(it, bench)).collect()),
    },
    Check {
        name: "short-commits",
        run: |bench| Ok(SAMPLES.iter().map(|it| short_commits(it, bench)).collect()),
    },
    Check { name: "workers", run: workers::check },
    Check { name: "expressions", run: expressions::speed },
    Check { name: "distinct", run: expressions::distinct },
];

/// One workload without state and one with.
const SAMPLES: [Workload; 2] = [MAP, HOPPING];

fn floor(bench: &Bench<'_>) -> Result<Vec<Target>, String> {
    let [weir, bare] = bench.agreeing(&PASS, [Side::Weir, Side::CopyLoop])?;
    let name = "pass-through, CPU per record over the copy loop's";
    Ok(vec![Target::new(name, cost_ratio(&weir, &bare), Bound::AtMost(1.25))])
}

fn scaling(workload: &Workload, bench: &Bench<'_>) -> Vec<Target> {
    let usual = bench.settings.shape(workload);
    let size = Size { warm_up: usual.size.warm_up / 10, measured: usual.size.measured };
    let base = Shape { size, ..usual };
    let longer = Shape { size: Size { measured: size.measured * 10, ..size }, ..base };
    let wider = Shape { partitions: 64, ..base };
    let [base, longer, wider] =
        bench.alternating(workload, [base, longer, wider].map(|shape| (Side::Weir, shape)));
    let p99 = |runs: &[Run]| median(runs, |run| run.latency().p99_ms);
    let name = format!("`{}`, p99 latency with 64 partitions, as a ratio", workload.name);
    let latency = Target::new(name, p99(&wider) / p99(&base), Bound::AtMost(2.0));
    let costs =
        [("ten times the records", longer), ("64 partitions", wider)].map(|(change, runs)| {
            let name = format!("`{}`, CPU per record with {change}", workload.name);
            Target::new(name, cost_ratio(&runs, &base), Bound::AtMost(1.2))
        });
    costs.into_iter().chain([latency]).collect()
}

fn short_commits(workload: &Workload, bench: &Bench<'_>) -> Target {
    let size = Size { warm_up: 100_000, measured: 100_000 };
    let shape = Shape { size, commit_ms: 10, ..bench.settings.shape(workload) };
    let [runs] = bench.alternating(workload, [(Side::Weir, shape)]);
    let name = format!("`{}`, p99 latency in ms with commits every 10 ms", workload.name);
    Target::new(name, median(&runs, |run| run.latency().p99_ms), Bound::AtMost(50.0))
}

fn cost_ratio(runs: &[Run], base: &[Run]) -> f64 {
    let rate = |runs: &[Run]| median(runs, |run| run.rates.records_per_cpu_s);
    rate(base) / rate(runs)
}
