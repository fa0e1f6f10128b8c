//! The layouts of tables.
//!
//! A plain table's key is the row's. A versioned table has three kinds of entry:
//!
//! ```text
//! 0 key              the latest version, which may be a tombstone
//! 1 key timestamp    an older version, aging since the time it was superseded
//! 2                  the table's time: its largest timestamp, as far as the clock had come
//! ```

use std::borrow::Cow;

use weir_pipeline::topology::{StoreKind, StoreSpec};

use super::{AsOf, Overlay};
use crate::lineage::Place;
use crate::pack::{Malformed, Pack, Unpack, packed, successor};
use crate::store::{KeyRange, StoreError};
use crate::stored::Stored;
use crate::time::NO_TIME;

const LATEST: u8 = 0;
const OLDER: u8 = 1;
pub(crate) const OBSERVED: &[u8] = &[2];

fn is_versioned(spec: &StoreSpec) -> bool {
    matches!(spec.kind, StoreKind::Versioned { .. })
}

/// The store key of a row's latest value.
pub(crate) fn row_key<'a>(spec: &StoreSpec, key: &'a [u8]) -> Cow<'a, [u8]> {
    if is_versioned(spec) { [&[LATEST], key].concat().into() } else { key.into() }
}

/// The inverse of [`row_key`].
pub(crate) fn key_of_row<'a>(spec: &StoreSpec, store_key: &'a [u8]) -> &'a [u8] {
    store_key.get(usize::from(is_versioned(spec))..).unwrap_or_default()
}

/// The store key after every row's.
pub(crate) fn rows_end(spec: &StoreSpec) -> Option<&'static [u8]> {
    is_versioned(spec).then_some(&[OLDER])
}

/// Rows written at or before this have outlived their `ttl`.
pub(crate) fn ttl_floor(spec: &StoreSpec, stream_time: i64) -> Option<i64> {
    spec.ttl.map(|ttl| stream_time - ttl)
}

/// Leaves out tombstones and expired rows.
pub(crate) fn live<'a>(
    spec: &StoreSpec,
    row: Option<Stored<'a>>,
    stream_time: i64,
) -> Option<Stored<'a>> {
    row.filter(|row| row.value.is_some() && row.outlives(ttl_floor(spec, stream_time)))
}

/// A value to write at `stream_time`.
pub(crate) fn new_row<'a>(
    spec: &StoreSpec,
    value: &'a [u8],
    timestamp: i64,
    stream_time: i64,
) -> Stored<'a> {
    Stored { aging_since: spec.ttl.map(|_| stream_time.max(0)), ..Stored::new(timestamp, value) }
}

/// What began to age at or before this can be deleted.
pub(crate) fn expiry_floor(
    spec: &StoreSpec,
    store: &mut Overlay,
    stream_time: i64,
) -> Result<Option<i64>, StoreError> {
    Ok(match spec.kind {
        StoreKind::Versioned { history } => Some(observed(store, None)? - history),
        _ => ttl_floor(spec, stream_time),
    })
}

fn observed(store: &mut Overlay, as_of: Option<AsOf<'_>>) -> Result<i64, StoreError> {
    Ok(store.get_as_of(OBSERVED, as_of)?.map_or(NO_TIME, |entry| entry.timestamp))
}

pub(crate) fn older_key(key: &[u8], timestamp: i64) -> Vec<u8> {
    packed(|out| {
        out.push(OLDER);
        out.terminated(key);
        out.ordered(timestamp);
    })
}

/// Returns the row's key in any entry of a versioned table but its time, and whether the entry is an
/// older version.
pub(crate) fn read_version_key(store_key: &[u8]) -> Result<Option<(Vec<u8>, bool)>, Malformed> {
    let mut parts = Unpack(store_key);
    Ok(match parts.byte()? {
        LATEST => Some((parts.0.to_vec(), false)),
        OLDER => Some((parts.terminated()?, true)),
        _ => None,
    })
}

/// What became of a version that was put in a versioned table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PutOutcome {
    Latest,
    Outdated,
    /// The version was not stored, since it is this far behind the table's time.
    BeyondHistory(i64),
}

/// Stores one version of a row. `time` is how far the version moves the table's time.
pub(crate) fn put_version(
    store: &mut Overlay,
    history: i64,
    key: &[u8],
    value: Option<&[u8]>,
    timestamp: i64,
    time: i64,
    place: Place,
) -> Result<PutOutcome, StoreError> {
    let observed = observed(store, None)?;
    if timestamp < observed - history {
        return Ok(PutOutcome::BeyondHistory(observed - timestamp));
    }
    if time > observed {
        store.put(OBSERVED, Some(Stored::new(time, &[])), place);
    }
    let version = |value, timestamp, aging_since| {
        Some(Stored { aging_since, value, ..Stored::new(timestamp, &[]) })
    };
    let latest_key = [&[LATEST], key].concat();
    match store.get(&latest_key)?.map(|latest| (latest.timestamp, latest.value.map(<[u8]>::to_vec)))
    {
        Some((newer, _)) if newer > timestamp => {
            store.put(&older_key(key, timestamp), version(value, timestamp, Some(newer)), place);
            return Ok(PutOutcome::Outdated);
        }
        Some((older, old_value)) if older < timestamp => {
            let superseded = Stored {
                aging_since: Some(timestamp),
                value: old_value.as_deref(),
                ..Stored::new(older, &[])
            };
            store.put(&older_key(key, older), Some(superseded), place);
        }
        _ => {}
    }
    store.put(&latest_key, version(value, timestamp, value.is_none().then_some(timestamp)), place);
    Ok(PutOutcome::Latest)
}

/// The value that was current at `time`, with its timestamp. Beyond the table's history,
/// only the latest version can answer.
pub(crate) fn version_at(
    store: &mut Overlay,
    history: i64,
    key: &[u8],
    time: i64,
    as_of: Option<AsOf<'_>>,
) -> Result<Option<(Vec<u8>, i64)>, StoreError> {
    let owned = |version: Stored<'_>| Some((version.value?.to_vec(), version.timestamp));
    match store.get_as_of(&[&[LATEST], key].concat(), as_of)? {
        None => return Ok(None),
        Some(latest) if latest.timestamp <= time => return Ok(owned(latest)),
        Some(_) => {}
    }
    if time < (observed(store, as_of)? - history).max(0) {
        return Ok(None);
    }
    let start = older_key(key, 0);
    let end = successor(&older_key(key, time));
    let older = store.scan(KeyRange { start: &start, end: Some(&end), reverse: true }, 1, as_of)?;
    let newest = older.iter().next().transpose()?;
    Ok(newest.and_then(|(_, version)| version.outlives(Some(time)).then(|| owned(version))?))
}
