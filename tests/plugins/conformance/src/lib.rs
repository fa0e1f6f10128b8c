//! The functions of the pipelines in tests/conformance, whose Java oracle has their twins.
//!
//! Results spell out how they were made, so a wrong order or a missed row shows. Decisions come
//! from a hash of the record, so they are arbitrary but repeatable.

mod text;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use text::{Row, Text, clip, hash, sometimes};
use weir::{Context, Key, Processor, Record, Result, Retain, Scan, Store};

#[derive(Deserialize)]
struct Settings {
    /// Every function fails on some inputs.
    #[serde(default)]
    faults: bool,
    /// The table that each `peek` node reads.
    #[serde(default)]
    reads: HashMap<String, String>,
}

impl Settings {
    fn row(&self, value: Option<Value>, context: &Context) -> Result<Row> {
        let row = Row { key: Text(context.key()?), value: value.into() };
        self.risk(&format!("{}/{}/{}", context.node(), row.key, row.value))?;
        Ok(row)
    }

    fn risk(&self, input: &str) -> Result {
        match hash(input) % 41 {
            0 if self.faults => panic!("crashed on {input}"),
            1 | 2 if self.faults => Err(format!("refused {input}").into()),
            _ => Ok(()),
        }
    }

    /// A fault comes after the change, so a host that keeps the accumulator is found out.
    fn update(&self, total: &mut String, next: Option<String>) -> Result<Retain> {
        let Some(next) = next else { return Ok(Retain::Delete) };
        *total = next;
        self.risk(total).map(|()| Retain::Keep)
    }

    fn add(&self, total: &mut String, sign: char, value: impl Into<Text>) -> Result<Retain> {
        self.update(total, Some(clip(format!("{total}{sign}{}", value.into()))))
    }

    fn subtract(&self, total: &mut String, value: Option<Value>) -> Result<Retain> {
        self.update(total, sometimes(format!("{total}-{}", Text::from(value))))
    }
}

/// An accumulator that differs from its result.
#[derive(Default, Serialize, Deserialize)]
struct Boxed {
    total: String,
}

type Notes<'a> = Store<'a, String, String>;

/// Adds the row to its key's note, and returns the note.
fn note(notes: &Notes, row: &Row) -> Result<String> {
    let key = row.key.to_string();
    let note = clip(format!("{}~{}", Text(notes.get(&key)?), row.value));
    notes.put(&key, &note)?;
    Ok(note)
}

fn listing(scan: Scan<String, String>) -> Result<String> {
    let entries = scan.map(|entry| entry.map(|(key, note)| format!("{key}={note};")));
    entries.collect::<Result<String>>().map(clip)
}

fn emit_notes(notes: &Notes, processor: &Processor) -> Result {
    notes.iter().try_for_each(|entry| {
        let (key, note) = entry?;
        notes.delete(&key)?;
        processor.emit((key, note))
    })
}

fn weight(value: Value) -> i64 {
    (hash(&Text::from(Some(value)).to_string()) % 1000).into()
}

#[weir::plugin]
mod functions {
    #[filter]
    fn keep(value: Option<Value>, context: &Context, settings: &Settings) -> Result<bool> {
        Ok(settings.row(value, context)?.roll("keep", 4) != 0)
    }

    #[filter]
    fn keyed(Key(key): Key<Option<&str>>) -> bool {
        key.is_some()
    }

    #[map_values]
    fn tag(value: Option<Value>, context: &Context, settings: &Settings) -> Result<Option<String>> {
        let row = settings.row(value, context)?;
        let window = context.window().map(|window| format!("@{}-{}", window.start, window.end));
        Ok(sometimes(format!("m({}{})", row.value, window.unwrap_or_default())))
    }

    #[key]
    fn pick(value: Option<Value>, context: &Context, settings: &Settings) -> Result<Option<char>> {
        Ok(settings.row(value, context)?.pick(context))
    }

    #[map]
    fn rekey(
        value: Option<Value>,
        context: &Context,
        settings: &Settings,
    ) -> Result<(Option<char>, Option<String>)> {
        Ok(settings.row(value, context)?.rekeyed(context))
    }

    #[flat_map]
    fn spread(
        value: Option<Value>,
        context: &Context,
        settings: &Settings,
    ) -> Result<Vec<(Option<char>, Option<String>)>> {
        let row = settings.row(value, context)?;
        let copy =
            |copy| Row { key: row.key.clone(), value: format!("{}.{copy}", row.value).into() };
        Ok((0..row.roll("spread", 4)).map(|number| copy(number).rekeyed(context)).collect())
    }

    #[timestamp]
    fn stamp(value: Option<Value>, context: &Context, settings: &Settings) -> Result<i64> {
        let roll = settings.row(value, context)?.roll("shift", 7);
        Ok((context.timestamp() + i64::from(roll) - 3).max(0))
    }

    #[map]
    fn shift(value: Option<Value>, context: &Context, settings: &Settings) -> Result<Record> {
        Ok(Record::unchanged().timestamp(stamp(value, context, settings)?))
    }

    #[branch]
    fn route(
        value: Option<Value>,
        context: &Context,
        settings: &Settings,
    ) -> Result<Option<&'static str>> {
        let roll = settings.row(value, context)?.roll("route", 5);
        Ok(["x", "y", "x", "y"].get(roll as usize).copied())
    }

    #[key]
    fn shard(value: Option<Value>, context: &Context, settings: &Settings) -> Result<String> {
        Ok(format!("shard-{}", settings.row(value, context)?.roll("shard", 2)))
    }

    #[joiner]
    fn pair(
        left: Option<Value>,
        right: Option<Value>,
        settings: &Settings,
    ) -> Result<Option<String>> {
        let pair = format!("[{}|{}]", Text::from(left), Text::from(right));
        settings.risk(&pair)?;
        Ok(sometimes(pair))
    }

    #[aggregator]
    fn append(total: &mut String, value: Option<Value>, settings: &Settings) -> Result<Retain> {
        settings.add(total, '+', value)
    }

    #[subtract(append)]
    fn unappend(total: &mut String, value: Option<Value>, settings: &Settings) -> Result<Retain> {
        settings.subtract(total, value)
    }

    #[merge(append)]
    fn merge_appended(total: &mut String, other: String, settings: &Settings) -> Result<Retain> {
        settings.add(total, '&', other)
    }

    /// Deletes its row now and then.
    #[aggregator]
    fn erratic(total: &mut String, value: Option<Value>, settings: &Settings) -> Result<Retain> {
        settings.update(total, sometimes(format!("{total}^{}", Text::from(value))))
    }

    #[subtract(erratic)]
    fn unerratic(total: &mut String, value: Option<Value>, settings: &Settings) -> Result<Retain> {
        settings.subtract(total, value)
    }

    #[merge(erratic)]
    fn merge_erratic(total: &mut String, other: String, settings: &Settings) -> Result<Retain> {
        settings.add(total, '&', other)
    }

    /// Gives the same results as `append`, by way of `finish`.
    #[aggregator]
    fn boxed(boxed: &mut Boxed, value: Option<Value>, settings: &Settings) -> Result<Retain> {
        settings.add(&mut boxed.total, '+', value)
    }

    #[subtract(boxed)]
    fn unboxed(boxed: &mut Boxed, value: Option<Value>, settings: &Settings) -> Result<Retain> {
        settings.subtract(&mut boxed.total, value)
    }

    #[merge(boxed)]
    fn merge_boxed(boxed: &mut Boxed, other: Boxed, settings: &Settings) -> Result<Retain> {
        settings.add(&mut boxed.total, '&', other.total)
    }

    #[finish(boxed)]
    fn open(boxed: &Boxed) -> String {
        boxed.total.clone()
    }

    #[reducer]
    fn combine(total: Value, value: Option<Value>, settings: &Settings) -> Result<Value> {
        let next = clip(format!("{}*{}", Text::from(Some(total)), Text::from(value)));
        settings.risk(&next).map(|()| next.into())
    }

    #[subtract(combine)]
    fn uncombine(total: Value, value: Option<Value>) -> Value {
        clip(format!("{}/{}", Text::from(Some(total)), Text::from(value))).into()
    }

    /// The one function whose result does not depend on order, for tests on a cluster.
    #[aggregator]
    fn weigh(total: &mut i64, value: Value) {
        *total += weight(value);
    }

    #[subtract(weigh)]
    fn unweigh(total: &mut i64, value: Value) -> Retain {
        *total -= weight(value);
        if *total == 0 { Retain::Delete } else { Retain::Keep }
    }

    /// Gets, puts, deletes and scans.
    #[processor]
    fn ledger(
        value: Option<Value>,
        notes: Store<String, String>,
        processor: &Processor,
        settings: &Settings,
    ) -> Result {
        let row = Row { key: Text(processor.key()?), value: value.into() };
        let key = row.key.to_string();
        match row.roll("ledger", 7) {
            0 => {
                processor.emit_to("x", Record::new(notes.get(&key)?))?;
                notes.delete(&key)?;
            }
            1 => processor.emit_to("x", Record::new(listing(notes.range(key..)?)?))?,
            2 => processor.emit(Record::new(listing(notes.iter().descending())?))?,
            _ => processor.emit(Record::new(note(&notes, &row)?))?,
        }
        // Last, so that there are effects to undo.
        settings.risk(&row.value.to_string())
    }

    #[processor]
    fn peek(value: Option<Value>, processor: &Processor, settings: &Settings) -> Result {
        let table = processor.table::<String, Value>(&settings.reads[processor.node()])?;
        let found = processor.key::<Option<&str>>()?.map(|key| table.get(key)).transpose()?;
        processor.emit(Record::new(pair(value, found.flatten(), settings)?))
    }

    /// Collects rows, and lets them go on a stream-time schedule.
    #[processor]
    fn ticker(
        value: Option<Value>,
        notes: Store<String, String>,
        processor: &Processor,
        settings: &Settings,
    ) -> Result {
        note(&notes, &settings.row(value, processor)?).map(drop)
    }

    #[schedule(ticker, every = "7ms")]
    fn tick(notes: Store<String, String>, processor: &Processor) -> Result {
        emit_notes(&notes, processor)
    }

    /// The same on the wall clock.
    #[processor]
    fn clock(
        value: Option<Value>,
        notes: Store<String, String>,
        processor: &Processor,
        settings: &Settings,
    ) -> Result {
        ticker(value, notes, processor, settings)
    }

    #[schedule(clock, every = "7ms", wall_clock)]
    fn tock(notes: Store<String, String>, processor: &Processor) -> Result {
        emit_notes(&notes, processor)
    }

    /// Sets, moves and cancels keyed timers, some of them in the past.
    #[processor]
    fn alarm(
        value: Option<Value>,
        notes: Store<String, String>,
        processor: &Processor,
        settings: &Settings,
    ) -> Result {
        let row = settings.row(value, processor)?;
        note(&notes, &row)?;
        let key = row.key.to_string();
        let timer =
            processor.timer_for(&key, if row.roll("name", 2) == 0 { "once" } else { "twice" });
        match row.roll("alarm", 16) {
            0 | 1 => timer.cancel(),
            delay => timer.set((processor.timestamp() + i64::from(delay) - 4).max(0)),
        }
    }

    #[timer(alarm)]
    fn ring(
        name: &str,
        notes: Store<String, String>,
        processor: &Processor,
        settings: &Settings,
    ) -> Result {
        let report = format!(
            "{name}:{}:{}",
            processor.stream_time(),
            Text(notes.get(processor.key::<&str>()?)?)
        );
        processor.emit(Record::new(&report))?;
        if name == "twice" {
            processor.timer("once").set(processor.timestamp() + 3)?;
        }
        settings.risk(&report)
    }
}
