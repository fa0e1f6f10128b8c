//! How the deployment log names the errands of one order, and a task its place among them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The errands of one order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErrandBatch {
    /// The key of its records, which tells them from those of other writers.
    pub(crate) id: String,
    /// Its rank, which the history gives it. It comes from the clock, so that it rises even through
    /// the loss of the log.
    pub(crate) number: i64,
    /// No task does them under an earlier deployment.
    pub(crate) deployment: u64,
    /// Whether they are a rebuild's: corrections, which let input pass, and last the clocks.
    pub(crate) is_handover: bool,
    pub(crate) topic_id: String,
    /// The offsets among which each task's errands lie, as a list since JSON has no numbers for keys.
    pub(crate) ranges: Vec<(u32, Range<i64>)>,
}

/// How far a task has come with its errands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ErrandPosition {
    /// The number of the last batch that it has begun.
    pub batch: i64,
    /// The offset of the next errand in that batch.
    pub offset: i64,
}

impl ErrandPosition {
    pub fn is_start(&self) -> bool {
        *self == Self::default()
    }
}

impl ErrandBatch {
    pub(crate) fn range_of(&self, task: u32) -> Option<Range<i64>> {
        self.ranges.iter().find(|(it, _)| *it == task).map(|(_, range)| range.clone())
    }

    /// Returns the offsets that a task at `position` has yet to read, if any.
    pub(crate) fn left_for(&self, task: u32, position: ErrandPosition) -> Option<Range<i64>> {
        let range = self.range_of(task).filter(|_| self.number >= position.batch)?;
        let start = if self.number == position.batch { position.offset } else { range.start };
        Some(start..range.end).filter(|left| !left.is_empty())
    }

    /// Whether it lies behind `earlier` in every partition. Otherwise it may have been trimmed with that.
    pub(super) fn follows(&self, earlier: &Self) -> bool {
        let is_behind = |(task, own): &(u32, Range<i64>)| {
            earlier.range_of(*task).is_none_or(|it| it.end <= own.start)
        };
        self.topic_id != earlier.topic_id || self.ranges.iter().all(is_behind)
    }
}
