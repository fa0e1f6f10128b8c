//! Sums up how late the records were that a node turned away, and what would have kept them.

use std::collections::BTreeMap;

/// The least value of a node's setting, in milliseconds, that would have kept some records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    /// A `grace` of this length would have kept them.
    Grace(i64),
    /// A table's `history` of this length would have kept them.
    History(i64),
}

/// A summary of the records that one node dropped for being late.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Late {
    /// The number of late records.
    pub records: u64,
    /// The most by which a record was behind the node's time, in milliseconds.
    pub behind: i64,
    /// The setting that would have kept them. It is `None` if their windows were closed by another
    /// node, or under an earlier `grace`.
    pub remedy: Option<Remedy>,
}

/// The late records of each node that had any, by the node's name.
pub type LateByNode = BTreeMap<String, Late>;

impl Late {
    pub(crate) fn one(behind: i64, remedy: Option<Remedy>) -> Self {
        Self { records: 1, behind: behind.max(0), remedy }
    }
}

impl std::ops::AddAssign for Late {
    fn add_assign(&mut self, other: Self) {
        self.records += other.records;
        self.behind = self.behind.max(other.behind);
        self.remedy = self.remedy.max(other.remedy);
    }
}
