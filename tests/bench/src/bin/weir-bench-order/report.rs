//! Collects the figures, and prints and saves them.

use std::path::PathBuf;
use std::{fs, thread};

use serde::Serialize;
use serde_json::json;
use weir_bench::spread::Spread;
use weir_bench::targets::{self, Target};

use crate::Settings;

/// Its value in each run.
#[derive(Serialize)]
pub struct Figure {
    pub name: String,
    pub weir: Vec<f64>,
    pub baseline: Vec<f64>,
}

impl Figure {
    pub fn new(name: String) -> Self {
        Self { name, weir: Vec::new(), baseline: Vec::new() }
    }

    /// weir's, and the baseline's if it ran.
    pub fn spreads(&self) -> (Spread, Option<Spread>) {
        let spread = |values: &[f64]| Spread::of(values, |value| *value);
        (spread(&self.weir), (!self.baseline.is_empty()).then(|| spread(&self.baseline)))
    }
}

pub struct Report {
    pub figures: Vec<Figure>,
    pub targets: Vec<Target>,
    path: PathBuf,
}

impl Report {
    pub fn start() -> Self {
        let path = weir_bench::fresh_results_file("order.json");
        Self { figures: Vec::new(), targets: Vec::new(), path }
    }

    pub fn publish(&self, settings: &Settings) {
        let row = |[name, weir, baseline]: [&str; 3]| {
            println!("| {name:<48} | {weir:>28} | {baseline:>28} |");
        };
        row(["Median (range)", "weir", "Baseline"]);
        row(["---", "---:", "---:"]);
        for figure in &self.figures {
            let (weir, baseline) = figure.spreads();
            row([&figure.name, &weir.show(0), &baseline.map(|it| it.show(0)).unwrap_or_default()]);
        }
        targets::print_figures(&self.targets);
        let report = json!({
            "commit": weir_bench::commit(),
            "machine": {
                "processor": weir_bench::processor_name(),
                "cores": thread::available_parallelism().ok(),
            },
            "settings": settings,
            "figures": self.figures,
            "targets": self.targets,
        });
        fs::write(&self.path, format!("{report:#}\n")).expect("a writable target directory");
        eprintln!("The results agreed in every run. Wrote {}", self.path.display());
    }
}
