//! What each kind of member must give for some records, worked out from nothing but those.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;

use crate::events::{Event, decimal};

pub const MEMBERS: &str = "aggregate:
      rows: { count: {} }
      numbers: { count: value.?n }
      chosen: { count: {}, where: value.c }
      sum: { sum: value.?n }
      chosen_sum: { sum: value.?n, where: value.c }
      avg: { avg: value.?n }
      min: { min: value.?n }
      max: { max: value.?n }
      min_text: { min: value.?s }
      max_text: { max: value.?s, where: value.c }
      first: { first: value.?n }
      last: { last: value.?s }
      distinct: { count_distinct: value.?d }
      texts: { count_distinct: value.?s, where: value.c }
      about: { approx_distinct: value.?d }
      median: { approx_percentile: value.?n, at: 50 }
      p95: { approx_percentile: value.?n, at: 95, where: value.c }
      top: { top: value.?n, n: 3 }
      top_by: { top: value.?n, by: value.?s, n: 4 }
      huge: { sum: value.?huge }";

fn or_null(text: Option<impl ToString>) -> String {
    text.map_or("null".into(), |text| text.to_string())
}

fn top<'a, R: Ord>(inputs: impl Iterator<Item = (R, &'a str)>, count: usize) -> String {
    let mut inputs = Vec::from_iter(inputs.map(|(rank, text)| (Reverse(rank), text)));
    inputs.sort();
    format!("[{}]", Vec::from_iter(inputs.iter().take(count).map(|it| it.1)).join(","))
}

fn percentile(mut numbers: Vec<i64>, at: usize) -> Option<f64> {
    numbers.sort();
    let rank = (at * numbers.len()).div_ceil(100);
    Some(numbers[rank.checked_sub(1)?] as f64 / 1000.0)
}

/// Says how `result` differs from what `rows` give. They are in the order of their arrival.
pub fn compare(result: &str, rows: &[&Event], of_table: bool) -> Result<(), String> {
    let found: BTreeMap<&str, &RawValue> = serde_json::from_str(result).unwrap();
    let chosen = || rows.iter().filter(|row| row.is_chosen);
    let numbered = || rows.iter().filter_map(|row| Some((*row, row.number.as_ref()?)));
    let spelled = || numbered().map(|(_, (number, text))| (*number, &**text));
    let numbers = Vec::from_iter(spelled().map(|it| it.0));
    let chosen_numbers = Vec::from_iter(chosen().filter_map(|row| Some(row.number.as_ref()?.0)));
    let sum = |all: &[i64]| or_null((!all.is_empty()).then(|| decimal(all.iter().sum())));
    let quoted = |text: &String| format!("\"{text}\"");
    let texts = || rows.iter().filter_map(|row| Some((row.time, row.text.as_ref()?)));
    let chosen_texts = BTreeSet::from_iter(chosen().filter_map(|row| row.text.as_ref()));
    let distinct = BTreeSet::from_iter(rows.iter().filter_map(|row| row.identity)).len();
    let timed = numbered().map(|(row, (_, text))| (row.time, text));
    let (first, last) = if of_table {
        let latest = texts().map(|(time, text)| (Reverse(time), quoted(text))).min();
        (timed.min(), latest.map(|it| it.1))
    } else {
        (timed.min_by_key(|it| it.0), texts().max_by_key(|it| it.0).map(|it| quoted(it.1)))
    };
    let by_text = numbered().filter_map(|(row, (_, text))| Some((row.text.as_ref()?, &**text)));
    for (name, expected) in [
        ("rows", rows.len().to_string()),
        ("numbers", numbers.len().to_string()),
        ("chosen", chosen().count().to_string()),
        ("sum", sum(&numbers)),
        ("chosen_sum", sum(&chosen_numbers)),
        ("min", or_null(spelled().min().map(|it| it.1))),
        ("max", or_null(spelled().min_by_key(|it| (Reverse(it.0), it.1)).map(|it| it.1))),
        ("min_text", or_null(texts().map(|it| it.1).min().map(quoted))),
        ("max_text", or_null(chosen_texts.last().copied().map(quoted))),
        ("first", or_null(first.map(|it| it.1))),
        ("last", or_null(last)),
        ("distinct", distinct.to_string()),
        ("texts", chosen_texts.len().to_string()),
        ("top", top(spelled(), 3)),
        ("top_by", top(by_text, 4)),
        ("huge", "null".into()),
    ] {
        if found[name].get() != expected {
            return Err(format!("`{name}` should be {expected} in {result}"));
        }
    }
    let total = numbers.iter().sum::<i64>() as f64 / 1000.0;
    for (name, expected, tolerance) in [
        ("avg", (!numbers.is_empty()).then(|| total / numbers.len() as f64), 1e-12),
        ("about", Some(distinct as f64), if of_table { 0.0 } else { 3.0 * 0.016 }),
        ("median", percentile(numbers.clone(), 50), 0.01),
        ("p95", percentile(chosen_numbers, 95), 0.01),
    ] {
        let is_near = match (found[name].get(), expected) {
            (text, None) => text == "null",
            (text, Some(expected)) => text
                .parse()
                .is_ok_and(|number: f64| (number - expected).abs() <= tolerance * expected.abs()),
        };
        if !is_near {
            return Err(format!("`{name}` should be near {expected:?} in {result}"));
        }
    }
    Ok(())
}
