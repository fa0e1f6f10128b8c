//! Notices a join that can never match, since one side's keys are objects and the other's are not.
//! Change data capture makes that an easy mistake: a row's key is `{"id":7}`, and what refers to it is `7`.

use weir_pipeline::topology::{Format, StoreId};

use crate::batch::Row;
use crate::failure::Interrupt;
use crate::pack::prefix_end;
use crate::state::{AsOf, table};
use crate::step::Context;
use crate::store::KeyRange;
use crate::text::excerpt;

const OBJECT: &[u8] = b"{\"";

/// Remembers, for one step, what shapes of keys follow `prefix` in a store.
pub(super) struct KeyShapes {
    store: StoreId,
    prefix: Vec<u8>,
    /// Whether the store has shown a key that is no object, and one that is.
    seen: [bool; 2],
}

impl KeyShapes {
    pub fn new(store: StoreId, prefix: &[u8]) -> Self {
        Self { store, prefix: prefix.to_vec(), seen: [false; 2] }
    }

    pub fn of_table(ctx: &Context<'_, '_>, table: StoreId) -> Self {
        Self::new(table, &table::row_key(ctx.store_spec(table), &[]))
    }

    /// Call for a `key` that has missed. If the store has keys, but none of its shape, this
    /// applies `on_error` and returns true.
    pub fn refuse(
        &mut self,
        ctx: &mut Context<'_, '_>,
        row: Row<'_>,
        key: &[u8],
    ) -> Result<bool, Interrupt> {
        let format = ctx.store_spec(self.store).key_format;
        let is_object = key.starts_with(OBJECT);
        if !matches!(format.plain(), Format::Json | Format::String)
            || self.has(ctx, row, is_object)?
            || !self.has(ctx, row, !is_object)?
        {
            return Ok(false);
        }
        let key = excerpt(key);
        let (is, are) = if is_object { ("an", "none is") } else { ("no", "all are") };
        let message = format!(
            "the key {key} can never match: it is {is} object, and of the other side's keys {are}. \
             Give both sides' keys one shape, with `key_by` or the join's `by`"
        );
        ctx.fail(row, None, message).map(|()| true)
    }

    fn has(
        &mut self,
        ctx: &mut Context<'_, '_>,
        row: Row<'_>,
        objects: bool,
    ) -> Result<bool, Interrupt> {
        let start = [&self.prefix[..], OBJECT].concat();
        // No UTF-8 text has this byte.
        let after = prefix_end(&start);
        let end = [&self.prefix[..], &[0xff]].concat();
        let ranges: &[_] =
            if objects { &[(&start, &after)] } else { &[(&self.prefix, &start), (&after, &end)] };
        let seen = &mut self.seen[usize::from(objects)];
        for &(start, end) in ranges {
            let as_of = AsOf { place: row.place, lineage: &ctx.step.lineage };
            let range = KeyRange { start, end: Some(end), reverse: false };
            *seen =
                *seen || ctx.stores[self.store].scan(range, 1, Some(as_of))?.last_key().is_some();
        }
        Ok(*seen)
    }
}
