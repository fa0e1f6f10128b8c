//! Finds the keys of stored rows and merges rows, so that state can move between partitions.

use weir_pipeline::topology::{KeyGroup, Op, Partitioner, StoreId, StoreKind, Topology};

use crate::batch::Row;
use crate::call::{Caller, accumulator};
use crate::changelog::StoreChanges;
use crate::column::Column;
use crate::failure::TaskError;
use crate::guest::Guest;
use crate::lineage::Place;
use crate::pack::packed;
use crate::state::join_window::key_of_record;
use crate::state::{table, windows};
use crate::store::StoreError;
use crate::stored::Stored;

/// How a store's keys relate to the keys of the records that it was made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keys {
    /// They are the records' keys, and each row stands by itself, so that it can move to another
    /// partition.
    Movable,
    /// They contain the records' keys, but the rows depend on their task's time, or on one another.
    Bound,
    /// A processor has chosen them, and they may or may not be its records' keys.
    Chosen,
    /// They are in a layout of weir's own, and belong to another store's rows.
    Derived,
}

/// Returns how the keys of `store` relate to its records' keys.
pub fn keys_of(topology: &Topology, store: StoreId) -> Keys {
    let spec = &topology.stores[store];
    match (&topology.operators[spec.owner].op, spec.kind) {
        (_, StoreKind::Private) => Keys::Derived,
        (Op::Process(_), _) => Keys::Chosen,
        (_, StoreKind::KeyValue) => Keys::Movable,
        _ => Keys::Bound,
    }
}

/// Returns the record's key that an entry is stored for, if the store's layout shows one.
pub fn record_key(topology: &Topology, store: StoreId, store_key: &[u8]) -> Option<Vec<u8>> {
    let spec = &topology.stores[store];
    match spec.kind {
        StoreKind::Private => None,
        StoreKind::JoinWindow => key_of_record(store_key),
        StoreKind::Windowed(_) => windows::read_key(store_key).ok().map(|(_, key)| key.to_vec()),
        _ if table::rows_end(spec).is_some_and(|end| store_key >= end) => None,
        _ => Some(table::key_of_row(spec, store_key).to_vec()),
    }
}

/// Returns where `partitioner` puts each of the group's `keys`, among `count` partitions.
pub fn partitions(
    topology: &Topology,
    (group, partitioner): (&KeyGroup, Partitioner),
    keys: &Column,
    count: u32,
    guest: &mut dyn Guest,
) -> Result<Vec<u32>, TaskError> {
    let placed = Caller::detached(guest, topology).partitions_of_keys(
        partitioner,
        keys.iter(),
        group.key_format,
        count,
        0,
    )?;
    placed.or_first_failure().map_err(TaskError::Fatal)
}

/// Wraps rows of a [`Keys::Movable`] store as changes, to be written to its changelog.
pub fn changes(store: StoreId, keys: Column, values: Column) -> StoreChanges {
    StoreChanges { store, trim: None, keys, values, headers: Default::default(), drop_before: None }
}

/// Makes one stored value of two for `key`. A table keeps the newer, counts add, and an aggregator
/// merges them. An error says why it cannot be done.
pub fn merge(
    topology: &Topology,
    store: StoreId,
    key: &[u8],
    values: [&[u8]; 2],
    guest: &mut dyn Guest,
) -> Result<Vec<u8>, String> {
    let read = |value| Stored::read(value).map_err(|it| StoreError::from(it).0);
    let mut both = [read(values[0])?, read(values[1])?];
    both.sort_by_key(|row| row.timestamp);
    let [older, newer] = both;
    let spec = &topology.stores[store];
    let (value, version) = match accumulator::owner(topology, store) {
        Some(function) => {
            let rows = both
                .iter()
                .map(|it| Row::timed(Some(key), it.value, it.timestamp, Place::default()));
            let mut caller = Caller::detached(guest, topology);
            let versions = both.map(|it| Some(it.version));
            let merged = caller.merge(function, rows.collect(), &versions, spec.key_format)?;
            (merged, guest.info(function).state_version)
        }
        None if matches!(topology.operators[spec.owner].op, Op::Aggregate(_)) => {
            let count = |row: Stored<'_>| serde_json::from_slice::<i64>(row.bytes()).ok();
            let sum = count(older).zip(count(newer)).and_then(|(a, b)| a.checked_add(b));
            (sum.ok_or("a count is damaged")?.to_string().into_bytes(), 0)
        }
        None => (newer.bytes().to_vec(), newer.version),
    };
    Ok(packed(|out| Stored { value: Some(&value), version, ..newer }.write(out)))
}
