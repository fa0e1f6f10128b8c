//! How long results stop when an instance with much state dies, leaves, restarts or gets new code.
//! `docs/performance.md` gives the method.

mod instance;
mod report;
mod scenario;
mod traffic;

use std::process::ExitCode;

use clap::{Parser, ValueEnum, value_parser};
use serde::Serialize;
use weir_test_support::{Broker, run_interruptibly};

use crate::report::Figures;
use crate::scenario::Scenario;

const PARTITIONS: u16 = 12;

const BROKER_ARGUMENTS: &[&str] = &[
    "--jvm-option=-XX:TieredStopAtLevel=4",
    "--jvm-option=-Xms512m",
    "--set=log.segment.delete.delay.ms=0",
    // Compaction would take the cores at random moments, and has next to nothing to remove.
    "--set=log.cleaner.backoff.ms=86400000",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Side {
    Weir,
    KafkaStreams,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Measure {
    /// Start on the instance's own disk
    Restart,
    /// The same after SIGKILL
    Crash,
    /// Start on an empty disk, with no peer
    Restore,
    /// Export the state, and import it again
    Transfer,
    /// A fourth instance joins with an empty disk
    Join,
    /// Stop and start one of four instances, as a rolling restart does
    Handover,
    /// SIGKILL one of four instances
    Failover,
    /// Stop one of four instances, with no standbys
    Leave,
    /// `weir deploy`, with the state and without
    Swap,
}

/// Measures failovers, moves, restarts, restores, exports and swaps, in weir and in Kafka Streams.
#[derive(Parser, Serialize)]
struct Settings {
    /// Measure only these
    #[arg(long = "measure", env = "BENCH_MEASURE", value_delimiter = ',')]
    #[serde(skip)]
    only: Vec<Measure>,
    /// Run only these
    #[arg(long = "side", env = "BENCH_SIDE", value_delimiter = ',')]
    #[arg(default_value = "weir,kafka-streams")]
    sides: Vec<Side>,
    /// Keys and values in the table, in millions of bytes
    #[arg(long, env = "BENCH_STATE_MB", default_value_t = 1000, value_parser = value_parser!(u64).range(1..))]
    state_mb: u64,
    /// Times that each is measured
    #[arg(long, env = "BENCH_REPEATS", default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    repeats: u16,
    /// Budget for caches, write buffers and client queues
    #[arg(long, default_value_t = 512)]
    cache_mib: u32,
    /// The group's session timeout
    #[arg(long, default_value_t = 6000)]
    failover_ms: u32,
    /// Print each instance's log when it ends
    #[arg(long)]
    #[serde(skip)]
    logs: bool,
    /// A setting for Kafka Streams, to try another tuning
    #[arg(long = "peer-property", value_name = "KEY=VALUE")]
    peer_properties: Vec<String>,
}

impl Settings {
    fn wants(&self, measure: Measure) -> bool {
        self.only.is_empty() || self.only.contains(&measure)
    }
}

fn main() -> ExitCode {
    let settings = Settings::parse();
    run_interruptibly(|| {
        let mut figures = Figures::new();
        let broker = Broker::start(BROKER_ARGUMENTS);
        for &side in &settings.sides {
            measure(side, &broker, &settings, &mut figures);
        }
        figures.publish(&settings);
        ExitCode::SUCCESS
    })
}

fn measure(side: Side, broker: &Broker, settings: &Settings, figures: &mut Figures) {
    let swaps = side == Side::Weir && settings.wants(Measure::Swap);
    let mut scenario = Scenario::load(side, broker, settings, settings.state_mb, figures);
    let mut repeat = |measure, run: &dyn Fn(&mut Scenario<'_>)| {
        (0..settings.repeats).filter(|_| settings.wants(measure)).for_each(|_| run(&mut scenario));
    };
    repeat(Measure::Restart, &|scenario| scenario.restart());
    repeat(Measure::Crash, &|scenario| scenario.crash());
    repeat(Measure::Restore, &|scenario| scenario.restore());
    if side == Side::Weir {
        repeat(Measure::Transfer, &|scenario| scenario.transfer());
    }
    repeat(Measure::Join, &|scenario| scenario.join());
    repeat(Measure::Handover, &|scenario| scenario.hand_over());
    repeat(Measure::Failover, &|scenario| scenario.fail_over());
    repeat(Measure::Leave, &|scenario| scenario.leave());
    if swaps {
        scenario.swap("with state");
    }
    scenario.finish();
    if swaps {
        let mut empty = Scenario::load(side, broker, settings, 0, figures);
        empty.swap("no state");
        empty.finish();
    }
}
