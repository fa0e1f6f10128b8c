//! weir against Kafka Streams. `docs/performance.md` gives the method.

mod chart;
mod checks;
mod expressions;
mod ratios;
mod report;
mod run;
mod settings;
mod side;
mod trial;
mod workers;

use std::fs;
use std::process::ExitCode;

use clap::Parser;
use weir_bench::{
    BROKER_ARGUMENTS, digest, events, feeder, job, latency, progress, spread, targets, usage,
    workload,
};
use weir_test_support::{Broker, run_interruptibly};

use crate::checks::CHECKS;
use crate::report::Comparison;
use crate::settings::Settings;
use crate::side::Side;
use crate::trial::Bench;
use crate::workload::{WORKLOADS, Workload};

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
    let path = weir_bench::fresh_results_file("results.json");
    let broker = Broker::start(BROKER_ARGUMENTS);
    let bench = Bench { broker: &broker, settings };
    let workloads = WORKLOADS.iter().filter(|workload| settings.includes(workload.name));
    let comparisons = workloads.map(|workload| compare(workload, &bench));
    let comparisons = comparisons.collect::<Result<Vec<_>, _>>()?;
    let mut targets = ratios::against_kafka_streams(&comparisons);
    for check in CHECKS.iter().filter(|check| settings.includes(check.name)) {
        targets.extend((check.run)(&bench)?);
    }
    report::print_table(&comparisons);
    targets::print_table(&targets);
    comparisons.iter().for_each(report::warn_of_overheads);
    report::write_json(&path, &comparisons, &targets, settings);
    fs::write(path.with_file_name("chart.svg"), chart::draw(&comparisons))
        .expect("a writable chart");
    eprintln!("The sides' results agreed in every run. Wrote {}", path.display());
    Ok(())
}

fn compare(workload: &'static Workload, bench: &Bench<'_>) -> Result<Comparison, String> {
    let [weir, kafka_streams] = bench.agreeing(workload, [Side::Weir, Side::KafkaStreams])?;
    Ok(Comparison { workload, weir, kafka_streams })
}
