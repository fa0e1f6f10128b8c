//! Chooses each task's standbys: in other zones first, then where a copy is, and then evenly.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::candidate::{Candidate, Place, Presence};

/// How many standbys each instance has.
struct Tally<'a> {
    candidates: &'a [Candidate],
    counts: Vec<usize>,
    /// The same by owner and standby. One owner's are spread, so that no one inherits all of its tasks.
    pairs: BTreeMap<(usize, usize), usize>,
}

impl Tally<'_> {
    fn count(&mut self, owner: usize, standby: usize, change: isize) {
        for count in [&mut self.counts[standby], self.pairs.entry((owner, standby)).or_default()] {
            *count = count.saturating_add_signed(change);
        }
    }

    fn burden(&self, owner: usize, standby: usize) -> (usize, usize) {
        (self.pairs.get(&(owner, standby)).copied().unwrap_or(0), self.counts[standby])
    }

    /// Whether `standby` shares its zone with the owner, and with how many of the `others`.
    fn clashes(&self, standby: usize, owner: usize, others: &[usize]) -> (bool, usize) {
        let zone = &self.candidates[standby].zone;
        let shares = |other: usize| zone.is_some() && *zone == self.candidates[other].zone;
        (shares(owner), others.iter().filter(|&&other| shares(other)).count())
    }

    fn are_apart(&self, owner: usize, standbys: &[usize]) -> bool {
        (0..standbys.len())
            .all(|at| self.clashes(standbys[at], owner, &standbys[..at]) == (false, 0))
    }

    fn choose(&mut self, task: u32, owner: usize, place: &mut Place) {
        let before = std::mem::take(&mut place.standbys);
        before.iter().for_each(|&standby| self.count(owner, standby, -1));
        while place.standbys.len() < place.wanted_standbys {
            let is_able = |index: &usize| {
                (self.candidates[*index].is_available() || before.contains(index))
                    && *index != owner
                    && !place.standbys.contains(index)
            };
            let best = (0..self.candidates.len()).filter(is_able).min_by_key(|&index| {
                let has_copy = self.candidates[index].copies.contains_key(&task);
                (
                    self.clashes(index, owner, &place.standbys),
                    !before.contains(&index),
                    !has_copy,
                    self.burden(owner, index),
                )
            });
            let Some(best) = best else { break };
            place.standbys.push(best);
        }
        // An equal choice must not replace the standing one.
        let cost = |all: &[usize]| {
            let clashes = (0..all.len()).map(|at| self.clashes(all[at], owner, &all[..at]));
            (
                Reverse(all.len()),
                clashes.fold((0, 0), |sum, it| (sum.0 + usize::from(it.0), sum.1 + it.1)),
            )
        };
        if before.len() <= place.wanted_standbys && cost(&before) <= cost(&place.standbys) {
            place.standbys = before;
        }
        place.standbys.iter().for_each(|&standby| self.count(owner, standby, 1));
    }

    /// Moves those of a task's standbys whose instances have two more than another. Returns whether any moved.
    fn even_out(
        &mut self,
        owner: usize,
        standbys: &mut [usize],
        may_take: impl Fn(&Candidate) -> bool,
    ) -> bool {
        let mut has_moved = false;
        for at in 0..standbys.len() {
            let from = standbys[at];
            let others: Vec<_> = standbys.iter().copied().filter(|&it| it != from).collect();
            let is_better = |&to: &usize| {
                let candidate = &self.candidates[to];
                self.counts[to] + 1 < self.counts[from]
                    && self.candidates[from].is_available()
                    && candidate.is_available()
                    && to != owner
                    && !others.contains(&to)
                    && self.clashes(to, owner, &others) <= self.clashes(from, owner, &others)
                    && may_take(candidate)
            };
            let better = (0..self.candidates.len()).filter(is_better);
            if let Some(to) = better.min_by_key(|&to| (self.counts[to], self.burden(owner, to))) {
                self.count(owner, from, -1);
                self.count(owner, to, 1);
                standbys[at] = to;
                has_moved = true;
            }
        }
        has_moved
    }
}

/// Gives each task the standbys that it needs once its move is done.
pub fn place(candidates: &[Candidate], places: &mut [Place]) {
    let mut tally = Tally { candidates, counts: vec![0; candidates.len()], pairs: BTreeMap::new() };
    let mut owned = Vec::new();
    for (task, place) in (0..).zip(places) {
        let target = place.target();
        place
            .standbys
            .retain(|&it| Some(it) != target && candidates[it].presence != Presence::Leaving);
        if let Some(owner) = target {
            place.standbys.iter().for_each(|&standby| tally.count(owner, standby, 1));
            owned.push((task, owner, place));
        }
    }
    for (task, owner, place) in &mut owned {
        if place.standbys.len() != place.wanted_standbys
            || !tally.are_apart(*owner, &place.standbys)
        {
            tally.choose(*task, *owner, place);
        }
    }
    for needs_copy in [true, false] {
        let mut even_out = |(task, owner, place): &mut (u32, usize, &mut Place)| {
            tally.even_out(*owner, &mut place.standbys, |it| {
                !needs_copy || it.copies.contains_key(task)
            })
        };
        while owned.iter_mut().map(&mut even_out).filter(|&has_moved| has_moved).count() > 0 {}
    }
}
