//! Reads a stretch of a partition that has a known end.

use std::ops::{ControlFlow, Range};

use weir_engine::record::Record;

use crate::runtime::patience::{Patience, Setback, this_thread};
use crate::runtime::ports::{Fetcher, Partition};

/// Several chunks.
pub const QUEUE_BYTES: usize = 8 << 20;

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
    while feed.position() < offsets.end {
        match feed.read().map_err(unreadable)? {
            Some(input) => {
                let records = input.records();
                if (0..records.len()).any(|row| take(records.get(row)).is_break()) {
                    return Ok(true);
                }
            }
            None if feed.position() < offsets.end => patience.doze()?,
            None => {}
        }
    }
    Ok(false)
}
