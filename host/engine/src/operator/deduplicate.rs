//! `deduplicate`, in its two halves. Between them, a repartition brings equal ids together.
//!
//! ```text
//! within 10:   a@0  a@4  a@10  a@12   ->   a@0 and a@10 pass, a@4 and a@12 are repeated
//! ```

use weir_pipeline::topology::{Deduplicate, REPEATED_PORT, Selector};

use super::{Emission, select};
use crate::batch::{Batch, BatchBuilder, Row};
use crate::column::Column;
use crate::failure::Interrupt;
use crate::pack::{Pack, Unpack};
use crate::state::table;
use crate::step::Context;

/// Makes each row's id its key, and packs its own key and value as its value.
pub(super) fn identify(
    ctx: &mut Context<'_, '_>,
    selector: &Selector,
    rows: Batch,
) -> Result<Batch, Interrupt> {
    let rows = select::selectable(ctx, selector, rows);
    let (ids, mut failed) = select::keys(ctx, selector, &rows, ctx.operator.shape.key)?;
    let mut packed = Column::default();
    for (index, row) in rows.rows().enumerate() {
        // Refused here, a dead letter has the record as it came.
        let size = ctx.check_size("record", row.bytes() + ids.get(index).map_or(0, <[u8]>::len));
        if let (Err(message), false) = (size, failed.has(index)) {
            ctx.fail(row, None, message)?;
            failed.add(index);
        }
        packed.push_with(|out| {
            out.cell(row.key);
            out.cell(row.value);
        });
    }
    Ok(failed.remove_from(rows.with_keys(ids).with_values(packed)))
}

/// Passes the first row of each id, under its own key. A row without an id repeats none.
pub(super) fn run(
    ctx: &mut Context<'_, '_>,
    spec: &Deduplicate,
    rows: &Batch,
) -> Result<Emission, Interrupt> {
    let seen = ctx.store_spec(spec.store);
    let store = &mut ctx.stores[spec.store];
    store.prefetch(rows.keys.iter().flatten())?;
    let mut out = BatchBuilder::default();
    let mut ports = Vec::with_capacity(rows.len());
    for row in rows.rows() {
        let mut is_repeated = false;
        if let Some(id) = row.key {
            let stream_time = ctx.step.stream_time(row.place.input);
            let passed = table::live(seen, store.get(id)?, stream_time).map(|it| it.timestamp);
            is_repeated = passed.is_some_and(|time| (time - row.timestamp).abs() < spec.within);
            if !is_repeated && passed.is_none_or(|time| time < row.timestamp) {
                store.put(
                    id,
                    Some(table::new_row(seen, &[], row.timestamp, stream_time)),
                    row.place,
                );
            }
        }
        let mut parts = Unpack(row.value.unwrap_or_default());
        out.push(Row { key: parts.cell()?, value: parts.cell()?, ..row });
        ports.push(if is_repeated { REPEATED_PORT } else { 0 });
    }
    Ok(Emission { rows: out.finish(), ports })
}
