//! Closes the windows of a store: emits their final results, and later lets them expire.

use weir_pipeline::topology::{Op, Operator, StoreId, Windowing};

use crate::batch::{Batch, BatchBuilder, Row};
use crate::call::accumulator;
use crate::failure::Interrupt;
use crate::late::Late;
use crate::lineage::Place;
use crate::pack::successor;
use crate::progress::Clock;
use crate::state::windows;
use crate::step::{Context, WORK_LIMIT, WindowsClosed};
use crate::store::KeyRange;
use crate::time::{END_OF_TIME, NO_TIME};

/// How many bytes a key's byte may take in the task record. Any key of a store with `emit: final`
/// may become the cursor, which that record has as JSON.
pub(super) const CURSOR_BYTES_PER_KEY_BYTE: usize = 5;

/// The moment, `place`, at which the windows that end before `before` close.
#[derive(Clone, Copy)]
pub(super) struct Closing {
    pub place: Place,
    pub before: i64,
}

/// Returns what has closed in every one of an operator's inputs.
pub(super) fn closed_in_all(
    operator: &Operator,
    inputs: &[&[WindowsClosed]],
    clock: &mut Clock,
) -> Vec<WindowsClosed> {
    if inputs.len() == 1 || !matches!(operator.op, Op::Merge) {
        return inputs.first().map_or(Vec::new(), |closed| closed.to_vec());
    }
    let mut all: Vec<_> = inputs
        .iter()
        .enumerate()
        .flat_map(|(side, closed)| closed.iter().map(move |&closed| (side, closed)))
        .collect();
    all.sort_by_key(|(_, closed)| closed.input);
    let least = |(side, WindowsClosed { input, before })| {
        clock.observe(side, before);
        WindowsClosed {
            input,
            before: (0..inputs.len()).map(|side| clock.time(side)).min().unwrap_or(NO_TIME),
        }
    };
    all.into_iter().map(least).collect()
}

/// Returns the closings of an operator that keeps its input's windows.
pub(super) fn inherited(ctx: &Context<'_, '_>) -> Vec<Closing> {
    ctx.closed
        .iter()
        .map(|closed| Closing { place: ctx.after(closed.input), before: closed.before })
        .collect()
}

/// Returns whether a row comes after its inherited window has closed.
pub(super) fn is_late(ctx: &Context<'_, '_>, row: Row<'_>) -> bool {
    let earlier = ctx.closed.partition_point(|closed| closed.input < row.place.input);
    let before =
        ctx.closed[..earlier].last().map_or(0, |closed| closed.before).max(ctx.clock.closed_before);
    row.window.is_some_and(|window| window.end < before)
}

/// Works out how late a row was that [`is_late`]. No setting of this operator's node would have
/// kept it.
pub(super) fn lateness(ctx: &Context<'_, '_>, row: Row<'_>) -> Late {
    Late::one(ctx.step.stream_time(row.place.input) - row.timestamp, None)
}

/// Closes the windows that `closings` name. Call once the step's updates are in the store: none of
/// them can touch a closed window. Returns the final results, if `emit_final`.
pub(super) fn close(
    ctx: &mut Context<'_, '_>,
    store: StoreId,
    windowing: Windowing,
    mut closings: Vec<Closing>,
    emit_final: bool,
) -> Result<Batch, Interrupt> {
    let before = ctx.clock.closed_before;
    closings.retain(|closing| closing.before > before);
    if ctx.clock.backlog {
        closings.insert(0, Closing { place: ctx.after(0), before });
    }
    ctx.closed.clear();
    let Some(&Closing { before: target, .. }) = closings.last() else {
        return Ok(Batch::default());
    };
    let start = if ctx.clock.backlog {
        std::mem::take(&mut ctx.clock.cursor)
    } else {
        before.to_be_bytes().to_vec()
    };
    ctx.clock.closed_before = target;
    ctx.clock.backlog = false;
    let results =
        if emit_final { final_results(ctx, store, &start, &closings)? } else { Batch::default() };
    if !ctx.clock.backlog {
        ctx.closed.extend(
            closings.iter().map(|closing| WindowsClosed {
                input: closing.place.input,
                before: closing.before,
            }),
        );
        // After a drain the windows stay, to be looked at.
        if target < END_OF_TIME / 2 {
            ctx.stores[store].expire_before(target - windows::kept_after_close(windowing));
        }
    }
    Ok(results)
}

fn final_results(
    ctx: &mut Context<'_, '_>,
    store: StoreId,
    start: &[u8],
    closings: &[Closing],
) -> Result<Batch, Interrupt> {
    let end = ctx.clock.closed_before.to_be_bytes();
    let entries = ctx.stores[store].scan(
        KeyRange { start, end: Some(&end), reverse: false },
        WORK_LIMIT,
        None,
    )?;
    if entries.more {
        ctx.split()?;
        ctx.clock.backlog = true;
        ctx.clock.cursor = successor(entries.last_key().unwrap_or(start));
    }
    let mut rows = BatchBuilder::default();
    let mut versions = Vec::new();
    for entry in entries.iter() {
        let (store_key, stored) = entry?;
        if let (Some(window), key) = windows::read_key(store_key)?
            && !stored.is_emitted
        {
            let cause = closings[closings
                .partition_point(|closing| closing.before <= window.end)
                .min(closings.len() - 1)];
            rows.push(Row {
                window: Some(window),
                ..Row::timed(Some(key), stored.value, stored.timestamp, cause.place)
            });
            versions.push(Some(stored.version));
        }
    }
    let stored = rows.finish();
    let presented = ctx.caller.present(store, stored.clone(), &versions)?;
    let failed =
        ctx.fail_all(&stored, accumulator::owner(ctx.topology, store), presented.failures)?;
    let results = failed.remove_from(presented.result);
    Ok(results.clone().retain(|row| !results.values.is_null(row)))
}
