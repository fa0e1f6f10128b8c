//! The half of a table's `group_by` before the repartition.
//!
//! It stores what each row has contributed, and retracts exactly that. Recomputing the old
//! contribution would go wrong as soon as the code that computes it changes.

use weir_pipeline::topology::{Selector, StoreId, StoreKind};

use super::{closing, select};
use crate::batch::{Batch, BatchBuilder, Row};
use crate::counters::DropReason;
use crate::failure::Interrupt;
use crate::pack::{Malformed, Pack, Unpack, packed};
use crate::state::{Stored, windows};
use crate::step::Context;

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
    selector: &Selector,
    store: StoreId,
    rows: Batch,
) -> Result<Batch, Interrupt> {
    let rows = ctx.drop_rows(rows, DropReason::Outdated, Batch::is_outdated);
    let (groups, failed) = select::keys_of_updates(ctx, selector, &rows, ctx.operator.shape.key)?;
    if rows.windows.is_empty() {
        ctx.stores[store].prefetch(rows.keys.iter().flatten())?;
    }
    let (mut out, mut store_key) = (BatchBuilder::default(), Vec::new());
    for (index, row) in rows.rows().enumerate().filter(|(index, _)| !failed.has(*index)) {
        let new = groups.get(index).zip(row.value);
        if row.value.is_some() && new.is_none() {
            ctx.count_drop(DropReason::NullKey, row);
        }
        // With room to spare, so that the repartition cannot refuse what the store has recorded.
        let size = row.bytes() + new.map_or(0, |(group, _)| group.len()) + SPARE_BYTES;
        if let Err(message) = ctx.check_size("row", size) {
            ctx.fail(row, None, message)?;
            continue;
        }
        windows::write_key(&mut store_key, row.window, row.key.unwrap_or_default());
        let stored = ctx.stores[store].get(&store_key)?.map(|stored| stored.bytes().to_vec());
        let old = stored.as_deref().map(read_contribution).transpose()?;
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
            contribution.as_ref().map(|bytes| Stored::new(row.timestamp, bytes)),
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

const SPARE_BYTES: usize = 128;

/// Within one group it is one change, so that no one sees the group without the row.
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
