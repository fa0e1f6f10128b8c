//! Key lookups over HTTP, in a large table that is being written to. `docs/performance.md` gives
//! the method.

mod load;
mod table;

use std::fs;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, value_parser};
use serde::Serialize;
use serde_json::json;
use weir_bench::usage;
use weir_test_support::{Broker, repository, run_interruptibly, unwind_if_interrupted};

use crate::load::Load;
use crate::table::Table;

/// Measures how many key lookups one instance answers, and how soon.
#[derive(Parser, Serialize)]
struct Settings {
    /// Keys and values in the table, in millions of bytes
    #[arg(long, env = "BENCH_STATE_MB", default_value_t = 1000, value_parser = value_parser!(u64).range(1..))]
    state_mb: u64,
    /// Times that each is measured
    #[arg(long, env = "BENCH_REPEATS", default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    repeats: u16,
    /// The length of each measurement
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u64).range(1..))]
    seconds: u64,
    /// Rows that are updated each second, meanwhile
    #[arg(long, default_value_t = 2000)]
    updates: u32,
    /// Lookups a second while latency is measured
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(1..))]
    paced_rate: u32,
    /// Each has one request under way at a time
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u16).range(1..))]
    connections: u16,
}

#[derive(Serialize)]
struct Figures {
    per_second: f64,
    /// For each second of the instance's CPU time, whatever it went on.
    per_core: f64,
    p50_ms: f64,
    p99_ms: f64,
    slowest_ms: f64,
}

fn main() -> ExitCode {
    let (settings, path) = (Settings::parse(), repository().join("target/bench/lookups.json"));
    fs::create_dir_all(repository().join("target/bench")).expect("a writable target directory");
    // A failed benchmark must not leave older figures in its place.
    fs::write(&path, "").expect("a writable target directory");
    run_interruptibly(|| {
        let broker = Broker::start(&["--set=log.cleaner.backoff.ms=86400000"]);
        let table = Table::load(&broker, settings.state_mb);
        let runs = table.while_updated(settings.updates, || {
            let load = Load { table: &table, connections: settings.connections };
            load.run(Duration::from_secs(2), None);
            (0..settings.repeats).map(|_| measure(&load, &settings)).collect::<Vec<_>>()
        });
        print(&runs, &settings);
        let report = json!({
            "commit": weir_bench::commit(),
            "processor": weir_bench::processor_name(),
            "settings": settings,
            "runs": runs,
        });
        fs::write(&path, format!("{report:#}\n")).expect("a writable target directory");
        eprintln!("Every answer had its key's own row. Wrote {}", path.display());
        ExitCode::SUCCESS
    })
}

fn measure(load: &Load<'_>, settings: &Settings) -> Figures {
    unwind_if_interrupted();
    let (length, process) = (Duration::from_secs(settings.seconds), load.table.instance.id());
    let cpu_before = usage::cpu(process).total_s;
    let answered = load.run(length, None).len() as f64;
    let cpu_s = usage::cpu(process).total_s - cpu_before;
    let mut waits = load.run(length, Some(settings.paced_rate));
    waits.sort_unstable();
    let ms =
        |percent: usize| waits[(waits.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0;
    Figures {
        per_second: answered / length.as_secs_f64(),
        per_core: answered / cpu_s,
        p50_ms: ms(50),
        p99_ms: ms(99),
        slowest_ms: ms(100),
    }
}

fn print(runs: &[Figures], settings: &Settings) {
    println!("| Key lookups in {} MB | Median (range) |\n|---|---:|", settings.state_mb);
    let row = |name: &str, decimals: usize, figure: fn(&Figures) -> f64| {
        let mut all: Vec<_> = runs.iter().map(figure).collect();
        all.sort_by(f64::total_cmp);
        let (least, median, most) = (all[0], all[all.len() / 2], all[all.len() - 1]);
        println!("| {name} | {median:.decimals$} ({least:.decimals$} to {most:.decimals$}) |");
    };
    let paced = |name: &str| format!("{name} at {} a second, ms", settings.paced_rate);
    row("A second", 0, |run| run.per_second);
    row("A second, for each core", 0, |run| run.per_core);
    row(&paced("p50"), 2, |run| run.p50_ms);
    row(&paced("p99"), 2, |run| run.p99_ms);
    row(&paced("Slowest"), 2, |run| run.slowest_ms);
}
