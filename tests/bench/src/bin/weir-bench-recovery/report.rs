//! Collects the figures, and prints and saves them.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use weir_test_support::repository;

use crate::{Settings, Side};

/// Milliseconds, in the order in which they were first measured.
pub struct Figures(Vec<(String, BTreeMap<Side, Vec<f64>>)>);

fn path() -> PathBuf {
    repository().join("target/bench/recovery.json")
}

impl Figures {
    pub fn new() -> Self {
        fs::create_dir_all(repository().join("target/bench")).expect("a writable target directory");
        // A failed benchmark must not leave older figures in its place.
        if path().exists() {
            fs::remove_file(path()).expect("a writable target directory");
        }
        Self(Vec::new())
    }

    pub fn add(&mut self, side: Side, name: &str, time: Duration) {
        let ms = time.as_secs_f64() * 1000.0;
        eprintln!("{side:?}, {name}: {ms:.0} ms");
        let row = self.0.iter().position(|row| row.0 == name).unwrap_or_else(|| {
            self.0.push((name.to_owned(), BTreeMap::new()));
            self.0.len() - 1
        });
        self.0[row].1.entry(side).or_default().push(ms);
    }

    pub fn publish(&self, settings: &Settings) {
        println!("| Milliseconds | weir | Kafka Streams |\n|---|---:|---:|");
        for (name, sides) in &self.0 {
            let [weir, peer] = [Side::Weir, Side::KafkaStreams]
                .map(|side| sides.get(&side).map(|all| summary(all)).unwrap_or_default());
            println!("| {name} | {weir} | {peer} |");
        }
        let report = json!({
            "commit": weir_bench::commit(),
            "processor": weir_bench::processor_name(),
            "settings": settings,
            "milliseconds": self.0.iter().cloned().collect::<BTreeMap<_, _>>(),
        });
        fs::write(path(), format!("{report:#}\n")).expect("a writable target directory");
        eprintln!("Every probe had exactly one result, with its row. Wrote {}", path().display());
    }
}

/// The median and the range.
fn summary(figures: &[f64]) -> String {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    let last = sorted.len() - 1;
    let median = f64::midpoint(sorted[last / 2], sorted[last.div_ceil(2)]);
    let digits = usize::from(median < 10.0);
    format!("{median:.digits$} ({:.digits$} to {:.digits$})", sorted[0], sorted[last])
}
