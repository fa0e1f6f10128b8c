//! `emit: { at_most_every }`: holds a key's latest update for an interval after its first.
//!
//! ```text
//! interval 10:   a@0  a@4  b@9  b@10  ->  at b@10, a's update of time 4
//! ```

use weir_pipeline::topology::StoreId;

use super::due::{self, Due, DueQueue};
use crate::batch::{Batch, BatchBuilder, Row};
use crate::failure::Interrupt;
use crate::lineage::Place;
use crate::pack::{Malformed, Pack, packed};
use crate::packed_row;
use crate::step::Context;
use crate::stored::Stored;

// Tags of store keys.
const HELD: u8 = 0;
const QUEUE: u8 = 1;
// Positions in the clock.
const OBSERVED: usize = 0;
const EARLIEST: usize = 1;

pub(super) fn run(
    ctx: &mut Context<'_, '_>,
    interval: i64,
    store: StoreId,
    rows: &Batch,
) -> Result<Batch, Interrupt> {
    let Some(latest) = due::latest_time(ctx, OBSERVED, rows) else { return Ok(Batch::default()) };
    let mut queue = DueQueue::open(ctx, store, QUEUE, EARLIEST, latest - interval)?;
    let mut out = BatchBuilder::default();
    for row in rows.rows() {
        if let Err(message) = ctx.check_size("row", row.bytes() + row.key.map_or(0, <[u8]>::len)) {
            ctx.fail(row, None, message)?;
            continue;
        }
        let identity = identity(row);
        let time = ctx.step.time_brought_by(row.timestamp);
        let held_key = [&[HELD], &identity[..]].concat();
        if ctx.stores[store].get(&held_key)?.is_none() {
            queue.insert(
                ctx,
                time,
                identity,
                Due { timestamp: row.timestamp, value: Vec::new() },
                row.place,
            );
        }
        ctx.stores[store].put(
            &held_key,
            Some(Stored::new(row.timestamp, &packed_row::write_row(row))),
            row.place,
        );
        let time = ctx.clock.observe(OBSERVED, time);
        release(ctx, store, &mut queue, time - interval, row.place, &mut out)?;
    }
    if ctx.step.is_tick() {
        let time = ctx.clock.observe(OBSERVED, ctx.step.forced_time());
        release(ctx, store, &mut queue, time - interval, ctx.after(0), &mut out)?;
    }
    ctx.clock.backlog = queue.finish(ctx);
    Ok(out.finish())
}

fn identity(row: Row<'_>) -> Vec<u8> {
    packed(|out| {
        out.extend_from_slice(row.key.unwrap_or_default());
        for bound in row.window.iter().flat_map(|window| [window.end, window.start]) {
            out.ordered(bound);
        }
    })
}

fn release(
    ctx: &mut Context<'_, '_>,
    store: StoreId,
    queue: &mut DueQueue,
    until: i64,
    place: Place,
    out: &mut BatchBuilder,
) -> Result<(), Interrupt> {
    while let Some((_, identity, _)) = queue.pop(ctx, until, place) {
        let held_key = [&[HELD], &identity[..]].concat();
        let held = ctx.stores[store].get(&held_key)?.ok_or(Malformed)?;
        out.push(packed_row::read_row(held.bytes(), held.timestamp, place)?);
        ctx.stores[store].put(&held_key, None, place);
    }
    Ok(())
}
