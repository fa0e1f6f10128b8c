//! How a worker follows its group and the assignment: taking tasks, giving them up, and keeping its lease.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use weir_kafka::GroupEvent;

use super::Worker;
use super::lifecycle::{Phase, ProducerState};
use crate::error::RuntimeError;
use crate::roster::Seat;

impl Worker {
    pub(super) fn follow_group(&mut self, now: Instant) -> Result<(), RuntimeError> {
        while let Some(event) = self.group.poll()? {
            match event {
                GroupEvent::Renewed { accepted } => self.renewal.answered(accepted, now),
                GroupEvent::Joined { member, generation, leads } => {
                    self.leadership.set(self.handle.index, leads.then(|| self.group.census()));
                    if member != self.seat.member {
                        // It was out of the group, so others may have run any task meanwhile.
                        self.evict(now);
                        self.seat = Seat { member, generation, followed: 0 };
                    }
                }
            }
        }
        Ok(())
    }

    /// Stops answering queries at once. The tasks are dropped when no commit is under way.
    fn evict(&mut self, now: Instant) {
        if !self.is_evicted && !self.slots.is_empty() {
            tracing::warn!("the group evicted this worker; joining again");
        }
        self.renewal.forfeit(now);
        self.phase.enter(Phase::Joining);
        self.is_evicted = true;
        self.followed = 0;
    }

    /// Takes the tasks that the assignment gives this worker, and hands the others over.
    pub(super) fn follow_assignment(&mut self, now: Instant) {
        let assignment = self.roster.assignment();
        let settings = Arc::clone(&self.context.settings);
        let instance = &*settings.instance;
        let given = assignment.tasks_of(instance, &self.seat.member);
        if given.is_none() && assignment.begun_in.is_none() && !self.slots.is_empty() {
            self.evict(now);
        }
        if self.is_evicted && !self.is_committing() {
            self.slots.clear();
            self.is_evicted = false;
        }
        if self.is_evicted || self.seat.member.is_empty() || self.followed == assignment.revision {
            return;
        }
        let tasks = given.into_iter().flatten().copied();
        let wanted: BTreeSet<_> =
            tasks.clone().filter(|&task| assignment.released_in(task).is_none()).collect();
        let released: BTreeMap<_, _> =
            tasks.filter_map(|task| Some((task, assignment.released_in(task)?))).collect();
        self.slots.hand_over(|task| !wanted.contains(&task));
        if self.phase != Phase::Stopping {
            // It may have been given tasks of a layout that it has yet to rejoin for.
            wanted.range(..settings.tasks).for_each(|&task| self.slots.add(task));
        }
        if given.is_some() && assignment.moves_to(instance).next().is_none() {
            self.phase.enter(Phase::Settled);
        }
        // A task that is still closing must not hold up those that were released before it.
        let closing = self.slots.numbers().filter(|task| !wanted.contains(task));
        let closing = closing.map(|task| released.get(&task).map_or(0, |revision| revision - 1));
        self.followed = closing.min().unwrap_or(assignment.revision);
        // Each announcement is read by all, so it says this only when the leader waits for it.
        let news = self.seat.followed + 1..=self.followed;
        if released.values().chain(&assignment.begun_in).any(|revision| news.contains(revision)) {
            self.seat.followed = self.followed;
        }
    }

    /// Tells the leader who this worker is in the group, and which tasks it has closed.
    pub(super) fn announce_seat(&mut self) {
        // A task that it was given before it can commit would stand still.
        let is_premature = self.announced.member.is_empty()
            && matches!(self.producer, ProducerState::Connecting { .. });
        if self.announced != self.seat && !self.is_evicted && !is_premature {
            self.announced = self.seat.clone();
            self.roster.update(|own| _ = own.seats.insert(self.handle.index, self.seat.clone()));
        }
    }

    pub(super) fn renew_lease(&mut self, now: Instant) {
        if !self.seat.member.is_empty() && self.renewal.due().is_some_and(|due| due <= now) {
            self.renewal.asked(now);
            self.group.renew(&self.seat.member);
        }
    }
}
