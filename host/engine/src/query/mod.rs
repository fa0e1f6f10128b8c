//! Reads committed state, as a table's readers see it.
//!
//! A [`Reader`] fills a [`Page`] with rows as they are stored, and [`present`] then passes them
//! through the guest. So no commit ever has to wait for a query's guest.

mod changed;
mod changed_keys;
mod cursor;
mod page;
mod position;
mod scan;
mod windows_open;

use std::ops::ControlFlow;
use std::sync::Arc;

use weir_pipeline::topology::{StoreId, StoreKind, StoreSpec, Topology, WindowKind, Windowing};

pub use self::changed::Changed;
pub use self::changed_keys::ChangedKeys;
pub use self::page::{Held, Page, RowPosition, base64_bytes};
pub use self::position::{Feeds, is_mid_record};
pub use self::scan::{Scan, Span};
pub use self::windows_open::{OpenWindows, open_windows};
use crate::batch::{BatchBuilder, Row, Window};
use crate::call::{Caller, accumulator};
use crate::changelog::Trim;
use crate::column::Column;
use crate::failure::{Interrupt, TaskError};
use crate::guest::{FunctionInfo, Guest};
use crate::lineage::Place;
use crate::progress::Progress;
use crate::state::{Overlay, table, windows};
use crate::store::{KeyRange, Store, StoreError};
use crate::stored::Stored;
use crate::time::NO_TIME;

/// One row of a table, as its readers see it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The key, in the store's key format.
    pub key: Vec<u8>,
    /// The row's window, if the table is windowed.
    pub window: Option<Window>,
    /// The value, in the format that [`crate::format::held`] gives for the store's value format.
    pub value: Vec<u8>,
    /// The row's timestamp, in epoch milliseconds.
    pub timestamp: i64,
}

/// Returns the partition that holds `key`, or `None` if any may.
pub fn partition_of(
    topology: &Topology,
    store: StoreId,
    key: &[u8],
    partitions: u32,
    guest: &mut dyn Guest,
) -> Result<Option<u32>, TaskError> {
    let spec = &topology.stores[store];
    let Some(partitioner) = spec.partitioner else { return Ok(None) };
    let placed = Caller::detached(guest, topology).partitions_of_keys(
        partitioner,
        [Some(key)],
        spec.key_format,
        partitions,
        0,
    )?;
    Ok(placed.or_first_failure().map_err(TaskError::Fatal)?.pop())
}

/// Reads the committed rows of one store of one task. The caller keeps commits from being applied
/// meanwhile.
pub struct Reader<'a> {
    topology: &'a Topology,
    id: StoreId,
    spec: &'a StoreSpec,
    store: &'a Arc<dyn Store>,
    stream_time: i64,
    /// Windows that end before this are past their retention.
    retained_from: i64,
}

impl<'a> Reader<'a> {
    /// Makes a reader of the pipeline's store `id`. `progress` is what was committed with `store`'s
    /// contents.
    pub fn new(
        topology: &'a Topology,
        id: StoreId,
        store: &'a Arc<dyn Store>,
        progress: &Progress,
    ) -> Self {
        let spec = &topology.stores[id];
        let retained_from = retained_from(spec, progress);
        Self {
            topology,
            id,
            spec,
            store,
            stream_time: stream_time(topology, spec, progress).unwrap_or(NO_TIME),
            retained_from,
        }
    }

    /// Returns a key's latest value, in a store without windows.
    pub fn get(&self, key: &[u8]) -> Result<Option<Held>, StoreError> {
        let keys = Column::from_iter([Some(&*table::row_key(self.spec, key))]);
        let values = self.store.get(&self.spec.name, &keys)?;
        values.iter().flatten().next().map_or(Ok(None), |value| self.live(value))
    }

    /// Returns a key's value at `time`, in a versioned table.
    pub fn get_as_of(&self, key: &[u8], time: i64) -> Result<Option<Held>, StoreError> {
        let StoreKind::Versioned { history } = self.spec.kind else { return Ok(None) };
        let mut store = Overlay::open(self.store.clone(), &self.spec.name, Trim::default(), true)?;
        let version = table::version_at(&mut store, history, key, time, None)?;
        Ok(version.map(|(value, timestamp)| Held { value, timestamp, version: 0 }))
    }

    /// Returns every row, after `migrate` and `finish`, sorted by key and then window.
    pub fn all(&self, guest: &mut dyn Guest) -> Result<Vec<Entry>, TaskError> {
        let mut page = Page::unbounded();
        let end = table::rows_end(self.spec);
        self.visit(KeyRange { end, ..KeyRange::default() }, |store_key, value| {
            let (window, key) = match self.spec.kind {
                StoreKind::Windowed(_) => match windows::read_key(store_key)? {
                    (Some(window), key) if window.end >= self.retained_from => (Some(window), key),
                    _ => return Ok(ControlFlow::Continue(())),
                },
                _ => (None, table::key_of_row(self.spec, store_key)),
            };
            if let Some(held) = self.live(value)? {
                page.add(RowPosition::new(key, window, 0), held);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        let entry = |(spot, Held { value, timestamp, .. }): (RowPosition, Held)| Entry {
            window: spot.as_window(),
            key: spot.key,
            value,
            timestamp,
        };
        Ok(present(self.topology, self.id, page, guest)?.into_rows().map(entry).collect())
    }

    fn visit(
        &self,
        range: KeyRange<'_>,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>, StoreError>,
    ) -> Result<(), StoreError> {
        let mut outcome = Ok(());
        self.store.scan(&self.spec.name, range, &mut |key, value| {
            visit(key, value).unwrap_or_else(|error| {
                outcome = Err(error);
                ControlFlow::Break(())
            })
        })?;
        outcome
    }

    /// Decodes a stored value. Returns `None` for a tombstone, or a row past its `ttl`.
    fn live(&self, value: &[u8]) -> Result<Option<Held>, StoreError> {
        let stored = table::live(self.spec, Some(Stored::read(value)?), self.stream_time);
        Ok(stored.map(|stored| Held {
            value: stored.bytes().to_vec(),
            timestamp: stored.timestamp,
            version: stored.version,
        }))
    }
}

/// Returns the time before which a store's windows have ended that readers no longer see.
pub(crate) fn retained_from(spec: &StoreSpec, progress: &Progress) -> i64 {
    let expired_before = progress.trims.get(&spec.name).map_or(0, |trim| trim.expired_before);
    match spec.kind {
        // Sliding windows outlive their retention, but only so that later ones can be made of
        // them.
        StoreKind::Windowed(windowing @ Windowing { kind: WindowKind::Sliding { size }, .. })
            if expired_before > 0 =>
        {
            expired_before + windows::kept_after_close(windowing)
                - size
                - windowing.kept_after_close
        }
        _ => expired_before,
    }
}

pub(crate) fn stream_time(
    topology: &Topology,
    spec: &StoreSpec,
    progress: &Progress,
) -> Option<i64> {
    let inputs = topology.inputs(&topology.stages[spec.stage]);
    let names = inputs.map(|(_, topic)| &topology.topics[topic].name);
    names.filter_map(|name| progress.stream_times.get(name)).copied().max()
}

/// Returns false if [`present`] would change nothing. `functions` are the guest's, if they are
/// known.
pub fn needs_guest(
    topology: &Topology,
    store: StoreId,
    page: &Page,
    functions: Option<&[FunctionInfo]>,
) -> bool {
    let Some(owner) = accumulator::owner(topology, store) else { return false };
    let functions = functions.filter(|_| topology.functions[owner].inline().is_none());
    page.rows().any(|(_, held)| {
        let info = functions.and_then(|functions| functions.get(owner));
        info.is_none_or(|info| info.traits.finish || info.state_version != held.version)
    })
}

/// Passes stored rows through their aggregator's `migrate` and `finish`.
pub fn present(
    topology: &Topology,
    store: StoreId,
    page: Page,
    guest: &mut dyn Guest,
) -> Result<Page, TaskError> {
    let mut rows = BatchBuilder::default();
    let mut versions = Vec::new();
    for (spot, held) in page.rows() {
        let row = Row::timed(Some(&spot.key), Some(&held.value), held.timestamp, Place::default());
        rows.push(Row { window: spot.as_window(), ..row });
        versions.push(Some(held.version));
    }
    let mut presented = Caller::detached(guest, topology)
        .present(store, rows.finish(), &versions)
        .map_err(Interrupt::into_error)?;
    if let Some(failure) = presented.failures.pop() {
        return Err(TaskError::Fatal(format!(
            "a value in `{}` cannot be read: {}",
            topology.stores[store].name, failure.message
        )));
    }
    let mut results = page.blank();
    for ((spot, held), value) in page.into_rows().zip(presented.result.values.iter()) {
        if let Some(value) = value {
            results.add(spot, Held { value: value.to_vec(), ..held });
        }
    }
    Ok(results)
}
