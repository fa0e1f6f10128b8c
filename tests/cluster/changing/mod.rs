//! `weir diff`, `--rebuild`, `weir state`, `weir replay` and `weir erase`.

mod diff;
mod erase;
mod rebuild;
mod replay;
mod transfer;

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::time::SystemTime;

use serde_json::{Value, json};
use weir_test_support::{Record, unique_name, wait_until, weir_binary};

use crate::app::{App, key};
use crate::deploy::Ended;

/// Each row's values in order, by its key and its window's start.
type Rows = BTreeMap<(String, Option<i64>), Vec<Value>>;

/// The time of order `n`: a day ago, and a tenth of a second after the one before.
fn time_of(n: usize) -> i64 {
    static NOW: LazyLock<u64> =
        LazyLock::new(|| SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs());
    (*NOW as i64 / 60 * 60 - 86_400) * 1000 + 100 * n as i64
}

fn order(n: usize) -> Record {
    let value = json!({ "n": n, "shop": format!("s{}", n % 7), "amount": n % 10, "user": n % 997 });
    Record::new(key(n), value.to_string()).at(time_of(n))
}

fn orders(numbers: Range<usize>) -> impl Iterator<Item = Record> {
    numbers.map(order)
}

/// Keeps each row's last value, and leaves out those that were deleted.
fn latest(rows: Rows) -> Rows {
    let last = |(row, mut values): (_, Vec<Value>)| {
        Some((row, vec![values.pop().filter(|it| !it.is_null())?]))
    };
    rows.into_iter().filter_map(last).collect()
}

impl App<'_> {
    /// Writes `body` as another pipeline file of this application.
    fn variant(&self, body: &str) -> PathBuf {
        let file = self.beside(&format!("{}.yaml", unique_name("variant")));
        self.write(&file, body);
        file
    }

    fn diff(&self, body: &str, options: &[&str]) -> Ended {
        Ended::of(&mut self.command("diff", &self.variant(body), options))
    }

    /// Runs `weir state COMMAND` with this application's file.
    fn state(&self, command: &str, options: &[&str]) -> Ended {
        let mut weir = Command::new(weir_binary());
        weir.args(["state", command]).arg(self.file()).args(options);
        Ended::of(weir.env("KAFKA_BOOTSTRAP", self.broker.bootstrap()))
    }

    fn rows_in(&self, topic: &str) -> Rows {
        let mut rows = Rows::new();
        for record in self.broker.read_committed(topic) {
            let start = record.header_text("weir.window.start").map(|it| it.parse().unwrap());
            let value = if record.value.is_some() { record.json() } else { Value::Null };
            rows.entry((record.key_text().into(), start)).or_default().push(value);
        }
        rows
    }

    /// Returns what the file runner writes to `topic`, when `body` takes `records` from `IN`.
    fn over_files(
        &self,
        body: &str,
        records: impl Iterator<Item = Record>,
        topic: &str,
        options: &[&str],
    ) -> Rows {
        let line = |it: Record| {
            let value = if it.value.is_some() { it.json() } else { Value::Null };
            format!(
                "{}\n",
                json!({ "topic": self.input, "key": it.key_text(), "value": value, "timestamp": it.timestamp })
            )
        };
        let events = self.beside(&format!("{}.jsonl", unique_name("events")));
        fs::write(&events, records.map(line).collect::<String>()).unwrap();
        let mut run = self.command("run", &self.variant(body), options);
        let printed = Ended::of(run.arg("--input").arg(events)).succeeded().output;
        let mut rows = Rows::new();
        for line in printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            if line["topic"] == topic {
                let row = (line["key"].as_str().unwrap().into(), line["window"]["start"].as_i64());
                rows.entry(row).or_default().push(line["value"].clone());
            }
        }
        assert!(!rows.is_empty(), "nothing reaches {topic}");
        rows
    }

    /// Waits until `view` of a topic's rows is `expected`, or has rows that cannot become it.
    #[track_caller]
    fn await_rows(&self, topic: &str, view: fn(Rows) -> Rows, expected: &Rows) {
        let deadline = std::time::Instant::now() + weir_test_support::PATIENCE / 2;
        let mut found = Rows::new();
        wait_until(&format!("the rows of {topic}"), || {
            found = view(self.rows_in(topic));
            found == *expected || std::time::Instant::now() > deadline
        });
        let wrong =
            expected.keys().chain(found.keys()).find(|row| expected.get(row) != found.get(row));
        if let Some(row) = wrong {
            panic!(
                "{row:?} of {} rows has {:?} for {:?}",
                expected.len(),
                found.get(row),
                expected.get(row)
            );
        }
    }

    /// Waits until the tasks have committed all of `IN`.
    fn await_input(&self) {
        let ends: Vec<_> =
            self.broker.watermarks(&self.input).iter().map(|held| held.end).collect();
        wait_until("the input to be committed", || {
            let offsets = self.broker.committed_offsets(&self.name, &self.input);
            offsets.into_iter().map(Option::unwrap_or_default).eq(ends.iter().copied())
        });
    }

    /// Exports the state to a new directory, and returns that.
    fn export(&self) -> PathBuf {
        let directory = self.beside(&unique_name("export"));
        self.state("export", &["--output", directory.to_str().unwrap()]).succeeded();
        directory
    }
}
