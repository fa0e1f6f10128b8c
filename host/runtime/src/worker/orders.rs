//! How a worker follows the deployment log: it drains, switches and pauses its tasks.

use std::sync::Arc;

use super::Worker;
use crate::deployment::current::{Orders, SwitchProgress};
use crate::error::RuntimeError;
use crate::sys;

impl Worker {
    /// Switches the worker and its tasks to the current deployment, and starts or ends their
    /// drains. Only tasks of the worker's own deployment may step, since it has no other guest.
    pub(super) fn follow_orders(&mut self) -> Result<(), RuntimeError> {
        let Orders { deployment, draining } = self.current.orders();
        let started = sys::now();
        let mut spent: Vec<Box<dyn Send>> = Vec::new();
        if !Arc::ptr_eq(&deployment, &self.deployment) {
            self.must_switch = self.slots.active().any(|(_, task)| task.has_uncommitted());
            if self.must_switch {
                return Ok(());
            }
            spent.push(Box::new(std::mem::replace(&mut self.guest, deployment.take_guest()?)));
            spent.push(Box::new(std::mem::replace(&mut self.deployment, Arc::clone(&deployment))));
            self.slots.unblock();
        }
        let mut switched = Vec::new();
        let mut stuck = Vec::new();
        for (number, task) in self.slots.active() {
            if task.lifecycle.is_leaving() || task.lifecycle.has_left() {
                continue;
            }
            if !Arc::ptr_eq(task.deployment(), &deployment) {
                if !task.can_switch_to(&deployment) || task.has_uncommitted() {
                    stuck.push(number);
                    continue;
                }
                match task.switch_to(&deployment, &self.handle) {
                    Ok(leftovers) => spent.push(Box::new(leftovers)),
                    Err(error) => self.broken.push((number, error)),
                }
                switched.push(number);
            }
            task.drain_for(draining.as_ref());
        }
        if !spent.is_empty() {
            self.background.dispose(spent)?;
        }
        let number = deployment.number;
        if !switched.is_empty() {
            // Queries and `weir deploy` learn of the switch from its commit.
            self.commit_due = started;
            let pause_us = (sys::now() - started).as_micros();
            tracing::info!(deployment = number, tasks = ?switched, pause_us, "switched");
        }
        if !stuck.is_empty() && !self.is_committing() {
            tracing::info!(deployment = number, tasks = ?stuck, "opening again, in order to switch");
            self.slots.reopen(|task| stuck.contains(&task));
        }
        Ok(())
    }

    pub(super) fn follow_controls(&mut self) {
        self.controls = self.current.controls();
        self.slots.active().for_each(|(_, task)| task.follow_controls(&self.controls));
    }

    pub(super) fn report_progress(&mut self) {
        let is_settling = self.controls.is_paused
            && (self.is_committing() || self.slots.active().any(|(_, it)| it.has_uncommitted()));
        let interventions =
            if is_settling { self.progress.interventions } else { self.controls.revision };
        let mut now = SwitchProgress { interventions, ..SwitchProgress::default() };
        let mut note = |task, under: u64, has_halted: bool| {
            now.oldest = Some(now.oldest.map_or(under, |oldest| oldest.min(under)));
            now.halted.extend(has_halted.then_some(task));
        };
        for (number, task) in self.slots.active() {
            note(number, task.committed_under(), task.lifecycle.is_halted());
        }
        self.slots.blocked().for_each(|(number, under)| note(number, under, true));
        if now != self.progress {
            self.current.report(self.handle.index, now.clone());
            self.progress = now;
        }
    }
}
