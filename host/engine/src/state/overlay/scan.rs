//! Ordered reads: the store's entries, merged with the writes that it does not have yet.

use std::ops::{Bound, ControlFlow};

use super::{AsOf, Cell, Overlay, Stored};
use crate::column::Column;
use crate::pack::Malformed;
use crate::store::{KeyRange, StoreError};

/// A scan stops here too, so that large values cannot fill the memory.
const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct Entries {
    keys: Column,
    values: Column,
    /// Whether the range goes on beyond these entries.
    pub more: bool,
}

impl Entries {
    pub fn iter(&self) -> impl Iterator<Item = Result<(&[u8], Stored<'_>), Malformed>> {
        let values = self.values.iter().flatten();
        self.keys().zip(values).map(|(key, value)| Ok((key, Stored::read(value)?)))
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.keys.iter().flatten()
    }

    pub(super) fn clear(&mut self) {
        self.keys.clear();
        self.values.clear();
        self.more = false;
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn last_key(&self) -> Option<&[u8]> {
        self.keys.get(self.len().checked_sub(1)?)
    }

    pub(super) fn add(
        &mut self,
        key: &[u8],
        value: Option<&[u8]>,
        limit: usize,
    ) -> ControlFlow<()> {
        if value.is_some() {
            if self.len() >= limit || self.values.bytes() > MAX_BYTES {
                self.more = true;
                return ControlFlow::Break(());
            }
            self.keys.push(Some(key));
            self.values.push(value);
        }
        ControlFlow::Continue(())
    }
}

impl Overlay {
    /// The first entries of `range`: at most `limit`, and fewer if they are large.
    pub fn scan(
        &mut self,
        range: KeyRange<'_>,
        limit: usize,
        as_of: Option<AsOf<'_>>,
    ) -> Result<Entries, StoreError> {
        let mut entries = Entries::default();
        if range.is_empty() {
            return Ok(entries);
        }
        self.order_new_writes();
        let end = range.end.map_or(Bound::Unbounded, Bound::Excluded);
        let mut written = self.ordered.range::<[u8], _>((Bound::Included(range.start), end));
        let mut written =
            std::iter::from_fn(|| if range.reverse { written.next_back() } else { written.next() })
                .map(|(key, &id)| {
                    (&**key, self.cell(id, as_of.and_then(|as_of| self.writes_around(id, as_of).1)))
                })
                .filter(|(_, cell)| !matches!(cell, Cell::Unknown))
                .peekable();
        self.store.scan(&self.space, range, &mut |stored_key, stored_value| {
            let is_due =
                |key: &[u8]| if range.reverse { key >= stored_key } else { key <= stored_key };
            while let Some((key, cell)) = written.next_if(|(key, _)| is_due(key)) {
                entries.add(key, cell.value(), limit)?;
                if key == stored_key {
                    return ControlFlow::Continue(());
                }
            }
            entries.add(stored_key, Some(stored_value), limit)
        })?;
        if !entries.more {
            let _ = written.try_for_each(|(key, cell)| entries.add(key, cell.value(), limit));
        }
        Ok(entries)
    }

    fn order_new_writes(&mut self) {
        let new = self.dirty[self.ordered_dirty..]
            .iter()
            .chain(&self.in_flight[self.ordered_in_flight..]);
        for &id in new {
            let slot = &mut self.slots[id];
            if !std::mem::replace(&mut slot.in_order, true) {
                self.ordered.insert(Box::from(&*slot.key), id);
            }
        }
        self.ordered_dirty = self.dirty.len();
        self.ordered_in_flight = self.in_flight.len();
    }
}
