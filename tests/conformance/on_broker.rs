//! What a pipeline with every operator takes and gives, on a real broker and over files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use weir_test_support::{
    Broker, Launch, PATIENCE, Reader, Record, plugin, repository, weir_binary,
};

use crate::case::{Outputs, Row, difference, text};

const PARTITIONS: u16 = 3;
const INPUTS: [&str; 7] = ["events", "left", "right", "rows", "versions", "children", "parents"];
const OUTPUTS: usize = 28;
const ROUNDS: usize = 3;
pub const ROUND_RECORDS: usize = 700;

pub struct Job {
    pub pipeline: PathBuf,
    pub plugin: PathBuf,
}

impl Job {
    pub fn every_operator() -> Self {
        let pipeline = repository().join("tests/conformance/every-operator.yaml");
        Self { pipeline, plugin: plugin("conformance") }
    }

    pub fn launch(&self, broker: &Broker, state: &Path) -> Launch {
        Launch::new(&self.pipeline, broker.bootstrap(), state).env("PLUGIN", &self.plugin)
    }

    pub fn command(&self, name: &str) -> Command {
        let mut command = Command::new(weir_binary());
        command.arg(name).arg(&self.pipeline).env("PLUGIN", &self.plugin);
        command
    }

    pub fn create_topics(&self, broker: &Broker, input: &[Line]) {
        let topics: Vec<String> = self.over_files(input).into_keys().collect();
        assert_eq!(topics.len(), OUTPUTS, "some nodes have no output: {topics:?}");
        let all = INPUTS.into_iter().chain(["names"]).chain(topics.iter().map(String::as_str));
        all.for_each(|topic| broker.create_topic(topic, PARTITIONS));
    }

    pub fn watch<'a>(&'a self, broker: &'a Broker, input: &[Line]) -> Watcher<'a> {
        let topics = self.over_files(input).into_keys();
        let readers = topics.map(|topic| (broker.reader(&topic), topic)).collect();
        Watcher { job: self, readers, seen: Outputs::new() }
    }

    fn over_files(&self, input: &[Line]) -> Outputs {
        let events = NamedTempFile::new().expect("a file");
        save(input, events.path());
        let mut run = self.command("run");
        run.args(["--partitions", &PARTITIONS.to_string(), "--input"]).arg(events.path());
        let run = run.output().expect("weir starts");
        assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
        let mut outputs = Outputs::new();
        for Line { topic, key, value, timestamp, window } in parse(&run.stdout) {
            let window = window.map(|window| (window.start, window.end));
            let value = (!value.is_null()).then(|| text(&value));
            outputs.entry(topic).or_default().push(Row { key, window, value, timestamp });
        }
        outputs
    }
}

pub fn save(lines: &[Line], file: &Path) {
    let text: String = lines.iter().map(|line| format!("{}\n", json!(line))).collect();
    fs::write(file, text).expect("a file");
}

pub fn parse(text: &[u8]) -> Vec<Line> {
    let lines = serde_json::Deserializer::from_slice(text).into_iter();
    lines.map(|line| line.expect("a record")).collect()
}

/// A line of `weir run`'s input or output.
#[derive(Deserialize, Serialize)]
pub struct Line {
    topic: String,
    key: Option<String>,
    value: Value,
    timestamp: i64,
    #[serde(skip_serializing)]
    window: Option<Window>,
}

#[derive(Deserialize)]
struct Window {
    start: i64,
    end: i64,
}

pub fn input() -> Vec<Line> {
    let mut rng = StdRng::seed_from_u64(0);
    let line = |topic: &str, key: char, value, timestamp| Line {
        topic: topic.into(),
        key: Some(key.into()),
        value,
        timestamp,
        window: None,
    };
    let mut lines =
        vec![line("names", 'a', json!("first"), 1), line("names", 'b', json!("second"), 2)];
    for serial in lines.len()..ROUNDS * ROUND_RECORDS {
        let topic =
            if rng.random_bool(0.3) { "events" } else { INPUTS[rng.random_range(0..INPUTS.len())] };
        let delay =
            if topic == "events" && rng.random_bool(0.2) { rng.random_range(0..80) } else { 0 };
        let value = if rng.random_bool(0.1) { Value::Null } else { json!(format!("v{serial}")) };
        lines.push(line(topic, rng.random_range('a'..='h'), value, 1_000 + serial as i64 - delay));
    }
    lines
}

pub fn send(broker: &Broker, lines: &[Line]) {
    let producer = broker.producer();
    for line in lines {
        let key = line.key.clone().expect("every input has a key");
        let record = match &line.value {
            Value::Null => Record::tombstone(key),
            value => Record::new(key, value.to_string()),
        };
        producer.send(&line.topic, &record.at(line.timestamp));
    }
    producer.flush();
}

/// What does not depend on the order among partitions: a table's rows, and a stream's records.
fn settled(outputs: &Outputs) -> Outputs {
    let settle = |topic: &str, mut rows: Vec<Row>| {
        if topic.starts_with("table-") {
            let keyed = rows.into_iter().map(|row| ((row.key.clone(), row.window), row));
            let last =
                keyed.collect::<BTreeMap<_, _>>().into_values().filter(|row| row.value.is_some());
            rows = last.map(|row| Row { timestamp: 0, ..row }).collect();
        }
        rows.sort();
        rows
    };
    outputs.iter().map(|(topic, rows)| (topic.clone(), settle(topic, rows.clone()))).collect()
}

/// Follows the committed records of the output topics.
pub struct Watcher<'a> {
    job: &'a Job,
    readers: Vec<(Reader<'a>, String)>,
    seen: Outputs,
}

impl Watcher<'_> {
    /// Waits until the results equal those of `input` over files.
    pub fn wait_for(&mut self, input: &[Line]) {
        let expected = &settled(&self.job.over_files(input));
        let deadline = Instant::now() + PATIENCE;
        while let Some(how) = difference(("files", expected), ("broker", &settled(&self.seen))) {
            assert!(Instant::now() < deadline, "{how}");
            std::thread::sleep(std::time::Duration::from_millis(200));
            for (reader, topic) in &mut self.readers {
                for record in reader.available() {
                    self.seen.entry(topic.clone()).or_default().push(row(&record));
                }
            }
        }
    }
}

fn row(record: &Record) -> Row {
    let bound = |name| record.header_text(name).map(|text| text.parse().expect("milliseconds"));
    Row {
        key: record.key.is_some().then(|| record.key_text().into()),
        window: bound("weir.window.start").zip(bound("weir.window.end")),
        value: record.value.is_some().then(|| text(&record.json())),
        timestamp: record.timestamp.expect("a timestamp"),
    }
}
