//! The operators that look at one row at a time.

use weir_pipeline::topology::{Format, FunctionId, MAX_COPIES, Selector};

use super::{Emission, select};
use crate::batch::{Batch, BatchBuilder, Row};
use crate::counters::DropReason;
use crate::failure::Interrupt;
use crate::format;
use crate::guest::{Checked, Emitted};
use crate::provenance::{self, Kept};
use crate::step::Context;
use crate::time::check_time;

/// The size limit of one input record's results at one node. A guest's own output is bounded, but
/// not what its rows inherit.
const MAX_RESULT_BYTES: usize = 256 << 20;

pub(super) fn filter(
    ctx: &mut Context<'_, '_>,
    function: FunctionId,
    rows: Batch,
) -> Result<Batch, Interrupt> {
    let is_table = ctx.operator.shape.table;
    let tested = if is_table {
        select::without_tombstones(&rows)
    } else {
        ctx.rows_for(function, rows.clone())
    };
    let (mut kept, failed) = ctx.call(function, &tested, |guest, call, _| guest.filter(call))?;
    kept.retain(|&row| !failed.has(row as usize));
    ctx.count_rest(DropReason::Filtered, &tested, &kept, &failed);
    if !is_table {
        return Ok(if kept.len() == tested.len() { tested } else { tested.gather(&kept) });
    }
    let mut kept = kept.into_iter().peekable();
    let values = tested.values.iter().zip(0..).map(|(value, row)| kept.next_if_eq(&row).and(value));
    let (values, failed) = select::among_tombstones(&rows, values, &failed);
    Ok(failed.remove_from(unversioned(rows).with_values(values)))
}

pub(super) fn map_values(
    ctx: &mut Context<'_, '_>,
    function: FunctionId,
    rows: Batch,
) -> Result<Batch, Interrupt> {
    let rows =
        if ctx.operator.shape.table { unversioned(rows) } else { ctx.rows_for(function, rows) };
    let mapped =
        if ctx.operator.shape.table { select::without_tombstones(&rows) } else { rows.clone() };
    let (mut values, mut failed) =
        ctx.call(function, &mapped, |guest, call, _| guest.map_values(call))?;
    if values.lengths().iter().any(|&length| length < -1) {
        values = (0..mapped.len())
            .map(|row| if values.keeps_parent(row) { &mapped.values } else { &values }.get(row))
            .collect();
    }
    if mapped.len() < rows.len() {
        (values, failed) = select::among_tombstones(&rows, values.iter(), &failed);
    }
    Ok(failed.remove_from(rows.with_values(values)))
}

/// What is computed from a versioned table is not versioned.
fn unversioned(rows: Batch) -> Batch {
    Batch { outdated: Vec::new(), ..rows }
}

pub(super) fn key_by(
    ctx: &mut Context<'_, '_>,
    selector: &Selector,
    rows: Batch,
) -> Result<Batch, Interrupt> {
    let rows = select::selectable(ctx, selector, rows);
    let (keys, failed) = select::keys(ctx, selector, &rows, ctx.operator.shape.key)?;
    Ok(failed.remove_from(rows.with_keys(keys)))
}

pub(super) fn branch(
    ctx: &mut Context<'_, '_>,
    function: FunctionId,
    ports: u32,
    rows: Batch,
) -> Result<Emission, Interrupt> {
    let rows = ctx.rows_for(function, rows);
    let (chosen, failed) = ctx.call(function, &rows, |guest, call, _| guest.branch(call))?;
    let mut kept = Vec::new();
    let mut kept_ports = Vec::new();
    for (row, port) in chosen.into_iter().enumerate().filter(|(row, _)| !failed.has(*row)) {
        if (1..=ports.into()).contains(&port) {
            kept.push(row as u32);
            kept_ports.push(port as u32);
        } else if port == -1 {
            ctx.count_drop(DropReason::NoPort, rows.row(row));
        } else {
            ctx.fail(
                rows.row(row),
                Some(function),
                format!("it chose port {port}, but the node has ports 1 to {ports}"),
            )?;
        }
    }
    Ok(Emission {
        rows: if kept.len() == rows.len() { rows } else { rows.gather(&kept) },
        ports: kept_ports,
    })
}

pub(super) fn flat_map(
    ctx: &mut Context<'_, '_>,
    function: FunctionId,
    keep_key: bool,
    rows: Batch,
) -> Result<Batch, Interrupt> {
    let rows = ctx.rows_for(function, rows);
    let (parts, failed) = ctx.call(function, &rows, |guest, call, _| {
        guest
            .flat_map(call)
            .map(|Checked { result, failures }| Checked { result: vec![result], failures })
    })?;
    let mut out = BatchBuilder::default();
    for emitted in &parts {
        let mut first = 0;
        for siblings in emitted.parents.chunk_by(|a, b| a == b) {
            let parent = siblings[0] as usize;
            let children = first..first + siblings.len();
            first = children.end;
            if !failed.has(parent)
                && let Err(message) =
                    push_children(ctx, &mut out, emitted, children, rows.row(parent), keep_key)
            {
                ctx.fail(rows.row(parent), Some(function), message)?;
            }
            ctx.bound_output(out.len(), out.bytes())?;
        }
    }
    Ok(out.finish())
}

/// Adds the rows that a guest made from `parent`: all of them, or none.
pub(super) fn push_children(
    ctx: &Context<'_, '_>,
    out: &mut BatchBuilder,
    emitted: &Emitted,
    children: std::ops::Range<usize>,
    parent: Row<'_>,
    keep_key: bool,
) -> Result<(), String> {
    let from = ctx.input_shape(0);
    let to = ctx.operator.shape;
    let headers = emitted.fields.first().map(|(_, cells)| cells);
    let mut key_bytes = Vec::new();
    let mut value_bytes = Vec::new();
    let earlier = out.len();
    let mut cell = Vec::new();
    // Rows of other input records do not count, or the outcome would depend on the batch.
    let most_bytes = MAX_RESULT_BYTES + if ctx.step.len() > 1 { out.bytes() } else { 0 };
    let outcome = children.into_iter().try_for_each(|child| {
        if out.bytes() > most_bytes {
            let limit = MAX_RESULT_BYTES >> 20;
            return Err(format!("the results of one record exceed the limit of {limit} MiB"));
        }
        let inherited = emitted.keys.keeps_parent(child);
        let key = match if inherited { parent.key } else { emitted.keys.get(child) } {
            Some(key) if inherited => converted(from.key, to.key, key, &mut key_bytes)?,
            Some(key) => {
                key_bytes.clear();
                format::computed_key(to.key, key, &mut key_bytes)?.then_some(&key_bytes[..])
            }
            None => None,
        };
        if keep_key && !inherited && !is_same_key(to.key, key, parent.key) {
            return Err("it changed the key, but the node says `keep_key`".to_owned());
        }
        let key = if keep_key && !inherited { parent.key } else { key };
        let value = match parent.value {
            _ if !emitted.values.keeps_parent(child) => emitted.values.get(child),
            Some(value) => converted(
                format::held(from.value),
                format::held(to.value),
                value,
                &mut value_bytes,
            )?,
            None => None,
        };
        let timestamp = match emitted.timestamps.get(child) {
            None | Some(-1) => parent.timestamp,
            Some(&timestamp) => {
                check_time(timestamp, ctx.step.now, ctx.topology).map(|()| timestamp)?
            }
        };
        let given = headers
            .filter(|cells| !cells.keeps_parent(child))
            .map(|cells| cells.get(child).unwrap_or_default());
        cell.clear();
        if given.is_some() || !parent.headers.is_empty() {
            let kept = Kept {
                key: key == parent.key && from.key.plain() == to.key.plain(),
                value: emitted.values.keeps_parent(child) && from.value.plain() == to.value.plain(),
            };
            provenance::of_child(parent.headers, given, kept, &mut cell);
        }
        out.push(Row { key, value, headers: &cell, timestamp, ..parent });
        Ok(())
    });
    outcome.inspect_err(|_| out.truncate(earlier))
}

/// A `computed` JSON key is canonical, while a `given` one may be as its producer wrote it.
fn is_same_key(key_format: Format, computed: Option<&[u8]>, given: Option<&[u8]>) -> bool {
    let mut canonical = Vec::new();
    computed == given
        || key_format == Format::Json
            && given.is_some_and(|it| format::key_from_json(key_format, it, &mut canonical).is_ok())
            && computed == Some(&canonical)
}

/// Converts bytes between formats. It borrows `scratch` only if they change.
pub(super) fn converted<'a>(
    from: Format,
    to: Format,
    bytes: &'a [u8],
    scratch: &'a mut Vec<u8>,
) -> Result<Option<&'a [u8]>, String> {
    if from == to {
        return Ok(Some(bytes));
    }
    scratch.clear();
    Ok(format::convert(from, to, bytes, scratch)?.then_some(scratch))
}

/// Limits what a merge emits. Each merge of a stream with itself doubles its records, which must
/// not fill the memory.
pub(super) fn bound_merge(
    ctx: &mut Context<'_, '_>,
    inputs: &mut [Batch],
) -> Result<(), Interrupt> {
    let rows: usize = inputs.iter().map(Batch::len).sum();
    if inputs.iter().any(|input| input.len() == rows) {
        return Ok(());
    }
    let bytes = inputs.iter().map(|input| input.keys.bytes() + input.values.bytes()).sum();
    ctx.bound_output(rows, bytes)?;
    if let Some(input) = inputs.iter().find(|input| !input.is_empty())
        && (rows > MAX_COPIES || bytes > MAX_RESULT_BYTES)
    {
        let message = format!(
            "it merges {rows} rows of one record, over the limit of {MAX_COPIES} or 256 MiB"
        );
        ctx.fail(input.row(0), None, message)?;
        inputs.fill(Batch::default());
    }
    Ok(())
}
