//! Counts what each node has done with its records, and how each store's cache has fared.

use std::collections::BTreeMap;

use crate::late::Late;

/// Why a record went no further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DropReason {
    /// It came after its window had closed, or from before a table's `history`.
    Late,
    /// It had no key, and the node needs one.
    NullKey,
    /// It had no value, and the node needs one.
    NullValue,
    /// A `branch` chose no port for it.
    NoPort,
    /// An inner join found no row for it in the table.
    JoinMiss,
    /// A `filter` rejected it.
    Filtered,
    /// It was an update of a table that a newer one had superseded.
    Outdated,
    /// It failed, and `on_error` skipped it or made it a dead letter.
    Error,
}

impl DropReason {
    const ALL: [Self; 8] = [
        Self::Late,
        Self::NullKey,
        Self::NullValue,
        Self::NoPort,
        Self::JoinMiss,
        Self::Filtered,
        Self::Outdated,
        Self::Error,
    ];

    /// Returns the reason's name in metrics and summaries, such as `null_key`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Late => "late",
            Self::NullKey => "null_key",
            Self::NullValue => "null_value",
            Self::NoPort => "no_port",
            Self::JoinMiss => "join_miss",
            Self::Filtered => "filtered",
            Self::Outdated => "outdated",
            Self::Error => "error",
        }
    }
}

/// How many records one node has emitted and dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// The number of records that the node emitted, on any port.
    pub records: u64,
    drops: [u64; DropReason::ALL.len()],
    /// The late records that [`crate::Task::take_late`] has yet to take. It is empty in
    /// [`Counters`].
    pub(crate) late: Late,
}

/// Each node's counts, by the node's name.
pub type Counters = BTreeMap<String, Counts>;

impl Counts {
    /// Returns how many records were dropped for `reason`.
    pub fn dropped(&self, reason: DropReason) -> u64 {
        self.drops[reason as usize]
    }

    /// Iterates over the reasons that have occurred, each with its count.
    pub fn drops(&self) -> impl Iterator<Item = (DropReason, u64)> {
        DropReason::ALL.into_iter().zip(self.drops).filter(|&(_, count)| count > 0)
    }

    /// Returns what has been counted since `earlier`, which must be an earlier reading of the same
    /// node.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        let drops = std::array::from_fn(|reason| self.drops[reason] - earlier.drops[reason]);
        Self { records: self.records - earlier.records, drops, late: Late::default() }
    }

    pub(crate) fn count_drops(&mut self, reason: DropReason, count: usize) {
        self.drops[reason as usize] += count as u64;
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.records += other.records;
        self.late += other.late;
        for (drops, more) in self.drops.iter_mut().zip(other.drops) {
            *drops += more;
        }
    }
}

/// How well one store's cache has served its lookups.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheCounts {
    /// The number of lookups that needed no read from the store.
    pub hits: u64,
    /// The number of keys that were read from the store.
    pub misses: u64,
}
