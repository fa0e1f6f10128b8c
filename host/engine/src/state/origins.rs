//! Orders the updates of a key that has moved between its topic's partitions.
//!
//! Within a partition the offset decides, as for any table. Between partitions only timestamps
//! can. A deletion is remembered too, or an older update would bring the row back.
//!
//! An entry has the time of a key's last update, and the partition that it came from.

use weir_pipeline::topology::StoreId;

use super::Overlay;
use crate::batch::Row;
use crate::lineage::Place;
use crate::store::StoreError;
use crate::stored::Stored;

/// Whether a later update from another partition came before `row`. If not, `row` is now the last.
/// `own` is the task's partition, unless the table is global.
pub(crate) fn is_overtaken(
    stores: &mut [Overlay],
    (origins, table): (StoreId, StoreId),
    own: Option<u32>,
    (row, partition): (Row<'_>, u32),
) -> Result<bool, StoreError> {
    let Some(key) = row.key else { return Ok(false) };
    let origin = partition.to_be_bytes();
    let last = stores[origins].get(key)?.map(|last| (last.timestamp, last.bytes() == origin));
    let last = match (last, own) {
        // A row from before its source was rerouted came by the task's own partition.
        (None, Some(own)) => stores[table].get(key)?.map(|last| (last.timestamp, own == partition)),
        _ => last,
    };
    match last {
        Some((time, is_same_partition)) if time > row.timestamp => return Ok(!is_same_partition),
        _ => stores[origins].put(key, Some(Stored::new(row.timestamp, &origin)), row.place),
    }
    Ok(false)
}

/// Notes deletions that came by the task's `own` partition, each with its time, unless the table has
/// had the row again since.
pub(crate) fn recall(
    stores: &mut [Overlay],
    (origins, table): (StoreId, StoreId),
    own: u32,
    deletions: &[(Vec<u8>, i64)],
) -> Result<(), StoreError> {
    stores[table].prefetch(deletions.iter().map(|(key, _)| &key[..]))?;
    for (key, time) in deletions {
        if stores[table].get(key)?.is_none() {
            stores[origins].put(
                key,
                Some(Stored::new(*time, &own.to_be_bytes())),
                Place::default(),
            );
        }
    }
    Ok(())
}
