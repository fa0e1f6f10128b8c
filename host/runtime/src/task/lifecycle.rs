//! Where an open task stands between its opening and its end, and whether it may take a step.
//!
//! ```text
//! Running <-> Halted          either -> Leaving -> Left
//! ```
//!
//! In any phase, a task may also be on its way to opening again.

use crate::telemetry::status::TaskPhase;

/// Whether an open task runs.
#[derive(Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Running,
    /// It has stopped before a record that it cannot take. It still answers queries.
    Halted { report: String, is_logged: bool },
    /// Its next commit is its last.
    Leaving,
    /// Its last commit is under way.
    Left,
}

/// When a task is to be dropped and opened again.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Reopening {
    #[default]
    No,
    AfterNextCommit,
    AfterThisCommit,
    Now,
}

/// Why a task takes no step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standstill {
    /// It has halted, is leaving, is about to open again, or has no orders yet.
    Stopped,
    /// A global table has stopped following its topic.
    GlobalTable,
    /// It is writing a changelog again.
    Refill,
    /// The application is paused.
    Paused,
    /// It does not know where a key's state lies.
    KeyPlacement,
}

/// The state machine of an open task.
#[derive(Default)]
pub struct Lifecycle {
    phase: Phase,
    reopening: Reopening,
    /// A task may open in the middle of a drain, so it takes no step before it is told of that.
    pub(super) has_orders: bool,
    /// Whether `weir pause` is in force.
    pub(super) is_paused: bool,
    /// Whether it waits for a global table that has halted.
    pub(super) awaits_global: bool,
    /// The version of the deployment's placement under which it stopped before a key.
    pub(super) held_at: Option<u64>,
}

impl Lifecycle {
    /// Returns the first reason why the task takes no step, if there is one.
    pub(super) fn standstill(&self, is_refilling: bool) -> Option<Standstill> {
        let reasons = [
            (!self.is_running() || !self.has_orders || self.is_reopening(), Standstill::Stopped),
            (self.awaits_global, Standstill::GlobalTable),
            (is_refilling, Standstill::Refill),
            (self.is_paused, Standstill::Paused),
            (self.held_at.is_some(), Standstill::KeyPlacement),
        ];
        reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
    }

    /// Returns the phase as the status shows it, with the report of a halt.
    pub fn status(&self) -> (TaskPhase, Option<&str>) {
        match &self.phase {
            Phase::Running if self.is_paused => (TaskPhase::Paused, None),
            Phase::Running => (TaskPhase::Running, None),
            Phase::Halted { report, .. } => (TaskPhase::Halted, Some(report)),
            Phase::Leaving | Phase::Left => (TaskPhase::HandingOver, None),
        }
    }

    pub fn is_running(&self) -> bool {
        self.phase == Phase::Running
    }

    pub fn is_halted(&self) -> bool {
        matches!(self.phase, Phase::Halted { .. })
    }

    /// Whether it waits to make its last commit.
    pub fn is_leaving(&self) -> bool {
        self.phase == Phase::Leaving
    }

    /// Whether its last commit has been prepared.
    pub fn has_left(&self) -> bool {
        self.phase == Phase::Left
    }

    pub fn is_reopening(&self) -> bool {
        self.reopening != Reopening::No
    }

    /// Whether it is to be dropped and opened again, as soon as no commit is under way.
    pub fn must_reopen(&self) -> bool {
        self.reopening == Reopening::Now
    }

    pub(super) fn halt(&mut self, report: String, is_logged: bool) {
        self.phase = Phase::Halted { report, is_logged };
    }

    /// Returns the report of a halt, the first time that it is asked.
    pub fn take_unlogged_halt(&mut self) -> Option<&str> {
        let Phase::Halted { report, is_logged } = &mut self.phase else { return None };
        (!std::mem::replace(is_logged, true)).then_some(report)
    }

    /// Ends a halt, if there is one.
    pub(super) fn resume(&mut self) {
        if self.is_halted() {
            self.phase = Phase::Running;
        }
    }

    /// Starts to hand the task over.
    pub fn leave(&mut self) {
        if !self.has_left() {
            self.phase = Phase::Leaving;
        }
    }

    pub(super) fn reopen_now(&mut self) {
        self.reopening = Reopening::Now;
    }

    pub(super) fn reopen_after_commit(&mut self) {
        if !self.is_reopening() {
            self.reopening = Reopening::AfterNextCommit;
        }
    }

    pub(super) fn commit_prepared(&mut self) {
        if self.is_leaving() {
            self.phase = Phase::Left;
        }
        if self.reopening == Reopening::AfterNextCommit {
            self.reopening = Reopening::AfterThisCommit;
        }
    }

    pub(super) fn commit_ended(&mut self) {
        if self.reopening == Reopening::AfterThisCommit {
            self.reopening = Reopening::Now;
        }
    }
}
