//! The plugin that `tests/languages` runs. Its siblings are the same in the other languages.

mod order;

use std::hint::black_box;

use order::Order;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use weir::{Context, Key, Processor, Record, Result, Retain, Scan, Store, Table};

#[derive(Deserialize)]
struct Settings {
    #[serde(default)]
    minimum: i64,
}

#[derive(Serialize, Deserialize)]
struct Tally {
    sum: i64,
    count: i64,
}

/// A [`Tally`] after a careless rename.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Renamed {
    total: i64,
    count: i64,
}

/// One step for the processor `script`, such as `{"op": "put", "key": "a", "value": 1}`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Step {
    op: String,
    key: String,
    end: String,
    name: String,
    at: i64,
    value: Value,
}

fn descend(depth: u64) -> u64 {
    if black_box(true) { black_box(descend(depth + 1)) + 1 } else { depth }
}

/// Does the harm that `action` names, if any. The tests find lines by their `fault:` comments.
fn act(action: &str) -> Result {
    let mut hoard = Vec::new();
    match action {
        "error" => return Err("asked to fail".into()), // fault: error
        "panic" => panic!("asked to panic"),           // fault: panic
        "spin" => while black_box(true) {},
        "grow" => loop {
            hoard.push(black_box(vec![1_u8; 1 << 20]));
        },
        "recurse" => _ = descend(0),
        _ => {}
    }
    Ok(())
}

#[weir::plugin]
mod suite {
    #[filter]
    fn at_least(number: i64, settings: &Settings) -> bool {
        number >= settings.minimum
    }

    #[map_values]
    fn edit(order: Order) -> Order {
        order.edited()
    }

    /// Decodes any JSON and encodes it again. It receives nulls, unlike most of the others.
    #[map_values]
    fn wrap(value: Option<Value>) -> [Option<Value>; 1] {
        [value]
    }

    /// Exact for all 64-bit integers. Zero gives a tombstone.
    #[map_values]
    fn successor(number: i64) -> Option<i64> {
        (number != 0).then_some(number + 1)
    }

    #[map_values]
    fn shout(text: &str) -> String {
        text.to_uppercase()
    }

    #[map_values]
    fn reverse(bytes: &[u8]) -> Vec<u8> {
        bytes.iter().rev().copied().collect()
    }

    /// Uses a third-party package.
    #[map_values]
    fn major(version: String) -> Result<u64> {
        Ok(semver::Version::parse(&version)?.major)
    }

    /// The record's time in the zone that it names.
    #[map_values]
    fn local_time(zone: String, context: &Context) -> Result<String> {
        let time = jiff::Timestamp::from_millisecond(context.timestamp())?;
        Ok(time.in_tz(&zone)?.strftime("%Y-%m-%d %H:%M").to_string())
    }

    #[map_values]
    fn surroundings(_: Value, context: &Context) -> Result<Value> {
        let text = |bytes: Option<&[u8]>| json!(bytes.map(String::from_utf8_lossy));
        let headers: Vec<_> = context.headers().map(|(name, value)| (name, text(value))).collect();
        Ok(json!({
            "node": context.node(),
            "key": context.key::<Option<&str>>()?,
            "timestamp": context.timestamp(),
            "headers": headers,
            "trace": text(context.header("trace")),
            "window": context.window().map(|window| [window.start, window.end]),
            "position": context.position().map(|at| (at.topic, at.partition, at.offset)),
        }))
    }

    #[map_values]
    fn announce(number: u32) -> u32 {
        println!("printed {number}");
        weir::warn!("logged {number}");
        weir::count("seen", 1);
        weir::gauge("latest", number.into());
        weir::observe("sizes", number.into());
        number
    }

    #[map_values]
    fn misbehave(action: String) -> Result<String> {
        act(&action).map(|()| action)
    }

    #[map]
    fn swap(value: String, Key(key): Key<String>, context: &Context) -> Record<String, String> {
        let record = Record::new(key).key(value).timestamp(context.timestamp() + 1);
        record.without_header("secret").header("by", "swap")
    }

    #[flat_map]
    fn spread(numbers: Vec<i64>) -> impl Iterator<Item = Record<i64>> {
        numbers.into_iter().map(Record::new)
    }

    #[branch]
    fn sign(number: i64) -> Option<&'static str> {
        (number != 0).then_some(if number > 0 { "positive" } else { "negative" })
    }

    /// A negative number has no key.
    #[key]
    fn parity(number: i64) -> Option<&'static str> {
        (number >= 0).then_some(if number % 2 == 0 { "even" } else { "odd" })
    }

    #[timestamp]
    fn seconds(number: i64) -> i64 {
        number * 1000
    }

    #[partitioner]
    fn by_length(key: &str, partitions: u32) -> u32 {
        key.len() as u32 % partitions
    }

    /// Edits its left side, which no other pair may see.
    #[joiner]
    fn append(mut left: Vec<i64>, right: i64) -> Vec<i64> {
        left.push(right);
        left
    }

    #[joiner]
    fn either(left: Option<i64>, right: Option<i64>) -> [Option<i64>; 2] {
        [left, right]
    }

    #[reducer]
    fn concatenate(text: String, more: String) -> String {
        text + &more
    }

    /// What `tally` was at version 0: `[sum, count]`.
    #[aggregator]
    fn old_tally(pair: &mut [i64; 2], number: i64) {
        *pair = [pair[0] + number, pair[1] + 1];
    }

    /// Fails on 13, after it has changed its accumulator.
    #[aggregator(version = 1)]
    fn tally(tally: &mut Tally, number: i64) -> Result {
        tally.sum += number;
        tally.count += 1;
        act(if number == 13 { "error" } else { "" })
    }

    #[initial(tally)]
    fn nothing_yet() -> Tally {
        Tally { sum: 0, count: 0 }
    }

    #[subtract(tally)]
    fn retract(tally: &mut Tally, number: i64) -> Retain {
        tally.sum -= number;
        tally.count -= 1;
        if tally.count == 0 { Retain::Delete } else { Retain::Keep }
    }

    #[merge(tally)]
    fn combine(tally: &mut Tally, other: Tally) {
        tally.sum += other.sum;
        tally.count += other.count;
    }

    #[finish(tally)]
    fn fraction(tally: &Tally) -> String {
        format!("{}/{}", tally.sum, tally.count)
    }

    #[migrate(tally)]
    fn name_the_parts(_version: u32, [sum, count]: [i64; 2]) -> Tally {
        Tally { sum, count }
    }

    /// Has the version of `tally`, but not its accumulator.
    #[aggregator(version = 1)]
    fn renamed_tally(tally: &mut Renamed, number: i64) {
        tally.total += number;
        tally.count += 1;
    }

    /// Has the version of `old_script`, but a type for its values. It overlooks errors.
    #[processor]
    fn renamed_notes(number: i64, Key(key): Key<&str>, notes: Store<String, Renamed>) -> Result {
        let Renamed { total, count } = notes.get(key).unwrap_or_default().unwrap_or_default();
        notes.put(key, &Renamed { total: total + number, count: count + 1 })
    }

    /// Lists each row's key, its group's key and its window's start. A null deletes the list.
    #[aggregator]
    fn trail(
        mut seen: Vec<Value>,
        value: Option<Value>,
        at: &Context,
    ) -> Result<Option<Vec<Value>>> {
        let start = at.window().map(|window| window.start);
        seen.push(json!([at.key::<&str>()?, at.group_key::<&str>()?, start]));
        Ok(value.map(|_| seen))
    }

    #[subtract(trail)]
    fn drop_oldest(seen: &mut Vec<Value>) {
        seen.remove(0);
    }

    /// What `script` was at version 0. It stores each value under its key.
    #[processor]
    fn old_script(value: Value, Key(key): Key<&str>, notes: Store<String, Value>) -> Result {
        notes.put(key, &value)
    }

    #[processor(version = 1)]
    fn script(
        steps: Vec<Step>,
        notes: Store<String, Value>,
        prices: Table<String, Value>,
        p: &Processor,
    ) -> Result {
        let emit = |value| p.emit(Record::new(value));
        let emit_all = |scan: Scan<_, _>| emit(json!(scan.collect::<Result<Vec<_>>>()?));
        steps.into_iter().try_for_each(|Step { op, key, end, name, at, value }| match op.as_str() {
            "put" => notes.put(&key, &value),
            "get" => emit(json!(notes.get(&key)?)),
            "delete" => notes.delete(&key),
            "all" => emit_all(notes.iter()),
            "prefix" => emit_all(notes.prefix(&key)?),
            "down" => emit_all(notes.range(key..end)?.descending()),
            "look" => emit(json!(prices.get(&key)?)),
            "send" => p.emit_to(&name, Record::new(value).key(key)),
            "set" => p.timer(&name).set(at),
            "set_for" => p.timer_for(&key, &name).set(at),
            "set_wall_clock" => p.timer(&name).set_wall_clock(at),
            "cancel" => p.timer(&name).cancel(),
            action => act(action),
        })
    }

    #[timer(script)]
    fn ring(name: &str, Key(key): Key<&str>, notes: Store<String, Value>, p: &Processor) -> Result {
        p.emit(Record::new(json!([name, p.timestamp(), notes.get(key)?])))
    }

    #[schedule(script, every = "1m")]
    fn each_minute(p: &Processor) -> Result {
        p.emit_to("ticks", ("minute", p.stream_time()))
    }

    #[schedule(script, every = "1h", wall_clock)]
    fn each_hour(p: &Processor) -> Result {
        p.emit_to("ticks", ("hour", p.wall_time()))
    }

    #[migrate(script)]
    fn annotate(version: u32, stored: Value, store: &str) -> Value {
        json!([stored, version, store])
    }
}
