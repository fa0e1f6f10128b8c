//! Runs count, reduce, aggregate and cogroup, with or without windows.
//!
//! The host plans a run of rows ([`plan`], [`windowing`]), and the guest folds that plan over
//! accumulators that it decodes once ([`fold`]). Nothing is written until the fold has
//! succeeded, so a run that holds a bad row is simply planned again, shorter.

mod built_in;
mod fold;
mod plan;
mod prefetch;
mod refused;
mod sliding;
mod windowing;

use std::ops::Range;

use fold::Outcome;
use plan::{Emit, Planner};
use weir_pipeline::topology::{Aggregate, Fold, Format, FunctionId, LATE_PORT, Op, StoreKind};

use super::Emission;
use super::closing::{self, Closing};
use super::regroup::Change;
use crate::batch::{Batch, BatchBuilder, Row};
use crate::counters::DropReason;
use crate::failure::Interrupt;
use crate::late::Late;
use crate::step::{Context, Failed};

/// A step that writes more rows to the store is split.
const MAX_WRITES: usize = 1 << 14;

/// An aggregate's input, as its functions see it.
struct AggregateInput {
    /// The rows, keyed by group.
    rows: Batch,
    /// Which of the node's inputs each row came by.
    sides: Vec<usize>,
    /// The values that the functions get. A table has two for each row, under the row's original
    /// key: the one to subtract and the one to add. For a stream this is `rows`.
    /// Built-in aggregates get each value's contribution instead.
    operands: Batch,
    operand_key_format: Format,
    is_table: bool,
}

impl AggregateInput {
    fn operand_range(&self, rows: &Range<usize>) -> Range<usize> {
        let per_row = 1 + usize::from(self.is_table);
        rows.start * per_row..rows.end * per_row
    }
}

/// What the runs of one step have produced.
#[derive(Default)]
struct Results {
    updates: BatchBuilder,
    late: Vec<(usize, Late)>,
    closings: Vec<Closing>,
}

pub(super) fn run(
    ctx: &mut Context<'_, '_>,
    spec: &Aggregate,
    rows: Batch,
    sides: Vec<usize>,
) -> Result<Emission, Interrupt> {
    let mut input = accept(ctx, spec, rows, sides)?;
    let mut results = Results::default();
    fold_all(ctx, spec, &mut input, &mut results)?;
    let Results { updates, late, mut closings } = results;
    let mut rows = updates.finish();
    if let StoreKind::Windowed(windows) = ctx.store_spec(spec.store).kind {
        match spec.window {
            Some(_) => closings.extend(windowing::advance(ctx, spec, windows)),
            None => closings = closing::inherited(ctx),
        }
        let finals = closing::close(ctx, spec.store, windows, closings, spec.emit_final)?;
        if let Some(notes) = spec.regrouped.and_then(|regrouped| regrouped.refused) {
            let expired_before = ctx.stores[spec.store].trim().expired_before;
            ctx.stores[notes].expire_before(expired_before);
        }
        rows = if spec.emit_final { finals } else { rows };
    }
    built_in::collect_garbage(ctx, spec)?;
    late.iter().for_each(|&(row, late)| ctx.count_late(input.rows.row(row), late));
    if late.is_empty() || input.is_table {
        return Ok(rows.into());
    }
    let mut ports = vec![0; rows.len()];
    ports.resize(rows.len() + late.len(), LATE_PORT);
    let rows = rows.rows().chain(late.iter().map(|&(row, _)| input.rows.row(row))).collect();
    Ok(Emission { rows, ports })
}

fn accept(
    ctx: &mut Context<'_, '_>,
    spec: &Aggregate,
    rows: Batch,
    mut sides: Vec<usize>,
) -> Result<AggregateInput, Interrupt> {
    let aggregates_nulls = spec.window.is_some_and(windowing::aggregates_nulls);
    let needs_value = |function| ctx.caller.info(function).traits.needs_value;
    let takes_nulls = |side| aggregates_nulls && !function(spec, side).is_some_and(needs_value);
    let takes_nulls: Vec<bool> = (0..spec.folds.len()).map(takes_nulls).collect();
    let mut dropped = Failed::default();
    for (row, &side) in sides.iter().enumerate() {
        if rows.keys.is_null(row) || (rows.values.is_null(row) && !takes_nulls[side]) {
            let has_key = !rows.keys.is_null(row);
            let reason = if has_key { DropReason::NullValue } else { DropReason::NullKey };
            ctx.count_drop(reason, rows.row(row));
            dropped.add(row);
        }
    }
    dropped.remove_among(&mut sides);
    let mut rows = dropped.remove_from(rows);
    let Some(regrouped) = spec.regrouped else {
        let mut operands = rows.clone();
        if let Some((function, _)) = ctx.topology.built_in_aggregate(spec.store) {
            let (contributions, failed) =
                ctx.call(function, &rows, |guest, call, _| guest.map_values(call))?;
            operands = failed.remove_from(operands.with_values(contributions));
            rows = failed.remove_from(rows);
            failed.remove_among(&mut sides);
        }
        return Ok(AggregateInput {
            operands,
            rows,
            sides,
            operand_key_format: ctx.operator.shape.key,
            is_table: false,
        });
    };
    let mut operands = BatchBuilder::default();
    for row in rows.rows() {
        let change = Change::read(row.value.unwrap_or_default())?;
        for value in [change.removed, change.added] {
            operands.push(Row { key: change.row_key, value, ..row });
        }
    }
    Ok(AggregateInput {
        rows,
        sides,
        operands: operands.finish(),
        operand_key_format: regrouped.row_key,
        is_table: true,
    })
}

fn emit_mode(ctx: &Context<'_, '_>, spec: &Aggregate) -> Emit {
    if spec.emit_final {
        return Emit::Nothing;
    }
    if ctx.step.config.coalesce && ctx.operator.shape.coalesce {
        return Emit::Last;
    }
    let reads = |op: &Op| op.stores_read().contains(&spec.store);
    Emit::Every { store_each: ctx.topology.operators.iter().any(|other| reads(&other.op)) }
}

/// Folds the rows in runs that are as long as their failures allow.
fn fold_all(
    ctx: &mut Context<'_, '_>,
    spec: &Aggregate,
    input: &mut AggregateInput,
    results: &mut Results,
) -> Result<(), Interrupt> {
    let emit = emit_mode(ctx, spec);
    let count = input.rows.len();
    if ctx.operator.shape.window.is_none() {
        ctx.stores[spec.store].prefetch(input.rows.keys.iter().flatten())?;
    }
    // Rows before `singly_until` go one to a run, since one of them traps.
    let mut next = 0;
    let mut span = count;
    let mut singly_until = 0;
    let mut is_retry = false;
    while next < count {
        let mut end = if next < singly_until { next + 1 } else { count.min(next + span) };
        if let Some(notes) = spec.regrouped.and_then(|regrouped| regrouped.refused) {
            end = refused::screen(ctx, notes, input, next..end)?;
        }
        let plan = Planner::new(ctx, spec, input, emit).plan(next..end)?;
        let run = plan.rows.clone();
        match fold::execute(ctx, spec, input, plan, results)? {
            Outcome::Done => (next, span, is_retry) = (run.end, 2 * run.len(), false),
            Outcome::Shorten(end) => span = end - next,
            Outcome::Trapped(_) if run.len() > 1 => (singly_until, is_retry) = (run.end, false),
            // A lone row gets a fresh instance too, since earlier rows may have spoiled the last.
            Outcome::Trapped(fault) if !is_retry && !fault.timed_out && next >= singly_until => {
                is_retry = true
            }
            Outcome::Failed(fault) if fault.row > next => span = fault.row - next,
            Outcome::Failed(fault) | Outcome::Trapped(fault) => {
                match spec.regrouped {
                    Some(regrouped) => {
                        refused::fail(ctx, spec, regrouped, input, emit, fault, results)?
                    }
                    None => ctx.fail(
                        input.rows.row(next),
                        function(spec, input.sides[next]),
                        fault.message,
                    )?,
                }
                next += 1;
                span = span.div_ceil(2);
                is_retry = false;
            }
        }
        ctx.bound_output(results.updates.len(), results.updates.bytes())?;
        // A record in many windows writes rows even where none is emitted yet.
        if [spec.store].iter().chain(&spec.spill).any(|&it| ctx.stores[it].writes() > MAX_WRITES) {
            ctx.split()?;
        }
    }
    Ok(())
}

fn function(spec: &Aggregate, side: usize) -> Option<FunctionId> {
    match spec.folds[side] {
        Fold::Function(function) => Some(function),
        Fold::Count => None,
    }
}
