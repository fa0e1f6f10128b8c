//! What both sides are given.

use clap::builder::PossibleValuesParser;
use clap::{Parser, value_parser};
use serde::Serialize;

use crate::checks::CHECKS;
use crate::job::Shape;
use crate::workload::{Size, WORKLOADS, Workload};

/// The collector that costs the least CPU, and thresholds that let the JIT settle sooner.
const JVM_OPTIONS: &str = "-XX:+UseParallelGC -XX:CompileThresholdScaling=0.2";

/// Runs each workload in weir and in Kafka Streams, and compares their results and their costs.
#[derive(Parser, Serialize)]
pub struct Settings {
    /// Run only these workloads and checks
    #[arg(long = "workload", env = "BENCH_WORKLOAD", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(names()))]
    #[serde(skip)]
    only: Vec<String>,
    /// Records to measure in each run [default: the workload's]
    #[arg(long, env = "BENCH_RECORDS")]
    #[serde(skip)]
    records: Option<u64>,
    /// Records to process before measuring [default: the workload's]
    #[arg(long, env = "BENCH_WARM_UP")]
    #[serde(skip)]
    warm_up: Option<u64>,
    /// Runs of each side
    #[arg(long, env = "BENCH_REPEATS", default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    pub repeats: u16,
    /// Partitions of each topic
    #[arg(long, env = "BENCH_PARTITIONS", default_value_t = 4, value_parser = value_parser!(u16).range(1..))]
    partitions: u16,
    /// weir's workers, and Kafka Streams' stream threads
    #[arg(long, env = "BENCH_THREADS", default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    pub threads: u16,
    /// Time between commits
    #[arg(long, env = "BENCH_COMMIT_MS", default_value_t = 100)]
    commit_ms: u32,
    /// Records a second while latency is measured
    #[arg(long, env = "BENCH_PACED_RATE", default_value_t = 2000, value_parser = value_parser!(u32).range(1..))]
    pub paced_rate: u32,
    /// Seconds for which latency is measured
    #[arg(long, env = "BENCH_PACED_S", default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    pub paced_s: u16,
    /// Budget for caches, write buffers and client queues
    #[arg(long, env = "BENCH_CACHE_MIB", default_value_t = 128)]
    pub cache_mib: u32,
    /// Options for Kafka Streams' JVM, separated by spaces
    #[arg(long, env = "BENCH_JVM_OPTIONS", default_value = JVM_OPTIONS)]
    #[arg(allow_hyphen_values = true)]
    pub jvm_options: String,
}

impl Settings {
    pub fn includes(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|only| only == name)
    }

    pub fn shape(&self, workload: &Workload) -> Shape {
        let size = Size {
            warm_up: self.warm_up.unwrap_or(workload.size.warm_up),
            measured: self.records.unwrap_or(workload.size.measured),
        };
        Shape { size, partitions: self.partitions, commit_ms: self.commit_ms }
    }
}

fn names() -> impl Iterator<Item = &'static str> {
    WORKLOADS.iter().map(|workload| workload.name).chain(CHECKS.iter().map(|check| check.name))
}
