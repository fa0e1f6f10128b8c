//! Keeps a table's aggregate right when `on_error` lets a row's update go.
//!
//! The row's old value is subtracted all the same. Its new one was never added, so a note in a
//! store of their own cancels the retraction that upstream will one day send for it.

use std::ops::Range;

use weir_pipeline::topology::{Aggregate, Regrouped, StoreId};

use super::fold::{self, Fault, Outcome};
use super::plan::{Emit, Planner};
use super::{AggregateInput, Results};
use crate::failure::Interrupt;
use crate::pack::{Pack, packed};
use crate::state::windows;
use crate::step::Context;
use crate::stored::Stored;

fn note_key(input: &AggregateInput, row: usize) -> Vec<u8> {
    let change = input.rows.row(row);
    packed(|out| {
        windows::write_key(out, change.window, &[]);
        out.terminated(change.key.unwrap_or_default());
        out.extend_from_slice(input.operands.keys.get(2 * row).unwrap_or_default());
    })
}

fn has_removed(input: &AggregateInput, row: usize) -> bool {
    !input.operands.values.is_null(2 * row)
}

fn cancel(input: &mut AggregateInput, operand: usize) {
    let values = input.operands.values.iter().enumerate();
    let values = values.map(|(other, value)| value.filter(|_| other != operand)).collect();
    input.operands = std::mem::take(&mut input.operands).with_values(values);
}

/// Cancels the first row's retraction if it has a note, and returns where the run must end:
/// before the next row that has one.
pub(super) fn screen(
    ctx: &mut Context<'_, '_>,
    notes: StoreId,
    input: &mut AggregateInput,
    rows: Range<usize>,
) -> Result<usize, Interrupt> {
    if ctx.stores[notes].is_known_empty() {
        return Ok(rows.end);
    }
    let retractions = rows.clone().filter(|&row| has_removed(input, row));
    let keys: Vec<_> = retractions.map(|row| (row, note_key(input, row))).collect();
    ctx.stores[notes].prefetch(keys.iter().map(|(_, key)| &key[..]))?;
    for (row, key) in keys {
        if ctx.stores[notes].get(&key)?.is_some() {
            if row > rows.start {
                return Ok(row);
            }
            ctx.stores[notes].put(&key, None, input.rows.places[row]);
            cancel(input, 2 * row);
        }
    }
    Ok(rows.end)
}

/// Applies `on_error` to a change that failed by itself, and still retracts its old value if it can.
pub(super) fn fail(
    ctx: &mut Context<'_, '_>,
    spec: &Aggregate,
    regrouped: Regrouped,
    input: &mut AggregateInput,
    emit: Emit,
    mut fault: Fault,
    results: &mut Results,
) -> Result<(), Interrupt> {
    let row = fault.row;
    let both = input.operands.clone();
    let has_added = !both.values.is_null(2 * row + 1);
    let mut is_subtraction = !has_added;
    if has_added && has_removed(input, row) {
        cancel(input, 2 * row + 1);
        let plan = Planner::new(ctx, spec, input, emit).plan(row..row + 1)?;
        if let Outcome::Failed(second) | Outcome::Trapped(second) =
            fold::execute(ctx, spec, input, plan, results)?
        {
            fault = second;
            is_subtraction = true;
        }
    }
    if let Some(notes) = regrouped.refused.filter(|_| has_added) {
        let change = input.rows.row(row);
        ctx.stores[notes].put(
            &note_key(input, row),
            Some(Stored::new(change.timestamp, &[])),
            change.place,
        );
        ctx.stores[notes].keep_until(change.window.map_or(0, |window| window.end));
    }
    let failed = both.row(2 * row + usize::from(!is_subtraction));
    let function = super::function(spec, 0);
    if is_subtraction {
        ctx.fail_subtraction(regrouped.on_subtract_error, failed, function, fault.message)
    } else {
        ctx.fail(failed, function, fault.message)
    }
}
