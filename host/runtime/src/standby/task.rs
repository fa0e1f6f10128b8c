//! One standby: it tops up a task's stores from their changelogs, round after round.
//!
//! A round is what a worker does when it opens the task. Each store has its own checkpoint, so a
//! promotion may come at any point of one, and the worker carries on from there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_engine::Progress;
use weir_engine::store::Write;

use super::ends::Ends;
use crate::error::RuntimeError;
use crate::query::Standby;
use crate::restore::Restore;
use crate::restore::read::OpenTransactions;
use crate::state::checkpoint::{self, Checkpoint, Checkpoints};
use crate::state::local::LocalState;
use crate::sys::{self, Mutex};

/// A standby whose round takes no longer than this is *warm*: a takeover is one more round.
const QUICK_ROUND: Duration = Duration::from_millis(250);
/// So is one that has made this many rounds, once they get no shorter.
const LEAST_SLOW_ROUNDS: u32 = 3;
/// How long after its next round was due a standby still counts as warm.
const COOLS_AFTER: Duration = Duration::from_secs(2);

/// The time until which a standby counts as warm.
pub type Warmth = Mutex<Option<Instant>>;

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
        warmth: &Warmth,
    ) -> Result<(), RuntimeError> {
        let &Restore { cancel, task, .. } = restore;
        let mut standby = Self { restore, local, ends, seen_until: None, dropped: BTreeMap::new() };
        standby.clear_discarded_stores()?;
        let began = sys::now();
        let mut rounds = 0;
        let mut last_took = Duration::MAX;
        loop {
            let started = sys::now();
            if standby.round()? {
                let now = sys::now();
                let took = now - started;
                rounds += 1;
                if rounds == 1 {
                    restore.restorer.telemetry.status.set_warming(task, false);
                    tracing::info!(task, ms = (now - began).as_millis(), "standing by");
                }
                let is_steady = rounds >= LEAST_SLOW_ROUNDS && took + took / 4 >= last_took;
                if took <= QUICK_ROUND || is_steady {
                    let until = now + ends.pause() + 2 * took + COOLS_AFTER;
                    *warmth.lock() = Some(until);
                }
                last_took = took;
            }
            cancel.sleep(ends.pause())?;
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

    /// Returns whether it has caught up with the last commit that it knows of.
    fn round(&mut self) -> Result<bool, RuntimeError> {
        let restore @ &Restore { restorer, task, .. } = self.restore;
        let Some((end, asked_at)) = self.ends.of(restorer, task) else { return Ok(false) };
        // Every commit writes a task record, and a marker after its other records.
        if self.seen_until == Some(end) {
            restorer
                .view
                .update_standby(task, |it| (it.lag, it.caught_up_at) = (Some(0), asked_at));
            return Ok(true);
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
            let Some(checkpoint) = restore.replay(target, self.local)? else { return Ok(false) };
            let mut checkpoints = Checkpoints::default();
            checkpoints.push(&target.spec.name, &checkpoint);
            checkpoints.write_with(Vec::new(), self.local.store(target.spec))?;
        }
        let lag = if self.seen_until.replace(end).is_some() { lag } else { 0 };
        self.serve(progress.clone(), lag, asked_at);
        self.drop_expired(&progress).map(|()| true)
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
