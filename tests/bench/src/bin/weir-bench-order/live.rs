//! p99 latency of a steady flow, in pipelines that need order and in those that need none.

use weir_bench::latency;
use weir_bench::targets::{Bound, Target};
use weir_bench::workload::Workload;

use crate::Settings;
use crate::report::Report;
use crate::trial::Bench;
use crate::workloads::{PLAIN_COUNT, QUIET_TABLE, STATELESS, TWO_REPARTITIONS, WINDOWED};

/// With the commit intervals that each may add: one for each repartition that must keep order.
const PIPELINES: [(&str, Workload, u32); 5] = [
    ("window behind a repartition", WINDOWED, 1),
    ("window behind two repartitions", TWO_REPARTITIONS, 2),
    ("join with a quiet table", QUIET_TABLE, 0),
    ("count behind a repartition", PLAIN_COUNT, 0),
    ("stateless", STATELESS, 0),
];

pub fn measure(bench: &Bench<'_>, report: &mut Report) -> Result<(), String> {
    let Settings { commit_ms, paced_rate, paced_s, .. } = *bench.settings;
    for (name, workload, intervals) in &PIPELINES {
        let figure = bench.compare(format!("p99 ms, {name}"), workload, 4, |running| {
            let (output, feeder) = (&running.output, &mut running.feeder);
            let latency = latency::measure(bench.broker, output, feeder, paced_s, paced_rate);
            running.progress.drain(&mut running.process);
            latency.p99_ms
        })?;
        if let (weir, Some(baseline)) = figure.spreads() {
            let (name, growth) =
                (format!("p99 growth in ms, {name}"), weir.median - baseline.median);
            let bound = Bound::AtMost((intervals * commit_ms).into());
            report.targets.push(Target::new(name, growth, bound));
        }
        report.figures.push(figure);
    }
    Ok(())
}
