//! The comparison with Kafka Streams, as JSON and as a table.

use std::path::Path;
use std::{fs, thread};

use serde_json::{Map, Value, json};
use weir_bench::{commit, processor_name};

use crate::run::Run;
use crate::settings::Settings;
use crate::spread::{Spread, median};
use crate::targets::Target;
use crate::tuning::{OVERHEADS, Overhead};
use crate::workload::Workload;

#[derive(Clone, Copy)]
pub struct Metric {
    key: &'static str,
    pub label: &'static str,
    decimals: usize,
    of: fn(&Run) -> f64,
}

impl Metric {
    pub fn show(self, runs: &[Run]) -> String {
        Spread::of(runs, self.of).show(self.decimals)
    }
}

#[rustfmt::skip]
pub const BACKLOG_METRICS: [Metric; 3] = [
    Metric { key: "records_per_cpu_s", label: "records per CPU second", decimals: 0, of: |run| run.rates.records_per_cpu_s },
    Metric { key: "records_per_s", label: "records per second", decimals: 0, of: |run| run.rates.records_per_s },
    Metric { key: "peak_rss_mb", label: "peak memory, MB", decimals: 0, of: |run| run.peak_rss_mb },
];

#[rustfmt::skip]
const DELAY_METRICS: [Metric; 3] = [
    Metric { key: "p50_ms", label: "p50 latency, ms", decimals: 0, of: |run| run.latency().p50_ms },
    Metric { key: "p99_ms", label: "p99 latency, ms", decimals: 0, of: |run| run.latency().p99_ms },
    Metric { key: "first_record_s", label: "first record, seconds", decimals: 2, of: |run| run.first_record_s },
];

#[rustfmt::skip]
const ACCURACY_METRICS: [Metric; 2] = [
    Metric { key: "windows_right", label: "share of windows right", decimals: 3, of: |run| run.accuracy().windows_right },
    Metric { key: "bids_counted", label: "share of bids counted", decimals: 3, of: |run| run.accuracy().bids_counted },
];

/// All the runs of a workload.
pub struct Comparison {
    pub workload: &'static Workload,
    pub weir: Vec<Run>,
    pub kafka_streams: Vec<Run>,
}

impl Comparison {
    /// weir's median over Kafka Streams'.
    pub fn ratio(&self, figure: fn(&Run) -> f64) -> f64 {
        median(&self.weir, figure) / median(&self.kafka_streams, figure)
    }

    fn metrics(&self) -> Vec<Metric> {
        let accuracy = if self.workload.audit.is_some() { &ACCURACY_METRICS[..] } else { &[] };
        [&BACKLOG_METRICS, &DELAY_METRICS, accuracy].concat()
    }

    fn to_json(&self) -> Value {
        let mut peer = figures(&self.kafka_streams, &self.metrics());
        peer.extend(jvm_figures(&self.kafka_streams));
        json!({
            "name": self.workload.name,
            "stateful": self.workload.stateful,
            "records": self.weir[0].size,
            "results_compared": self.weir[0].digest.results,
            "weir": figures(&self.weir, &self.metrics()),
            "kafka_streams": peer,
        })
    }
}

pub fn print_table(comparisons: &[Comparison]) {
    if comparisons.is_empty() {
        return;
    }
    let row = |[workload, metric, weir, peer, ratio]: [&str; 5]| {
        println!("| {workload:<16} | {metric:<22} | {weir:>28} | {peer:>28} | {ratio:>5} |");
    };
    println!();
    row(["Workload", "Median (range)", "weir", "Kafka Streams", "Ratio"]);
    row(["---", "---", "---:", "---:", "---:"]);
    for comparison @ Comparison { workload, weir, kafka_streams } in comparisons {
        for metric in comparison.metrics() {
            let ratio = format!("{:.2}", comparison.ratio(metric.of));
            let (weir, peer) = (metric.show(weir), metric.show(kafka_streams));
            row([workload.name, metric.label, &weir, &peer, &ratio]);
        }
    }
}

/// The sides agreed on each of `workloads`. Of those `apart`, only weir's results are right.
pub fn write_json(
    path: &Path,
    workloads: &[Comparison],
    apart: &[Comparison],
    targets: &[Target],
    settings: &Settings,
) {
    let list = |comparisons: &[Comparison]| comparisons.iter().map(Comparison::to_json).collect();
    let parts =
        [("workloads", list(workloads)), ("apart", list(apart)), ("targets", json!(targets))];
    write(path, settings, parts);
}

/// Writes `parts` after what was measured, where and how.
pub fn write<const N: usize>(path: &Path, settings: &Settings, parts: [(&str, Value); N]) {
    let mut results = json!({
        "commit": commit(),
        "machine": {
            "processor": processor_name(),
            "cores": thread::available_parallelism().ok(),
            "java": weir_bench::java_version(),
        },
        "settings": settings,
    });
    for (name, part) in parts {
        results[name] = part;
    }
    fs::write(path, format!("{results:#}\n")).expect("a writable target directory");
}

/// Each metric's median, and under `spread` its least and greatest value.
pub fn figures(runs: &[Run], metrics: &[Metric]) -> Map<String, Value> {
    let (mut medians, mut spreads) = (Map::new(), Map::new());
    for metric in metrics {
        let Spread { min, median, max } = Spread::of(runs, metric.of);
        medians.insert(metric.key.into(), median.into());
        spreads.insert(metric.key.into(), json!({ "min": min, "max": max }));
    }
    medians.insert("spread".into(), spreads.into());
    medians
}

pub fn jvm_figures(runs: &[Run]) -> Map<String, Value> {
    let mut figures = Map::from_iter([("heap_mib".into(), runs[0].tuning.heap_mib.into())]);
    for Overhead { key, of, .. } in OVERHEADS {
        figures.insert((*key).into(), median(runs, *of).into());
    }
    figures
}
