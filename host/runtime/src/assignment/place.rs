//! The function that decides where tasks and their standbys belong.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::balance::{Scales, Work};
use super::standbys;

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

/// Decides on the owner, the next owner and the standbys of each task in `places`.
///
/// A task without an owner gets one at once, where its state is freshest. Any other keeps its owner,
/// and at most gets a `next`. Nothing changes when this is applied to its own result.
pub fn place(candidates: &[Candidate], work: &Work, places: &mut [Place]) {
    let capacity = |it: &Candidate| if it.is_available() { it.workers.max(1) } else { 0 };
    let mut scales = Scales::new(work, candidates.iter().map(capacity).collect());
    let is_available = |&index: &usize| candidates[index].is_available();
    let mut targets = BTreeMap::new();
    let mut homeless = Vec::new();
    for (task, place) in (0..).zip(&mut *places) {
        let is_absent = |owner: usize| candidates[owner].presence == Presence::Absent;
        let next = place.next.take().filter(|_| place.owner.is_some());
        match next.filter(is_available).or(place.owner.filter(is_available)) {
            _ if place.owner.is_some_and(is_absent) => {}
            Some(target) => {
                scales.add(task, target);
                targets.insert(task, target);
            }
            None => homeless.push(task),
        }
    }
    // Those with state have less choice, so they choose first.
    homeless.sort_by_cached_key(|task| {
        !candidates.iter().any(|it| it.is_available() && it.copies.contains_key(task))
    });
    let mut is_free = vec![false; places.len()];
    for task in homeless {
        let place = &mut places[task as usize];
        let prefer = |index: usize| {
            let freshness = candidates[index].freshness(task);
            (freshness.is_some() && place.former == Some(index), freshness)
        };
        let Some(target) = scales.put(task, prefer) else { continue };
        if place.owner.is_none() {
            is_free[task as usize] = candidates[target].freshness(task).is_none();
            place.owner = Some(target);
        }
        targets.insert(task, target);
    }

    let mut easier = vec![Vec::new(); places.len()];
    for (index, candidate) in candidates.iter().enumerate() {
        for (&task, &copy) in candidate.copies.range(..work.tasks()) {
            easier[task as usize].push((index, if copy == Freshness::Stale { 1 } else { 2 }));
        }
    }
    // Best of all is not to move, so a move under way is the first to be given up.
    (0..)
        .zip(&*places)
        .for_each(|(task, it)| easier[task].extend(it.owner.map(|owner| (owner, 3))));
    scales.level(&mut targets, |task| easier[task as usize].iter().copied());
    for (task, target) in targets {
        let place = &mut places[task as usize];
        if is_free[task as usize] {
            place.owner = Some(target);
        }
        place.next = Some(target).filter(|_| place.owner != Some(target));
    }
    standbys::place(candidates, places);
}
