//! What both sides are given.

use clap::builder::PossibleValuesParser;
use clap::{Parser, value_parser};
use serde::Serialize;

use crate::checks::CHECKS;
use crate::events::EVENTS_PER_MILLISECOND;
use crate::feeder::LEVEL_RECORDS;
use crate::job::Shape;
use crate::peers::Peer;
use crate::workload::{REGROUPED_WINDOW, Size, Timing, WORKLOADS, Workload};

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
    /// Instead, compare weir and its Python and Go plugins with these
    #[arg(long, value_delimiter = ',')]
    #[serde(skip)]
    pub peers: Vec<Peer>,
    /// Records to measure in each run [default: the workload's]
    #[arg(long, env = "BENCH_RECORDS")]
    #[serde(skip)]
    records: Option<u64>,
    /// Records to process before measuring [default: the workload's]
    #[arg(long, env = "BENCH_WARM_UP")]
    #[serde(skip)]
    warm_up: Option<u64>,
    /// Runs of each side
    #[arg(long, env = "BENCH_REPEATS", default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    pub repeats: u16,
    /// Partitions of each topic
    #[arg(long, env = "BENCH_PARTITIONS", default_value_t = 4, value_parser = value_parser!(u16).range(1..))]
    partitions: u16,
    /// weir's workers, Kafka Streams' stream threads and Flink's parallelism
    #[arg(long, env = "BENCH_THREADS", default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    pub threads: u16,
    /// Time between commits
    #[arg(long, env = "BENCH_COMMIT_MS", default_value_t = 100)]
    commit_ms: u32,
    /// The same for Flink and Quix Streams, which lose much by short intervals
    #[arg(long, env = "BENCH_CHECKPOINT_MS", default_value_t = 1000)]
    pub checkpoint_ms: u32,
    /// Records a second while latency is measured
    #[arg(long, env = "BENCH_PACED_RATE", default_value_t = 2000, value_parser = value_parser!(u32).range(1..))]
    pub paced_rate: u32,
    /// Seconds for which latency is measured
    #[arg(long, env = "BENCH_PACED_S", default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    pub paced_s: u16,
    /// Budget for caches, write buffers and client queues
    #[arg(long, env = "BENCH_CACHE_MIB", default_value_t = 128)]
    pub cache_mib: u32,
    /// Options for a peer's JVM, separated by spaces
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
        let size = if workload.timing == Timing::Offsets { size } else { closing_windows(size) };
        Shape { size, partitions: self.partitions, commit_ms: self.commit_ms }
    }
}

/// Rounds up so that each backlog's last records close a hopping window, since a side that is timed
/// by its results would not be charged for records after that. One closes at each odd second.
fn closing_windows(Size { warm_up, measured }: Size) -> Size {
    const SECOND: u64 = 1000 * EVENTS_PER_MILLISECOND;
    Size {
        warm_up: warm_up.next_multiple_of(2 * SECOND) + SECOND + LEVEL_RECORDS,
        measured: measured.next_multiple_of(2 * SECOND),
    }
}

fn names() -> impl Iterator<Item = &'static str> {
    let workloads = WORKLOADS.iter().chain([&REGROUPED_WINDOW]);
    workloads.map(|workload| workload.name).chain(CHECKS.iter().map(|check| check.name))
}
