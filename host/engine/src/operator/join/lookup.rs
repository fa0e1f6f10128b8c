//! Stream-table and stream-global joins: each of the stream's rows looks up the table.

use weir_pipeline::topology::{JoinType, LookupJoin, StoreId};

use super::shapes::KeyShapes;
use super::{WantedVersion, look_up};
use crate::batch::{Batch, BatchBuilder};
use crate::counters::DropReason;
use crate::failure::Interrupt;
use crate::lineage::Place;
use crate::operator::due::{self, Due, DueQueue};
use crate::operator::select;
use crate::pack::{Pack, packed};
use crate::packed_row;
use crate::step::Context;

// Positions in the clock.
const OBSERVED: usize = 0;
const EARLIEST: usize = 1;

pub(in crate::operator) fn run(
    ctx: &mut Context<'_, '_>,
    spec: &LookupJoin,
    rows: Batch,
) -> Result<Batch, Interrupt> {
    let is_inner = spec.joiner.join_type == JoinType::Inner;
    let mut rows = ctx.drop_null_values(rows);
    if is_inner && spec.by.is_none() {
        rows = ctx.drop_null_keys(rows);
    }
    if let Some((grace, store)) = spec.grace {
        rows = wait(ctx, grace, store, &rows)?;
    }
    let (keys, mut dropped) = match &spec.by {
        Some(selector) => select::keys(ctx, selector, &rows, ctx.store_spec(spec.table).key_format)
            .map(|(keys, failed)| (keys.into(), failed))?,
        None => (rows.keys.clone(), Default::default()),
    };
    let (found, failed) = look_up(ctx, spec.table, &rows, &keys, WantedVersion::AtRowTime)?;
    let mut shapes = KeyShapes::of_table(ctx, spec.table);
    for row in 0..rows.len() {
        let missed = keys.get(row).filter(|_| found.values.is_null(row));
        if failed.has(row)
            || missed.map_or(Ok(false), |it| shapes.refuse(ctx, rows.row(row), it))?
        {
            dropped.add(row);
        } else if is_inner && found.values.is_null(row) && !dropped.has(row) {
            let reason = if keys.is_null(row) { DropReason::NullKey } else { DropReason::JoinMiss };
            ctx.count_drop(reason, rows.row(row));
            dropped.add(row);
        }
    }
    super::join(ctx, spec.joiner, dropped.remove_from(rows), &dropped.remove_from(found).values)
}

/// Holds each row until the stream's time is `grace` past it, so that the table can catch up.
fn wait(
    ctx: &mut Context<'_, '_>,
    grace: i64,
    store: StoreId,
    rows: &Batch,
) -> Result<Batch, Interrupt> {
    let Some(latest) = due::latest_time(ctx, OBSERVED, rows) else { return Ok(Batch::default()) };
    let mut queue = DueQueue::open(ctx, store, 0, EARLIEST, latest - grace)?;
    let mut out = BatchBuilder::default();
    for row in rows.rows() {
        let Some(key) = row.key.filter(|_| row.timestamp >= ctx.clock.time(OBSERVED) - grace)
        else {
            out.push(row);
            continue;
        };
        if let Err(message) = ctx.check_size("record", row.bytes() + 2 * key.len()) {
            ctx.fail(row, None, message)?;
            continue;
        }
        let suffix = packed(|out| {
            out.terminated(key);
            out.ordered(ctx.clock.next_sequence());
        });
        queue.insert(
            ctx,
            row.timestamp,
            suffix,
            Due { timestamp: row.timestamp, value: packed_row::write_row(row) },
            row.place,
        );
        let time = ctx.clock.observe(OBSERVED, ctx.step.time_brought_by(row.timestamp));
        release(ctx, &mut queue, time - grace, row.place, &mut out)?;
    }
    if ctx.step.is_tick() {
        let time = ctx.clock.observe(OBSERVED, ctx.step.forced_time());
        release(ctx, &mut queue, time - grace, ctx.after(0), &mut out)?;
    }
    ctx.clock.backlog = queue.finish(ctx);
    Ok(out.finish())
}

fn release(
    ctx: &mut Context<'_, '_>,
    queue: &mut DueQueue,
    until: i64,
    place: Place,
    out: &mut BatchBuilder,
) -> Result<(), Interrupt> {
    while let Some((_, _, held)) = queue.pop(ctx, until, place) {
        out.push(packed_row::read_row(&held.value, held.timestamp, place)?);
    }
    Ok(())
}
