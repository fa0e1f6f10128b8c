//! How a worker follows its group and the assignment: taking tasks, giving them up, and keeping its lease.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use weir_kafka::GroupEvent;

use super::Worker;
use super::lifecycle::Phase;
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
        let (released, wanted): (BTreeSet<_>, BTreeSet<_>) =
            tasks.partition(|&task| assignment.releases(task));
        self.slots.hand_over(|task| !wanted.contains(&task));
        if self.phase != Phase::Stopping {
            // It may have been given tasks of a layout that it has yet to rejoin for.
            wanted.range(..settings.tasks).for_each(|&task| self.slots.add(task));
        }
        if given.is_some() && assignment.moves_to(instance).next().is_none() {
            self.phase.enter(Phase::Settled);
        }
        if self.slots.numbers().all(|task| wanted.contains(&task)) {
            self.followed = assignment.revision;
            // Each announcement is read by all, so it says this only when the leader waits for it.
            if !released.is_empty() || assignment.begun_in.is_some() {
                self.seat.followed = assignment.revision;
            }
        }
    }

    /// Tells the leader who this worker is in the group, and which tasks it has closed.
    pub(super) fn announce_seat(&mut self) {
        if self.announced != self.seat && !self.is_evicted {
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
