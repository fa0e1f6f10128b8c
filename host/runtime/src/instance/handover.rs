//! Decides how long an instance that is told to stop goes on running its tasks.

use std::time::{Duration, Instant};

use crate::roster::Roster;

/// The wait of a stopping instance for others to warm up and take its tasks.
pub struct Handover {
    pub began: Instant,
    pub timeout: Duration,
    /// A leader that has planned no move in this time is not there, or cannot be reached.
    pub patience: Duration,
}

impl Handover {
    /// Whether stopping now is as good as waiting.
    pub fn is_over(&self, roster: &Roster, now: Instant) -> bool {
        let assignment = roster.assignment();
        let tasks = roster.own_tasks();
        let members = roster.members();
        let mut heirs = members
            .iter()
            .filter(|it| !it.stopping && assignment.instances.contains_key(&it.instance));
        if tasks.is_empty() || heirs.next().is_none() || self.timeout.is_zero() {
            return true;
        }
        let is_moving = tasks.iter().any(|task| assignment.moves.contains_key(task));
        let is_over = now - self.began
            >= if is_moving { self.timeout } else { self.timeout.min(self.patience) };
        if is_over {
            tracing::warn!(
                ?tasks,
                "stopping before another instance is warm; `--handover-timeout` sets the wait"
            );
        }
        is_over
    }
}
