//! Brings an [`Intrusion`]'s rows to their operator.

use weir_pipeline::topology::{OperatorId, StoreId, StoreKind};

use crate::aggregates::Accumulator;
use crate::batch::{Batch, BatchBuilder, Row};
use crate::call::accumulator;
use crate::failure::Interrupt;
use crate::lineage::Place;
use crate::state::{table, windows};
use crate::step::{Context, Intrusion, Step};

/// Adds the rows that the step brings to an operator's inputs.
pub(super) fn add_inputs(step: &Step<'_>, id: OperatorId, position: usize, inputs: &mut [Batch]) {
    let place = Place::after_input(0, position);
    match step.intrusion {
        Some(&Intrusion::Deletion { table, key }) if table == id => {
            let time = step.stream_time(0).max(0);
            inputs[0] = Batch::from_iter([Row::timed(Some(key), None, time, place)]);
        }
        Some(&Intrusion::Replay { operator, letter }) if operator == id => {
            let side = letter.input.as_ref().and_then(|input| inputs.get_mut(input.side));
            // A source has no inputs, and takes the record from a queue.
            if let Some(side) = side {
                *side = Batch::from_iter([letter.failed_row(&letter.own_headers(), place)]);
            }
        }
        _ => {}
    }
}

/// Returns the rows that the operator passes on from its store, instead of running.
pub(super) fn stored_rows(ctx: &mut Context<'_, '_>) -> Result<Option<Batch>, Interrupt> {
    let (store, keys, erases) = match ctx.step.intrusion {
        Some(&Intrusion::Correction { store, keys }) => (store, keys, false),
        Some(&Intrusion::Erasure { store, keys }) => (store, keys, true),
        _ => return Ok(None),
    };
    let spec = ctx.store_spec(store);
    if spec.owner != ctx.id {
        return Ok(None);
    }
    let place = ctx.after(0);
    let stream_time = ctx.step.stream_time(0);
    let mut rows = BatchBuilder::default();
    let mut versions = Vec::new();
    for store_key in keys {
        if erases {
            erase(ctx, store, store_key)?;
        }
        let (window, key) = match spec.kind {
            StoreKind::Windowed(_) => match windows::read_key(store_key)? {
                (None, _) => continue,
                found => found,
            },
            _ => (None, table::key_of_row(spec, store_key)),
        };
        let is_held = window.is_some_and(|it| it.end >= ctx.clock.closed_before);
        if erases && is_held && ctx.topology.emits_final(store) {
            continue;
        }
        let stored = table::live(spec, ctx.stores[store].get(store_key)?, stream_time);
        let timestamp = stored.map_or(stream_time.max(0), |it| it.timestamp);
        versions.push(stored.map(|it| it.version));
        rows.push(Row {
            window,
            ..Row::timed(Some(key), stored.and_then(|it| it.value), timestamp, place)
        });
    }
    let rows = rows.finish();
    let presented = ctx.caller.present(store, rows.clone(), &versions)?;
    let failed =
        ctx.fail_all(&rows, accumulator::owner(ctx.topology, store), presented.failures)?;
    Ok(Some(failed.remove_from(presented.result)))
}

fn erase(ctx: &mut Context<'_, '_>, store: StoreId, store_key: &[u8]) -> Result<(), Interrupt> {
    let place = ctx.after(0);
    let is_index = matches!(ctx.store_spec(store).kind, StoreKind::Windowed(_))
        && windows::read_key(store_key)?.0.is_none();
    if let Some((members, spill)) = crate::aggregates::with_sets(ctx.topology, store)
        && !is_index
        && let Some(stored) = ctx.stores[store].get(store_key)?
    {
        let accumulator = Accumulator::read(members, false, stored.bytes())?;
        accumulator.release(&mut ctx.stores[spill], place)?;
    }
    ctx.stores[store].put(store_key, None, place);
    Ok(())
}
