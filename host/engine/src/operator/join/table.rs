//! Table-table joins: an update of either side meets the other side's row as it then was.

use weir_pipeline::topology::{JoinType, StoreId, TableJoin};

use super::shapes::KeyShapes;
use super::{JoinPairs, LEFT, RIGHT, WantedVersion, keys_of_side, look_up};
use crate::batch::{Batch, Row};
use crate::counters::DropReason;
use crate::failure::Interrupt;
use crate::state::{AsOf, table};
use crate::step::Context;

pub(in crate::operator) fn run(
    ctx: &mut Context<'_, '_>,
    spec: &TableJoin,
    rows: &Batch,
    sides: &[usize],
) -> Result<Batch, Interrupt> {
    let stores = [spec.left, spec.right];
    let others = [
        look_up(ctx, spec.right, rows, &keys_of_side(rows, sides, LEFT), WantedVersion::Latest)?,
        look_up(ctx, spec.left, rows, &keys_of_side(rows, sides, RIGHT), WantedVersion::Latest)?,
    ];
    let stands_alone = |side| match spec.joiner.join_type {
        JoinType::Inner => false,
        JoinType::Left => side == LEFT,
        JoinType::Outer => true,
    };
    let mut shapes = [spec.right, spec.left].map(|table| KeyShapes::of_table(ctx, table));
    let mut pairs = JoinPairs::default();
    for (index, (row, &side)) in rows.rows().zip(sides).enumerate() {
        let (found, failed) = &others[side];
        let other = found.row(index);
        if rows.is_outdated(index) {
            ctx.count_drop(DropReason::Outdated, row);
        } else if other.value.is_some() {
            let other_value = other.value.filter(|_| row.value.is_some() || stands_alone(1 - side));
            pairs.push_from(
                side,
                Row { timestamp: row.timestamp.max(other.timestamp), ..row },
                other_value,
            );
        } else if failed.has(index) {
            continue;
        } else if stands_alone(side) && (row.value.is_some() || had_row(ctx, stores[side], row)?) {
            pairs.push_from(side, row, None);
        }
        if other.value.is_none() && row.value.is_some() {
            shapes[side].refuse(ctx, row, row.key.unwrap_or_default())?;
        }
    }
    pairs.join(ctx, spec.joiner)
}

/// Whether the deletion `row` removed anything from its table.
fn had_row(ctx: &mut Context<'_, '_>, store: StoreId, row: Row<'_>) -> Result<bool, Interrupt> {
    let spec = ctx.store_spec(store);
    let key = table::row_key(spec, row.key.unwrap_or_default());
    let replaced =
        ctx.stores[store].replaced(&key, AsOf { place: row.place, lineage: &ctx.step.lineage })?;
    Ok(table::live(spec, replaced, ctx.step.stream_time(row.place.input)).is_some())
}
