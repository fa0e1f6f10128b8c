//! Reads a task's internal topics to their ends.

use std::ops::Range;
use std::time::Duration;

use weir_common::LogLimiter;
use weir_engine::record::Input;
use weir_kafka::{KafkaError, Partition};

use super::Restore;
use crate::error::RuntimeError;
use crate::sys::{self, this_thread, wall_ms};
use crate::task_record::{DecodeError, TaskRecord};

/// How far back to look for the last task record at first. It is enough unless many aborted commits
/// follow that.
const TAIL_OFFSETS: i64 = 32;
const STUCK_AFTER: Duration = Duration::from_secs(1);
/// Takes the place of [`STUCK_AFTER`] where the last commit is so old that its owner has probably
/// died.
const STUCK_AFTER_SILENCE: Duration = Duration::from_millis(200);
const HANGING_AFTER: Duration = Duration::from_secs(10);

/// What a read does when it meets a transaction that is still open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OpenTransactions {
    /// Wait for its end, since it may hide committed records behind it.
    WaitFor,
    /// Stop at one that does not end in a moment. A commit returns before its markers are
    /// written, so the last one of a handover may still look open.
    StopAtStuck,
    /// Stop there at once.
    Stop,
}

/// How far a read has come.
#[derive(PartialEq, Eq)]
pub enum Read {
    Complete,
    /// It has stopped at an open transaction.
    Stopped,
    OutOfRange,
}

impl Restore<'_> {
    pub fn last_task_record(
        &self,
        open: OpenTransactions,
    ) -> Result<Option<TaskRecord>, RuntimeError> {
        self.read_task_records(open).map(|(record, _)| record)
    }

    pub fn task_records(&self) -> Partition {
        Partition::new(&self.restorer.settings.task_records, self.task)
    }

    /// Returns the last record, and where the partition ended if nothing kept the read from there.
    pub fn read_task_records(
        &self,
        open: OpenTransactions,
    ) -> Result<(Option<TaskRecord>, Option<i64>), RuntimeError> {
        let partition = self.task_records();
        let mut span = TAIL_OFFSETS;
        loop {
            let all = self.watermarks(&partition)?;
            let start = all.end.saturating_sub(span).max(all.start);
            let mut last = None;
            let read = self.read(&partition, start..all.end, open, |input, _| {
                last = Some(input);
                Ok(())
            })?;
            let whole_until = (read == Read::Complete).then_some(all.end);
            if let Some(records) = last.as_ref().map(Input::records) {
                let record = TaskRecord::decode(records.get(records.len() - 1));
                return record.map(|it| (Some(it), whole_until)).map_err(|reason| {
                    let report = format!("cannot use the last record in {partition}: {reason}");
                    // This weir must not run the application's other tasks either.
                    if reason == DecodeError::Newer {
                        RuntimeError::Fatal(report)
                    } else {
                        RuntimeError::BlockTask(report)
                    }
                });
            }
            if read != Read::OutOfRange && start == all.start {
                return Ok((None, whole_until));
            }
            span = span.saturating_mul(16);
        }
    }

    pub fn watermarks(&self, partition: &Partition) -> Result<Range<i64>, RuntimeError> {
        self.cancel.retry(|| self.restorer.cluster.watermarks(partition))
    }

    /// Hands each batch to `take`, with the offset that follows it.
    pub fn read(
        &self,
        partition: &Partition,
        offsets: Range<i64>,
        open: OpenTransactions,
        mut take: impl FnMut(Input, i64) -> Result<(), RuntimeError>,
    ) -> Result<Read, RuntimeError> {
        if offsets.is_empty() {
            return Ok(Read::Complete);
        }
        let mut feed = self.fetcher.open(partition, offsets.start, this_thread())?;
        let mut blocked_since = None;
        let warnings = LogLimiter::new();
        let mut stuck_after = STUCK_AFTER;
        while feed.position() < offsets.end {
            self.cancel.check()?;
            match feed.read() {
                Ok(Some(input)) => {
                    blocked_since = None;
                    stuck_after = self.stuck_after(&input);
                    take(input, feed.position())?;
                }
                Ok(None) if feed.position() >= offsets.end => {}
                Ok(None) if feed.is_caught_up() => {
                    let since = *blocked_since.get_or_insert_with(sys::now);
                    let blocked = sys::now() - since;
                    match open {
                        OpenTransactions::Stop => return Ok(Read::Stopped),
                        OpenTransactions::StopAtStuck if blocked >= stuck_after => {
                            return Ok(Read::Stopped);
                        }
                        _ => {}
                    }
                    if blocked >= HANGING_AFTER && warnings.allows() {
                        warn_of_hanging(partition, feed.position());
                    }
                    self.cancel.park()?;
                }
                Ok(None) => self.cancel.park()?,
                Err(KafkaError::OutOfRange) => return Ok(Read::OutOfRange),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Read::Complete)
    }

    /// Returns how long an open transaction may last before it counts as stuck. A wrong guess costs
    /// time, or one commit of the fenced producer, and never a record.
    fn stuck_after(&self, latest: &Input) -> Duration {
        let records = latest.records();
        let age_ms = (records.len().checked_sub(1))
            .map_or(0, |last| wall_ms().saturating_sub(records.get(last).timestamp));
        let silence = self.restorer.settings.failover_timeout / 2;
        if age_ms > silence.as_millis() as i64 { STUCK_AFTER_SILENCE } else { STUCK_AFTER }
    }
}

fn warn_of_hanging(partition: &Partition, offset: i64) {
    tracing::warn!(
        "waiting for the transaction that is open at offset {offset} of {partition}. If it \
         outlasts its timeout, the broker has lost it: see kafka-transactions.sh find-hanging"
    );
}
