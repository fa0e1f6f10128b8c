//! Reads a task's internal topics to their ends.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_engine::changelog;
use weir_engine::column::Column;
use weir_engine::record::Input;
use weir_engine::store::{Store, Write};
use weir_pipeline::topology::StoreSpec;

use super::checkpoint::{self, Checkpoint, Checkpoints, Log};
use super::deployment::Deployment;
use super::patience::{Patience, Setback, this_thread, wall_ms};
use super::ports::{Fault, Fetcher, Partition};
use super::session::Session;
use super::task_record::TaskRecord;
use crate::throttle::Throttle;

/// Enough to reach the last task record, unless many aborted commits follow it.
const TAIL_OFFSETS: i64 = 32;
const STUCK_AFTER: Duration = Duration::from_secs(1);
const HANGING_AFTER: Duration = Duration::from_secs(10);

pub struct Restorer<'a> {
    pub session: &'a Session,
    pub deployment: &'a Arc<Deployment>,
    pub fetcher: &'a dyn Fetcher,
    pub patience: &'a Patience,
    pub task: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OpenTransactions {
    /// They may hide committed records behind them.
    WaitFor,
    /// Stop at one that does not end in a moment. A commit returns before its markers are
    /// written, so the last one of a handover may still look open.
    StopAtStuck,
}

/// Whether the offsets asked for were still there.
#[derive(PartialEq, Eq)]
enum Read {
    Complete,
    OutOfRange,
}

impl Restorer<'_> {
    pub fn last_task_record(&self, open: OpenTransactions) -> Result<Option<TaskRecord>, Setback> {
        let partition = Partition::new(&self.session.task_records, self.task);
        let mut span = TAIL_OFFSETS;
        loop {
            let all = self.watermarks(&partition)?;
            let start = all.end.saturating_sub(span).max(all.start);
            let mut last = None;
            let read = self.read(&partition, start..all.end, open, |input, _| {
                last = Some(input);
                Ok(())
            })?;
            if let Some(records) = last.as_ref().map(Input::records) {
                let record = TaskRecord::decode(records.get(records.len() - 1));
                return record.map(Some).map_err(|reason| {
                    Setback::Fatal(format!("cannot use the last record in {partition}: {reason}"))
                });
            }
            if read == Read::Complete && start == all.start {
                return Ok(None);
            }
            span = span.saturating_mul(16);
        }
    }

    /// Brings one store to the end of its changelog.
    pub fn restore(
        &self,
        spec: &StoreSpec,
        changelog: &str,
        store: &dyn Store,
    ) -> Result<Checkpoint, Setback> {
        let (partition, plan) = (Partition::new(changelog, self.task), &self.deployment.plan);
        loop {
            let now_ms = wall_ms();
            let log = Log {
                id: plan.log_id(changelog),
                offsets: self.watermarks(&partition)?,
                stale_after_ms: plan.stale_after_ms(changelog),
            };
            let mut checkpoint = self.usable_checkpoint(&spec.name, store, &log, now_ms)?;
            let end = log.offsets.end;
            if self.replay(&spec.name, &partition, store, &mut checkpoint, end)? == Read::Complete {
                checkpoint.caught_up_at = now_ms;
                return Ok(checkpoint);
            }
        }
    }

    fn usable_checkpoint(
        &self,
        name: &str,
        store: &dyn Store,
        log: &Log,
        now_ms: i64,
    ) -> Result<Checkpoint, Setback> {
        if let Some(checkpoint) = Checkpoint::read(store, name)? {
            let Some(flaw) = checkpoint.flaw(log, now_ms) else { return Ok(checkpoint) };
            tracing::warn!(task = self.task, store = name, "discarding local state: {flaw}");
            checkpoint::clear(store, name)?;
        }
        Ok(Checkpoint::start_of(log, now_ms))
    }

    fn replay(
        &self,
        space: &str,
        partition: &Partition,
        store: &dyn Store,
        checkpoint: &mut Checkpoint,
        end: i64,
    ) -> Result<Read, Setback> {
        let (task, from, started) = (self.task, checkpoint.offset, Instant::now());
        let (mut keys, mut values, mut records) = (Column::default(), Column::default(), 0);
        let reports = Throttle::new();
        let read =
            self.read(partition, from..end, OpenTransactions::WaitFor, |input, offset| {
                if reports.allows() {
                    tracing::info!(task, store = %space, from, to = end, records, "restoring");
                }
                for row in 0..input.records().len() {
                    changelog::restore(input.records().get(row), &mut keys, &mut values).map_err(
                        |error| Setback::Fatal(format!("cannot restore from {partition}: {error}")),
                    )?;
                }
                checkpoint.offset = offset;
                let mut checkpoints = Checkpoints::default();
                checkpoints.push(space, checkpoint);
                checkpoints
                    .write_with(vec![Write::Put { space, keys: &keys, values: &values }], store)?;
                records += input.records().len();
                keys.clear();
                values.clear();
                Ok(())
            })?;
        if read == Read::Complete {
            checkpoint.offset = checkpoint.offset.max(end);
            let ms = started.elapsed().as_millis();
            tracing::info!(task, store = %space, from, to = end, records, ms, "restored");
        }
        Ok(read)
    }

    pub fn watermarks(&self, partition: &Partition) -> Result<Range<i64>, Setback> {
        self.patience.retry(|| self.session.cluster.watermarks(partition))
    }

    /// Hands each batch to `take`, with the offset that follows it.
    fn read(
        &self,
        partition: &Partition,
        offsets: Range<i64>,
        open: OpenTransactions,
        mut take: impl FnMut(Input, i64) -> Result<(), Setback>,
    ) -> Result<Read, Setback> {
        if offsets.is_empty() {
            return Ok(Read::Complete);
        }
        let mut feed = self.fetcher.open(partition, offsets.start, this_thread())?;
        let (mut blocked_since, warnings) = (None, Throttle::new());
        while feed.position() < offsets.end {
            self.patience.check()?;
            match feed.read() {
                Ok(Some(input)) => {
                    blocked_since = None;
                    take(input, feed.position())?;
                }
                Ok(None) if feed.position() >= offsets.end => {}
                Ok(None) if feed.is_caught_up() => {
                    let blocked = blocked_since.get_or_insert_with(Instant::now).elapsed();
                    if open == OpenTransactions::StopAtStuck && blocked >= STUCK_AFTER {
                        break;
                    }
                    if blocked >= HANGING_AFTER && warnings.allows() {
                        warn_of_hanging(partition, feed.position());
                    }
                    self.patience.doze()?;
                }
                Ok(None) => self.patience.doze()?,
                Err(Fault::OutOfRange) => return Ok(Read::OutOfRange),
                Err(fault) => return Err(fault.into()),
            }
        }
        Ok(Read::Complete)
    }
}

fn warn_of_hanging(partition: &Partition, offset: i64) {
    tracing::warn!(
        "waiting for the transaction that is open at offset {offset} of {partition}. If it \
         outlasts its timeout, the broker has lost it: see kafka-transactions.sh find-hanging"
    );
}
