//! Encodes a [`RowPosition`] as the text that a caller passes back for the next page.
//!
//! ```text
//! base64url(version partition has-window [start end] key checksum)
//! ```
//!
//! The checksum also covers what was asked, so a cursor fits only the scan that it came from.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::RowPosition;
use crate::pack::{Malformed, Pack, Unpack, packed};

const VERSION: u8 = 1;

impl RowPosition {
    /// Encodes the position as URL-safe text. `scope` is any bytes that tell this scan from others.
    pub fn to_cursor(&self, scope: &[u8]) -> String {
        let mut bytes = packed(|out| {
            out.push(VERSION);
            out.varint(self.partition.into());
            out.push(self.window.is_some().into());
            if let Some((start, end)) = self.window {
                out.signed(start);
                out.signed(end);
            }
            out.extend_from_slice(&self.key);
        });
        bytes.extend(checksum(scope, &bytes));
        URL_SAFE_NO_PAD.encode(bytes)
    }

    /// Decodes a cursor. Returns `None` unless it came from [`Self::to_cursor`] with the same
    /// `scope`.
    pub fn from_cursor(cursor: &str, scope: &[u8]) -> Option<Self> {
        let bytes = URL_SAFE_NO_PAD.decode(cursor).ok()?;
        let (body, sum) = bytes.split_last_chunk()?;
        (*sum == checksum(scope, body)).then(|| read(Unpack(body)).ok())?
    }
}

fn read(mut parts: Unpack<'_>) -> Result<RowPosition, Malformed> {
    if parts.byte()? != VERSION {
        return Err(Malformed);
    }
    let partition = parts.small()?;
    let window = match parts.byte()? {
        0 => None,
        1 => Some((parts.signed()?, parts.signed()?)),
        _ => return Err(Malformed),
    };
    Ok(RowPosition { key: parts.0.to_vec(), window, partition })
}

fn checksum(scope: &[u8], body: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(crc32fast::hash(scope));
    hasher.update(body);
    hasher.finalize().to_be_bytes()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_reads_back_only_whole_and_in_its_own_scope(
            (key, window, partition) in any::<(Vec<u8>, Option<(i64, i64)>, u32)>(),
            at in any::<prop::sample::Index>(),
        ) {
            let spot = RowPosition { key, window, partition };
            let mut cursor = spot.to_cursor(b"a");
            prop_assert_eq!(RowPosition::from_cursor(&cursor, b"a"), Some(spot));
            prop_assert_eq!(RowPosition::from_cursor(&cursor, b"b"), None);
            let at = at.index(cursor.len());
            prop_assert_eq!(RowPosition::from_cursor(&cursor[..at], b"a"), None);
            let other = if &cursor[at..=at] == "A" { "B" } else { "A" };
            cursor.replace_range(at..=at, other);
            prop_assert_eq!(RowPosition::from_cursor(&cursor, b"a"), None);
        }
    }
}
