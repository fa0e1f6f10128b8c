//! Which records each result must stand for, after each of its updates.

use std::collections::{BTreeMap, BTreeSet};

use weir_engine::partition;
use weir_pipeline::topology::Partitioner;

use crate::events::{Event, Flaw};

/// A window's start and end.
pub type Bounds = (i64, i64);
/// A result's key and window.
pub type Slot = (String, Option<Bounds>);

#[derive(Clone, Debug)]
pub enum Windows {
    Endless {
        ttl: Option<i64>,
    },
    Hopping {
        size: i64,
        advance: i64,
    },
    Sliding {
        size: i64,
    },
    Session {
        gap: i64,
    },
    /// One window between each two of these times.
    Between(Vec<i64>),
}

#[derive(Default)]
pub struct Model<'a> {
    /// The records behind each update, of which a deletion has none.
    pub updates: BTreeMap<Slot, Vec<Vec<&'a Event>>>,
    pub failed: usize,
    pub late: usize,
    /// How many records have joined two sessions.
    pub bridges: usize,
}

pub fn partition_of(key: &str, partitions: u32) -> u32 {
    partition::built_in(Partitioner::Murmur2, key.as_bytes(), partitions).unwrap()
}

impl Windows {
    pub fn is_closed(&self, (_, end): Bounds, grace: i64, time: i64) -> bool {
        match self {
            Self::Sliding { .. } => end + grace < time,
            Self::Session { gap } => end + gap + grace < time,
            _ => end + grace <= time,
        }
    }

    fn holding(&self, time: i64) -> Vec<Bounds> {
        let all = match self {
            &Self::Hopping { size, advance } => {
                Vec::from_iter((0..=time / advance).map(|it| (it * advance, it * advance + size)))
            }
            Self::Between(times) => Vec::from_iter(times.windows(2).map(|it| (it[0], it[1]))),
            _ => Vec::new(),
        };
        all.into_iter().filter(|&(start, end)| start <= time && time < end).collect()
    }
}

impl<'a> Model<'a> {
    pub fn of_stream(events: &'a [Event], windows: &Windows, grace: i64, partitions: u32) -> Self {
        let mut model = Self::default();
        let mut times = vec![0; partitions as usize];
        let mut accepted = BTreeMap::<&str, Vec<&Event>>::new();
        let mut written = BTreeMap::new();
        for event in events {
            let time = &mut times[partition_of(&event.key, partitions) as usize];
            let now = event.time.max(*time);
            if let Windows::Endless { .. } = windows {
                // A `ttl` goes by every record of the stage, and a window by those that reach it.
                *time = now;
            }
            if event.json.is_empty() || event.flaw == Some(Flaw::Input) {
                model.failed += usize::from(event.flaw.is_some());
                continue;
            }
            let slot = |bounds| (event.key.clone(), bounds);
            let is_open = |bounds: &Bounds| !windows.is_closed(*bounds, grace, now);
            let earlier = accepted.entry(&event.key).or_default();
            let mut changes = Vec::new();
            let mut add_to = |bounds, mut rows: Vec<&'a Event>| {
                rows.push(event);
                changes.push((bounds, rows));
            };
            match *windows {
                Windows::Endless { ttl } => {
                    let age = written.get(&event.key).map(|written| now - written);
                    let is_expired = ttl.zip(age).is_some_and(|(ttl, age)| age >= ttl);
                    add_to(None, if is_expired { Vec::new() } else { model.rows(&slot(None)) });
                }
                Windows::Sliding { size } if is_open(&(0, event.time + size)) => {
                    let all = [&earlier[..], &[event]].concat();
                    let starts = all.iter().flat_map(|it| [(it.time - size).max(0), it.time + 1]);
                    for start in BTreeSet::from_iter(starts) {
                        let holds = |it: &&Event| (start..=start + size).contains(&it.time);
                        let rows = Vec::from_iter(all.iter().copied().filter(holds));
                        let bounds = Some((start, start + size));
                        // As in Kafka Streams, a window is written twice if it begins both as this
                        // record's left window and as the right one of a record still in sight.
                        let is_in_sight = |(key, other): &Slot| {
                            *key == event.key && (start..event.time).contains(&other.unwrap().1)
                        };
                        if start + size == event.time
                            && rows.len() == 1
                            && earlier.iter().any(|it| it.time + 1 == start)
                            && model.updates.keys().any(is_in_sight)
                        {
                            changes.push((bounds, rows.clone()));
                        }
                        if rows.len() != model.rows(&slot(bounds)).len() {
                            changes.push((bounds, rows));
                        }
                    }
                }
                Windows::Session { gap } => changes = model.join_sessions(event, gap, is_open),
                _ => {
                    for bounds in windows.holding(event.time).into_iter().filter(is_open) {
                        add_to(Some(bounds), model.rows(&slot(Some(bounds))));
                    }
                }
            }
            if changes.is_empty() {
                model.late += 1;
            } else if event.flaw.is_some() {
                model.failed += 1;
            } else {
                *time = now;
                earlier.push(event);
                written.insert(&event.key, now);
                model.bridges +=
                    usize::from(changes.iter().filter(|it| it.1.is_empty()).count() > 1);
                for (bounds, rows) in changes {
                    model.updates.entry(slot(bounds)).or_default().push(rows);
                }
            }
        }
        model
    }

    fn join_sessions(
        &self,
        event: &'a Event,
        gap: i64,
        is_open: impl Fn(&Bounds) -> bool,
    ) -> Vec<(Option<Bounds>, Vec<&'a Event>)> {
        let mut rows = Vec::new();
        let mut changes = Vec::new();
        for slot @ (key, bounds) in self.updates.keys() {
            let (start, end) = bounds.unwrap();
            let is_near = (start - gap..=end + gap).contains(&event.time);
            if *key == event.key && is_near && is_open(&(start, end)) && !self.rows(slot).is_empty()
            {
                rows.extend(self.rows(slot));
                changes.push((*bounds, Vec::new()));
            }
        }
        rows.push(event);
        let times = || rows.iter().map(|row| row.time);
        let merged = (times().min().unwrap(), times().max().unwrap());
        changes.retain(|_| merged.0 < merged.1);
        changes.push((Some(merged), rows));
        if is_open(&merged) { changes } else { Vec::new() }
    }

    /// The groups of a table, whose rows change to these events in this order.
    pub fn of_table(changes: impl IntoIterator<Item = (Option<Bounds>, &'a Event)>) -> Self {
        let mut model = Self::default();
        let mut table = BTreeMap::new();
        for (bounds, event) in changes {
            let old = table.remove(&(bounds, &event.key)).and_then(|old: &Event| old.group);
            let new = event.group.filter(|_| event.flaw.is_none());
            model.failed += usize::from(event.group.is_some() && event.flaw.is_some());
            table.extend(new.map(|_| ((bounds, &event.key), event)));
            for group in BTreeSet::from_iter(old.into_iter().chain(new)) {
                let rows =
                    table.iter().filter(|(at, row)| at.0 == bounds && row.group == Some(group));
                let rows = rows.map(|(_, row)| *row).collect();
                model.updates.entry((group.into(), bounds)).or_default().push(rows);
            }
        }
        model
    }

    fn rows(&self, slot: &Slot) -> Vec<&'a Event> {
        self.updates.get(slot).and_then(|updates| updates.last()).cloned().unwrap_or_default()
    }
}
