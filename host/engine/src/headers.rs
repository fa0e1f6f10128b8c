//! Packs a record's headers into one cell: name, value, name, ..., each after its little-endian
//! 32-bit length, which is -1 for a null value. Guests read and write the same form.

/// The header in which a sink writes the start of a row's window, as decimal epoch milliseconds.
pub const WINDOW_START: &str = "weir.window.start";
/// The header in which a sink writes the end of a row's window, as decimal epoch milliseconds.
pub const WINDOW_END: &str = "weir.window.end";
/// The header that holds the full name of a value's Avro record or Protobuf message, between a
/// source and a sink.
pub const TYPE: &str = "weir.type";

/// Adds one header at the end of `cell`.
pub fn append(cell: &mut Vec<u8>, name: &[u8], value: Option<&[u8]>) {
    for part in [Some(name), value] {
        cell.extend_from_slice(&part.map_or(-1, |bytes| bytes.len() as i32).to_le_bytes());
        cell.extend_from_slice(part.unwrap_or_default());
    }
}

/// Iterates over the names and values in `cell`, and stops at the first malformed header.
pub fn iter(mut cell: &[u8]) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
    std::iter::from_fn(move || take_header(&mut cell))
}

/// The value of the last header with this name.
pub(crate) fn last<'a>(cell: &'a [u8], name: &str) -> Option<&'a [u8]> {
    iter(cell).filter(|(found, _)| *found == name.as_bytes()).last()?.1
}

/// Appends to `out` the headers whose names `keep` accepts.
pub(crate) fn copy(cell: &[u8], keep: impl Fn(&[u8]) -> bool, out: &mut Vec<u8>) {
    iter(cell).filter(|(name, _)| keep(name)).for_each(|(name, value)| append(out, name, value));
}

/// Returns whether `cell` consists of whole headers and nothing else.
pub fn is_well_formed(mut cell: &[u8]) -> bool {
    while !cell.is_empty() {
        if take_header(&mut cell).is_none() {
            return false;
        }
    }
    true
}

fn take_header<'a>(cell: &mut &'a [u8]) -> Option<(&'a [u8], Option<&'a [u8]>)> {
    Some((take_part(cell)??, take_part(cell)?))
}

fn take_part<'a>(cell: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let (length, rest) = cell.split_first_chunk()?;
    *cell = rest;
    match i32::from_le_bytes(*length) {
        -1 => Some(None),
        length => cell.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}
