//! Peak memory while one partition is far behind the rest, and while it catches up.

use std::collections::HashMap;

use weir_bench::targets::{Bound, Target};
use weir_bench::{usage, windows};
use weir_test_support::{Broker, Record, unwind_if_interrupted};

use crate::Settings;
use crate::report::{Figure, Report};
use crate::trial::Bench;
use crate::workloads::NO_GRACE;

const PARTITIONS: u16 = 4;
/// So small that the shorter backlog already fills it, and what grows beyond it shows.
const CACHE_MIB: u32 = 16;
/// As docs/operations.md states it.
const OVERHEAD_MIB: u32 = 160;
/// As the workload's pipeline has it.
const WINDOW_MS: i64 = 1000;

/// By auction and window start.
type Counts = HashMap<(u64, i64), u64>;

pub fn measure(bench: &Bench<'_>, report: &mut Report) -> Result<(), String> {
    let Settings { behind, repeats, .. } = *bench.settings;
    let mut figures = [behind / 10, behind].map(|behind| {
        (behind, Figure::new(format!("peak MB, one partition {behind} records behind")))
    });
    for repeat in 1..=repeats {
        for (behind, figure) in &mut figures {
            let peak = peak_mb(bench, *behind)?;
            eprintln!("{} {repeat}/{repeats}: {peak:.0}", figure.name);
            figure.weir.push(peak);
        }
    }
    let [near, far] = figures.each_ref().map(|(_, figure)| figure.spreads().0);
    let budget_mb = f64::from((CACHE_MIB + OVERHEAD_MIB) << 20) / 1e6;
    report.targets.extend([
        Target::new(
            "peak memory, ten times as far behind",
            far.median / near.median,
            Bound::AtMost(1.2),
        ),
        Target::new("highest peak in MB", far.max.max(near.max), Bound::AtMost(budget_mb)),
    ]);
    report.figures.extend(figures.map(|(_, figure)| figure));
    Ok(())
}

fn peak_mb(bench: &Bench<'_>, behind: u64) -> Result<f64, String> {
    // The hidden partition gets its share on top.
    let records = behind * u64::from(PARTITIONS) / u64::from(PARTITIONS - 1);
    let (peak, found) =
        bench.run(&bench.settings.weir, &NO_GRACE, PARTITIONS, CACHE_MIB, |running| {
            let gate = running.feeder.write_with_first_partition_gated(records);
            running.progress.come_to_rest(&mut running.process);
            gate.open();
            running.progress.drain(&mut running.process);
            (usage::peak_rss_mb(running.process.id()), counts_in(bench.broker, &running.output))
        });
    let expected = counts_of_input(NO_GRACE.size.warm_up + records);
    if found == expected {
        return Ok(peak);
    }
    let [found, expected] = [found, expected].map(|counts| counts.values().sum::<u64>());
    Err(format!("{behind} records behind, the counts are wrong: {found} in all, of {expected}"))
}

fn counts_in(broker: &Broker, topic: &str) -> Counts {
    let mut counts = Counts::new();
    broker.reader(topic).catch_up(|message| {
        unwind_if_interrupted();
        let record = Record::from(message);
        let start = record.header_text("weir.window.start").and_then(|start| start.parse().ok());
        let window = (record.key_text().parse().expect("an auction"), start.expect("a window"));
        counts.insert(window, record.json().as_u64().expect("a count"));
    });
    counts
}

fn counts_of_input(records: u64) -> Counts {
    let windows = windows::of_input(NO_GRACE.generate, records, WINDOW_MS);
    windows.into_iter().map(|(window, totals)| (window, totals.bids)).collect()
}
