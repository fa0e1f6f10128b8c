//! What a person can order besides a deployment: `weir pause`, `resume`, `skip`, `replay` and `erase`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_common::sha256;
use weir_pipeline::plan::digest;

use super::batch::{ErrandBatch, ErrandPosition};

/// Who gave a command, and why. Both are the giver's own word.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attribution {
    /// The person or job that ran the command. What an instance deploys has none.
    #[serde(default)]
    pub author: Option<String>,
    /// The text of `--message`.
    #[serde(default)]
    pub message: Option<String>,
}

/// One order, as the log records it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intervention {
    pub(crate) id: String,
    /// When it was given, in epoch milliseconds.
    pub(crate) at: i64,
    #[serde(flatten)]
    pub(crate) attribution: Attribution,
    #[serde(flatten)]
    pub(crate) action: Action,
    /// What tasks must do for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) errands: Option<ErrandBatch>,
}

/// What an intervention orders.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Action {
    /// Tasks commit what they have done, and take no more steps.
    Pause,
    /// Tasks go on after a pause.
    Resume,
    /// These records halt no task from now on.
    Skip {
        /// The records at which tasks had halted.
        records: Vec<FailedRecord>,
    },
    /// Dead letters go to the nodes at which they failed.
    Replay(Replayed),
    /// A key is removed from stores.
    Erase(Erased),
}

/// An offset in each partition of some topics, by a [digest](topic_digest) of each topic.
pub type Positions = BTreeMap<String, Vec<i64>>;

/// Names a topic in the log. Its name may hold a secret, and one that is made again is another topic.
pub(crate) fn topic_digest(name: &str, id: &str) -> String {
    digest(&format!("{name} {id}"))
}

/// What one `weir replay` has dealt with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replayed {
    /// How many letters go to each node.
    pub letters: BTreeMap<String, u64>,
    /// The offsets before which all of those nodes' letters are dealt with.
    pub(crate) until: Positions,
    /// How many replays had been before it. It counts only if no other came between.
    pub(crate) after: u64,
}

/// What a rebuild must know of an erasure in order to repeat it. The key itself stays out of the log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Erased {
    /// What `--store` named.
    pub store: Option<String>,
    /// A [digest](key_digest) of the key in each of its formats.
    pub(crate) digests: BTreeSet<String>,
    /// How far the tasks had read their sources.
    pub(crate) positions: Positions,
}

/// Stands for an erased key. `format` is the name of the key's format.
pub(crate) fn key_digest(format: &str, key: &[u8]) -> String {
    sha256(&[format.as_bytes(), b" ", key].concat())
}

/// A source's record that has halted a task.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FailedRecord {
    /// The node at which it failed.
    pub node: String,
    /// See [`topic_digest`].
    pub(crate) topic: String,
    /// The partition within that topic.
    pub partition: u32,
    /// The record's offset in that partition.
    pub offset: i64,
}

/// What all interventions so far amount to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Controls {
    /// How many interventions there have been.
    pub(crate) revision: u64,
    /// Whether tasks are to stand still.
    pub is_paused: bool,
    /// Every record that was ever skipped, since a global table reads its topic again at each load.
    pub(crate) skips: Arc<[FailedRecord]>,
    /// Every batch of errands, in order.
    #[serde(default)]
    pub(crate) batches: Arc<[ErrandBatch]>,
    /// Every erasure, in order.
    #[serde(default)]
    pub(crate) erasures: Arc<[Erased]>,
    /// How far each node's dead letters have been replayed, and by how many replays.
    #[serde(default)]
    pub(crate) replayed: Arc<BTreeMap<String, Positions>>,
    #[serde(default)]
    pub(crate) replays: u64,
}

impl Controls {
    /// Whether an order must be given again, since another has come between its reading and its writing.
    pub(super) fn is_outrun(&self, intervention: &Intervention) -> bool {
        let is_overtaken = |batch: &ErrandBatch| !self.batches.iter().all(|it| batch.follows(it));
        intervention.errands.as_ref().is_some_and(is_overtaken)
            || matches!(&intervention.action, Action::Replay(it) if it.after != self.replays)
    }

    pub(super) fn add_errands(&mut self, mut batch: ErrandBatch) {
        batch.number = self
            .batches
            .last()
            .map_or(batch.number, |last| batch.number.max(last.number.saturating_add(1)));
        self.batches = self.batches.iter().cloned().chain([batch]).collect();
    }

    /// Finds the first batch in which a task has errands left, with their offsets.
    pub(crate) fn errands_for(
        &self,
        task: u32,
        position: ErrandPosition,
    ) -> Option<(&ErrandBatch, Range<i64>)> {
        let first = self.batches.partition_point(|batch| batch.number < position.batch);
        self.batches[first..]
            .iter()
            .find_map(|batch| Some((batch, batch.left_for(task, position)?)))
    }

    /// Keeps only the latest `count` of each list.
    pub(super) fn latest(&self, count: usize) -> Self {
        fn tail<T: Clone>(list: &[T], count: usize) -> Arc<[T]> {
            list[list.len().saturating_sub(count)..].into()
        }
        // These have a number for each partition.
        let few = count / 50;
        Self {
            skips: tail(&self.skips, count),
            batches: tail(&self.batches, few),
            erasures: tail(&self.erasures, few),
            ..self.clone()
        }
    }

    pub(super) fn apply(&mut self, action: &Action) {
        self.revision += 1;
        match action {
            Action::Pause => self.is_paused = true,
            Action::Resume => self.is_paused = false,
            Action::Skip { records } => {
                let new = records.iter().filter(|record| !self.skips.contains(record));
                self.skips = self.skips.iter().chain(new).cloned().collect();
            }
            Action::Replay(Replayed { letters, until, .. }) => {
                self.replays += 1;
                for node in letters.keys() {
                    Arc::make_mut(&mut self.replayed)
                        .entry(node.clone())
                        .or_default()
                        .extend(until.clone());
                }
            }
            Action::Erase(erased) => {
                self.erasures = self.erasures.iter().chain([erased]).cloned().collect()
            }
        }
    }
}

impl std::fmt::Display for FailedRecord {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { node, partition, offset, .. } = self;
        write!(formatter, "partition {partition}, offset {offset}, which failed at `{node}`")
    }
}
