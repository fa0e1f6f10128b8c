//! The task record: everything besides its stores that a task needs in order to carry on.
//!
//! It is keyed by names and not by position, so it survives edits to the pipeline.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_pipeline::topology::Topology;

use crate::bundle;
use crate::changelog::Trim;
use crate::pack::checked_time;
use crate::store::StoreError;
use crate::time::NO_TIME;

/// Covers this record and the layout of the task's stores and changelogs.
/// Format 1 lacks the turns, and reads as if no record had had one.
const FORMAT: u32 = 2;

/// The task record: a task's offsets, stream times and operators' clocks as of one commit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The deployment that the task ran when it made this record.
    pub deployment: u64,
    /// How many commits the task has made, this one included.
    pub(crate) commits: u64,
    /// The offset of the first record that is not done, by the name of each input topic.
    pub offsets: BTreeMap<String, i64>,
    /// How far the time of each input has come, by the topic's name.
    pub(crate) inputs: BTreeMap<String, InputProgress>,
    /// Each stage's stream time, under each of its input topics.
    pub(crate) stream_times: BTreeMap<String, i64>,
    /// Each stage's stream time, under each store that depends on it, in case the stage's inputs
    /// are replaced.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) store_times: BTreeMap<String, i64>,
    /// The stream time of the operators behind a cycle, by input topic, where it differs from their
    /// stage's.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) delayed_times: BTreeMap<String, i64>,
    /// The latest turn that the task has sent to each repartition topic whose reader keeps order.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) latest_sent: BTreeMap<String, i64>,
    /// Each operator's clock, by the operator's key.
    pub(crate) clocks: BTreeMap<String, Clock>,
    /// How far each store has expired, by the store's name.
    pub(crate) trims: BTreeMap<String, Trim>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) key_schemas: KeySchemas,
}

/// The schemas that each sink has written its keys with, under its topic and what the pipeline says
/// of its keys. A key must keep its bytes, or compaction would not match its records.
pub(crate) type KeySchemas = BTreeMap<String, Vec<String>>;

/// How far the time of one input has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct InputProgress {
    /// The turn of the last record that was taken and had a time.
    pub time: i64,
    /// Nothing that the task has yet to do for this input has an earlier turn.
    pub next_turn: i64,
    /// Whether the stage has committed only some results of the input's last record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_mid_record: bool,
    /// The time at which a drain has stopped the input.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopped_at: Option<i64>,
    /// How many rows are done of the [bundle](crate::bundle) at the input's offset.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rows_done: u16,
    /// The mean rows in a record of the last fetch, for a repartition topic.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rows_per_record: u16,
    /// The row offset before which each writer's rows are done, if that lies beyond the input's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub taken: BTreeMap<u32, i64>,
}

impl InputProgress {
    pub const NONE: &Self = &Self {
        time: NO_TIME,
        next_turn: NO_TIME,
        is_mid_record: false,
        stopped_at: None,
        rows_done: 0,
        rows_per_record: 0,
        taken: BTreeMap::new(),
    };
}

/// An operator's own sense of time, and its unfinished work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Clock {
    /// The largest times seen. What each position stands for is up to the operator.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    times: Vec<i64>,
    /// Windows that end before this are closed, and emitted if they wait for that.
    #[serde(skip_serializing_if = "is_default")]
    pub closed_before: i64,
    /// The longest session so far, from first record to last. It bounds the search for the sessions
    /// near a record.
    #[serde(skip_serializing_if = "is_default")]
    pub longest_session: i64,
    /// The latest end of a session that was ahead of the clock. That search must reach it.
    #[serde(skip_serializing_if = "is_default")]
    pub furthest_session: i64,
    /// A counter that orders store entries that are otherwise equal.
    #[serde(skip_serializing_if = "is_default")]
    pub sequence: u64,
    /// Whether one input caused more work than one step may do. The stage takes no other until that
    /// work is done.
    #[serde(skip_serializing_if = "is_default")]
    pub backlog: bool,
    /// The store key at which that work resumes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cursor: Vec<u8>,
    /// When each of a processor's schedules is next due.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub schedules: BTreeMap<String, i64>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Clock {
    pub fn time(&self, position: usize) -> i64 {
        self.times.get(position).copied().unwrap_or(NO_TIME)
    }

    pub fn set_time(&mut self, position: usize, time: i64) {
        if self.times.len() <= position {
            self.times.resize(position + 1, NO_TIME);
        }
        self.times[position] = time;
    }

    /// Moves a time forward to `time`, if that is later, and returns it.
    pub fn observe(&mut self, position: usize, time: i64) -> i64 {
        if time > self.time(position) {
            self.set_time(position, time);
        }
        self.time(position)
    }

    /// Makes it the clock of a task that has keys from the tasks of both. It is as early as either,
    /// so that no record is late and no entry is passed over.
    pub fn merge(&mut self, other: &Self) {
        let length = self.times.len().max(other.times.len());
        self.times = (0..length).map(|it| self.time(it).min(other.time(it))).collect();
        self.closed_before = self.closed_before.min(other.closed_before);
        self.sequence = self.sequence.max(other.sequence);
        for (name, &due) in &other.schedules {
            self.schedules.entry(name.clone()).and_modify(|it| *it = due.min(*it)).or_insert(due);
        }
    }

    pub fn next_sequence(&mut self) -> i64 {
        self.sequence += 1;
        self.sequence as i64
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    body: T,
}

impl Progress {
    /// Refuses a topology of an earlier deployment, since older code could misread what newer code
    /// has stored.
    pub(crate) fn require_no_newer_than(&self, topology: &Topology) -> Result<(), StoreError> {
        if self.deployment <= topology.deployment {
            return Ok(());
        }
        Err(StoreError(format!(
            "the task has run deployment {}, and cannot go back to {}",
            self.deployment, topology.deployment
        )))
    }

    /// Has the task read from `offsets`. What it knew of an input is forgotten if the offset
    /// has moved, or if the topic is among the `replaced`.
    pub fn resume_at(&mut self, offsets: BTreeMap<String, i64>, replaced: &[String]) {
        self.inputs
            .retain(|it, _| self.offsets.get(it) == offsets.get(it) && !replaced.contains(it));
        self.offsets = offsets;
    }

    /// Returns the turn of the last record that the task has taken from `topic`.
    pub fn latest_turn_in(&self, topic: &str) -> i64 {
        self.inputs.get(topic).map_or(NO_TIME, |input| input.time)
    }

    /// Returns about how many rows each offset of `topic` stands for.
    pub fn rows_per_record(&self, topic: &str) -> i64 {
        self.inputs.get(topic).map_or(1, |input| input.rows_per_record.max(1).into())
    }

    /// Returns the row offset before which all of a repartition topic is done.
    pub(crate) fn next_row_in(&self, topic: &str) -> i64 {
        let rows_done = self.inputs.get(topic).map_or(0, |input| input.rows_done);
        let offset = self.offsets.get(topic).copied().unwrap_or(0);
        bundle::first_row(offset).saturating_add(rows_done.into())
    }

    /// Whether a record has caused more work than the task has committed.
    pub fn is_mid_record(&self) -> bool {
        self.clocks.values().any(|clock| clock.backlog)
    }

    /// Adds what another run has for state that was computed there. Its clocks and stores count, and
    /// of its inputs only those that the task has never read.
    pub fn adopt(&mut self, other: Self) {
        fn fill<T>(own: &mut BTreeMap<String, T>, theirs: BTreeMap<String, T>) {
            theirs.into_iter().for_each(|(name, value)| _ = own.entry(name).or_insert(value));
        }
        self.clocks.extend(other.clocks);
        self.trims.extend(other.trims);
        self.store_times.extend(other.store_times);
        fill(&mut self.offsets, other.offsets);
        fill(&mut self.inputs, other.inputs);
        fill(&mut self.stream_times, other.stream_times);
    }

    /// Returns the part of it that [`Self::adopt`] needs, for the operators that are `chosen`.
    pub fn part_for(&self, topology: &Topology, chosen: &[bool]) -> Self {
        let operators = || topology.operators.iter().zip(chosen).filter(|it| *it.1).map(|it| it.0);
        let has_store = |name: &String| {
            topology.stores.iter().any(|store| store.name == *name && chosen[store.owner])
        };
        let is_source = |name: &String| {
            let mut topics = topology.topics.iter().enumerate();
            topics.any(|(id, topic)| topic.name == *name && topology.sender(id).is_none())
        };
        let mut part = self.clone();
        part.clocks.retain(|key, _| operators().any(|operator| operator.key == *key));
        part.trims.retain(|name, _| has_store(name));
        part.store_times.retain(|name, _| has_store(name));
        part.offsets.retain(|name, _| is_source(name));
        part.inputs.retain(|name, _| is_source(name));
        part
    }

    /// Returns the key before which the task has dropped every key of `store`, if any have expired.
    pub fn expired_keys_end(&self, store: &str) -> Option<[u8; 8]> {
        let time = self.trims.get(store)?.expired_before;
        (time > 0).then(|| time.to_be_bytes())
    }

    /// Returns the record as JSON, with the number of its format.
    pub fn encode(&self) -> Vec<u8> {
        // Maps with string keys always have a form in JSON.
        serde_json::to_vec(&Versioned { format: FORMAT, body: self }).unwrap_or_default()
    }

    /// Reads what [`Self::encode`] wrote. Fails if the record is damaged, or has a newer format.
    pub fn decode(bytes: &[u8]) -> Result<Self, StoreError> {
        let damaged = |error| StoreError(format!("the task record is damaged: {error}"));
        let Versioned { format, .. } =
            serde_json::from_slice::<Versioned<serde::de::IgnoredAny>>(bytes).map_err(damaged)?;
        if !(1..=FORMAT).contains(&format) {
            return Err(StoreError(format!(
                "the task record has format {format}, but this weir reads only up to format {FORMAT}; run a newer weir"
            )));
        }
        let progress: Self = serde_json::from_slice(bytes).map_err(damaged)?;
        if let Some(time) = progress.times().find(|&time| checked_time(time).is_err()) {
            return Err(StoreError(format!("the task record is damaged: {time} is no time")));
        }
        Ok(progress)
    }

    pub(crate) fn times(&self) -> impl Iterator<Item = i64> {
        let of_clocks = self.clocks.values().flat_map(|clock| {
            let deadlines = clock.times.iter().chain(clock.schedules.values());
            // The largest stands for never.
            let deadlines = deadlines.filter(|&&time| time != i64::MAX);
            deadlines.chain([&clock.closed_before, &clock.longest_session, &clock.furthest_session])
        });
        let of_trims = self.trims.values().flat_map(|it| [&it.written_until, &it.expired_before]);
        let by_name =
            [&self.stream_times, &self.store_times, &self.delayed_times, &self.latest_sent];
        let of_stages = by_name.into_iter().flat_map(BTreeMap::values);
        let of_inputs = self
            .inputs
            .values()
            .flat_map(|it| [&it.time, &it.next_turn].into_iter().chain(&it.stopped_at));
        of_stages.chain(of_clocks).chain(of_trims).chain(of_inputs).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::END_OF_TIME;

    #[test]
    fn a_task_record_reads_back_unless_its_format_is_newer() {
        let mut progress = Progress::default();
        progress.offsets.insert("orders".into(), 7);
        let input = InputProgress { taken: [(3, 9)].into(), ..InputProgress::NONE.clone() };
        progress.inputs.insert("orders".into(), input);
        progress.clocks.entry("spend".into()).or_default().observe(1, END_OF_TIME);
        assert_eq!(Progress::decode(&progress.encode()), Ok(progress));
        let newer = Progress::decode(br#"{"format":3,"offsets":"changed"}"#).unwrap_err();
        assert!(newer.0.contains("format 3"), "{newer}");
        let absurd = Progress::decode(br#"{"format":1,"stream_times":{"a":9000000000000000000}}"#);
        assert!(absurd.unwrap_err().0.contains("is no time"));
    }
}
