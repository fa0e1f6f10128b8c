//! Output in a form that does not depend on the order among keys.

use std::collections::BTreeMap;

use serde_json::Value;
use weir_test_support::Record;

/// How much of an output the promise covers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// Each key's values and timestamps, in order.
    Log,
    /// The same, in any order.
    Bag,
    /// Each key's last value.
    Table,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub output: &'static str,
    pub key: String,
    pub window_start: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Row {
    timestamp: Option<i64>,
    value: Value,
}

#[derive(Clone)]
pub struct Results {
    shapes: BTreeMap<&'static str, Shape>,
    rows: BTreeMap<Place, Vec<Row>>,
}

impl Results {
    pub fn new(outputs: &[(&'static str, Shape)]) -> Self {
        Self { shapes: outputs.iter().copied().collect(), rows: BTreeMap::new() }
    }

    pub fn add_record(&mut self, output: &str, record: &Record) {
        let start = record.header_text("weir.window.start").map(|start| start.parse().unwrap());
        let row = Row { timestamp: record.timestamp, value: record.json() };
        self.add(output, record.key_text(), start, row);
    }

    /// Takes what the file runner printed.
    pub fn add_event(&mut self, output: &str, event: &Value) {
        let row = Row { timestamp: event["timestamp"].as_i64(), value: event["value"].clone() };
        self.add(output, event["key"].as_str().unwrap(), event["window"]["start"].as_i64(), row);
    }

    fn add(&mut self, output: &str, key: &str, window_start: Option<i64>, row: Row) {
        let (&output, &shape) = self.shapes.get_key_value(output).expect("a listed output");
        let place = Place { output, key: key.into(), window_start };
        match shape {
            Shape::Log | Shape::Bag => self.rows.entry(place).or_default().push(row),
            Shape::Table if row.value.is_null() => drop(self.rows.remove(&place)),
            Shape::Table => drop(self.rows.insert(place, vec![Row { timestamp: None, ..row }])),
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&Place) -> bool) {
        self.rows.retain(|place, _| keep(place));
    }

    pub fn values(&self, output: &str) -> impl Iterator<Item = &Value> {
        let rows = self.rows.iter().filter(move |(place, _)| place.output == output);
        rows.flat_map(|(_, rows)| rows).map(|row| &row.value)
    }

    /// The sum of the numbers at a JSON pointer, which is empty for a plain count.
    pub fn sum(&self, output: &str, pointer: &str) -> u64 {
        self.values(output).map(|value| value.pointer(pointer).unwrap().as_u64().unwrap()).sum()
    }

    /// Describes a result that is not among `expected`, and that no later one could put right.
    pub fn mistake(&self, expected: &Self) -> Option<String> {
        self.rows.iter().find_map(|(place, found)| {
            let wanted = expected.at(place);
            let wrong = match self.shapes[place.output] {
                Shape::Log => (0..found.len()).find(|&at| wanted.get(at) != Some(&found[at])),
                Shape::Bag => surplus(found, wanted),
                Shape::Table => None,
            }?;
            let (found, wanted) = (&found[wrong], wanted.get(wrong));
            Some(format!("result {wrong} of {place:?} is {found:?}, and over files {wanted:?}"))
        })
    }

    /// Describes a result among `expected` that is not here.
    pub fn lack(&self, expected: &Self) -> Option<String> {
        expected.rows.iter().find_map(|(place, wanted)| {
            let found = self.at(place);
            let missing = if wanted == found { None } else { surplus(wanted, found) }?;
            Some(format!("{place:?} lacks {:?}, and ends in {:?}", wanted[missing], found.last()))
        })
    }

    /// Describes any difference from `expected`.
    pub fn difference(&self, expected: &Self) -> Option<String> {
        let extra = || self.rows.keys().find(|place| !expected.rows.contains_key(place));
        let extra = || extra().map(|place| format!("over files, {place:?} has nothing"));
        self.mistake(expected).or_else(|| self.lack(expected)).or_else(extra)
    }

    fn at(&self, place: &Place) -> &[Row] {
        self.rows.get(place).map_or(&[], Vec::as_slice)
    }
}

/// The position of the first of `rows` for which `others` has no equal left.
fn surplus(rows: &[Row], others: &[Row]) -> Option<usize> {
    let mut left: Vec<_> = others.iter().collect();
    rows.iter().position(|row| {
        left.iter().position(|other| *other == row).map(|at| left.remove(at)).is_none()
    })
}
