//! Compares what a cluster has committed and stored with what the file runner gives.

use std::fs;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::value::RawValue;
use weir_test_support::{PATIENCE, Reader, weir_binary};

use super::results::{self, Difference, Rows, row_key};
use super::{Cluster, PARTITIONS, Results};

const PAUSE: Duration = Duration::from_millis(200);

/// Follows the committed records of the outputs.
pub struct Outputs<'a> {
    readers: Vec<(&'static str, Reader<'a>)>,
    seen: Results,
}

impl Outputs<'_> {
    pub fn read(&mut self) -> &Results {
        for (output, reader) in &mut self.readers {
            reader.catch_up(|message| self.seen.add_record(output, &message.into()));
        }
        &self.seen
    }
}

impl<'a> Cluster<'a> {
    /// Ends the load and the instances, and fails unless the results are the file runner's.
    #[track_caller]
    pub fn finish(mut self) {
        self.pause_load();
        let expected = self.over_files(&[]);
        self.finish_with(&expected);
    }

    #[track_caller]
    pub fn finish_with(mut self, expected: &Results) {
        let mut outputs = self.outputs();
        assert_none(&self.differences(expected, &mut outputs));
        // Whatever they still hold comes out now.
        self.stop_all();
        assert_none(&expected.differences(outputs.read()));
    }

    /// Pauses the load, and fails unless the results so far are the file runner's.
    #[track_caller]
    pub fn compare(&mut self) {
        self.pause_load();
        assert_none(&self.differences(&self.over_files(&[]), &mut self.outputs()));
    }

    /// Waits until the outputs are as expected, or never can be.
    pub fn differences(&mut self, expected: &Results, outputs: &mut Outputs) -> Vec<Difference> {
        if self.running().next().is_none() {
            return expected.differences(outputs.read());
        }
        self.catch_up();
        let deadline = Instant::now() + PATIENCE;
        let mut differences = expected.differences(outputs.read());
        let may_pass = |all: &[Difference]| !all.is_empty() && all.iter().all(|it| !it.is_lasting);
        while may_pass(&differences) && Instant::now() < deadline {
            thread::sleep(PAUSE);
            differences = expected.differences(outputs.read());
        }
        for store in self.workload.stores {
            differences.extend(expected.difference_in_store(store, &self.scan(store)));
        }
        differences
    }

    pub fn outputs(&self) -> Outputs<'a> {
        let outputs = self.workload.outputs;
        let readers =
            outputs.iter().map(|&(name, _)| (name, self.broker.reader(&self.topic(name))));
        Outputs { readers: readers.collect(), seen: Results::new(outputs) }
    }

    pub fn over_files(&self, arguments: &[&str]) -> Results {
        let (events, prefix) = (self.path("events.jsonl"), self.topic(""));
        fs::write(&events, results::lines(&prefix, &self.input.sent.lock())).unwrap();
        let mut command = Command::new(weir_binary());
        command.arg("run").arg(self.file()).arg("--input").arg(events).args(arguments);
        command.args(["--partitions", &PARTITIONS.to_string()]);
        let run = command.env("KAFKA_BOOTSTRAP", self.broker.bootstrap()).output().unwrap();
        assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
        let mut results = Results::new(self.workload.outputs);
        results.add_lines(&prefix, str::from_utf8(&run.stdout).unwrap());
        for (output, _) in self.workload.outputs {
            assert!(!results.rows(output).is_empty(), "the input does not reach `{output}`");
        }
        results
    }

    /// All of a store, as one instance gathers it from the others.
    pub fn scan(&mut self, store: &str) -> Rows {
        #[derive(Deserialize)]
        struct Page {
            items: Vec<Item>,
            cursor: Option<String>,
        }
        #[derive(Deserialize)]
        struct Item {
            key: String,
            value: Box<RawValue>,
            start: Option<i64>,
        }
        let (mut rows, mut from) = (Rows::new(), String::new());
        loop {
            let path = format!("/v1/stores/{store}/keys?limit=1000{from}");
            let answer = self.wait_for(&path, |cluster| {
                let (_, instance) = cluster.running().next()?;
                instance.try_get(&path).filter(|answer| answer.status != 503)
            });
            assert_eq!(answer.status, 200, "{path}: {}", answer.body);
            let Page { items, cursor } = serde_json::from_str(&answer.body).unwrap();
            for Item { key, value, start } in items {
                rows.entry(row_key(&key, start)).or_default().push(value.get().into());
            }
            let Some(cursor) = cursor else { return rows };
            from = format!("&cursor={cursor}");
        }
    }
}

#[track_caller]
fn assert_none(differences: &[Difference]) {
    let lines = differences.iter().map(|it| format!("\n  {}: {}", it.place, it.detail));
    assert!(differences.is_empty(), "not as over files:{}", lines.collect::<String>());
}
