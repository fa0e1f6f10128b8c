//! Reads a whole store in pages, in the order of its store keys, and compares two stores.

mod compare;

use std::ops::ControlFlow;

pub use compare::{Comparison, Found, RowPair, Side};
use weir_pipeline::topology::{StoreId, StoreKind, StoreSpec, Topology};

use crate::batch::{BatchBuilder, Row, Window};
use crate::call::Caller;
use crate::column::Column;
use crate::failure::{Interrupt, TaskError};
use crate::guest::Guest;
use crate::lineage::Place;
use crate::pack::successor;
use crate::progress::Progress;
use crate::query;
use crate::state::{entry_key, table, windows};
use crate::store::{KeyRange, Store, StoreError};
use crate::stored::Stored;
use crate::time::NO_TIME;

const PAGE_ROWS: usize = 1024;
const PAGE_BYTES: usize = 1 << 20;

/// Store keys, each with its stored value or a null.
#[derive(Default)]
pub struct Entries {
    /// The keys as the store has them.
    pub keys: Column,
    /// The values as the store has them.
    pub values: Column,
}

/// One task's part of one store, as of a commit.
#[derive(Clone, Copy)]
pub struct StoreView<'a> {
    /// The topology under which the commit was made.
    pub topology: &'a Topology,
    /// The store that is read.
    pub id: StoreId,
    /// Where its rows lie.
    pub store: &'a dyn Store,
    /// The commit's task record.
    pub progress: &'a Progress,
}

/// Hands each page of a space's entries in `range` to `visit`, which may use the store.
pub fn for_each_page<E: From<StoreError>>(
    store: &dyn Store,
    space: &str,
    range: KeyRange<'_>,
    mut visit: impl FnMut(Entries) -> Result<(), E>,
) -> Result<(), E> {
    let mut from = Some(range.start.to_vec());
    while let Some(start) = from.take() {
        let mut page = Entries::default();
        store.scan(space, KeyRange { start: &start, ..range }, &mut |key, value| {
            page.keys.push(Some(key));
            page.values.push(Some(value));
            if page.keys.len() < PAGE_ROWS && page.values.data().len() < PAGE_BYTES {
                return ControlFlow::Continue(());
            }
            from = Some(successor(key));
            ControlFlow::Break(())
        })?;
        visit(page)?;
    }
    Ok(())
}

/// Returns the key that a store's entry belongs to, if it belongs to one.
pub fn key_of_entry(topology: &Topology, store: StoreId, store_key: &[u8]) -> Option<Vec<u8>> {
    Some(entry_key::key_of_entry(topology, store, store_key).ok()??.into_owned())
}

/// Returns the key and the window of the row under a store key, unless the entry is no row.
pub fn row_of<'k>(spec: &StoreSpec, store_key: &'k [u8]) -> Option<(&'k [u8], Option<Window>)> {
    match spec.kind {
        StoreKind::Windowed(_) => match windows::read_key(store_key).ok()? {
            (None, _) => None,
            (window, key) => Some((key, window)),
        },
        _ if table::rows_end(spec).is_some_and(|end| store_key >= end) => None,
        _ => Some((table::key_of_row(spec, store_key), None)),
    }
}

impl<'a> StoreView<'a> {
    /// Returns the store's description.
    pub fn spec(&self) -> &'a StoreSpec {
        &self.topology.stores[self.id]
    }

    /// Returns the time before which the store's windows have ended that are closed.
    pub fn closed_before(&self) -> i64 {
        let owner = &self.topology.operators[self.spec().owner];
        self.progress.clocks.get(&owner.key).map_or(0, |clock| clock.closed_before)
    }

    /// Returns the time before which the store's windows have ended that readers no longer see.
    pub fn retained_from(&self) -> i64 {
        query::retained_from(self.spec(), self.progress)
    }

    /// Whether its owner has passed on the row under `store_key`, if there is one.
    pub fn has_passed_on(&self, store_key: &[u8]) -> bool {
        !self.topology.emits_final(self.id) || store_key < &self.closed_before().to_be_bytes()[..]
    }

    /// Hands each page of the entries that have not expired to `visit`.
    pub fn for_each_page<E: From<StoreError>>(
        &self,
        visit: impl FnMut(Entries) -> Result<(), E>,
    ) -> Result<(), E> {
        let name = &self.spec().name;
        let start = self.progress.expired_keys_end(name);
        let start = start.as_ref().map_or(&[][..], |start| start);
        for_each_page(self.store, name, KeyRange { start, ..KeyRange::default() }, visit)
    }

    /// Returns what readers see of each entry, after `migrate` and `finish`. That is a null for what is
    /// no row, has expired, or fails in those functions.
    pub fn results(&self, entries: &Entries, guest: &mut dyn Guest) -> Result<Column, TaskError> {
        let spec = self.spec();
        let stream_time = query::stream_time(self.topology, spec, self.progress).unwrap_or(NO_TIME);
        let retained_from = self.retained_from();
        let mut rows = BatchBuilder::default();
        let mut versions = Vec::with_capacity(entries.keys.len());
        for (store_key, value) in entries.keys.iter().zip(entries.values.iter()) {
            let row = row_of(spec, store_key.unwrap_or_default())
                .filter(|(_, window)| window.is_none_or(|window| window.end >= retained_from));
            let stored = value.map(Stored::read).transpose().map_err(StoreError::from)?;
            let stored = table::live(spec, row.and(stored), stream_time);
            let (key, window) = row.unwrap_or_default();
            let value = stored.and_then(|stored| stored.value);
            let timestamp = stored.map_or(0, |stored| stored.timestamp);
            versions.push(stored.map(|stored| stored.version));
            rows.push(Row { window, ..Row::timed(Some(key), value, timestamp, Place::default()) });
        }
        let presented =
            Caller::detached(guest, self.topology).present(self.id, rows.finish(), &versions);
        let presented = presented.map_err(Interrupt::into_error)?;
        let values = presented.result.values;
        if presented.failures.is_empty() {
            return Ok(std::sync::Arc::unwrap_or_clone(values));
        }
        let has_failed = |row: usize| presented.failures.iter().any(|it| it.row as usize == row);
        Ok((0..values.len()).map(|row| values.get(row).filter(|_| !has_failed(row))).collect())
    }
}
