//! Computes a key for each row, by a field path or a guest function.

use weir_pipeline::topology::{Format, Selector};

use crate::batch::Batch;
use crate::column::Column;
use crate::failure::Interrupt;
use crate::format::{self, field};
use crate::step::{Context, Failed};

/// Drops the null values that `selector` cannot take.
pub(super) fn selectable(ctx: &mut Context<'_, '_>, selector: &Selector, rows: Batch) -> Batch {
    match selector {
        Selector::Field(_) => ctx.drop_null_values(rows),
        &Selector::Function(function) => ctx.rows_for(function, rows),
    }
}

/// Returns each row's key, which is null where there is none or the row failed.
pub(super) fn keys(
    ctx: &mut Context<'_, '_>,
    selector: &Selector,
    rows: &Batch,
    key_format: Format,
) -> Result<(Column, Failed), Interrupt> {
    let mut keys = Column::with_capacity(rows.len(), 16 * rows.len());
    let (function, (computed, mut failed)) = match selector {
        &Selector::Function(function) => {
            (Some(function), ctx.call(function, rows, |guest, call, _| guest.select_key(call))?)
        }
        Selector::Field(_) => Default::default(),
    };
    for row in 0..rows.len() {
        let outcome = keys.try_push_with(|out| match selector {
            Selector::Field(path) => rows.values.get(row).map_or(Ok(false), |value| {
                format::key_from_json(key_format, field::find(value, path)?, out)
            }),
            Selector::Function(_) if failed.has(row) => Ok(false),
            Selector::Function(_) => computed
                .get(row)
                .map_or(Ok(false), |key| format::computed_key(key_format, key, out)),
        });
        if let Err(message) = outcome {
            ctx.fail(rows.row(row), function, message)?;
            failed.add(row);
        }
    }
    Ok((keys, failed))
}

/// Like [`keys`], for a table's updates: deletions have no key, and reach no user code.
pub(super) fn keys_of_updates(
    ctx: &mut Context<'_, '_>,
    selector: &Selector,
    rows: &Batch,
    key_format: Format,
) -> Result<(Column, Failed), Interrupt> {
    let (selected, failed) = keys(ctx, selector, &without_tombstones(rows), key_format)?;
    Ok(among_tombstones(rows, selected.iter(), &failed))
}

pub(super) fn without_tombstones(rows: &Batch) -> Batch {
    rows.clone().retain(|row| !rows.values.is_null(row))
}

/// Spreads the results for [`without_tombstones`] over all of `rows`, with nulls between.
pub(super) fn among_tombstones<'a>(
    rows: &Batch,
    results: impl Iterator<Item = Option<&'a [u8]>>,
    failed: &Failed,
) -> (Column, Failed) {
    let mut cells = Column::default();
    let mut all_failed = Failed::default();
    let mut results = results.enumerate();
    for row in 0..rows.len() {
        let result = if rows.values.is_null(row) { None } else { results.next() };
        if result.is_some_and(|(position, _)| failed.has(position)) {
            all_failed.add(row);
        }
        cells.push(result.and_then(|(_, cell)| cell));
    }
    (cells, all_failed)
}
