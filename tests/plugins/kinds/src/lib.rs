//! A test fixture with every kind of function that the Rust SDK offers.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use weir::{Context, Key, Processor, Record, Result, Retain, Store, Table};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    #[serde(default)]
    minimum: i64,
    report_ms: Option<u64>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Sign {
    Positive,
    Negative,
}

#[derive(Serialize, Deserialize)]
struct Mean {
    sum: i64,
    count: i64,
}

/// What the processor `script` is to do.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Command {
    Put(String, Value),
    Get(String),
    Delete(String),
    Prefix(String),
    Down(String, String),
    Look(String),
    Send(String),
    Set(String, i64),
    SetFor(String, String, i64),
    SetWallClock(String, i64),
    Cancel(String),
    Fail,
}

/// Any number, which becomes the count of those decoded before it.
#[derive(Deserialize)]
#[serde(from = "u32")]
struct Numbered(u32);

impl From<u32> for Numbered {
    fn from(_: u32) -> Self {
        static DECODED: AtomicU32 = AtomicU32::new(0);
        Self(DECODED.fetch_add(1, Ordering::Relaxed))
    }
}

#[weir::plugin]
mod kinds {
    #[filter]
    fn at_least(number: i64, settings: &Settings) -> bool {
        number >= settings.minimum
    }

    #[map_values]
    fn same_json(value: Option<&RawValue>) -> Option<&RawValue> {
        value
    }

    #[map_values]
    fn shout(text: &str) -> String {
        text.to_uppercase()
    }

    #[map_values]
    fn reverse(bytes: &[u8]) -> Vec<u8> {
        bytes.iter().rev().copied().collect()
    }

    #[map_values]
    fn surroundings(context: &Context) -> Result<Value> {
        let text =
            |bytes: Option<&[u8]>| bytes.map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        Ok(json!({
            "node": context.node(),
            "key": context.key::<Option<&str>>()?,
            "timestamp": context.timestamp(),
            "headers": context.headers().map(|(name, value)| (name, text(value))).collect::<Vec<_>>(),
            "trace": text(context.header("trace")),
            "window": context.window().map(|window| [window.start, window.end]),
            "position": context.position().map(|at| (at.topic, at.partition, at.offset)),
        }))
    }

    #[map_values]
    fn announce(number: u64) -> u64 {
        println!("printed {number}");
        weir::warn!("logged {number}");
        weir::count("seen", 1);
        weir::gauge("latest", number as f64);
        weir::observe("sizes", number as f64);
        number
    }

    #[map_values]
    fn pad(length: usize) -> String {
        " ".repeat(length)
    }

    #[map]
    fn swap<'a>(Key(key): Key<&'a str>, value: &'a str) -> (&'a str, &'a str) {
        (value, key)
    }

    #[map]
    fn restamp(timestamp: i64) -> Record {
        Record::unchanged().timestamp(timestamp).without_header("secret").header("by", "restamp")
    }

    /// One record for each number, with that timestamp.
    #[flat_map]
    fn spread(numbers: Vec<i64>) -> impl Iterator<Item = Record<i64>> {
        numbers.into_iter().map(|number| Record::new(number).timestamp(number))
    }

    #[branch]
    fn sign(number: i64) -> Option<Sign> {
        (number != 0).then_some(if number > 0 { Sign::Positive } else { Sign::Negative })
    }

    #[key]
    fn owner(value: &Value) -> &Value {
        &value["owner"]
    }

    #[timestamp]
    fn seconds(text: &str) -> Result<i64, std::num::ParseIntError> {
        Ok(text.parse::<i64>()? * 1000)
    }

    #[partitioner]
    fn by_length(key: &str, partitions: u32) -> u32 {
        key.len() as u32 % partitions
    }

    #[joiner]
    fn append(mut left: Vec<i64>, right: i64) -> Vec<i64> {
        left.push(right);
        left
    }

    #[joiner]
    fn either(left: Option<i64>, right: Option<&str>) -> (Option<i64>, Option<&str>) {
        (left, right)
    }

    #[reducer]
    fn concatenate(text: String, more: &str) -> String {
        text + more
    }

    /// Version 0 kept `[sum, count]`.
    #[aggregator(version = 1)]
    fn mean(mean: &mut Mean, number: i64) {
        *mean = Mean { sum: mean.sum + number, count: mean.count + 1 };
    }

    #[initial(mean)]
    fn nothing_yet() -> Mean {
        Mean { sum: 0, count: 0 }
    }

    #[subtract(mean)]
    fn retract(mean: &mut Mean, number: i64) -> Retain {
        *mean = Mean { sum: mean.sum - number, count: mean.count - 1 };
        if mean.count == 0 { Retain::Delete } else { Retain::Keep }
    }

    #[merge(mean)]
    fn combine(mean: &mut Mean, other: Mean) {
        *mean = Mean { sum: mean.sum + other.sum, count: mean.count + other.count };
    }

    #[finish(mean)]
    fn divide(mean: &Mean) -> f64 {
        mean.sum as f64 / mean.count as f64
    }

    #[migrate(mean)]
    fn name_the_parts(version: u32, (sum, count): (i64, i64)) -> Result<Mean> {
        if version == 0 { Ok(Mean { sum, count }) } else { Err("written by a newer plugin".into()) }
    }

    /// Keeps the latest value, so a null empties it.
    #[aggregator]
    fn latest(latest: &mut Value, value: Option<Value>) {
        *latest = value.unwrap_or_default();
    }

    #[aggregator]
    fn whereabouts(seen: &mut Vec<Value>, context: &Context) -> Result {
        let start = context.window().map(|window| window.start);
        seen.push(json!([context.key::<&str>()?, context.group_key::<&str>()?, start]));
        Ok(())
    }

    #[aggregator]
    fn decodings(seen: &mut Vec<u32>, value: &Numbered) -> Result {
        seen.push(value.0);
        if seen.len() > 2 { Err("it is full".into()) } else { Ok(()) }
    }

    /// Numbers each key's records.
    #[processor]
    fn number(Key(key): Key<&str>, counts: Store<String, u64>, processor: &Processor) -> Result {
        let count = counts.get(key)?.unwrap_or(0) + 1;
        counts.put(key, &count)?;
        processor.emit(Record::new(count))
    }

    /// Sets a reminder that long after the record. A negative delay fails once it has been noted.
    #[processor]
    fn remind(delay: i64, pending: Store<i64, bool>, processor: &Processor) -> Result {
        let at = processor.timestamp() + delay;
        pending.put(&at, &true)?;
        processor.timer(&at.to_string()).set(at)?;
        if delay < 0 { Err("that is in the past".into()) } else { Ok(()) }
    }

    #[timer(remind)]
    fn list_pending(name: &str, pending: Store<i64, bool>, processor: &Processor) -> Result {
        pending.delete(&processor.timestamp())?;
        let others = pending.iter().map(|entry| entry.map(|(at, _)| at));
        processor.emit(Record::new((name, others.collect::<Result<Vec<_>>>()?)))
    }

    /// Version 0 stored values without their wrapping array.
    #[processor(version = 1)]
    fn script(
        commands: Vec<Command>,
        notes: Store<String, Value>,
        price_list: Table<String, Value>,
        processor: &Processor,
    ) -> Result {
        let emit = |value| processor.emit(Record::new(value));
        let emit_all = |scan: weir::Scan<_, _>| emit(json!(scan.collect::<Result<Vec<_>>>()?));
        commands.into_iter().try_for_each(|command| match command {
            Command::Put(key, value) => notes.put(&key, &value),
            Command::Get(key) => emit(json!(notes.get(&key)?)),
            Command::Delete(key) => notes.delete(&key),
            Command::Prefix(prefix) => emit_all(notes.prefix(&prefix)?),
            Command::Down(low, high) => emit_all(notes.range(low..=high)?.descending()),
            Command::Look(key) => emit(json!(price_list.get(&key)?)),
            Command::Send(port) => processor.emit_to(&port, Record::unchanged()),
            Command::Set(name, at) => processor.timer(&name).set(at),
            Command::SetFor(key, name, at) => processor.timer_for(&key, &name).set(at),
            Command::SetWallClock(name, at) => processor.timer(&name).set_wall_clock(at),
            Command::Cancel(name) => processor.timer(&name).cancel(),
            Command::Fail => Err("asked to fail".into()),
        })
    }

    #[timer(script)]
    fn ring(name: &str, processor: &Processor) -> Result {
        processor.emit(Record::new(format!("{name} at {}", processor.timestamp())))
    }

    #[schedule(script, every = "1m")]
    fn each_minute(processor: &Processor) -> Result {
        processor.emit(("minute", processor.stream_time()))
    }

    #[schedule(script, every = report_interval, wall_clock)]
    fn report(processor: &Processor) -> Result {
        processor.emit(("report", processor.wall_time()))
    }

    fn report_interval(settings: &Settings) -> Duration {
        Duration::from_millis(settings.report_ms.unwrap_or(3_600_000))
    }

    #[migrate(script)]
    fn wrap(version: u32, stored: Value, store: &str) -> Value {
        json!([stored, version, store])
    }
}

/// Compiles the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../../docs/plugins.md")]
struct Manual;
