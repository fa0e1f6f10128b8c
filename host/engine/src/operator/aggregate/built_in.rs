//! Folds a plan for built-in aggregates, as a guest would for a plugin's.

use weir_pipeline::topology::{Aggregate, Member, StoreKind, WindowKind};

use super::AggregateInput;
use super::plan::RunPlan;
use crate::aggregates::{self, Accumulator, AggregateError, Spill};
use crate::batch::Window;
use crate::failure::Interrupt;
use crate::guest::{FoldOp, Folded, RowFailure};
use crate::step::Context;

/// Each step deletes this many entries that are no longer needed, and two more for each write.
const LEAST_GARBAGE: usize = 256;

/// It writes to the aggregate's `spill` store, which the caller undoes if the fold does not stand.
pub(super) fn fold(
    ctx: &mut Context<'_, '_>,
    spec: &Aggregate,
    members: &[Member],
    input: &AggregateInput,
    plan: &RunPlan,
) -> Result<Folded, Interrupt> {
    let of_table = input.is_table;
    let read = |stored: Option<&[u8]>| Accumulator::read(members, of_table, stored.unwrap_or(&[]));
    let mut slots = plan.initial.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let first_operand = input.operand_range(&plan.rows).start;
    let ttl = ctx.store_spec(spec.store).ttl;
    let max_input_bytes = ctx.room();
    let mut store = spec.spill.map(|store| &mut ctx.stores[store]);
    let mut folded = Folded::default();
    let steps = &plan.steps;
    for (step, &row) in plan.step_rows.iter().enumerate() {
        let op = steps.ops[step];
        let slot = steps.slots[step] as usize;
        let operand = steps.operands[step] as usize;
        let place = input.rows.places[row];
        let lease = store.as_ref().and_then(|_| {
            lease(spec, plan.slots[slot].window, ttl, ctx.step.stream_time(place.input))
        });
        let spill =
            &mut Spill { store: store.as_deref_mut(), of_table, place, lease, max_input_bytes };
        let contribution = || input.operands.values.get(first_operand + operand).unwrap_or(&[]);
        let is_present = !slots[slot].is_empty();
        let outcome = match op {
            _ if op == FoldOp::Add as u8 => slots[slot].add(contribution(), spill),
            _ if op == FoldOp::Subtract as u8 => slots[slot].retract(contribution(), spill),
            _ if op == FoldOp::Merge as u8 => {
                let part = std::mem::replace(&mut slots[operand], read(None)?);
                slots[slot].absorb(part, spill)
            }
            _ if op == FoldOp::Copy as u8 => {
                slots[operand].duplicate(spill).map(|copy| slots[slot] = copy)
            }
            _ if op == FoldOp::Encode as u8 => folded.states.try_push_with(|out| {
                if is_present { slots[slot].write(spill, out).map(|()| true) } else { Ok(false) }
            }),
            _ => folded.results.try_push_with(|out| slots[slot].finish(out).map(|()| is_present)),
        };
        match outcome {
            Ok(()) => {}
            Err(AggregateError::Store(error)) => return Err(error.into()),
            Err(AggregateError::Record(message)) => {
                folded.failure = Some(RowFailure { row: step as u32, message });
                break;
            }
        }
        let is_replaced = || !input.operands.values.is_null(first_operand + operand + 1);
        if op == FoldOp::Subtract as u8 && slots[slot].is_empty() && !is_replaced() {
            folded.emptied.push(step as u32);
        }
    }
    Ok(folded)
}

/// A time after the window's end, or after the write from which a `ttl` runs. Those that move are
/// rounded up, so that few updates have to renew the lease.
fn lease(
    spec: &Aggregate,
    window: Option<Window>,
    ttl: Option<i64>,
    stream_time: i64,
) -> Option<i64> {
    let (time, unit) = match (window, spec.window.map(|windowing| windowing.kind)) {
        (Some(window), Some(WindowKind::Session { gap })) => (window.end, gap),
        (Some(window), _) => (window.end, 1),
        (None, _) => (stream_time.max(0), 1 + ttl? / 4),
    };
    Some((time / unit + 1) * unit)
}

/// Deletes some of the entries whose accumulators can change no more. Call at the end of a step.
pub(super) fn collect_garbage(
    ctx: &mut Context<'_, '_>,
    spec: &Aggregate,
) -> Result<(), Interrupt> {
    let Some(spill) = spec.spill else { return Ok(()) };
    let last_input = ctx.step.len() as u32 - 1;
    let table = ctx.store_spec(spec.store);
    let time = match (table.kind, spec.window.map(|windowing| windowing.kind)) {
        // New sliding windows are copies of earlier ones, closed or not.
        (_, Some(WindowKind::Sliding { size })) => ctx.clock.closed_before - 2 * size,
        (StoreKind::Windowed(_), _) => ctx.clock.closed_before,
        _ => table.ttl.map_or(0, |ttl| ctx.step.stream_time(last_input) - ttl),
    };
    let place = ctx.after(last_input);
    let store = &mut ctx.stores[spill];
    Ok(aggregates::collect_garbage(store, time, LEAST_GARBAGE + 2 * store.writes(), place)?)
}
