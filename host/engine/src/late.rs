//! How late the records were that a node turned away, and what would have kept them.

use std::collections::BTreeMap;

/// The least value of a node's setting, in milliseconds, that would have kept some records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    Grace(i64),
    History(i64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Late {
    pub records: u64,
    /// The most by which one was behind the node's time, in milliseconds.
    pub behind: i64,
    /// `None` if their windows were closed by another node, or under an earlier `grace`.
    pub remedy: Option<Remedy>,
}

/// By node name.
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
