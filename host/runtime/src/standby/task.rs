//! One standby: it tops up a task's stores from their changelogs, round after round.
//!
//! A round is what a worker does when it opens the task. Each store has its own checkpoint, so a
//! promotion may come at any point of one, and the worker carries on from there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use weir_engine::Progress;
use weir_engine::store::Write;

use super::ends::{Ends, INTERVAL};
use crate::error::RuntimeError;
use crate::query::Standby;
use crate::restore::Restore;
use crate::restore::read::OpenTransactions;
use crate::state::checkpoint::{self, Checkpoint, Checkpoints};
use crate::state::local::LocalState;
use crate::sys;

/// Bounds the requests of an instance with very many standbys that are all busy.
const PAUSE_PER_TASK: Duration = Duration::from_millis(5);

/// The standby of one task.
pub struct StandbyTask<'a> {
    restore: &'a Restore<'a>,
    local: &'a LocalState,
    ends: &'a Ends,
    /// Where the task's records ended before the last whole round.
    seen_until: Option<i64>,
    /// The key before which all has been dropped, by store.
    dropped: BTreeMap<&'a str, [u8; 8]>,
}

impl<'a> StandbyTask<'a> {
    /// Runs until it is cancelled, or fails.
    pub fn run(
        restore: &'a Restore<'a>,
        local: &'a LocalState,
        ends: &'a Ends,
    ) -> Result<(), RuntimeError> {
        let &Restore { restorer, cancel, task, .. } = restore;
        let mut standby = Self { restore, local, ends, seen_until: None, dropped: BTreeMap::new() };
        standby.clear_discarded_stores()?;
        let started = sys::now();
        standby.round()?;
        while standby.seen_until.is_none() {
            cancel.sleep(INTERVAL)?;
            standby.round()?;
        }
        tracing::info!(task, ms = (sys::now() - started).as_millis(), "standing by");
        loop {
            cancel.sleep(INTERVAL.max(PAUSE_PER_TASK * restorer.settings.tasks))?;
            standby.round()?;
        }
    }

    fn clear_discarded_stores(&self) -> Result<(), RuntimeError> {
        let specs = &self.restore.deployment.topology().stores;
        for (in_memory, store) in [(false, &*self.local.disk), (true, &*self.local.memory)] {
            for name in Checkpoint::read_all(store)?.keys() {
                if !specs.iter().any(|spec| spec.name == *name && spec.in_memory == in_memory) {
                    self.restore.restorer.view.serve_standby(self.restore.task, None);
                    checkpoint::clear(store, name)?;
                }
            }
        }
        Ok(())
    }

    fn round(&mut self) -> Result<(), RuntimeError> {
        let restore @ &Restore { restorer, task, .. } = self.restore;
        let Some((end, asked_at)) = self.ends.of(restorer, task) else { return Ok(()) };
        // Every commit writes a task record, and a marker after its other records.
        if self.seen_until == Some(end) {
            restorer
                .view
                .update_standby(task, |it| (it.lag, it.caught_up_at) = (Some(0), asked_at));
            return Ok(());
        }
        // Read first, so that the stores end up with at least what it tells of.
        let record = restore.last_task_record(OpenTransactions::StopAtStuck)?;
        let (progress, metadata) = record.map(|it| (it.progress, it.metadata)).unwrap_or_default();
        let targets = restore.targets(|_| true, Some(&metadata))?;
        let mut lag = 0;
        for target in &targets {
            let checkpoint = Checkpoint::read(self.local.store(target.spec), &target.spec.name)?;
            lag += target.distance_from(checkpoint.as_ref()) as u64;
        }
        restorer.view.update_standby(task, |standby| standby.lag = Some(lag));

        for target in &targets {
            let Some(checkpoint) = restore.replay(target, self.local)? else { return Ok(()) };
            let mut checkpoints = Checkpoints::default();
            checkpoints.push(&target.spec.name, &checkpoint);
            checkpoints.write_with(Vec::new(), self.local.store(target.spec))?;
        }
        let lag = if self.seen_until.replace(end).is_some() { lag } else { 0 };
        self.serve(progress.clone(), lag, asked_at);
        self.drop_expired(&progress)
    }

    fn serve(&self, progress: Progress, lag: u64, caught_up_at: i64) {
        let &Restore { restorer, deployment, task, .. } = self.restore;
        let stores = self.local.stores(deployment);
        let deployment = Arc::clone(deployment);
        let lag = Some(lag);
        let standby = Standby { deployment, stores, progress, lag, caught_up_at };
        restorer.view.serve_standby(task, Some(standby));
    }

    /// Deletes the expired windows. They expire by ranges, of which a changelog says nothing.
    fn drop_expired(&mut self, progress: &Progress) -> Result<(), RuntimeError> {
        for spec in &self.restore.deployment.topology().stores {
            if let Some(end) = progress.expired_keys_end(&spec.name)
                && self.dropped.insert(&spec.name, end) != Some(end)
            {
                let expired = Write::DeleteRange { space: &spec.name, start: &[], end: &end };
                self.local.store(spec).write(&[expired])?;
            }
        }
        Ok(())
    }
}
