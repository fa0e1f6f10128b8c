//! How an open task halts, pauses and goes on.

use super::ActiveTask;
use super::input::TaskInput;
use crate::deployment_log::intervention::{Controls, FailedRecord};

impl ActiveTask {
    /// Pauses or resumes the task, and ends its halt if more records are skipped.
    pub fn follow_controls(&mut self, controls: &Controls) {
        if std::mem::replace(&mut self.lifecycle.is_paused, controls.is_paused) {
            self.restless |= !controls.is_paused;
        }
        self.look_for_errands(controls);
        let attempt = (self.deployment.number, controls.skips.len());
        let before = std::mem::replace(&mut self.attempt, attempt);
        if before != attempt {
            self.task.skip(self.deployment.positions_of(&controls.skips));
            self.task
                .sign_letters(self.deployment.plan.topic_id(&self.deployment.plan.task_records));
            let has_just_opened = before.0 == 0;
            let is_skipped =
                self.metadata.halted_at.as_ref().is_some_and(|it| controls.skips.contains(it));
            if is_skipped || !has_just_opened {
                self.end_halt();
            }
        }
    }

    pub(super) fn halt(&mut self, report: String, record: Option<FailedRecord>) {
        self.lifecycle.halt(report, false);
        self.has_failed = true;
        // `weir skip` and an instance that starts look for this in the task record.
        if !self.metadata.halted || self.metadata.halted_at != record {
            self.metadata.halted = true;
            self.metadata.halted_at = record;
            self.refresh_at = None;
        }
    }

    /// Ends a halt, since its cause may be out of the way now. If not, the task halts again.
    pub(super) fn resume(&mut self) {
        self.lifecycle.resume();
        self.has_failed = false;
        self.restless = true;
    }

    /// Takes an earlier halt out of the task record, if nothing is left that could fail again.
    pub(super) fn end_halt_if_drained(&mut self) {
        let is_drained = |input: &TaskInput| {
            input.end().is_some_and(|end| self.offsets.get(&input.partition.topic) == Some(&end))
        };
        if self.metadata.halted && self.inputs.iter().all(is_drained) {
            self.end_halt();
        }
    }

    /// Resumes, and has the task record say so.
    fn end_halt(&mut self) {
        if self.metadata.halted {
            self.metadata.clear_halt();
            self.refresh_at = None;
        }
        self.resume();
    }

    /// A record must not meet a global table that has stopped following its topic.
    pub(super) fn follow_global(&mut self) {
        if self.deployment.global_tables.is_empty() && !self.lifecycle.awaits_global {
            return;
        }
        let halt = self.deployment.global_halt.lock().clone();
        match halt {
            Some(halt) if self.lifecycle.is_running() => {
                // A later attempt has not failed: it only waits for the table to catch up.
                if halt.attempt == self.attempt {
                    self.halt(halt.report, halt.record);
                }
                self.lifecycle.awaits_global = true;
            }
            None if std::mem::take(&mut self.lifecycle.awaits_global) => self.end_halt(),
            _ => {}
        }
    }
}
