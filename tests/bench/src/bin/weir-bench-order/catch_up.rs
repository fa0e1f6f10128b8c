//! Records a second on a backlog, through a windowed aggregate behind a repartition.

use std::time::Instant;

use weir_bench::targets::{Bound, Target};

use crate::report::Report;
use crate::trial::Bench;
use crate::workloads::WINDOWED;

pub fn measure(bench: &Bench<'_>, report: &mut Report) -> Result<(), String> {
    let records = bench.settings.records;
    for partitions in [4, 64] {
        let name = format!("records per second, {partitions} partitions");
        let figure = bench.compare(name, &WINDOWED, partitions, |running| {
            let gate = running.feeder.write_behind_gate(records);
            let start = Instant::now();
            gate.open();
            let end = running.progress.drain(&mut running.process).at;
            records as f64 / (end - start).as_secs_f64()
        })?;
        if let (weir, Some(baseline)) = figure.spreads() {
            let name = format!("{}, over the baseline's", figure.name);
            report.targets.push(Target::new(
                name,
                weir.median / baseline.median,
                Bound::AtLeast(0.85),
            ));
        }
        report.figures.push(figure);
    }
    Ok(())
}
