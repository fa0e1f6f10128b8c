//! Tells a task of the other tasks' progress, so that it knows whether an earlier record may still
//! reach it.
//!
//! Every record has a *turn*: the time of the source record that caused it, but no earlier than
//! any before that in its partition. An ordered stage takes records by their turns.
//!
//! A *survey* reads each task's last commit, and then asks Kafka where the input partitions end.
//! If a record was seen before the survey began, all input with earlier times lies before those
//! ends. So a partition that is read to its end cannot hold the record up, and that rests on
//! offsets alone, never on clocks or silence. Surveys are numbered in *rounds*, and each record
//! notes the first round that began after it was seen.

mod milestones;
mod sent;
mod surveyor;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use milestones::Milestones;
pub(crate) use sent::{IDLE_UNTIL, REACHED, Sent};
pub use surveyor::{Scope, Surveyor};
use weir_pipeline::topology::{TopicId, Topology};

use crate::progress::Progress;
use crate::time::NO_TIME;

/// What one round has found out about every input topic.
#[derive(Debug, Default)]
pub struct Survey {
    /// The number of the round, which rises from one survey to the next.
    pub round: u64,
    /// The deployment that was surveyed. Tasks that run another ignore the survey.
    pub deployment: u64,
    topics: BTreeMap<String, Arc<TopicOutlook>>,
}

impl Survey {
    /// Returns the partition's high watermark, if the survey has it.
    pub fn end(&self, topic: &str, partition: u32) -> Option<i64> {
        *self.topics.get(topic)?.ends.get(partition as usize)?
    }

    pub(crate) fn topic(&self, name: &str) -> Option<&Arc<TopicOutlook>> {
        self.topics.get(name)
    }
}

/// What may still come in one topic, beyond its ends.
#[derive(Debug)]
pub(crate) struct TopicOutlook {
    ends: Vec<Option<i64>>,
    /// The frontier of all the topic's writers together.
    pub frontier: Frontier,
    /// Each writing task's status. The list is empty unless the pipeline writes the topic.
    pub writers: Vec<WriterStatus>,
    /// The latest turn that any task has taken from it.
    pub latest_taken: i64,
}

/// How far one task that writes a topic has come.
#[derive(Debug)]
pub(crate) struct WriterStatus {
    pub frontier: Frontier,
    /// Whether the task has input left, and has not moved for a while.
    pub has_stalled: bool,
    pub sent: Sent,
}

/// Tells which records cannot be overtaken by any that is still to come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Frontier {
    pub round: u64,
    /// Nothing with an earlier turn is left of the input that existed in `round`.
    pub time: i64,
    /// Nothing at all is left of the input that existed in this round.
    pub finished_round: u64,
    /// The task that keeps `time` from being later, if any.
    pub held_by: Option<u32>,
}

impl Frontier {
    pub const UNKNOWN: Self = Self { round: 0, time: NO_TIME, finished_round: 0, held_by: None };

    /// The frontier of a reader that has nothing left.
    pub fn finished(round: u64) -> Self {
        Self { round, time: i64::MAX, finished_round: round, held_by: None }
    }

    /// Whether a record that was seen before `round` may pass.
    #[inline]
    pub fn clears(self, turn: i64, round: u64) -> bool {
        turn <= NO_TIME || round <= self.finished_round || (round <= self.round && turn < self.time)
    }

    /// Returns what both frontiers promise. They must be of one round.
    pub fn and(self, other: Self) -> Self {
        let finished_round = self.finished_round.min(other.finished_round);
        Self { finished_round, ..if other.time < self.time { other } else { self } }
    }
}

/// Returns the time at which a drain of `topics` stops their writers: the latest turn that any has
/// sent, or has taken from a source among them. Returns `None` if no order must be kept in them.
pub fn drain_time<'a>(
    topology: &Topology,
    topics: &[TopicId],
    commits: impl Iterator<Item = &'a Progress> + Clone,
) -> Option<i64> {
    let ordered = topics.iter().filter(|&&topic| sets_drain_time(topology, topic));
    let latest = |&topic: &TopicId| {
        let turns = commits.clone().map(|progress| match topology.sender(topic) {
            Some(_) => Sent::of(topology, topic, progress).latest_turn,
            None => progress.latest_turn_in(&topology.topics[topic].name),
        });
        turns.max().unwrap_or(NO_TIME)
    };
    ordered.map(latest).max()
}

/// Whether a drain of `topic` must bring partitions to one time.
pub(crate) fn sets_drain_time(topology: &Topology, topic: TopicId) -> bool {
    topology.is_ordered(topic) || topology.sender(topic).is_none()
}
