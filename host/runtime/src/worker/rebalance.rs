//! How a worker follows its group: taking tasks, giving them up, and keeping its lease.

use std::time::{Duration, Instant};

use weir_kafka::GroupEvent;

use super::Worker;
use super::lifecycle::{Phase, Rebalance};
use crate::error::RuntimeError;

/// A revoked token finds its next owner in a second round, and librdkafka lets a member join at
/// most one round a second. The task might as well run until that round can start.
const ROUND_SPACING: Duration = Duration::from_secs(1);

impl Worker {
    pub(super) fn follow_group(&mut self, now: Instant) -> Result<(), RuntimeError> {
        loop {
            if let Some(rebalance) = self.rebalance.take() {
                if self.try_rebalance(&rebalance, now) {
                    self.group.acknowledge()?;
                } else {
                    self.rebalance = Some(rebalance);
                }
            }
            match self.group.poll()? {
                Some(GroupEvent::Renewed { accepted }) => self.renewal.answered(accepted, now),
                Some(event) => {
                    let is_revoked = matches!(event, GroupEvent::Revoked(_));
                    let hand_over_at = is_revoked.then(|| now + ROUND_SPACING);
                    self.rebalance = Some(Rebalance { event, hand_over_at });
                }
                None => return Ok(()),
            }
        }
    }

    /// Returns whether the group may go on. Until then it is called again at each tick.
    fn try_rebalance(&mut self, rebalance: &Rebalance, now: Instant) -> bool {
        match &rebalance.event {
            GroupEvent::Assigned { tokens, member } => {
                if *member != self.member {
                    // Out of the group for a while, so others may have run any task meanwhile.
                    if !self.forfeit(now) {
                        return false;
                    }
                    self.slots.reopen(|_| true);
                    self.member.clone_from(member);
                }
                self.tokens.extend(tokens);
                let tasks = self.context.settings.tasks;
                tokens.iter().filter(|&&task| task < tasks).for_each(|&task| self.slots.add(task));
                self.phase.assigned();
            }
            GroupEvent::Revoked(tokens) => {
                self.phase.enter(Phase::REVOKED);
                let runs_one = self.slots.active().any(|(task, _)| tokens.contains(&task));
                let is_early = rebalance.hand_over_at.is_some_and(|at| now < at);
                if runs_one && is_early && self.phase != Phase::Stopping {
                    return false;
                }
                self.slots.hand_over(|task| tokens.contains(&task));
                if tokens.iter().any(|&task| self.slots.contains(task)) {
                    return false;
                }
                self.tokens.retain(|token| !tokens.contains(token));
            }
            GroupEvent::Lost => {
                if !self.forfeit(now) {
                    return false;
                }
                tracing::warn!(tasks = ?self.tokens, "the group evicted this worker; joining again");
                self.slots.clear();
                self.tokens.clear();
                self.phase.enter(Phase::NEW);
            }
            GroupEvent::Renewed { .. } => {}
        }
        true
    }

    /// Stops answering queries at once. Returns whether the tasks can be dropped yet.
    fn forfeit(&mut self, now: Instant) -> bool {
        self.renewal.forfeit(now);
        !self.is_committing()
    }

    pub(super) fn renew_lease(&mut self, now: Instant) {
        if !self.member.is_empty() && self.renewal.due().is_some_and(|due| due <= now) {
            self.renewal.asked(now);
            self.group.renew(&self.member);
        }
    }
}
