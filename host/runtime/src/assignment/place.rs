//! The function that decides where tasks and their standbys belong.

use std::collections::BTreeMap;

use super::balance::{Scales, Work};
use super::candidate::{Candidate, Freshness, Place, Presence};
use super::standbys;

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
