//! The tasks that a worker owns, each in one of three states.
//!
//! ```text
//! assigned -> Waiting -> Opening -> Active -> handed over
//!                ^----------+---------+        after a failed commit or a broken store
//! ```
//!
//! A task that cannot go on until a person acts is *blocked*. It waits, and opens again now and then.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use weir_engine::store::StoreError;

use super::background::{Background, StoreOrigin};
use crate::error::RuntimeError;
use crate::state::damage::require_damage;
use crate::sys::CancelToken;
use crate::task::ActiveTask;
use crate::telemetry::status::TaskPhase;

/// A store that breaks again this soon after a restore has a cause that restoring does not cure.
const RELAPSE: Duration = Duration::from_secs(10 * 60);
const BLOCKED_RETRY: Duration = Duration::from_secs(5);
/// How many tasks open at once. Each has a thread, and what that allocates for the task's stores pins
/// about a megabyte of the thread's memory. A slow one, such as a large restore, does not count.
const MOST_OPENINGS: usize = 12;
const SLOW_OPENING: Duration = Duration::from_secs(1);

/// The state of one task that a worker owns.
enum Slot {
    Waiting(StoreOrigin),
    Opening(Opening),
    Active(Box<ActiveTask>),
}

/// An attempt to open a task. Dropping it cancels the attempt.
struct Opening {
    attempt: u64,
    since: Instant,
    cancel: CancelToken,
}

impl Drop for Opening {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

/// Why a task is blocked, and when it tries again.
struct Block {
    report: String,
    retry_at: Instant,
    deployment: u64,
}

/// The tasks that one worker owns.
#[derive(Default)]
pub struct Slots {
    slots: BTreeMap<u32, Slot>,
    attempts: u64,
    discarded: BTreeMap<u32, Instant>,
    /// The tasks whose broken stores are still there, even if the tasks have been away since.
    to_discard: BTreeSet<u32>,
    /// The tasks that were blocked, until they are next active.
    blocked: BTreeMap<u32, Block>,
}

impl Slots {
    pub fn add(&mut self, task: u32) {
        self.slots.entry(task).or_insert(Slot::Waiting(StoreOrigin::Disk));
    }

    pub fn numbers(&self) -> impl Iterator<Item = u32> {
        self.slots.keys().copied()
    }

    fn contains(&self, task: u32) -> bool {
        self.slots.contains_key(&task)
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Whether each task is active, or has said why it cannot be.
    pub fn are_settled(&self) -> bool {
        let is_settled =
            |(task, slot)| matches!(slot, &Slot::Active(_)) || self.blocked.contains_key(task);
        self.slots.iter().all(is_settled)
    }

    /// Lists each task's phase, with its error if it has halted.
    pub fn phases(&self) -> impl Iterator<Item = (u32, TaskPhase, Option<&str>)> + Clone {
        self.slots.iter().map(|(&number, slot)| match slot {
            _ if let Some(block) = self.blocked.get(&number) => {
                (number, TaskPhase::Halted, Some(&*block.report))
            }
            Slot::Waiting(_) => (number, TaskPhase::Waiting, None),
            Slot::Opening(_) => (number, TaskPhase::Restoring, None),
            Slot::Active(task) => {
                let (phase, report) = task.lifecycle.status();
                (number, phase, report)
            }
        })
    }

    pub fn active(&mut self) -> impl Iterator<Item = (u32, &mut ActiveTask)> {
        self.slots.iter_mut().filter_map(|(&number, slot)| match slot {
            Slot::Active(task) => Some((number, &mut **task)),
            _ => None,
        })
    }

    pub fn pending_bytes(&mut self) -> usize {
        self.active().map(|(_, task)| task.pending_bytes()).sum()
    }

    pub fn open_waiting(
        &mut self,
        background: &mut Background,
        now: Instant,
    ) -> Result<(), RuntimeError> {
        let is_due = |task: &u32| self.blocked.get(task).is_none_or(|block| block.retry_at <= now);
        let is_young =
            |slot: &&Slot| matches!(slot, Slot::Opening(it) if now - it.since < SLOW_OPENING);
        let room = MOST_OPENINGS.saturating_sub(self.slots.values().filter(is_young).count());
        let waiting = self
            .slots
            .iter_mut()
            .filter(|(task, slot)| matches!(slot, Slot::Waiting(_)) && is_due(task));
        for (&task, slot) in waiting.take(room) {
            let Slot::Waiting(origin) = slot else { continue };
            let origin = std::mem::replace(origin, StoreOrigin::Disk);
            let origin =
                if self.to_discard.contains(&task) { StoreOrigin::Nothing } else { origin };
            self.attempts += 1;
            let cancel = background.open(task, self.attempts, origin)?;
            *slot = Slot::Opening(Opening { attempt: self.attempts, since: now, cancel });
        }
        Ok(())
    }

    /// Whether this attempt to open the task still counts. It does not once the task was released,
    /// or has started to open afresh.
    pub fn awaits(&self, task: u32, attempt: u64) -> bool {
        matches!(self.slots.get(&task), Some(Slot::Opening(opening)) if opening.attempt == attempt)
    }

    pub fn activate(&mut self, number: u32, task: ActiveTask) {
        self.to_discard.remove(&number);
        self.blocked.remove(&number);
        self.slots.insert(number, Slot::Active(Box::new(task)));
    }

    /// Starts to hand over the chosen tasks. Those that are not open have nothing to commit.
    pub fn hand_over(&mut self, chosen: impl Fn(u32) -> bool) {
        self.slots.retain(|&number, slot| match slot {
            _ if !chosen(number) => true,
            Slot::Active(task) => {
                task.lifecycle.leave();
                true
            }
            _ => false,
        });
        self.blocked.retain(|task, _| self.slots.contains_key(task));
    }

    /// Drops the tasks that wait to make a last commit. Their next owners will process again what
    /// they have not committed.
    pub fn abandon_leaving(&mut self) {
        self.slots
            .retain(|_, slot| !matches!(slot, Slot::Active(task) if task.lifecycle.is_leaving()));
    }

    pub fn committed(&mut self, number: u32) {
        if let Some(Slot::Active(task)) = self.slots.get_mut(&number) {
            task.committed();
            if task.lifecycle.has_left() {
                self.slots.remove(&number);
                tracing::info!(task = number, "handed over");
            }
        }
    }

    /// Drops what the chosen tasks have not committed, and has them open again.
    pub fn reopen(&mut self, chosen: impl Fn(u32) -> bool) {
        for (number, slot) in
            self.slots.extract_if(.., |&number, _| chosen(number)).collect::<Vec<_>>()
        {
            let origin = match slot {
                Slot::Active(task) => StoreOrigin::Kept(task.into_local()),
                Slot::Opening(_) => StoreOrigin::Disk,
                Slot::Waiting(origin) => origin,
            };
            self.slots.insert(number, Slot::Waiting(origin));
        }
    }

    pub fn reopen_lost(&mut self) {
        let lost = self.active().filter(|(_, task)| task.lifecycle.must_reopen());
        let lost: Vec<u32> = lost.map(|(number, _)| number).collect();
        if !lost.is_empty() {
            self.reopen(|task| lost.contains(&task));
        }
    }

    /// Drops what the task has not committed. `report` holds no resolved setting.
    pub fn block(&mut self, task: u32, report: String, deployment: u64, now: Instant) {
        if !self.contains(task) {
            return;
        }
        if self.blocked.get(&task).is_none_or(|block| block.report != report) {
            tracing::error!(task, "halted: {report}");
        }
        self.reopen(|it| it == task);
        self.blocked.insert(task, Block { report, retry_at: now + BLOCKED_RETRY, deployment });
    }

    /// Lists the blocked tasks, each with the deployment under which it was blocked.
    pub fn blocked(&self) -> impl Iterator<Item = (u32, u64)> {
        self.blocked.iter().map(|(&task, block)| (task, block.deployment))
    }

    /// Has the blocked tasks try again at once.
    pub fn unblock(&mut self) {
        self.blocked.clear();
    }

    /// Has the task restore from nothing.
    pub fn discard(
        &mut self,
        task: u32,
        error: &StoreError,
        now: Instant,
    ) -> Result<(), RuntimeError> {
        require_damage(error)?;
        if self.discarded.insert(task, now).is_some_and(|last| now - last < RELAPSE) {
            let message =
                format!("the state of task {task} failed again after it was discarded: {error}");
            return Err(RuntimeError::Fatal(message));
        }
        tracing::warn!(task, "discarding local state: {error}");
        self.to_discard.insert(task);
        if let Some(slot) = self.slots.get_mut(&task) {
            *slot = Slot::Waiting(StoreOrigin::Nothing);
        }
        Ok(())
    }

    pub fn clear(&mut self) {
        self.slots.clear();
        self.blocked.clear();
    }
}
