//! weir against Kafka Streams. `docs/performance.md` gives the method.

mod digest;
mod input;
mod report;
mod run;
mod settings;
mod side;
mod usage;
mod workload;

use std::fs;
use std::process::ExitCode;

use clap::Parser;
use weir_test_support::{Broker, repository, run_interruptibly};

use crate::report::Comparison;
use crate::settings::Settings;
use crate::side::Side;
use crate::workload::Workload;

/// `weir broker` favours a quick start; here it should take as little CPU as it can.
const BROKER_ARGUMENTS: &[&str] = &[
    "--jvm-option=-XX:TieredStopAtLevel=4",
    "--jvm-option=-Xms512m",
    "--set=log.segment.delete.delay.ms=0",
];

fn main() -> ExitCode {
    let settings = Settings::parse();
    run_interruptibly(|| match benchmark(&settings) {
        Ok(()) => ExitCode::SUCCESS,
        Err(disagreement) => {
            eprintln!("error: {disagreement}");
            ExitCode::FAILURE
        }
    })
}

fn benchmark(settings: &Settings) -> Result<(), String> {
    let directory = repository().join("target/bench");
    let path = directory.join("results.json");
    fs::create_dir_all(&directory).expect("a writable target directory");
    // A failed benchmark must not leave older figures in its place.
    if path.exists() {
        fs::remove_file(&path).expect("a writable target directory");
    }

    let broker = Broker::start(BROKER_ARGUMENTS);
    let comparisons = settings.workloads().map(|workload| compare(workload, &broker, settings));
    let comparisons = comparisons.collect::<Result<Vec<_>, _>>()?;
    report::print_table(&comparisons);
    comparisons.iter().for_each(report::warn_of_overheads);
    report::write_json(&path, &comparisons, settings);
    eprintln!("Both sides' results agreed in every run. Wrote {}", path.display());
    Ok(())
}

fn compare(
    workload: &'static Workload,
    broker: &Broker,
    settings: &Settings,
) -> Result<Comparison, String> {
    for input in workload.inputs {
        let records = settings.size(workload).total();
        input.write(broker, &workload.topic(input), settings.partitions, records);
    }
    let mut comparison = Comparison { workload, weir: Vec::new(), kafka_streams: Vec::new() };
    let name = workload.name;
    for repeat in 1..=settings.repeats {
        let [weir, peer] = [Side::Weir, Side::KafkaStreams].map(|side| {
            let run = run::run(side, workload, broker, settings);
            let (repeats, rate) = (settings.repeats, run.rates.records_per_cpu_s);
            eprintln!(
                "{name} {repeat}/{repeats}, {}: {rate:.0} records per CPU second",
                side.name()
            );
            run
        });
        if weir.digest != peer.digest || weir.digest.results == 0 {
            let (weir, peer) = (weir.digest, peer.digest);
            return Err(format!("in `{name}`, weir gave {weir:?} and Kafka Streams {peer:?}"));
        }
        comparison.weir.push(weir);
        comparison.kafka_streams.push(peer);
    }
    workload.inputs.iter().for_each(|input| broker.delete_topic(&workload.topic(input)));
    Ok(comparison)
}
