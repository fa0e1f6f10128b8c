//! A record's headers in one cell, as `host.fetch` describes it.

pub fn append(cell: &mut Vec<u8>, name: &str, value: Option<&[u8]>) {
    append_part(cell, Some(name.as_bytes()));
    append_part(cell, value);
}

pub fn append_part(cell: &mut Vec<u8>, part: Option<&[u8]>) {
    let length = part.map_or(-1, |bytes| bytes.len() as i32);
    cell.extend(length.to_le_bytes().iter().chain(part.unwrap_or_default()));
}

/// Names and values.
pub fn parse(mut cell: &[u8]) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
    let mut part = move || {
        let length = i32::from_le_bytes(cell.split_off(..4)?.try_into().ok()?);
        Some(usize::try_from(length).ok().and_then(|length| cell.split_off(..length)))
    };
    std::iter::from_fn(move || Some((part()??, part()?)))
}
