//! Packs a whole row into bytes, for a store or a dead letter to keep.

use crate::batch::{Row, Window};
use crate::lineage::Place;
use crate::pack::{Malformed, Pack, Unpack, packed};

/// Encodes a row that is to wait in a store. It leaves out the timestamp, which the store keeps.
pub(crate) fn write_row(row: Row<'_>) -> Vec<u8> {
    packed(|out| {
        out.cell(row.key);
        out.cell(row.value);
        out.cell(Some(row.headers));
        for bound in row.window.iter().flat_map(|window| [window.end, window.start]) {
            out.signed(bound);
        }
    })
}

pub(crate) fn read_row(bytes: &[u8], timestamp: i64, place: Place) -> Result<Row<'_>, Malformed> {
    let mut parts = Unpack(bytes);
    let key = parts.cell()?;
    let value = parts.cell()?;
    let headers = parts.cell()?.unwrap_or_default();
    let window = if parts.0.is_empty() {
        None
    } else {
        Some(Window { end: parts.signed_time()?, start: parts.signed_time()? })
    };
    Ok(Row { headers, window, ..Row::timed(key, value, timestamp, place) })
}
