//! Orders the updates of a key that has moved between its topic's partitions.
//!
//! Within a partition the offset decides, as for any table. Between partitions only timestamps
//! can. A deletion is remembered too, or an older update would bring the row back.

use weir_pipeline::topology::StoreId;

use crate::batch::Row;
use crate::failure::Interrupt;
use crate::step::Context;
use crate::stored::Stored;

/// Whether a later update from another partition came first. If not, this one is now the last.
pub(super) fn is_overtaken(
    ctx: &mut Context<'_, '_>,
    store: StoreId,
    table: StoreId,
    row: Row<'_>,
) -> Result<bool, Interrupt> {
    let partitions = &ctx.step.config.layout.topics;
    let origin = ctx.step.origin(row.place).filter(|origin| partitions[origin.topic] > 1);
    let (Some(origin), Some(key)) = (origin, row.key) else { return Ok(false) };
    let partition = origin.partition.to_be_bytes();
    let last = ctx.stores[store].get(key)?.map(|last| (last.timestamp, last.bytes() == partition));
    let last = match (last, ctx.step.config.partition) {
        // A row from before its source was rerouted came by the task's own partition.
        (None, Some(own)) => {
            ctx.stores[table].get(key)?.map(|last| (last.timestamp, own == origin.partition))
        }
        _ => last,
    };
    match last {
        Some((time, is_same_partition)) if time > row.timestamp => return Ok(!is_same_partition),
        _ => ctx.stores[store].put(key, Some(Stored::new(row.timestamp, &partition)), row.place),
    }
    Ok(false)
}
