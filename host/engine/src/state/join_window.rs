//! The layout of the keys under which a stream-stream join stores its records.
//!
//! ```text
//! segment key timestamp sequence
//! ```

use crate::pack::{Pack, Unpack};

/// Replaces the contents of `out` with a record's store key.
pub(crate) fn write_key(
    out: &mut Vec<u8>,
    segment: i64,
    key: &[u8],
    (timestamp, sequence): (i64, i64),
) {
    out.clear();
    out.ordered(segment);
    out.terminated(key);
    out.ordered(timestamp);
    out.ordered(sequence);
}

/// The key of the record that a side's store holds under `store_key`, if it holds one there.
pub(crate) fn key_of_record(store_key: &[u8]) -> Option<Vec<u8>> {
    let mut parts = Unpack(store_key);
    parts.ordered_time().and_then(|_| parts.terminated()).ok()
}

/// How much of a record's store key it shares with the others of its key and segment.
pub(crate) fn group_of(store_key: &[u8]) -> usize {
    store_key.len() - 2 * size_of::<i64>()
}
