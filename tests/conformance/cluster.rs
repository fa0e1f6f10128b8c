//! Every operator ends the same on a real broker, through kills and restores, as over files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use weir_test_support::{
    Broker, Launch, PATIENCE, Reader, Record, plugin, repository, weir_binary,
};

use crate::case::{Outputs, Row, difference, text};

const PARTITIONS: u16 = 3;
const INPUTS: [&str; 7] = ["events", "left", "right", "rows", "versions", "children", "parents"];
const OUTPUTS: usize = 28;
const ROUNDS: usize = 3;
const ROUND_RECORDS: usize = 700;

#[test]
fn every_operator_survives_kills_and_restores() {
    let directory = TempDir::new().expect("a directory");
    let input = input();
    let topics: Vec<String> = over_files(directory.path(), &input).into_keys().collect();
    assert_eq!(topics.len(), OUTPUTS, "some nodes have no output: {topics:?}");

    let broker = Broker::start(&[]);
    let all = INPUTS.into_iter().chain(["names"]).chain(topics.iter().map(String::as_str));
    all.for_each(|topic| broker.create_topic(topic, PARTITIONS));
    let mut watcher = Watcher {
        readers: topics.iter().map(|topic| (topic.clone(), broker.reader(topic))).collect(),
        seen: Outputs::new(),
    };
    let state = directory.path().join("state");
    let launch =
        Launch::new(pipeline(), broker.bootstrap(), &state).env("PLUGIN", plugin("conformance"));

    // Input is written while weir is down, so that a task finds all its partitions filled.
    let mut sent = 0;
    for round in input.chunks(ROUND_RECORDS) {
        send(&broker, round);
        sent += round.len();
        let mut instance = launch.start();
        instance.wait_ready();
        instance.kill();
        fs::remove_dir_all(&state).expect("there is state");

        let mut instance = launch.start();
        watcher.wait_for(&settled(&over_files(directory.path(), &input[..sent])));
        instance.kill();
        fs::remove_dir_all(&state).expect("there is state");
    }
}

fn pipeline() -> PathBuf {
    repository().join("tests/conformance/every-operator.yaml")
}

/// A line of `weir run`'s input or output.
#[derive(Deserialize)]
struct Line {
    topic: String,
    key: Option<String>,
    value: Value,
    timestamp: i64,
    window: Option<Window>,
}

#[derive(Deserialize)]
struct Window {
    start: i64,
    end: i64,
}

fn input() -> Vec<Line> {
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

fn send(broker: &Broker, lines: &[Line]) {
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

fn over_files(directory: &Path, input: &[Line]) -> Outputs {
    let events = directory.join("events.jsonl");
    let lines = input.iter().map(|Line { topic, key, value, timestamp, .. }| {
        format!(
            "{}\n",
            json!({ "topic": topic, "key": key, "value": value, "timestamp": timestamp })
        )
    });
    fs::write(&events, lines.collect::<String>()).expect("a file");
    let run = Command::new(weir_binary())
        .arg("run")
        .arg(pipeline())
        .args(["--partitions", &PARTITIONS.to_string(), "--input"])
        .arg(events)
        .env("PLUGIN", plugin("conformance"))
        .output()
        .expect("weir starts");
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    let mut outputs = Outputs::new();
    for line in serde_json::Deserializer::from_slice(&run.stdout).into_iter() {
        let Line { topic, key, value, timestamp, window } = line.expect("a record");
        let window = window.map(|window| (window.start, window.end));
        let value = (!value.is_null()).then(|| text(&value));
        outputs.entry(topic).or_default().push(Row { key, window, value, timestamp });
    }
    outputs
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
struct Watcher<'a> {
    readers: Vec<(String, Reader<'a>)>,
    seen: Outputs,
}

impl Watcher<'_> {
    fn wait_for(&mut self, expected: &Outputs) {
        let deadline = Instant::now() + PATIENCE;
        while let Some(how) = difference(("files", expected), ("broker", &settled(&self.seen))) {
            assert!(Instant::now() < deadline, "{how}");
            std::thread::sleep(std::time::Duration::from_millis(200));
            for (topic, reader) in &mut self.readers {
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
