//! Every kind of member, in every kind of window and on tables.

use rand::RngExt;
use rand::rngs::StdRng;

use crate::events::{Event, for_each_seed, pick, ticks};
use crate::model::{Model, Windows, partition_of};
use crate::recompute::{MEMBERS, compare};
use crate::runs::{self, Written};

const GRACE: i64 = 8;
const EMITS: [&str; 3] = ["every", "coalesced", "final"];

/// One pipeline with its input.
struct Case<'a> {
    body: String,
    emit: &'a str,
    partitions: u32,
    events: &'a [Event],
    of_table: bool,
    /// The windows that end before this time close, and then nothing may stay spilled.
    /// It is `i64::MAX` where state stays for good.
    end: i64,
}

/// What a property's seeds have met, so that none passes for want of hard cases.
#[derive(Debug, Default)]
pub struct Met {
    pub spilled: usize,
    pub failed: usize,
    pub late: usize,
    pub bridges: usize,
    pub deletions: usize,
}

/// A key in each partition.
fn everywhere(partitions: u32) -> impl Iterator<Item = String> {
    (0..partitions).map(move |partition| {
        let mut keys = (0..).map(|number| format!("end{number}"));
        keys.find(|key| partition_of(key, partitions) == partition).unwrap()
    })
}

impl Case<'_> {
    /// `is_whole` says that no update may be missing, and `is_ordered` that their order is known.
    fn check(&self, model: &Model<'_>, written: &Written, is_whole: bool, is_ordered: bool) {
        let matches = |found: &Option<String>, rows: &Vec<&Event>| match found {
            None if rows.is_empty() => Ok(()),
            Some(found) if !rows.is_empty() => compare(found, rows, self.of_table),
            _ => Err(format!("found {found:?} for {} rows", rows.len())),
        };
        for slot in written.updates.keys() {
            assert!(model.updates.contains_key(slot), "{slot:?} should not be there");
        }
        for (slot, expected) in &model.updates {
            let found = written.updates.get(slot).map_or(&[][..], |found| found);
            let last = expected.last().unwrap();
            if self.emit == "final" {
                let is_closed = slot.1.unwrap().1 < self.end;
                assert_eq!(found.len(), usize::from(is_closed && !last.is_empty()), "{slot:?}");
                if !is_closed {
                    continue;
                }
            } else if is_whole {
                assert_eq!(found.len(), expected.len(), "{slot:?}");
                for (found, rows) in found.iter().zip(expected) {
                    assert_eq!(matches(found, rows), Ok(()), "{slot:?}");
                }
            } else if is_ordered {
                let mut rest = expected.iter();
                for found in found {
                    assert!(rest.any(|rows| matches(found, rows).is_ok()), "{slot:?} {found:?}");
                }
            }
            assert_eq!(matches(found.last().unwrap_or(&None), last), Ok(()), "{slot:?}");
        }
        assert_eq!((written.count("dead"), written.count("late")), (model.failed, model.late));
    }

    fn run(&self, rng: &mut StdRng, model: &Model<'_>, met: &mut Met) {
        let Self { body, partitions, events, .. } = self;
        let driven = runs::by_driver(rng, body, *partitions, events);
        self.check(model, &driven, true, true);

        let (mut cluster, most_spilled) = runs::by_tasks(rng, body, *partitions, events);
        let written = Written::of(&cluster);
        let is_ordered = !self.of_table || *partitions == 1;
        self.check(model, &written, is_ordered && self.emit == "every", is_ordered);
        assert_eq!(written.table(), driven.table(), "even estimates must not depend on batches");

        // Each step deletes a few hundred entries.
        let last = events.last().unwrap().time;
        for _ in 0..runs::spilled(&cluster).div_ceil(200) {
            for key in everywhere(*partitions) {
                cluster.send("in", &key, &format!(r#"{{"c":true,"g":"{key}"}}"#), last);
            }
            cluster.settle();
        }
        if self.end < i64::MAX {
            assert_eq!(runs::spilled(&cluster), 0);
        }
        met.spilled += most_spilled;
        met.failed += model.failed;
        met.late += model.late;
        met.bridges += model.bridges;
        met.deletions += model.updates.values().flatten().filter(|rows| rows.is_empty()).count();
    }
}

fn variety(seed: u64) -> i64 {
    if seed % 4 == 3 { 4 } else { 300 }
}

/// Holds a stream's aggregate against the model. `time_of` gives each tick its time, and a record at
/// `end` closes the windows of all ticks.
pub fn check_stream(
    (seed, rng): (u64, &mut StdRng),
    (option, windows, grace): (&str, &Windows, i64),
    (time_of, end): (&dyn Fn(i64) -> i64, i64),
    met: &mut Met,
) {
    let partitions = pick(rng, &[1, 3]);
    let mut times = vec![0; partitions as usize];
    let mut events = Vec::new();
    for time in ticks(rng, 140).into_iter().map(time_of) {
        let key = if rng.random_bool(0.8) { "a" } else { pick(rng, &["b", "c", "d"]) };
        let latest = &mut times[partition_of(key, partitions) as usize];
        let mut event = Event::random(rng, key.into(), time, variety(seed));
        // What a record adds that is late for only some sliding windows has no plain definition.
        if let Windows::Sliding { size } = windows
            && (1..=*size).contains(&(*latest - grace - time))
        {
            continue;
        }
        if rng.random_bool(0.02) {
            event = Event { key: event.key, time, ..Event::default() };
        } else if event.flaw.is_none() {
            *latest = time.max(*latest);
        }
        events.push(event);
    }
    events.extend(everywhere(partitions).map(|key| Event::blank(&key, end)));
    let is_windowed = !matches!(windows, Windows::Endless { .. });
    let emit = EMITS[seed as usize % if is_windowed { 3 } else { 2 }];
    let late = if is_windowed { "late: { from: all.late, to: late }" } else { "" };
    let body = format!(
        "on_error: {{ dead_letter: dead }}
nodes:
  in: {{ stream: in }}
  all:
    from: in
    {MEMBERS}
    {option}
    emit: {emit}
    to: out
  {late}"
    );
    let model = Model::of_stream(&events, windows, grace, partitions);
    let end = if let Windows::Endless { ttl: None } = windows { i64::MAX } else { end };
    Case { body, emit, partitions, events: &events, of_table: false, end }.run(rng, &model, met);
}

fn on_streams(seeds: u64, option: &str, windows: Windows, time_of: fn(i64) -> i64) -> Met {
    let mut met = Met::default();
    for_each_seed(seeds, |seed, rng| {
        check_stream((seed, rng), (option, &windows, GRACE), (&time_of, 1000), &mut met);
    });
    assert!(met.spilled > 0 && met.failed > 0, "{met:?}");
    met
}

#[test]
fn without_a_window() {
    on_streams(4, "", Windows::Endless { ttl: None }, |tick| tick);
}

#[test]
fn with_a_ttl() {
    on_streams(8, "store: { ttl: 9ms }", Windows::Endless { ttl: Some(9) }, |tick| tick);
}

#[test]
fn in_tumbling_windows() {
    let windows = Windows::Hopping { size: 40, advance: 40 };
    assert!(on_streams(6, "window: { tumbling: 40ms, grace: 8ms }", windows, |it| it).late > 0);
}

#[test]
fn in_hopping_windows() {
    let option = "window: { hopping: 40ms, advance: 15ms, grace: 8ms }";
    assert!(on_streams(6, option, Windows::Hopping { size: 40, advance: 15 }, |it| it).late > 0);
}

#[test]
fn in_sliding_windows() {
    // Few different times make few windows, each with many records.
    let coarse = |tick| tick / 8 * 8 + tick % 8 / 7;
    let option = "window: { sliding: 24ms, grace: 8ms }";
    assert!(on_streams(7, option, Windows::Sliding { size: 24 }, coarse).late > 0);
}

#[test]
fn in_sessions() {
    let option = "window: { session: 4ms, grace: 8ms }";
    let met = on_streams(9, option, Windows::Session { gap: 4 }, |tick| tick);
    assert!(met.late > 0 && met.bridges > 0, "{met:?}");
}

fn rows(rng: &mut StdRng, seed: u64, keys: u32) -> Vec<Event> {
    let times = ticks(rng, 140);
    let row = |time| {
        let key = format!("k{}", rng.random_range(0..keys));
        Event::random(rng, key, time, variety(seed))
    };
    times.into_iter().map(row).collect()
}

fn grouping(nodes: &str, emit: &str) -> String {
    format!(
        "on_error: {{ dead_letter: dead }}
nodes:
  {nodes}
  all:
    from: rows
    group_by: {{ expr: value.?g }}
    {MEMBERS}
    emit: {emit}
    to: out"
    )
}

#[test]
fn on_tables() {
    let mut met = Met::default();
    for_each_seed(8, |seed, rng| {
        let keys = pick(rng, &[5, 90, 90]);
        let mut events = rows(rng, seed, keys);
        let deletion = |key| Event { key, time: 120, ..Event::default() };
        for event in events.iter_mut().filter(|_| rng.random_bool(0.1)) {
            *event = deletion(event.key.clone());
        }
        let is_emptied = seed % 3 != 2;
        events.extend((0..keys).filter(|_| is_emptied).map(|key| deletion(format!("k{key}"))));
        let emit = EMITS[seed as usize % 2];
        let body = grouping("rows: { table: in }", emit);
        let model = Model::of_table(events.iter().map(|event| (None, event)));
        let (partitions, end) = (pick(rng, &[1, 3]), if is_emptied { 0 } else { i64::MAX });
        Case { body, emit, partitions, events: &events, of_table: true, end }
            .run(rng, &model, &mut met);
    });
    assert!(met.spilled > 0 && met.failed > 0 && met.deletions > 0, "{met:?}");
}

#[test]
fn on_windowed_tables() {
    let nodes = "in: { stream: in }
  latest:
    from: in
    aggregate: { row: { last: value } }
    window: { tumbling: 60ms, grace: 200ms }
    emit: every
  rows: { from: latest, map_values: { expr: value.row } }";
    let mut met = Met::default();
    for_each_seed(6, |seed, rng| {
        let (keys, partitions) = (pick(rng, &[5, 90, 90]), pick(rng, &[1, 3]));
        let mut events = rows(rng, seed, keys);
        events.extend(everywhere(partitions).map(|key| Event::blank(&key, 1000)));
        let changes = events.iter().enumerate().map(|(index, event)| {
            let start = event.time / 60 * 60;
            let is_beside = |it: &&Event| it.key == event.key && it.time / 60 == event.time / 60;
            let latest = events[..=index].iter().filter(is_beside).max_by_key(|it| it.time);
            (Some((start, start + 60)), latest.unwrap())
        });
        let emit = EMITS[seed as usize % 3];
        let body = grouping(nodes, emit);
        Case { body, emit, partitions, events: &events, of_table: true, end: 1000 }.run(
            rng,
            &Model::of_table(changes),
            &mut met,
        );
    });
    assert!(met.spilled > 0 && met.failed > 0 && met.deletions > 0, "{met:?}");
}
