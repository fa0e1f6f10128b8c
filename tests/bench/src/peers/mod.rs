//! weir against Flink and Quix Streams, and its Python and Go plugins against Kafka Streams.

mod report;

use clap::ValueEnum;

use crate::digest::Compare;
use crate::events::{self, AUCTIONS_FIRST};
use crate::run::Run;
use crate::side::Side::{
    self, FlinkOnHeap, FlinkOnRocksDb, KafkaStreams, QuixStreams, Weir, WeirWithGo, WeirWithPython,
};
use crate::trial::Bench;
use crate::tuning;
use crate::workload::{ENRICH, HOPPING, MAP, Size, Timing, Workload};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Peer {
    Flink,
    QuixStreams,
    KafkaStreams,
}

/// The sides that ran one workload in turns, and gave the same results.
pub struct Contest {
    workload: Workload,
    sides: Vec<(Side, Vec<Run>)>,
}

const FINAL_HOPPING: Workload =
    Workload { name: "hopping-final", compare: Compare::KeysAndValues, ..HOPPING };
const FINAL_SESSIONS: Workload =
    Workload { name: "sessions-final", generate: events::bids_by_visitor, ..FINAL_HOPPING };

pub fn benchmark(bench: &Bench<'_>, peers: &[Peer]) -> Result<(), String> {
    let path = weir_bench::fresh_results_file("peers.json");
    let mut contests = Contests { bench, held: Vec::new() };
    for peer in peers {
        match peer {
            Peer::Flink => against_flink(&mut contests)?,
            Peer::QuixStreams => against_quix_streams(&mut contests)?,
            Peer::KafkaStreams => against_kafka_streams(&mut contests)?,
        }
    }
    if contests.held.is_empty() {
        return Err("these peers run none of these workloads".into());
    }
    report::print_table(&contests.held);
    for Contest { workload, sides } in &contests.held {
        for (side, runs) in sides {
            tuning::warn_of_overheads(workload.name, side.name(), runs);
        }
    }
    report::write_json(&path, &contests.held, bench.settings);
    eprintln!("The sides' results agreed in every run. Wrote {}", path.display());
    Ok(())
}

fn against_flink(contests: &mut Contests<'_>) -> Result<(), String> {
    contests.hold(by_output(MAP, 5_000_000, 3_000_000), [FlinkOnHeap, Weir])?;
    // Flink's join does not go by timestamps, so its table must be whole before the first bid.
    let timing = Timing::Output { head_start: AUCTIONS_FIRST };
    let enrich = Workload { timing, ..by_output(ENRICH, 3_000_000, 2_000_000) };
    let windows = [FINAL_HOPPING, FINAL_SESSIONS]
        .map(|it| Workload { heap_mib: 2592, ..by_output(it, 2_000_000, 1_000_000) });
    for workload in windows.into_iter().chain([Workload { compare: Compare::AnyOrder, ..enrich }]) {
        // Heap state comes first since it takes the least time, of which compiling is most.
        contests.hold(workload, [FlinkOnHeap, FlinkOnRocksDb, Weir])?;
    }
    Ok(())
}

fn against_quix_streams(contests: &mut Contests<'_>) -> Result<(), String> {
    let sides = [QuixStreams, WeirWithPython, WeirWithGo, Weir];
    contests.hold(by_output(MAP, 200_000, 1_000_000), sides)?;
    contests.hold(by_output(FINAL_HOPPING, 200_000, 400_000), sides)
}

/// These are the workloads of the main comparison, and are timed as there.
fn against_kafka_streams(contests: &mut Contests<'_>) -> Result<(), String> {
    let sides = [KafkaStreams, WeirWithPython, WeirWithGo];
    [MAP, HOPPING].into_iter().try_for_each(|workload| contests.hold(workload, sides))
}

fn by_output(workload: Workload, warm_up: u64, measured: u64) -> Workload {
    let timing = Timing::Output { head_start: 0 };
    Workload { timing, size: Size { warm_up, measured }, heap_mib: 768, ..workload }
}

struct Contests<'a> {
    bench: &'a Bench<'a>,
    held: Vec<Contest>,
}

impl Contests<'_> {
    fn hold<const N: usize>(&mut self, workload: Workload, sides: [Side; N]) -> Result<(), String> {
        if self.bench.settings.includes(workload.name.trim_end_matches("-final")) {
            let runs = self.bench.agreeing(&workload, sides)?;
            self.held.push(Contest { workload, sides: sides.into_iter().zip(runs).collect() });
        }
        Ok(())
    }
}
