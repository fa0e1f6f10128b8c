//! Reads a stretch of a partition that has a known end.

use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use weir_engine::record::Record;
use weir_kafka::{Cluster, Fetcher, KafkaError, Offsets, Partition};

use crate::error::RuntimeError;
use crate::sys::{self, CancelToken, this_thread};

/// A queue size that holds several of a component's chunks.
pub const QUEUE_BYTES: usize = 8 << 20;

const STUCK_AFTER: Duration = Duration::from_secs(20);

/// Gives up on a read that makes no progress. A feed outlasts an outage in silence, but a command
/// must not.
#[derive(Default)]
pub struct StallWatch {
    since: Option<Instant>,
}

impl StallWatch {
    pub fn park(
        &mut self,
        has_moved: bool,
        partition: &Partition,
        cancel: &CancelToken,
    ) -> Result<(), RuntimeError> {
        let now = sys::now();
        self.since.take_if(|_| has_moved);
        if now - *self.since.get_or_insert(now) >= STUCK_AFTER && cancel.gives_up() {
            return Err(RuntimeError::Fatal(format!(
                "cannot read {partition}: Kafka does not answer"
            )));
        }
        cancel.park()
    }
}

/// Returns the high watermark of every one of `partitions`.
pub fn ends(
    cluster: &dyn Cluster,
    partitions: &[Partition],
    cancel: &CancelToken,
) -> Result<Offsets, RuntimeError> {
    cancel.retry(|| {
        let ends = cluster.ends(partitions)?;
        match partitions.iter().find(|partition| !ends.contains_key(partition)) {
            Some(silent) => Err(KafkaError::Retriable(format!("cannot find the end of {silent}"))),
            None => Ok(ends),
        }
    })
}

/// Returns the end of `held` that reaches the last task record, whatever aborted commits follow it.
pub fn tail(held: Range<i64>) -> Range<i64> {
    held.start.max(held.end - 256)..held.end
}

/// Hands each committed record to `take`, until that breaks off. Returns whether it did.
pub fn read(
    fetcher: &dyn Fetcher,
    partition: &Partition,
    offsets: Range<i64>,
    cancel: &CancelToken,
    mut take: impl FnMut(Record<'_>) -> ControlFlow<()>,
) -> Result<bool, RuntimeError> {
    let take = |_, record: Record<'_>| Ok(take(record));
    let outcome = read_with_offsets(fetcher, partition, offsets, cancel, take);
    outcome.map_err(|error| match error {
        RuntimeError::Retry(reason) => RuntimeError::Fatal(reason),
        error => error,
    })
}

/// Does what [`read`] does, for a `take` that needs the offsets or may fail. The last batch may go
/// beyond them. It fails with
/// [`RuntimeError::Retry`] if the records are gone.
pub fn read_with_offsets(
    fetcher: &dyn Fetcher,
    partition: &Partition,
    offsets: Range<i64>,
    cancel: &CancelToken,
    mut take: impl FnMut(i64, Record<'_>) -> Result<ControlFlow<()>, RuntimeError>,
) -> Result<bool, RuntimeError> {
    if offsets.is_empty() {
        return Ok(false);
    }
    let unreadable = |error| match error {
        KafkaError::OutOfRange => RuntimeError::Retry(format!("cannot read {partition}: {error}")),
        _ => RuntimeError::Fatal(format!("cannot read {partition}: {error}")),
    };
    let mut feed = fetcher.open(partition, offsets.start, this_thread())?;
    let mut waiting = StallWatch::default();
    while feed.position() < offsets.end {
        let before = feed.position();
        match feed.read().map_err(unreadable)? {
            Some(input) => {
                waiting = StallWatch::default();
                cancel.check()?;
                for (row, &offset) in input.offsets().iter().enumerate() {
                    if take(offset, input.records().get(row))?.is_break() {
                        return Ok(true);
                    }
                }
            }
            None if feed.position() < offsets.end => {
                waiting.park(feed.position() > before, partition, cancel)?;
            }
            None => {}
        }
    }
    Ok(false)
}
