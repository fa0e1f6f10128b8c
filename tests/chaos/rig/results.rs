//! An application's results, in a form that does not depend on the order among partitions.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::Deserialize;
use serde_json::value::RawValue;
use weir_test_support::Record;

use super::Event;

/// How much of an output is certain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// Each key's records, in order.
    Log,
    /// Each key's records, in any order.
    Bag,
    /// Each key's last value.
    Table,
}

/// By key, followed by the window's start if there is one.
pub type Rows = BTreeMap<String, Vec<String>>;

/// By output.
#[derive(Clone)]
pub struct Results(BTreeMap<&'static str, (Shape, Rows)>);

pub struct Difference {
    /// Such as `output counts` or `store counts`.
    pub place: String,
    pub detail: String,
    /// No further records can make it right.
    pub is_lasting: bool,
}

impl Results {
    pub fn new(outputs: &[(&'static str, Shape)]) -> Self {
        Self(outputs.iter().map(|&(name, shape)| (name, (shape, Rows::new()))).collect())
    }

    pub fn rows(&self, output: &str) -> &Rows {
        &self.0[output].1
    }

    pub fn add(&mut self, output: &str, key: String, value: Option<&str>) {
        let (shape, rows) = self.0.get_mut(output).expect("an output of the workload");
        match (*shape, value) {
            (Shape::Table, None) => drop(rows.remove(&key)),
            (Shape::Table, Some(value)) => drop(rows.insert(key, vec![value.into()])),
            (Shape::Log, value) => {
                rows.entry(key).or_default().push(value.unwrap_or("null").into())
            }
            (Shape::Bag, value) => {
                let (values, value) = (rows.entry(key).or_default(), value.unwrap_or("null"));
                values.insert(values.partition_point(|other| **other <= *value), value.into());
            }
        }
    }

    pub fn add_record(&mut self, output: &str, record: &Record) {
        let start = record.header_text("weir.window.start").map(|start| start.parse().unwrap());
        let value = record.value.as_deref().map(|value| str::from_utf8(value).unwrap());
        self.add(output, row_key(record.key_text(), start), value);
    }

    /// Takes what the file runner printed.
    pub fn add_lines(&mut self, topic_prefix: &str, lines: &str) {
        #[derive(Deserialize)]
        struct Line<'a> {
            topic: &'a str,
            key: &'a str,
            #[serde(borrow)]
            value: Option<&'a RawValue>,
            window: Option<Window>,
        }
        #[derive(Deserialize)]
        struct Window {
            start: i64,
        }
        for line in lines.lines() {
            let Line { topic, key, value, window } = serde_json::from_str(line).unwrap();
            let key = row_key(key, window.map(|window| window.start));
            self.add(&topic[topic_prefix.len()..], key, value.map(RawValue::get));
        }
    }

    /// The first one in each output.
    pub fn differences(&self, found: &Self) -> Vec<Difference> {
        let compare = |(name, (shape, expected)): (&&str, &(Shape, Rows))| {
            let found = found.rows(name);
            let can_grow_into = |(key, found): (&String, &Vec<String>)| match expected.get(key) {
                Some(expected) if *shape == Shape::Log => expected.starts_with(found),
                expected => expected.is_some_and(|expected| found.len() <= expected.len()),
            };
            Some(Difference {
                place: format!("output {name}"),
                detail: first_difference(expected, found)?,
                is_lasting: *shape != Shape::Table && !found.iter().all(can_grow_into),
            })
        };
        self.0.iter().filter_map(compare).collect()
    }

    /// A store must hold the last value of each key in the output of its name.
    pub fn difference_in_store(&self, name: &str, found: &Rows) -> Option<Difference> {
        let last = |(key, values): (&String, &Vec<String>)| {
            (key.clone(), values.last().into_iter().cloned().collect())
        };
        let detail = first_difference(&self.rows(name).iter().map(last).collect(), found)?;
        Some(Difference { place: format!("store {name}"), detail, is_lasting: true })
    }
}

pub fn row_key(key: &str, window_start: Option<i64>) -> String {
    window_start.map_or_else(|| key.into(), |start| format!("{key}@{start}"))
}

/// The file runner's input.
pub fn lines(topic_prefix: &str, events: &[Event]) -> String {
    let mut lines = String::new();
    for Event { topic, key, value, timestamp } in events {
        let value = value.as_deref().unwrap_or("null");
        let fields = format_args!(r#""key":"{key}","value":{value},"timestamp":{timestamp}"#);
        writeln!(lines, r#"{{"topic":"{topic_prefix}{topic}",{fields}}}"#).unwrap();
    }
    lines
}

fn first_difference(expected: &Rows, found: &Rows) -> Option<String> {
    if expected == found {
        return None;
    }
    let key =
        expected.keys().chain(found.keys()).find(|key| expected.get(*key) != found.get(*key))?;
    let [wanted, got] = [expected, found].map(|rows| rows.get(key).map_or(&[][..], Vec::as_slice));
    let same = wanted.iter().zip(got).take_while(|(one, other)| one == other).count();
    Some(format!(
        "{} keys for {}; after {same} equal values, `{key}` has {:?} of {} for {:?} of {}",
        found.len(),
        expected.len(),
        got.get(same),
        got.len(),
        wanted.get(same),
        wanted.len(),
    ))
}
