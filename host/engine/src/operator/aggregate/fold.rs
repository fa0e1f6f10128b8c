//! Runs a plan, and if all goes well, stores and emits what it produced.

use weir_pipeline::topology::{Aggregate, Format, FunctionId};

use super::plan::{RunPlan, Slot};
use super::{AggregateInput, Results, built_in};
use crate::batch::{Batch, Row};
use crate::call::{self, Fields, accumulator};
use crate::column::Column;
use crate::failure::Interrupt;
use crate::format;
use crate::guest::{Call, FoldOp, Folded, Host, Trap, TrapKind};
use crate::operator::closing::CURSOR_BYTES_PER_KEY_BYTE;
use crate::pack::Malformed;
use crate::state::table;
use crate::step::Context;
use crate::stored::Stored;

/// How the attempt to fold one run of rows has ended.
pub(super) enum Outcome {
    Done,
    /// The plan holds only up to this row.
    Shorten(usize),
    Failed(Fault),
    /// Any row of the run may be to blame; the fault names the first.
    Trapped(Fault),
}

pub(super) struct Fault {
    pub row: usize,
    pub message: String,
    pub timed_out: bool,
}

fn failed(row: usize, message: String) -> Outcome {
    Outcome::Failed(Fault { row, message, timed_out: false })
}

pub(super) fn execute(
    ctx: &mut Context<'_, '_>,
    spec: &Aggregate,
    input: &AggregateInput,
    mut plan: RunPlan,
    results: &mut Results,
) -> Result<Outcome, Interrupt> {
    let function = accumulator::owner(ctx.topology, spec.store);
    let earlier_writes = spec.spill.map(|store| (store, ctx.stores[store].writes()));
    let folded = match function {
        _ if plan.step_rows.is_empty() => Folded::default(),
        _ if let Some((_, function)) = ctx.topology.built_in_aggregate(spec.store) => {
            built_in::fold(ctx, spec, function.members(), input, &plan)?
        }
        None => count(&plan)?,
        Some(function) => {
            if let Some(outcome) = migrate(ctx, function, input, &mut plan)? {
                return Ok(outcome);
            }
            match call_guest(ctx, function, input, &plan)? {
                Ok(folded) => folded,
                Err(Trap { kind, message }) => {
                    return Ok(Outcome::Trapped(Fault {
                        row: plan.rows.start,
                        message,
                        timed_out: kind == TrapKind::TimedOut,
                    }));
                }
            }
        }
    };
    if let Some(outcome) = objection(ctx, spec, &plan, &folded) {
        if let Some((store, writes)) = earlier_writes {
            ctx.stores[store].undo_to(writes);
        }
        return Ok(outcome);
    }
    let version = function.map_or(0, |function| ctx.caller.info(function).state_version);
    apply(ctx, spec, input, &plan, &folded, version, results);
    results.late.extend(plan.late);
    results.closings.extend(plan.closings);
    if spec.window.is_some() {
        ctx.clock.longest_session = plan.longest_session;
        ctx.clock.furthest_session = plan.furthest_session;
        plan.observed
            .into_iter()
            .enumerate()
            .for_each(|(side, time)| ctx.clock.set_time(side, time));
    }
    Ok(Outcome::Done)
}

/// A row that stands for a slot, without a value.
fn slot_row<'a>(input: &'a AggregateInput, slot: &Slot) -> Row<'a> {
    Row {
        value: None,
        window: slot.window,
        timestamp: slot.timestamp,
        ..input.rows.row(slot.first_row)
    }
}

fn migrate(
    ctx: &mut Context<'_, '_>,
    function: FunctionId,
    input: &AggregateInput,
    plan: &mut RunPlan,
) -> Result<Option<Outcome>, Interrupt> {
    let versions: Vec<_> = plan.slots.iter().map(|slot| slot.version).collect();
    let rows = || {
        plan.slots
            .iter()
            .map(|slot| slot_row(input, slot))
            .collect::<Batch>()
            .with_values(plan.initial.clone())
    };
    let Some(migrated) = ctx.caller.migrate(function, rows, &versions, ctx.operator.shape.key)?
    else {
        return Ok(None);
    };
    plan.initial = migrated.result;
    Ok(migrated
        .failures
        .into_iter()
        .next()
        .map(|failure| failed(plan.slots[failure.row as usize].first_row, failure.message)))
}

fn call_guest(
    ctx: &mut Context<'_, '_>,
    function: FunctionId,
    input: &AggregateInput,
    plan: &RunPlan,
) -> Result<Result<Folded, Trap>, Interrupt> {
    let rows = input.operands.slice(input.operand_range(&plan.rows));
    let keys = call::guest_keys(input.operand_key_format, &rows.keys);
    let fields =
        Fields { rows: &rows, keys: &keys, origins: ctx.caller.origins, topology: ctx.topology };
    let mut host = StepFields { fields, input, plan, key_format: ctx.operator.shape.key };
    let call = Call {
        function,
        keys: &keys,
        values: &rows.values,
        timestamps: &rows.timestamps,
        host: &mut host,
    };
    let outcome = ctx.caller.guest.fold(call, &plan.initial, &plan.steps).and_then(|folded| {
        let mut steps =
            folded.emptied.iter().chain(folded.failure.as_ref().map(|failure| &failure.row));
        if steps.any(|&step| step as usize >= plan.step_rows.len()) {
            return Err(call::malformed("a step that the plan does not have"));
        }
        if folded.failure.is_none()
            && (folded.states.len(), folded.results.len()) != (plan.state_count, plan.result_count)
        {
            return Err(call::malformed("more or fewer cells than the plan asked for"));
        }
        Ok(folded)
    });
    ctx.caller.screen(outcome)
}

/// A fold's second input has a cell for each step.
struct StepFields<'a> {
    fields: Fields<'a>,
    input: &'a AggregateInput,
    plan: &'a RunPlan,
    key_format: Format,
}

impl Host for StepFields<'_> {
    fn fetch(&mut self, input: u32, name: &str) -> Option<Column> {
        let slots = self.plan.steps.slots.iter().map(|&slot| &self.plan.slots[slot as usize]);
        match (input, name) {
            (1, "key") => {
                let keys = slots.map(|slot| self.input.rows.keys.get(slot.first_row)).collect();
                Some(call::guest_keys(self.key_format, &keys).into_owned())
            }
            (1, _) => call::window_field(name, slots.map(|slot| slot.window)),
            _ => self.fields.fetch(input, name),
        }
    }
}

/// Runs the plan as a guest would for `count`. Counts are held as JSON, like any other result.
fn count(plan: &RunPlan) -> Result<Folded, Malformed> {
    let parse = |text: &[u8]| {
        std::str::from_utf8(text).ok().and_then(|text| text.parse::<i64>().ok()).ok_or(Malformed)
    };
    let mut counts: Vec<i64> =
        plan.initial.iter().map(|cell| cell.map_or(Ok(0), parse)).collect::<Result<_, _>>()?;
    let steps = &plan.steps;
    let mut states = Column::default();
    for ((&op, &slot), &operand) in steps.ops.iter().zip(&steps.slots).zip(&steps.operands) {
        let slot = slot as usize;
        match op {
            _ if op == FoldOp::Add as u8 => counts[slot] += 1,
            _ if op == FoldOp::Subtract as u8 => counts[slot] -= 1,
            _ if op == FoldOp::Merge as u8 => counts[slot] += counts[operand as usize],
            _ if op == FoldOp::Copy as u8 => counts[slot] = counts[operand as usize],
            _ => states.push_with(|out| format::write_integer(counts[slot], out)),
        }
    }
    Ok(Folded { states, ..Folded::default() })
}

/// Returns why the fold's result cannot be kept, if it cannot.
fn objection(
    ctx: &Context<'_, '_>,
    spec: &Aggregate,
    plan: &RunPlan,
    folded: &Folded,
) -> Option<Outcome> {
    let is_single = plan.rows.len() == 1;
    // The plan assumed that these accumulators still exist, so it is wrong for later rows that
    // looked at them.
    let deleted_early = folded.emptied.iter().map(|&step| step as usize).find_map(|step| {
        let row = plan.step_rows[step];
        (plan.slots[plan.steps.slots[step] as usize].last_row > row).then_some(row + 1)
    });
    if let Some(failure) = &folded.failure {
        let row = plan.step_rows[failure.row as usize];
        // Encoding comes at the end of a run, so an earlier row may have been the first to spoil
        // the accumulator.
        let is_certain = is_single || plan.steps.ops[failure.row as usize] < FoldOp::Encode as u8;
        return Some(match deleted_early.filter(|&end| end <= row) {
            Some(end) => Outcome::Shorten(end),
            None if is_certain => failed(row, failure.message.clone()),
            None => Outcome::Shorten(plan.rows.start + plan.rows.len() / 2),
        });
    }
    if let Some(end) = deleted_early {
        return Some(Outcome::Shorten(end));
    }
    let states = plan.updates.iter().filter(|update| update.is_stored).filter_map(|update| {
        let key = plan.keys.key(plan.slots[update.slot].key).len();
        let key = if spec.emit_final { CURSOR_BYTES_PER_KEY_BYTE * key } else { key };
        Some(("accumulator", key + folded.states.get(update.state?)?.len()))
    });
    let lists = plan.index_entries().map(|entry| {
        (
            "list of this key's windows",
            entry.store_key.len() + entry.value.map_or(0, |list| list.len()),
        )
    });
    let message =
        states.chain(lists).find_map(|(what, bytes)| ctx.check_size(what, bytes).err())?;
    Some(if is_single {
        failed(plan.rows.start, message)
    } else {
        Outcome::Shorten(plan.rows.start + plan.rows.len() / 2)
    })
}

fn apply(
    ctx: &mut Context<'_, '_>,
    spec: &Aggregate,
    input: &AggregateInput,
    plan: &RunPlan,
    folded: &Folded,
    version: u32,
    results: &mut Results,
) {
    let table = ctx.store_spec(spec.store);
    let store = &mut ctx.stores[spec.store];
    let result_cells = if plan.has_finish { &folded.results } else { &folded.states };
    for update in plan.updates.iter().filter(|update| update.is_stored || update.is_emitted) {
        let row = input.rows.row(update.row);
        let slot = &plan.slots[update.slot];
        if update.is_stored {
            let stream_time = ctx.step.stream_time(row.place.input);
            let state = update.state.and_then(|cell| folded.states.get(cell));
            let stored = state.map(|state| Stored {
                version,
                ..table::new_row(table, state, update.timestamp, stream_time)
            });
            store.put(plan.keys.key(slot.key), stored, row.place);
            store.keep_until(slot.window.map_or(0, |window| window.end));
        }
        if update.is_emitted {
            let value = update.result.and_then(|cell| result_cells.get(cell));
            results.updates.push(Row {
                value,
                timestamp: update.timestamp,
                window: slot.window,
                ..row
            });
        }
    }
    for entry in plan.index_entries() {
        let row = input.rows.row(entry.row);
        store.put(
            entry.store_key,
            entry.value.as_ref().map(|list| Stored::new(row.timestamp, list)),
            row.place,
        );
        store.keep_until(entry.segment);
    }
}
