//! Keeps a table in a store.

use weir_pipeline::topology::{Materialize, StoreKind};

use super::{closing, source};
use crate::batch::{Batch, Row};
use crate::counters::DropReason;
use crate::failure::Interrupt;
use crate::late::{Late, Remedy};
use crate::state::table::{self, PutOutcome};
use crate::state::{origins, windows};
use crate::step::Context;

pub(super) fn run(
    ctx: &mut Context<'_, '_>,
    spec: &Materialize,
    rows: Batch,
) -> Result<Batch, Interrupt> {
    let rows = ctx.drop_null_keys(rows);
    let rows = source::check_table_rows(ctx, rows)?;
    let kind = ctx.store_spec(spec.store).kind;
    if let Some(store) = spec.origins {
        ctx.stores[store].prefetch(rows.keys.iter().flatten())?;
    }
    let key_weight = match kind {
        _ if spec.emit_final => closing::CURSOR_BYTES_PER_KEY_BYTE,
        // Escaping can double the key of an older version.
        StoreKind::Versioned { .. } => 2,
        _ => 1,
    };
    let mut passed = Vec::with_capacity(rows.len());
    let mut outdated = Vec::new();
    let mut store_key = Vec::new();
    for (index, row) in rows.rows().enumerate() {
        let row =
            Row { window: row.window.filter(|_| matches!(kind, StoreKind::Windowed(_))), ..row };
        let size = key_weight * row.key.map_or(0, <[u8]>::len) + row.value.map_or(0, <[u8]>::len);
        if let Err(message) = ctx.check_size("row", size) {
            ctx.fail(row, None, message)?;
            continue;
        }
        if is_overtaken(ctx, spec, row)? {
            ctx.count_drop(DropReason::Outdated, row);
            continue;
        }
        let passes = match kind {
            StoreKind::Windowed(_) if closing::is_late(ctx, row) => {
                ctx.count_late(row, closing::lateness(ctx, row));
                false
            }
            _ if spec.omit_idle_tombstones
                && is_idle_tombstone(ctx, spec, row, &mut store_key)? =>
            {
                false
            }
            StoreKind::Versioned { history } => {
                let key = row.key.unwrap_or_default();
                let version = table::put_version(
                    &mut ctx.stores[spec.store],
                    history,
                    key,
                    row.value,
                    row.timestamp,
                    ctx.step.time_brought_by(row.timestamp),
                    row.place,
                )?;
                match version {
                    PutOutcome::BeyondHistory(behind) => {
                        ctx.count_late(row, Late::one(behind, Some(Remedy::History(behind))))
                    }
                    _ => outdated.push(version == PutOutcome::Outdated),
                }
                !matches!(version, PutOutcome::BeyondHistory(_))
            }
            _ => {
                put(ctx, spec, row, &mut store_key);
                true
            }
        };
        passed.push((index, passes));
    }
    if let StoreKind::Windowed(windowing) = kind {
        let results =
            closing::close(ctx, spec.store, windowing, closing::inherited(ctx), spec.emit_final)?;
        if spec.emit_final {
            return Ok(results);
        }
    }
    let passed: Vec<u32> =
        passed.into_iter().filter_map(|(index, passes)| passes.then_some(index as u32)).collect();
    Ok(Batch { outdated, ..if passed.len() == rows.len() { rows } else { rows.gather(&passed) } })
}

/// Whether the table has had a later update of the row's key from another partition.
fn is_overtaken(
    ctx: &mut Context<'_, '_>,
    spec: &Materialize,
    row: Row<'_>,
) -> Result<bool, Interrupt> {
    let Some(store) = spec.origins else { return Ok(false) };
    let config = ctx.step.config;
    let origin = ctx.step.origin(row.place).filter(|it| config.layout.topics[it.topic] > 1);
    let Some(origin) = origin else { return Ok(false) };
    let update = (row, origin.partition);
    Ok(origins::is_overtaken(ctx.stores, (store, spec.store), config.partition, update)?)
}

/// Whether `row` deletes a row that the table does not have.
fn is_idle_tombstone(
    ctx: &mut Context<'_, '_>,
    spec: &Materialize,
    row: Row<'_>,
    store_key: &mut Vec<u8>,
) -> Result<bool, Interrupt> {
    if row.value.is_some() {
        return Ok(false);
    }
    let table = ctx.store_spec(spec.store);
    let stream_time = ctx.step.stream_time(row.place.input);
    windows::write_key(store_key, row.window, &table::row_key(table, row.key.unwrap_or_default()));
    Ok(table::live(table, ctx.stores[spec.store].get(store_key)?, stream_time).is_none())
}

fn put(ctx: &mut Context<'_, '_>, spec: &Materialize, row: Row<'_>, store_key: &mut Vec<u8>) {
    let table = ctx.store_spec(spec.store);
    let stream_time = ctx.step.stream_time(row.place.input);
    let store = &mut ctx.stores[spec.store];
    windows::write_key(store_key, row.window, row.key.unwrap_or_default());
    store.put(
        store_key,
        row.value.map(|value| table::new_row(table, value, row.timestamp, stream_time)),
        row.place,
    );
    if let Some(window) = row.window {
        store.keep_until(window.end);
    }
}
