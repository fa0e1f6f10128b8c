//! What a record costs in each guest language. `docs/performance.md` gives the method.

#[path = "../../../../tests/plugins/suite/rust/src/order.rs"]
mod order;

use std::fs;
use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use serde::Serialize;
use serde_json::json;
use weir_bench::{commit, processor_name};
use weir_engine::column::Column;
use weir_engine::guest::{Call, Guest, Host};
use weir_pipeline::FixedEnvironment;
use weir_test_support::{plugin, repository};
use weir_wasm::{Plugins, WasmGuest};

const ORDER: &str = include_str!("../../../languages/order.json").trim_ascii_end();
const RECORDS_PER_CALL: usize = 512;
/// Enough for a guest's garbage collections to be part of every round.
const CALLS_PER_ROUND: usize = 32;
const WARM_UP_ROUNDS: usize = 2;
const ROUNDS: usize = 15;
const LOADS: usize = 5;

const LANGUAGES: [&str; 4] = ["rust", "python", "js", "go"];

/// Measures a record's cost in each guest language, against native Rust.
#[derive(Parser)]
struct Arguments {
    /// The languages to measure; by default, all
    #[arg(value_parser = PossibleValuesParser::new(LANGUAGES))]
    languages: Vec<String>,
}

#[derive(Serialize)]
struct Figures {
    language: &'static str,
    ns_per_record: f64,
    ratio_to_native: f64,
    cached_load_ms: f64,
}

fn main() {
    let Arguments { languages } = Arguments::parse();
    let mut chosen = LANGUAGES.to_vec();
    chosen.retain(|name| languages.is_empty() || languages.contains(&name.to_string()));

    let directory = repository().join("target/bench");
    let (path, cache) = (directory.join("languages.json"), directory.join("components"));
    fs::create_dir_all(&directory).expect("a writable target directory");
    // A failed benchmark must not leave older figures in its place.
    fs::remove_file(&path).ok();

    let mut guests: Vec<_> = chosen.iter().map(|name| load(name, &cache)).collect();
    let (native_ns, guest_ns) = measure_records(&mut guests);
    let figures = chosen.iter().zip(guest_ns).map(|(&language, ns)| Figures {
        language,
        ns_per_record: ns,
        ratio_to_native: ns / native_ns,
        cached_load_ms: measure_load(language, &cache),
    });
    let figures: Vec<_> = figures.collect();

    print_table(native_ns, &figures);
    let results = json!({
        "commit": commit(),
        "machine": { "processor": processor_name() },
        "record_bytes": ORDER.len(),
        "records_per_call": RECORDS_PER_CALL,
        "native_ns_per_record": native_ns,
        "languages": figures,
    });
    fs::write(&path, format!("{results:#}\n")).expect("a writable target directory");
    eprintln!("Every language's output equalled native Rust's. Wrote {}", path.display());
}

/// From the component's file to an instance that is ready to `edit`, under the default limits.
fn load(language: &str, cache: &Path) -> WasmGuest {
    let file = json!({
        "application": "bench",
        "plugins": { "suite": { "path": plugin(&format!("suite-{language}")) } },
        "nodes": { "in": { "stream": "in" }, "out": { "from": "in", "map_values": "suite.edit" } },
    });
    let (file, environment) = (file.to_string(), FixedEnvironment::default());
    let parsed = weir_pipeline::parse("bench.yaml".as_ref(), file.as_bytes(), &environment);
    let parsed = parsed.unwrap_or_else(|mistakes| panic!("{mistakes}"));
    let plugins = Plugins::load(&parsed.pipeline().plugins, Some(cache)).expect("a plugin");
    plugins.start(&parsed.pipeline().topology).expect("a function `edit`")
}

fn measure_load(language: &str, cache: &Path) -> f64 {
    let milliseconds = |_| {
        let start = Instant::now();
        let _guest = load(language, cache);
        start.elapsed().as_secs_f64() * 1e3
    };
    median((0..LOADS).map(milliseconds).collect())
}

/// Nanoseconds for a record, natively and in each guest. They take turns, so that a slow spell
/// of the machine falls on all alike.
fn measure_records(guests: &mut [WasmGuest]) -> (f64, Vec<f64>) {
    let batch = Batch::new();
    let expected = batch.edit_natively();
    let (mut native, mut samples) = (Vec::new(), vec![Vec::new(); guests.len()]);
    for _ in 0..WARM_UP_ROUNDS + ROUNDS {
        native.push(round(&expected, || batch.edit_natively()));
        for (guest, samples) in guests.iter_mut().zip(&mut samples) {
            samples.push(round(&expected, || batch.edit_in(guest)));
        }
    }
    let settled = |mut samples: Vec<f64>| median(samples.split_off(WARM_UP_ROUNDS));
    (settled(native), samples.into_iter().map(settled).collect())
}

fn round(expected: &Column, mut call: impl FnMut() -> Column) -> f64 {
    let start = thread_cpu_ns();
    let last = (0..CALLS_PER_ROUND).map(|_| black_box(call())).reduce(|_, next| next);
    let spent = thread_cpu_ns() - start;
    assert!(last.as_ref() == Some(expected), "a guest's output differs from native Rust's");
    spent / (CALLS_PER_ROUND * RECORDS_PER_CALL) as f64
}

fn thread_cpu_ns() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live `timespec`.
    let status = unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    assert_eq!(status, 0, "no clock for this thread");
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

/// Of an odd number of samples.
fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

struct Batch {
    keys: Column,
    values: Column,
    timestamps: Vec<i64>,
}

impl Batch {
    /// Orders of equal length, each with its own id and amount.
    fn new() -> Self {
        let (mut keys, mut values) = (Column::default(), Column::default());
        for row in 0..RECORDS_PER_CALL {
            let (id, amount) = (format!("order-{row:08}"), (10_000 + 37 * row).to_string());
            keys.push(Some(id.as_bytes()));
            values.push(Some(
                ORDER.replace("12050", &amount).replace("order-00123456", &id).as_bytes(),
            ));
        }
        Self { keys, values, timestamps: vec![1_700_000_000_000; RECORDS_PER_CALL] }
    }

    fn edit_natively(&self) -> Column {
        let mut edited = Column::with_capacity(self.values.len(), self.values.bytes());
        for value in black_box(&self.values).iter().flatten() {
            let order: order::Order = serde_json::from_slice(value).expect("an order");
            edited.push_with(|out| serde_json::to_writer(out, &order.edited()).expect("JSON"));
        }
        edited
    }

    fn edit_in(&self, guest: &mut WasmGuest) -> Column {
        let Self { keys, values, timestamps } = self;
        let call = Call { function: 0, keys, values, timestamps, host: &mut NoFields };
        guest.map_values(call).expect("no trap").result
    }
}

struct NoFields;

impl Host for NoFields {
    fn fetch(&mut self, _: u32, _: &str) -> Option<Column> {
        None
    }
}

fn print_table(native_ns: f64, figures: &[Figures]) {
    let row = |[language, ns, ratio, load]: [&str; 4]| {
        println!("| {language:<11} | {ns:>13} | {ratio:>15} | {load:>15} |");
    };
    row(["Language", "ns per record", "Ratio to native", "Cached load, ms"]);
    row(["---", "---:", "---:", "---:"]);
    row(["native Rust", &format!("{native_ns:.0}"), "", ""]);
    for it in figures {
        let ratio = format!("{:.2}", it.ratio_to_native);
        let load = format!("{:.0}", it.cached_load_ms);
        row([it.language, &format!("{:.0}", it.ns_per_record), &ratio, &load]);
    }
}
