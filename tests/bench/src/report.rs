//! The comparison with Kafka Streams, as JSON and as a table.

use std::path::Path;
use std::{fs, thread};

use serde_json::{Map, Value, json};
use weir_bench::{commit, processor_name};

use crate::run::Run;
use crate::settings::Settings;
use crate::spread::{Spread, median};
use crate::targets::Target;
use crate::workload::Workload;

/// Part of the JVM's CPU time. Above its limit, the peer is not at its best.
struct Overhead {
    key: &'static str,
    limit: f64,
    remedy: &'static str,
    of: fn(&Run) -> f64,
}

#[rustfmt::skip]
const OVERHEADS: &[Overhead] = &[
    Overhead { key: "jit_share", limit: 0.1, remedy: "raise BENCH_WARM_UP", of: |run| run.rates.jit_share },
    Overhead { key: "gc_share", limit: 0.1, remedy: "enlarge the heap in BENCH_JVM_OPTIONS", of: |run| run.rates.gc_share },
];

struct Metric {
    key: &'static str,
    label: &'static str,
    decimals: usize,
    of: fn(&Run) -> f64,
}

#[rustfmt::skip]
const METRICS: &[Metric] = &[
    Metric { key: "records_per_cpu_s", label: "records per CPU second", decimals: 0, of: |run| run.rates.records_per_cpu_s },
    Metric { key: "records_per_s", label: "records per second", decimals: 0, of: |run| run.rates.records_per_s },
    Metric { key: "peak_rss_mb", label: "peak memory, MB", decimals: 0, of: |run| run.peak_rss_mb },
    Metric { key: "p50_ms", label: "p50 latency, ms", decimals: 0, of: |run| run.latency.p50_ms },
    Metric { key: "p99_ms", label: "p99 latency, ms", decimals: 0, of: |run| run.latency.p99_ms },
    Metric { key: "first_record_s", label: "first record, seconds", decimals: 2, of: |run| run.first_record_s },
];

/// All the runs of a workload. Their results agreed.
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
}

pub fn print_table(comparisons: &[Comparison]) {
    let row = |[workload, metric, weir, peer, ratio]: [&str; 5]| {
        println!("| {workload:<11} | {metric:<22} | {weir:>28} | {peer:>28} | {ratio:>5} |");
    };
    row(["Workload", "Median (range)", "weir", "Kafka Streams", "Ratio"]);
    row(["---", "---", "---:", "---:", "---:"]);
    for Comparison { workload, weir, kafka_streams } in comparisons {
        for Metric { label, decimals, of, .. } in METRICS {
            let (weir, peer) = (Spread::of(weir, *of), Spread::of(kafka_streams, *of));
            let ratio = format!("{:.2}", weir.median / peer.median);
            row([workload.name, label, &weir.show(*decimals), &peer.show(*decimals), &ratio]);
        }
    }
}

pub fn warn_of_overheads(Comparison { workload, kafka_streams, .. }: &Comparison) {
    for Overhead { key, limit, remedy, of } in OVERHEADS {
        let share = Spread::of(kafka_streams, *of).median;
        if share > *limit {
            eprintln!(
                "warning: in `{}`, Kafka Streams' {key} is {share:.2}: {remedy}",
                workload.name
            );
        }
    }
}

pub fn write_json(
    path: &Path,
    comparisons: &[Comparison],
    targets: &[Target],
    settings: &Settings,
) {
    let workload = |comparison: &Comparison| {
        let mut peer = figures(&comparison.kafka_streams);
        peer.insert("heap_mib".into(), comparison.workload.heap_mib.into());
        for Overhead { key, of, .. } in OVERHEADS {
            peer.insert((*key).into(), Spread::of(&comparison.kafka_streams, *of).median.into());
        }
        json!({
            "name": comparison.workload.name,
            "stateful": comparison.workload.stateful,
            "records": settings.shape(comparison.workload).size,
            "results_compared": comparison.weir[0].digest.results,
            "weir": figures(&comparison.weir),
            "kafka_streams": peer,
        })
    };
    let results = json!({
        "commit": commit(),
        "machine": {
            "processor": processor_name(),
            "cores": thread::available_parallelism().ok(),
            "java": weir_bench::java_version(),
        },
        "settings": settings,
        "workloads": comparisons.iter().map(workload).collect::<Vec<_>>(),
        "targets": targets,
    });
    fs::write(path, format!("{results:#}\n")).expect("a writable target directory");
}

/// Each metric's median, and under `spread` its least and greatest value.
fn figures(runs: &[Run]) -> Map<String, Value> {
    let (mut medians, mut spreads) = (Map::new(), Map::new());
    for metric in METRICS {
        let Spread { min, median, max } = Spread::of(runs, metric.of);
        medians.insert(metric.key.into(), median.into());
        spreads.insert(metric.key.into(), json!({ "min": min, "max": max }));
    }
    medians.insert("spread".into(), spreads.into());
    medians
}
