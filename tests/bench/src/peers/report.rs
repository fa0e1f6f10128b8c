//! The contests' figures, as JSON and as a table.

use std::path::Path;

use serde_json::{Value, json};

use super::Contest;
use crate::report::{self, BACKLOG_METRICS};
use crate::run::Run;
use crate::settings::Settings;
use crate::spread::Spread;

/// A contest's rows are together. Each ratio is over its first row's records per CPU second.
pub fn print_table(contests: &[Contest]) {
    let row = |workload: &str, side: &str, [cpu, rate, memory]: [&str; 3], ratio: &str| {
        println!(
            "| {workload:<14} | {side:<24} | {cpu:>28} | {rate:>28} | {memory:>19} | {ratio:>9} |"
        );
    };
    row("Workload", "Median (range)", BACKLOG_METRICS.map(|metric| metric.label), "CPU ratio");
    row("---", "---", ["---:"; 3], "---:");
    for Contest { workload, sides } in contests {
        let efficiency = |runs| Spread::of(runs, |run: &Run| run.rates.records_per_cpu_s).median;
        for (index, (side, runs)) in sides.iter().enumerate() {
            let figures = BACKLOG_METRICS.map(|metric| metric.show(runs));
            let ratio = format!("{:.2}", efficiency(runs) / efficiency(&sides[0].1));
            let name = if index == 0 { workload.name } else { "" };
            row(name, side.name(), figures.each_ref().map(String::as_str), &ratio);
        }
    }
}

pub fn write_json(path: &Path, contests: &[Contest], settings: &Settings) {
    let contest = |Contest { workload, sides }: &Contest| {
        let figures = sides.iter().map(|(side, runs)| {
            let mut figures = report::figures(runs, &BACKLOG_METRICS);
            figures.insert("name".into(), side.name().into());
            if side.is_jvm() {
                figures.extend(report::jvm_figures(runs));
            }
            figures
        });
        let first = &sides[0].1[0];
        json!({
            "workload": workload.name,
            "records": first.size,
            "results_compared": first.digest.results,
            "sides": figures.collect::<Vec<_>>(),
        })
    };
    let contests: Vec<Value> = contests.iter().map(contest).collect();
    report::write(path, settings, [("contests", contests.into())]);
}
