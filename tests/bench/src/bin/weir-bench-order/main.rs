//! What it costs to keep records in time order across repartitions, against another weir binary.
//! `docs/performance.md` gives the method.

mod catch_up;
mod live;
mod memory;
mod report;
mod trial;
mod workloads;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum, value_parser};
use serde::Serialize;
use weir_bench::BROKER_ARGUMENTS;
use weir_test_support::{Broker, run_interruptibly, weir_binary};

use crate::report::Report;
use crate::trial::Bench;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// Records a second on a backlog, at 4 and at 64 partitions
    CatchUp,
    /// p99 latency of a steady flow
    Latency,
    /// Peak memory with one partition behind the rest. The baseline takes no part
    Memory,
}

/// Measures catching up, latency and memory behind repartitions.
#[derive(Parser, Serialize)]
struct Settings {
    /// The weir binary to measure [default: the one beside this program]
    #[arg(default_value_os_t = weir_binary(), hide_default_value = true)]
    weir: PathBuf,
    /// Another weir binary, which takes turns with it
    #[arg(long, env = "BENCH_BASELINE")]
    baseline: Option<PathBuf>,
    /// Measure only these
    #[arg(long = "part", env = "BENCH_PART", value_delimiter = ',')]
    #[serde(skip)]
    only: Vec<Part>,
    /// Times that each is measured
    #[arg(long, env = "BENCH_REPEATS", default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    repeats: u16,
    /// Records in the backlog
    #[arg(long, env = "BENCH_RECORDS", default_value_t = 1_500_000, value_parser = value_parser!(u64).range(1..))]
    records: u64,
    /// Records by which the other partitions are ahead of one. It is also run with a tenth of that
    #[arg(long, env = "BENCH_BEHIND", default_value_t = 1_000_000, value_parser = value_parser!(u64).range(10..))]
    behind: u64,
    /// Time between commits
    #[arg(long, env = "BENCH_COMMIT_MS", default_value_t = 100)]
    commit_ms: u32,
    /// Records a second while latency is measured
    #[arg(long, env = "BENCH_PACED_RATE", default_value_t = 2000, value_parser = value_parser!(u32).range(1..))]
    paced_rate: u32,
    /// Seconds for which latency is measured
    #[arg(long, env = "BENCH_PACED_S", default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    paced_s: u16,
}

fn main() -> ExitCode {
    let settings = Settings::parse();
    run_interruptibly(|| match benchmark(&settings) {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            eprintln!("error: {problem}");
            ExitCode::FAILURE
        }
    })
}

fn benchmark(settings: &Settings) -> Result<(), String> {
    let mut binaries = settings.baseline.iter().chain([&settings.weir]);
    if let Some(missing) = binaries.find(|path| !path.is_file()) {
        return Err(format!("{} is not a file", missing.display()));
    }
    let mut report = Report::start();
    let broker = Broker::start(BROKER_ARGUMENTS);
    let bench = Bench { broker: &broker, settings };
    let wants = |part| settings.only.is_empty() || settings.only.contains(&part);
    if wants(Part::CatchUp) {
        catch_up::measure(&bench, &mut report)?;
    }
    if wants(Part::Latency) {
        live::measure(&bench, &mut report)?;
    }
    if wants(Part::Memory) {
        memory::measure(&bench, &mut report)?;
    }
    report.publish(settings);
    Ok(())
}
