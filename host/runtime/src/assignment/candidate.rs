//! What placement knows of instances, and what it decides for each task.

use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Standbys whose lags differ by less than this are equally quick to take over.
const SAME_LAG: u64 = 10_000;

/// An instance, as far as placement cares.
#[derive(Clone, Debug, Default)]
pub struct Candidate {
    pub presence: Presence,
    pub workers: usize,
    pub zone: Option<String>,
    /// The tasks of which it has any state.
    pub copies: BTreeMap<u32, Freshness>,
}

/// Whether an instance can take tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Presence {
    Available,
    /// It runs its tasks until others can.
    Leaving,
    /// It is in the group and does not answer, as in a restart. What it has stays, and it gets no more.
    #[default]
    Absent,
}

/// How far a copy of a task's state has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freshness {
    /// It is on disk, and of unknown age.
    Stale,
    /// It follows the changelogs, and was this many records behind.
    Following(Reverse<u64>),
}

/// Where one task is. Instances go by their index among the candidates.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub owner: Option<usize>,
    /// The instance that warms up to take it.
    pub next: Option<usize>,
    pub standbys: Vec<usize>,
    /// The instance that had it, if that has just lost its place in the group and got another.
    pub former: Option<usize>,
    /// How many standbys it should have.
    pub wanted_standbys: usize,
}

impl Candidate {
    pub fn is_available(&self) -> bool {
        self.presence == Presence::Available
    }

    pub fn freshness(&self, task: u32) -> Option<Freshness> {
        self.copies.get(&task).map(|&copy| match copy {
            Freshness::Following(Reverse(lag)) => Freshness::Following(Reverse(lag / SAME_LAG)),
            Freshness::Stale => copy,
        })
    }
}

impl Place {
    /// The instance that will run the task once its move is done.
    pub fn target(&self) -> Option<usize> {
        self.next.or(self.owner)
    }
}
