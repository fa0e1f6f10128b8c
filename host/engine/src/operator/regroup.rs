//! The half of a table's `group_by` before the repartition.
//!
//! It stores what each row has contributed, and retracts exactly that. Recomputing the old
//! contribution would go wrong as soon as the code that computes it changes. An
//! accumulator is the exception: it is migrated first, as the one that it was copied from is.

use std::collections::BTreeMap;

use weir_pipeline::topology::{FunctionId, Regroup, StoreId, StoreKind};

use super::{closing, select};
use crate::batch::{Batch, BatchBuilder, Row};
use crate::call::accumulator;
use crate::column::Column;
use crate::counters::DropReason;
use crate::failure::Interrupt;
use crate::pack::{Malformed, Pack, Unpack, packed};
use crate::state::windows;
use crate::step::Context;
use crate::stored::Stored;

/// What one row's update does to one group.
#[derive(Clone, Copy)]
pub(super) struct Change<'a> {
    pub row_key: Option<&'a [u8]>,
    pub removed: Option<&'a [u8]>,
    pub added: Option<&'a [u8]>,
}

impl<'a> Change<'a> {
    fn write(self) -> Vec<u8> {
        packed(|out| {
            [self.row_key, self.removed, self.added].into_iter().for_each(|part| out.cell(part))
        })
    }

    pub fn read(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut parts = Unpack(bytes);
        Ok(Self { row_key: parts.cell()?, removed: parts.cell()?, added: parts.cell()? })
    }
}

/// A group's key, and the value that a row gave it.
type Contribution<'a> = (&'a [u8], &'a [u8]);

fn read_contribution(bytes: &[u8]) -> Result<Contribution<'_>, Malformed> {
    let mut parts = Unpack(bytes);
    Ok((parts.cell()?.ok_or(Malformed)?, parts.0))
}

pub(super) fn run(
    ctx: &mut Context<'_, '_>,
    spec: &Regroup,
    rows: Batch,
) -> Result<Batch, Interrupt> {
    let store = spec.store;
    let rows = ctx.drop_rows(rows, DropReason::Outdated, Batch::is_outdated);
    let (groups, failed) =
        select::keys_of_updates(ctx, &spec.selector, &rows, ctx.operator.shape.key)?;
    if rows.windows.is_empty() {
        ctx.stores[store].prefetch(rows.keys.iter().flatten())?;
    }
    let (values, version, mut migrated) = match spec.contribution {
        Some(function) => (evaluate(ctx, function, &rows, &groups)?.into(), 0, BTreeMap::new()),
        None => (
            rows.values.clone(),
            accumulator_version(ctx),
            migrate_contributions(ctx, store, &rows)?,
        ),
    };
    let mut out = BatchBuilder::default();
    let mut store_key = Vec::new();
    for (index, row) in rows.rows().enumerate().filter(|(index, _)| !failed.has(*index)) {
        let mut new = groups.get(index).zip(values.get(index));
        if row.value.is_some() && groups.is_null(index) {
            ctx.count_drop(DropReason::NullKey, row);
        }
        // The size has room to spare, so that the repartition cannot refuse what the store has
        // recorded.
        let size = Row { value: values.get(index), ..row }.bytes()
            + new.map_or(0, |(group, _)| group.len())
            + SPARE_BYTES;
        if let Err(message) = ctx.check_size("row", size) {
            ctx.fail(row, None, message)?;
            if spec.contribution.is_none() {
                continue;
            }
            // As with any other failure of a built-in aggregate, the old value is still retracted.
            new = None;
        }
        windows::write_key(&mut store_key, row.window, row.key.unwrap_or_default());
        let stored = ctx.stores[store].get(&store_key)?.map(|stored| stored.bytes().to_vec());
        let mut old = stored.as_deref().map(read_contribution).transpose()?;
        let migrated_value = match migrated.get(&store_key) {
            Some(Err(message)) => {
                ctx.fail(row, None, message.clone())?;
                continue;
            }
            _ => migrated.remove(&store_key).and_then(Result::ok),
        };
        if let (Some((_, value)), Some(migrated)) = (&mut old, &migrated_value) {
            *value = migrated;
        }
        let fits_in_one =
            ctx.check_size("", size + old.map_or(0, |(_, value)| value.len())).is_ok();
        push_changes(&mut out, row, old, new, fits_in_one);

        let contribution = new.map(|(group, value)| {
            packed(|out| {
                out.cell(Some(group));
                out.extend_from_slice(value);
            })
        });
        ctx.stores[store].put(
            &store_key,
            contribution
                .as_ref()
                .map(|bytes| Stored { version, ..Stored::new(row.timestamp, bytes) }),
            row.place,
        );
        if let Some(window) = row.window {
            ctx.stores[store].keep_until(window.end);
        }
    }
    if let StoreKind::Windowed(windowing) = ctx.store_spec(store).kind {
        closing::close(ctx, store, windowing, closing::inherited(ctx), false)?;
    }
    Ok(out.finish())
}

/// What built-in aggregates take of each row that has a group. One that fails contributes nothing,
/// so its old value is retracted all the same.
fn evaluate(
    ctx: &mut Context<'_, '_>,
    function: FunctionId,
    rows: &Batch,
    groups: &Column,
) -> Result<Column, Interrupt> {
    let grouped = rows.clone().retain(|row| !groups.is_null(row));
    let (evaluated, _) = ctx.call(function, &grouped, |guest, call, _| guest.map_values(call))?;
    let mut evaluated = evaluated.iter();
    Ok(groups.iter().map(|group| group.and_then(|_| evaluated.next()?)).collect())
}

/// One more than the state version of the input's values if they are accumulators, and else 0.
fn accumulator_version(ctx: &Context<'_, '_>) -> u32 {
    let store = accumulator::store_behind(ctx.topology, ctx.id);
    let function = store.and_then(|store| accumulator::owner(ctx.topology, store));
    let info = function.map(|function| ctx.caller.info(function));
    info.filter(|info| !info.traits.finish).map_or(0, |info| info.state_version.saturating_add(1))
}

type Migrated = Result<Vec<u8>, String>;

/// Migrates the contributions of `rows` that are accumulators of another version, as the table's
/// rows would be now. Returns them by store key.
fn migrate_contributions(
    ctx: &mut Context<'_, '_>,
    store: StoreId,
    rows: &Batch,
) -> Result<BTreeMap<Vec<u8>, Migrated>, Interrupt> {
    let mut migrated = BTreeMap::new();
    let Some(table) = accumulator::store_behind(ctx.topology, ctx.id) else { return Ok(migrated) };
    let info = accumulator::owner(ctx.topology, table).map(|owner| ctx.caller.info(owner));
    let Some(current) = info.filter(|info| info.traits.migrate).map(|info| info.state_version)
    else {
        return Ok(migrated);
    };
    let mut old = BatchBuilder::default();
    let mut versions = Vec::new();
    let mut store_keys = Vec::new();
    for row in rows.rows() {
        let mut store_key = Vec::new();
        windows::write_key(&mut store_key, row.window, row.key.unwrap_or_default());
        if let Some(stored) = ctx.stores[store].get(&store_key)?
            && let Some(version) = stored.version.checked_sub(1).filter(|&it| it != current)
        {
            old.push(Row { value: Some(read_contribution(stored.bytes())?.1), ..row });
            versions.push(Some(version));
            store_keys.push(store_key);
        }
    }
    let presented = ctx.caller.present(table, old.finish(), &versions)?;
    // Where `migrate` deletes the row, there is only the old value to take out.
    for (key, value) in store_keys.iter().zip(presented.result.values.iter()) {
        migrated.extend(value.map(|value| (key.clone(), Ok(value.to_vec()))));
    }
    for failure in presented.failures {
        migrated.insert(store_keys[failure.row as usize].clone(), Err(failure.message));
    }
    Ok(migrated)
}

const SPARE_BYTES: usize = 128;

/// Emits the retraction of `old` and the addition of `new`. Within one group they are one change,
/// so that no one sees the group without the row.
fn push_changes(
    out: &mut BatchBuilder,
    row: Row<'_>,
    old: Option<Contribution<'_>>,
    new: Option<Contribution<'_>>,
    fits_in_one: bool,
) {
    let mut push = |group, removed, added, headers| {
        let change = Change { row_key: row.key, removed, added }.write();
        out.push(Row { key: Some(group), value: Some(&change), headers, ..row });
    };
    match (old, new) {
        (Some((group, removed)), Some((same, added))) if group == same && fits_in_one => {
            push(group, Some(removed), Some(added), row.headers);
        }
        _ => {
            if let Some((group, removed)) = old {
                push(group, Some(removed), None, if fits_in_one { row.headers } else { &[] });
            }
            if let Some((group, added)) = new {
                push(group, None, Some(added), row.headers);
            }
        }
    }
}
