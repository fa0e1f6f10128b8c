//! weir against Kafka Streams, or against its other peers. `docs/performance.md` gives the method.

mod chart;
mod checks;
mod expressions;
mod peers;
mod ratios;
mod report;
mod run;
mod settings;
mod side;
mod trial;
mod tuning;
mod workers;

use std::fs;
use std::process::ExitCode;

use clap::Parser;
use weir_bench::{
    BROKER_ARGUMENTS, digest, events, feeder, job, latency, progress, spread, targets, usage,
    windows, workload,
};
use weir_test_support::{Broker, run_interruptibly};

use crate::checks::CHECKS;
use crate::report::Comparison;
use crate::run::Run;
use crate::settings::Settings;
use crate::side::Side;
use crate::trial::Bench;
use crate::windows::Accuracy;
use crate::workload::{REGROUPED_WINDOW, WORKLOADS, Workload};

fn main() -> ExitCode {
    let settings = Settings::parse();
    run_interruptibly(|| {
        let broker = Broker::start(BROKER_ARGUMENTS);
        let bench = Bench { broker: &broker, settings: &settings };
        let outcome = match &settings.peers[..] {
            [] => benchmark(&bench),
            peers => peers::benchmark(&bench, peers),
        };
        match outcome {
            Ok(()) => ExitCode::SUCCESS,
            Err(disagreement) => {
                eprintln!("error: {disagreement}");
                ExitCode::FAILURE
            }
        }
    })
}

fn benchmark(bench: &Bench<'_>) -> Result<(), String> {
    let (path, settings) = (weir_bench::fresh_results_file("results.json"), bench.settings);
    let workloads = WORKLOADS.iter().filter(|workload| settings.includes(workload.name));
    let comparisons = workloads.map(|workload| compare(workload, bench));
    let comparisons = comparisons.collect::<Result<Vec<_>, _>>()?;
    let mut apart = Vec::new();
    if settings.includes(REGROUPED_WINDOW.name) {
        apart.push(audit(&REGROUPED_WINDOW, bench)?);
    }
    let mut targets = ratios::against_kafka_streams(&comparisons);
    for check in CHECKS.iter().filter(|check| settings.includes(check.name)) {
        targets.extend((check.run)(bench)?);
    }
    report::print_table(&comparisons);
    report::print_table(&apart);
    targets::print_figures(&targets);
    for Comparison { workload, kafka_streams, .. } in comparisons.iter().chain(&apart) {
        tuning::warn_of_overheads(workload.name, Side::KafkaStreams.name(), kafka_streams);
    }
    report::write_json(&path, &comparisons, &apart, &targets, settings);
    fs::write(path.with_file_name("chart.svg"), chart::draw(&comparisons))
        .expect("a writable chart");
    eprintln!("weir's results were as expected in every run. Wrote {}", path.display());
    Ok(())
}

fn compare(workload: &'static Workload, bench: &Bench<'_>) -> Result<Comparison, String> {
    let [kafka_streams, weir] = bench.agreeing(workload, [Side::KafkaStreams, Side::Weir])?;
    Ok(Comparison { workload, weir, kafka_streams })
}

/// Only weir's results must be right.
fn audit(workload: &'static Workload, bench: &Bench<'_>) -> Result<Comparison, String> {
    let entrants = [Side::KafkaStreams, Side::Weir].map(|it| (it, bench.settings.shape(workload)));
    let [kafka_streams, weir] = bench.alternating(workload, entrants);
    match weir.iter().map(Run::accuracy).find(|&accuracy| accuracy != Accuracy::EXACT) {
        Some(accuracy) => Err(format!("in `{}`, weir had {accuracy:?}", workload.name)),
        None => Ok(Comparison { workload, weir, kafka_streams }),
    }
}
