//! What subscriptions cost an instance that works off a backlog. `docs/performance.md` gives the
//! method.

mod clients;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Instant;

use clap::{Parser, value_parser};
use serde::Serialize;
use serde_json::json;
use tempfile::TempDir;
use weir_bench::spread::{Spread, median};
use weir_bench::usage;
use weir_test_support::{
    Broker, Instance, Launch, Process, Record, run_interruptibly, unwind_if_interrupted, wait_for,
    wait_until, weir_binary,
};

use crate::clients::{Clients, key};

const TARGET_PERCENT: f64 = 10.0;
const TOPIC: &str = "events";
const PIPELINE: &str = "application: subscriptions
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP}
nodes:
  events: { stream: events }
  counts: { from: events, count: {} }";

/// Measures one instance's throughput with and without subscriptions, each to a key that keeps changing.
#[derive(Parser, Serialize)]
struct Settings {
    /// Connections, each of which follows a key of its own
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(1..))]
    subscriptions: u32,
    /// Keys in the store, if that is more than the subscriptions
    #[arg(long, default_value_t = 100_000)]
    keys: u32,
    /// Records for each key, in each backlog
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u64).range(1..))]
    rounds: u64,
    /// Times that each is measured
    #[arg(long, env = "BENCH_REPEATS", default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    repeats: u16,
}

#[derive(Serialize)]
struct Figures {
    records_per_second: f64,
    /// The instance's CPU time for each record.
    cpu_ns: f64,
    events_per_second: f64,
    /// From the backlog's end until every client had its key's last value.
    settle_seconds: f64,
}

/// The instance, and how far each key has been counted.
struct Rig<'a> {
    instance: Instance,
    broker: &'a Broker,
    file: PathBuf,
    settings: &'a Settings,
    count: u64,
}

fn main() -> ExitCode {
    let (settings, path) =
        (Settings::parse(), weir_bench::fresh_results_file("subscriptions.json"));
    raise_file_limit();
    run_interruptibly(|| {
        let broker = Broker::start(weir_bench::BROKER_ARGUMENTS);
        broker.create_topic(TOPIC, 4);
        let directory = TempDir::new().expect("a temporary directory");
        let file = directory.path().join("pipeline.yaml");
        fs::write(&file, PIPELINE).expect("a writable directory");
        let mut instance = Launch::new(&file, broker.bootstrap(), directory.path()).start();
        instance.wait_ready();
        let mut rig = Rig { instance, broker: &broker, file, settings: &settings, count: 0 };
        rig.measure(0);
        let pair = |_| (rig.measure(0), rig.measure(settings.subscriptions as usize));
        let (without, with): (Vec<_>, Vec<_>) = (0..settings.repeats).map(pair).unzip();
        let is_met = print(&without, &with, &settings);
        let report = json!({
            "commit": weir_bench::commit(),
            "processor": weir_bench::processor_name(),
            "settings": settings,
            "without": without,
            "with": with,
            "targets_met": is_met,
        });
        fs::write(&path, format!("{report:#}\n")).expect("a writable target directory");
        eprintln!("Every client ended on its key's last value. Wrote {}", path.display());
        ExitCode::SUCCESS
    })
}

fn raise_file_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls touch only `limit`, which is live.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit);
        limit.rlim_cur = limit.rlim_max;
        libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit);
    }
}

impl Rig<'_> {
    fn order(&self, command: &str) {
        let mut weir = Command::new(weir_binary());
        weir.arg(command).arg(&self.file).env("KAFKA_BOOTSTRAP", self.broker.bootstrap());
        assert!(Process::spawn(&mut weir).wait_exit().success(), "`weir {command}` failed");
    }

    /// Waits until the lag is at most that, and returns it with the time, the instance's CPU time
    /// and the events so far.
    fn await_lag(&self, most: u64, clients: &Clients) -> (u64, Instant, f64, u64) {
        let lag = wait_for("the backlog to shrink", || {
            self.instance.get("/v1/status").json()["lag"].as_u64().filter(|&lag| lag <= most)
        });
        (lag, Instant::now(), usage::cpu(self.instance.id()).total_s, clients.events())
    }

    /// Makes a backlog in a pause, and times its processing.
    fn measure(&mut self, subscriptions: usize) -> Figures {
        let &Settings { keys, rounds, .. } = self.settings;
        let keys = keys.max(self.settings.subscriptions);
        self.order("pause");
        let producer = self.broker.producer();
        for _ in 0..rounds {
            unwind_if_interrupted();
            (0..keys as usize).for_each(|it| producer.send(TOPIC, &Record::new(key(it), "{}")));
        }
        producer.flush();
        let clients = Clients::connect(self.instance.address(), subscriptions);
        wait_until("every client to have its first value", || clients.all_have(self.count));
        self.count += rounds;
        self.order("resume");
        let (lag, started, cpu_before, events_before) =
            self.await_lag(u64::from(keys) * rounds - 1, &clients);
        let (_, ended, cpu, events) = self.await_lag(0, &clients);
        assert!(lag > 0, "the backlog was too short to time: give more --rounds");
        wait_until("every client to have its last value", || clients.all_have(self.count));
        let seconds = (ended - started).as_secs_f64();
        Figures {
            records_per_second: lag as f64 / seconds,
            cpu_ns: (cpu - cpu_before) * 1e9 / lag as f64,
            events_per_second: (events - events_before) as f64 / seconds,
            settle_seconds: ended.elapsed().as_secs_f64(),
        }
    }
}

/// Returns whether the medians meet the target.
fn print(without: &[Figures], with: &[Figures], settings: &Settings) -> bool {
    let count = settings.subscriptions;
    println!("| Median (range) | No subscription | {count} subscriptions |\n|---|---:|---:|");
    let row = |name: &str, decimals: usize, figure: fn(&Figures) -> f64| {
        let [without, with] = [without, with].map(|runs| Spread::of(runs, figure).show(decimals));
        println!("| {name} | {without} | {with} |");
    };
    row("Records a second", 0, |run| run.records_per_second);
    row("CPU for each record, ns", 0, |run| run.cpu_ns);
    row("Events a second", 0, |run| run.events_per_second);
    row("Until every client has the last value, s", 1, |run| run.settle_seconds);
    let [without, with] = [without, with].map(|runs| median(runs, |run| run.records_per_second));
    let percent = 100.0 * (1.0 - with / without);
    let verdict = if percent < TARGET_PERCENT { "met" } else { "MISSED" };
    println!("\nThey cost {percent:.1}% of the throughput. Under {TARGET_PERCENT}%: {verdict}");
    percent < TARGET_PERCENT
}
