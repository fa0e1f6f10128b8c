//! Brings a store to the end of its changelog.

use std::time::{Duration, Instant};

use weir_engine::changelog;
use weir_engine::column::Column;
use weir_engine::record::Input;
use weir_engine::store::{Store, Write};
use weir_kafka::Partition;
use weir_pipeline::topology::StoreSpec;

use super::Restore;
use super::read::{OpenTransactions, Read};
use crate::error::RuntimeError;
use crate::state::checkpoint::{self, Checkpoint, Checkpoints, LogBounds};
use crate::state::local::LocalState;
use crate::state::permits::Purpose;
use crate::sys::{self, wall_ms};
use crate::task_record::{LOST, TaskMetadata};

/// A replay of this many offsets gets its own client and writes whole files, which then pay off.
const BULK_OFFSETS: i64 = 100_000;
/// A replay of this many offsets needs a permit, as any into an empty store does.
const TURN_OFFSETS: i64 = 10_000;
/// What a record takes in a batch besides its bytes, sorting included.
const RECORD_OVERHEAD: usize = 72;
const REPORT_INTERVAL: Duration = Duration::from_secs(5);
const COMPACTION_POLL: Duration = Duration::from_millis(20);

/// The changelog that a store is to catch up with, as it was at some time after `asked_at`.
pub struct RestoreTarget<'a> {
    pub spec: &'a StoreSpec,
    pub partition: Partition,
    pub log: LogBounds,
    /// Whether the changelog no longer reaches back to its floor.
    pub is_incomplete: bool,
    asked_at: i64,
}

impl RestoreTarget<'_> {
    /// The offsets between a store with that checkpoint and the end.
    pub fn distance_from(&self, checkpoint: Option<&Checkpoint>) -> i64 {
        let usable = checkpoint.filter(|it| it.flaw(&self.log, wall_ms()).is_none());
        self.log.offsets.end - usable.map_or(self.log.offsets.start, |it| it.offset)
    }
}

impl<'a> Restore<'a> {
    /// Finds a changelog's bounds. Given the `metadata` of a commit, they start at the changelog's
    /// floor.
    pub fn target<'s>(
        &self,
        spec: &'s StoreSpec,
        changelog: &str,
        metadata: Option<&TaskMetadata>,
    ) -> Result<RestoreTarget<'s>, RuntimeError> {
        let partition = Partition::new(changelog, self.task);
        let plan = &self.deployment.plan;
        let asked_at = wall_ms();
        let mut offsets = self.watermarks(&partition)?;
        let floor = match metadata {
            Some(metadata) if metadata.was_replaced(changelog, plan) => LOST,
            // 0.1.0 did not note how far it had trimmed.
            Some(metadata) if metadata.commit.is_some() || !spec.kind.is_trimmed() => {
                metadata.floor(changelog)
            }
            _ => offsets.start,
        };
        let is_incomplete = !(offsets.start..=offsets.end).contains(&floor);
        offsets.start = if is_incomplete { offsets.start } else { floor };
        let log = LogBounds {
            id: plan.log_id(changelog),
            offsets,
            stale_after_ms: plan.stale_after_ms(changelog),
        };
        Ok(RestoreTarget { spec, partition, log, is_incomplete, asked_at })
    }

    /// Returns a target for each of the task's stores that is `chosen`.
    pub fn targets(
        &self,
        chosen: fn(&StoreSpec) -> bool,
        metadata: Option<&TaskMetadata>,
    ) -> Result<Vec<RestoreTarget<'a>>, RuntimeError> {
        let specs = &self.deployment.topology().stores;
        let changelogs = self.deployment.changelogs(self.task).filter(|it| chosen(&specs[it.0]));
        changelogs
            .map(|(store, changelog)| self.target(&specs[store], changelog, metadata))
            .collect()
    }

    /// Brings a store up to `target`, and returns its checkpoint. Returns `None` if the changelog
    /// has meanwhile lost records that the store needs.
    pub fn replay(
        &self,
        target: &RestoreTarget<'_>,
        local: &LocalState,
    ) -> Result<Option<Checkpoint>, RuntimeError> {
        let store = local.store(target.spec);
        let end = target.log.offsets.end;
        let mut replay = Replay::new(self, target, self.usable_checkpoint(target, store)?);
        let behind = end - replay.from;
        let is_empty = replay.from == target.log.offsets.start;
        let most = if behind >= BULK_OFFSETS {
            replay.in_bulk(local)?
        } else if behind >= TURN_OFFSETS || (is_empty && behind > 0) {
            let _permit = self.restorer.pool.permits.small(self.purpose, self.task, self.cancel)?;
            replay.batch_by_batch(store, OpenTransactions::Stop)?
        } else {
            Read::Complete
        };
        if most == Read::OutOfRange {
            return Ok(None);
        }
        let read = replay.batch_by_batch(store, OpenTransactions::WaitFor)?;
        // A process that was frozen meanwhile may have slept through the life of a tombstone.
        let was_topped_up = replay.from > target.log.offsets.start && replay.from < end;
        let tombstone_ms = target.log.stale_after_ms.saturating_mul(2);
        if was_topped_up && replay.checkpoint.is_older_than(tombstone_ms, wall_ms()) {
            self.require_whole(target)?;
            self.clear(
                &target.spec.name,
                store,
                "topping it up took so long that it may have missed deletions",
            )?;
            return Ok(None);
        }
        Ok((read == Read::Complete && !replay.has_overslept()).then(|| replay.finish()))
    }

    fn usable_checkpoint(
        &self,
        target: &RestoreTarget<'_>,
        store: &dyn Store,
    ) -> Result<Checkpoint, RuntimeError> {
        let name = &*target.spec.name;
        let now_ms = wall_ms();
        let checkpoint = Checkpoint::read(store, name)?;
        if let Some(usable) = checkpoint.clone().filter(|it| it.flaw(&target.log, now_ms).is_none())
        {
            return Ok(usable);
        }
        self.require_whole(target)?;
        if let Some(checkpoint) = checkpoint
            && let Some(flaw) = checkpoint.flaw(&target.log, now_ms)
        {
            // All that it holds has expired, if the changelog was trimmed past it.
            let is_outrun =
                checkpoint.log == target.log.id && checkpoint.offset < target.log.offsets.start;
            if is_outrun && target.spec.kind.is_trimmed() {
                checkpoint::clear(store, name)?;
            } else {
                self.clear(name, store, flaw)?;
            }
        }
        Ok(Checkpoint::start_of(&target.log, now_ms))
    }

    /// Fails if the changelog has lost records, since only a whole one may fill a store from
    /// nothing.
    fn require_whole(&self, target: &RestoreTarget<'_>) -> Result<(), RuntimeError> {
        match target.is_incomplete {
            true => Err(self.beyond_salvage(target.spec, &target.partition.topic)),
            false => Ok(()),
        }
    }

    fn clear(&self, name: &str, store: &dyn Store, flaw: &str) -> Result<(), RuntimeError> {
        tracing::warn!(task = self.task, store = name, "discarding local state: {flaw}");
        self.restorer.view.serve_standby(self.task, None);
        Ok(checkpoint::clear(store, name)?)
    }
}

/// One store's replay of its changelog, while it is under way.
struct Replay<'a> {
    restore: &'a Restore<'a>,
    target: &'a RestoreTarget<'a>,
    /// The checkpoint that the store has once `keys` and `values` are written.
    checkpoint: Checkpoint,
    keys: Column,
    values: Column,
    from: i64,
    records: usize,
    started: Instant,
    reported: Instant,
    /// When the last records came, in epoch milliseconds.
    heard_at: i64,
    overslept: bool,
}

impl<'a> Replay<'a> {
    fn new(
        restore: &'a Restore<'a>,
        target: &'a RestoreTarget<'a>,
        checkpoint: Checkpoint,
    ) -> Self {
        let keys = Column::default();
        let values = Column::default();
        let from = checkpoint.offset;
        let now = sys::now();
        let started = now;
        let reported = now;
        Self {
            restore,
            target,
            checkpoint,
            keys,
            values,
            from,
            records: 0,
            started,
            reported,
            heard_at: target.asked_at,
            overslept: false,
        }
    }

    /// Whether the replay was frozen or cut off for so long that tombstones ahead of it may be
    /// gone. Only a single gap counts, or a long restore could never finish.
    fn has_overslept(&mut self) -> bool {
        let LogBounds { offsets, stale_after_ms, .. } = &self.target.log;
        let longest = self.restore.restorer.settings.failover_timeout.as_millis() as i64;
        let before = std::mem::replace(&mut self.heard_at, wall_ms());
        self.overslept |=
            self.from < offsets.end && self.heard_at - before > longest.max(*stale_after_ms);
        self.overslept
    }

    fn batch_by_batch(
        &mut self,
        store: &dyn Store,
        open: OpenTransactions,
    ) -> Result<Read, RuntimeError> {
        let restore = self.restore;
        let target = self.target;
        let rest = self.checkpoint.offset..target.log.offsets.end;
        restore.read(&target.partition, rest, open, |input, next| {
            self.push(&input, next)?;
            self.write(store)
        })
    }

    /// Stops at an open transaction, which must not hold up the restores that wait for a permit.
    fn in_bulk(&mut self, local: &LocalState) -> Result<Read, RuntimeError> {
        let &Restore { restorer, cancel, purpose, .. } = self.restore;
        let target = self.target;
        self.report();
        let permit = restorer.pool.permits.large(purpose, cancel)?;
        let fetcher = restorer.cluster.fetcher(permit.queue_bytes())?;
        let bulk = local.store(target.spec).bulk_loader()?;
        let store = bulk.as_deref().map_or(local.store(target.spec), |bulk| bulk as &dyn Store);

        let reader = Restore { fetcher: &*fetcher, ..*self.restore };
        let offsets = self.from..target.log.offsets.end;
        let read =
            reader.read(&target.partition, offsets, OpenTransactions::Stop, |input, next| {
                self.push(&input, next)?;
                let bytes = self.keys.data().len() + self.values.data().len();
                if bytes + RECORD_OVERHEAD * self.keys.len() < permit.batch_bytes() {
                    return Ok(());
                }
                while bulk.as_ref().is_some_and(|bulk| bulk.is_congested()) {
                    cancel.sleep(COMPACTION_POLL)?;
                }
                fetcher.serve();
                self.write(store)
            })?;
        self.write(store)?;
        (self.keys, self.values) = Default::default();
        Ok(read)
    }

    /// `next` is the offset that follows `input`.
    fn push(&mut self, input: &Input, next: i64) -> Result<(), RuntimeError> {
        if self.has_overslept() {
            return Ok(());
        }
        let records = input.records();
        let partition = &self.target.partition;
        for row in 0..records.len() {
            changelog::restore(records.get(row), &mut self.keys, &mut self.values).map_err(
                |error| {
                    RuntimeError::BlockTask(format!("cannot restore from {partition}: {error}"))
                },
            )?;
        }
        self.checkpoint.offset = next;
        self.records += records.len();
        self.report();
        Ok(())
    }

    fn write(&mut self, store: &dyn Store) -> Result<(), RuntimeError> {
        if self.keys.is_empty() {
            return Ok(());
        }
        let space = &*self.target.spec.name;
        let mut checkpoints = Checkpoints::default();
        checkpoints.push(space, &self.checkpoint);
        let put = Write::Put { space, keys: &self.keys, values: &self.values };
        checkpoints.write_with(vec![put], store)?;
        self.keys.clear();
        self.values.clear();
        Ok(())
    }

    fn report(&mut self) {
        let &Restore { restorer, task, .. } = self.restore;
        let from = self.from;
        let store = &self.target.spec.label;
        let to = self.target.log.offsets.end;
        let done = (self.checkpoint.offset.min(to) - from) as u64;
        let total = (to - from) as u64;
        restorer.telemetry.status.restoring(
            task,
            &format!("the changelog of `{store}`"),
            done,
            total,
        );
        if sys::now() - self.reported >= REPORT_INTERVAL {
            self.reported = sys::now();
            let records = self.records;
            let percent = done * 100 / total.max(1);
            tracing::info!(task, %store, from, to, records, percent, "restoring");
        }
    }

    fn finish(self) -> Checkpoint {
        let Self {
            restore: &Restore { restorer, task, purpose, .. }, target, from, records, ..
        } = self;
        let store = &target.spec.label;
        let to = target.log.offsets.end;
        // A standby's later rounds are routine.
        if purpose == Purpose::Run || records > 0 && from == target.log.offsets.start {
            let taken = sys::now() - self.started;
            restorer.telemetry.metrics.restores.observe("changelog", taken);
            let ms = taken.as_millis();
            tracing::info!(task, %store, from, to, records, ms, "restored");
        }
        let offset = self.checkpoint.offset.max(to);
        Checkpoint { offset, caught_up_at: target.asked_at, ..self.checkpoint }
    }
}
