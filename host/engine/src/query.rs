//! Reads committed state, as a table's readers see it.

use std::ops::{ControlFlow, RangeInclusive};
use std::sync::Arc;

use weir_pipeline::topology::{Op, StoreId, StoreKind, StoreSpec, Topology, WindowKind, Windowing};

use crate::batch::{BatchBuilder, Row, Window};
use crate::call::Caller;
use crate::changelog::Trim;
use crate::column::Column;
use crate::failure::{Interrupt, TaskError};
use crate::guest::Guest;
use crate::lineage::Place;
use crate::pack::Unpack;
use crate::progress::{NO_TIME, Progress};
use crate::state::windows::{self, Segments};
use crate::state::{Overlay, Stored, table};
use crate::store::{KeyRange, Store, StoreError};

/// Beyond this many index entries, stepping through the windows themselves is as good.
const MAX_SEGMENTS: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// In the store's key format.
    pub key: Vec<u8>,
    pub window: Option<Window>,
    /// In the format that [`crate::format::held`] gives for the store's value format.
    pub value: Vec<u8>,
    pub timestamp: i64,
}

/// The partition that holds `key`, or `None` if any may.
pub fn partition_of(
    topology: &Topology,
    store: StoreId,
    key: &[u8],
    partitions: u32,
    guest: &mut dyn Guest,
) -> Result<Option<u32>, TaskError> {
    let spec = &topology.stores[store];
    let Some(partitioner) = spec.partitioner else { return Ok(None) };
    let rows = std::iter::once(Row::timed(Some(key), None, 0, Place::default())).collect();
    let mut placed = Caller::detached(guest, topology)
        .partitions(partitioner, &rows, spec.key_format, partitions, 0)
        .map_err(Interrupt::into_error)?;
    placed
        .failures
        .pop()
        .map_or(Ok(placed.result.pop()), |failure| Err(TaskError::Fatal(failure.message)))
}

/// One store of one task. The caller keeps commits from being applied while it reads.
/// The guest is called only for an aggregator's `finish` and `migrate`.
pub struct Reader<'a> {
    topology: &'a Topology,
    id: StoreId,
    spec: &'a StoreSpec,
    store: &'a Arc<dyn Store>,
    stream_time: i64,
    /// Windows that end before this are past their retention.
    retained_from: i64,
}

/// Entries as stored, with their state versions.
#[derive(Default)]
struct Found {
    rows: BatchBuilder,
    versions: Vec<Option<u32>>,
}

impl<'a> Reader<'a> {
    /// `progress` is what was committed with `store`'s contents.
    pub fn new(
        topology: &'a Topology,
        id: StoreId,
        store: &'a Arc<dyn Store>,
        progress: &Progress,
    ) -> Self {
        let spec = &topology.stores[id];
        let inputs = topology.stages[spec.stage]
            .operators
            .iter()
            .filter_map(|&id| topology.operators[id].op.topic_read());
        let stream_time = inputs
            .filter_map(|topic| progress.stream_times.get(&topology.topics[topic].name).copied())
            .max();
        let expired_before = progress.trims.get(&spec.name).map_or(0, |trim| trim.expired_before);
        let retained_from = match spec.kind {
            // These outlive their retention, but only to serve as the makings of later ones.
            StoreKind::Windowed(
                windowing @ Windowing { kind: WindowKind::Sliding { size }, .. },
            ) if expired_before > 0 => {
                expired_before + windows::kept_after_close(windowing)
                    - size
                    - windowing.kept_after_close
            }
            _ => expired_before,
        };
        Self {
            topology,
            id,
            spec,
            store,
            stream_time: stream_time.unwrap_or(NO_TIME),
            retained_from,
        }
    }

    /// A key's latest value, in a store without windows.
    pub fn get(&self, key: &[u8], guest: &mut dyn Guest) -> Result<Option<Entry>, TaskError> {
        let mut found = Found::default();
        self.fetch(&Column::from_iter([Some(&*table::row_key(self.spec, key))]), &mut found)?;
        Ok(self.present(found, guest)?.pop())
    }

    /// A key's value at `time`, in a versioned table.
    pub fn get_as_of(&self, key: &[u8], time: i64) -> Result<Option<Entry>, TaskError> {
        let StoreKind::Versioned { history } = self.spec.kind else { return Ok(None) };
        let mut store = Overlay::open(self.store.clone(), &self.spec.name, Trim::default(), true)?;
        let version = table::version_at(&mut store, history, key, time, None)?;
        Ok(version.map(|(value, timestamp)| Entry {
            key: key.to_vec(),
            window: None,
            value,
            timestamp,
        }))
    }

    /// A key's first `limit` windows among those that start within `starts`, in order.
    pub fn windows(
        &self,
        key: &[u8],
        starts: RangeInclusive<i64>,
        limit: usize,
        guest: &mut dyn Guest,
    ) -> Result<Vec<Entry>, TaskError> {
        let mut candidates =
            self.candidate_windows(key, self.retained_from.max(*starts.start()))?;
        candidates.retain(|window| starts.contains(&window.start));
        candidates.sort_unstable_by_key(|window| (window.start, window.end));
        let mut found = Found::default();
        for windows in candidates.chunks(256) {
            let mut keys = Column::default();
            windows.iter().for_each(|&window| keys.push(Some(&windows::store_key(window, key))));
            self.fetch(&keys, &mut found)?;
            if found.rows.len() >= limit {
                break;
            }
        }
        found.rows.truncate(limit);
        self.present(found, guest)
    }

    /// Everything, in the store's order: by key, or by window and then key.
    pub fn all(&self, guest: &mut dyn Guest) -> Result<Vec<Entry>, TaskError> {
        let (mut found, mut outcome) = (Found::default(), Ok(()));
        let range = KeyRange { end: table::rows_end(self.spec), ..KeyRange::default() };
        self.store.scan(&self.spec.name, range, &mut |key, value| {
            outcome = self.collect(key, value, &mut found);
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        outcome?;
        self.present(found, guest)
    }

    /// At least the windows of `key` that end at `from` or later.
    fn candidate_windows(&self, key: &[u8], from: i64) -> Result<Vec<Window>, StoreError> {
        let start = from.max(0).to_be_bytes();
        let ends = (self.first_key(&start, false)?, self.first_key(&start, true)?);
        let (Some(first), Some(last)) = ends else { return Ok(Vec::new()) };
        let mut candidates = Vec::new();
        if let Op::Aggregate(aggregate) = &self.topology.operators[self.spec.owner].op
            && let Some(segments) = aggregate.window.and_then(Segments::of)
            && let covering = segments.covering(Unpack(&first).ordered()?, Unpack(&last).ordered()?)
            && covering.clone().nth(MAX_SEGMENTS).is_none()
        {
            let (mut keys, mut index_key) = (Column::default(), Vec::new());
            for segment in covering {
                windows::write_index_key(&mut index_key, segment, key);
                keys.push(Some(&index_key));
            }
            for list in self.store.get(&self.spec.name, &keys)?.iter().flatten() {
                candidates.extend(windows::read_index(Stored::read(list)?.bytes())?);
            }
            return Ok(candidates);
        }
        // One seek for each distinct window, whatever the number of keys in it.
        let mut next = Some(first);
        while let Some(store_key) = next {
            let mut parts = Unpack(&store_key);
            let (end, start) = (parts.ordered()?, parts.ordered()?);
            candidates.extend(windows::read_key(&store_key)?.0);
            next = self.first_key(
                &[end.to_be_bytes(), (start as u64).saturating_add(1).to_be_bytes()].concat(),
                false,
            )?;
        }
        Ok(candidates)
    }

    fn first_key(&self, start: &[u8], reverse: bool) -> Result<Option<Vec<u8>>, StoreError> {
        let mut first = None;
        self.store.scan(
            &self.spec.name,
            KeyRange { start, end: None, reverse },
            &mut |key, _| {
                first = Some(key.to_vec());
                ControlFlow::Break(())
            },
        )?;
        Ok(first)
    }

    fn fetch(&self, keys: &Column, found: &mut Found) -> Result<(), StoreError> {
        let values = self.store.get(&self.spec.name, keys)?;
        let mut present = keys.iter().zip(values.iter()).filter_map(|(key, value)| key.zip(value));
        present.try_for_each(|(key, value)| self.collect(key, value, found))
    }

    fn collect(&self, store_key: &[u8], value: &[u8], found: &mut Found) -> Result<(), StoreError> {
        let (window, key) = match self.spec.kind {
            StoreKind::Windowed(_) => match windows::read_key(store_key)? {
                (Some(window), key) if window.end >= self.retained_from => (Some(window), key),
                _ => return Ok(()),
            },
            _ => (None, table::key_of_row(self.spec, store_key)),
        };
        if let Some(stored) = table::live(self.spec, Some(Stored::read(value)?), self.stream_time) {
            found.rows.push(Row {
                window,
                ..Row::timed(Some(key), stored.value, stored.timestamp, Place::default())
            });
            found.versions.push(Some(stored.version));
        }
        Ok(())
    }

    fn present(&self, found: Found, guest: &mut dyn Guest) -> Result<Vec<Entry>, TaskError> {
        let mut presented = Caller::detached(guest, self.topology)
            .present(self.id, found.rows.finish(), &found.versions)
            .map_err(Interrupt::into_error)?;
        if let Some(failure) = presented.failures.pop() {
            return Err(TaskError::Fatal(format!(
                "a value in `{}` cannot be read: {}",
                self.spec.name, failure.message
            )));
        }
        let entry = |row: Row<'_>| {
            Some(Entry {
                key: row.key?.to_vec(),
                window: row.window,
                value: row.value?.to_vec(),
                timestamp: row.timestamp,
            })
        };
        Ok(presented.result.rows().filter_map(entry).collect())
    }
}
