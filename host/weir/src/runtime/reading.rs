//! Reads a stretch of a partition that has a known end.

use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use weir_engine::record::Record;

use super::patience::{Patience, Setback, this_thread};
use super::ports::{Fetcher, Partition};
use crate::os;

/// Several of a component's chunks.
pub const QUEUE_BYTES: usize = 8 << 20;

const STUCK_AFTER: Duration = Duration::from_secs(20);

/// A feed outlasts an outage in silence, but a command must not.
#[derive(Default)]
pub struct Waiting {
    since: Option<Instant>,
}

impl Waiting {
    pub fn doze(
        &mut self,
        has_moved: bool,
        partition: &Partition,
        patience: &Patience,
    ) -> Result<(), Setback> {
        let now = os::now();
        self.since.take_if(|_| has_moved);
        if now - *self.since.get_or_insert(now) >= STUCK_AFTER && patience.is_limited() {
            return Err(Setback::Fatal(format!("cannot read {partition}: Kafka does not answer")));
        }
        patience.doze()
    }
}

/// Enough to reach the last task record, whatever aborted commits follow it.
pub fn tail(held: Range<i64>) -> Range<i64> {
    held.start.max(held.end - 256)..held.end
}

/// Hands each committed record to `take`, until that breaks off. Returns whether it did.
pub fn read(
    fetcher: &dyn Fetcher,
    partition: &Partition,
    offsets: Range<i64>,
    patience: &Patience,
    mut take: impl FnMut(Record<'_>) -> ControlFlow<()>,
) -> Result<bool, Setback> {
    if offsets.is_empty() {
        return Ok(false);
    }
    let unreadable = |fault| Setback::Fatal(format!("cannot read {partition}: {fault}"));
    let mut feed = fetcher.open(partition, offsets.start, this_thread())?;
    let mut waiting = Waiting::default();
    while feed.position() < offsets.end {
        let before = feed.position();
        match feed.read().map_err(unreadable)? {
            Some(input) => {
                waiting = Waiting::default();
                let records = input.records();
                if (0..records.len()).any(|row| take(records.get(row)).is_break()) {
                    return Ok(true);
                }
            }
            None if feed.position() < offsets.end => {
                waiting.doze(feed.position() > before, partition, patience)?;
            }
            None => {}
        }
    }
    Ok(false)
}
