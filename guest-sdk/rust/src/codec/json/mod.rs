//! A fast path for the JSON that most records consist of: plain strings, integers and containers.
//!
//! `serde_json` stays the authority. It is handed every other token, such as a float or a string
//! with escapes, and after any error it redoes the whole value, so results and messages are its
//! own. The gain comes from having fewer loops, each turn of which the host checks for a timeout.
//! They differ in one thing: NaN and infinity are errors here, where `serde_json` writes null.

mod read;
#[cfg(test)]
mod tests;
mod write;

use serde::{Deserialize, Serialize};

#[inline]
pub fn from_str<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<T> {
    read::attempt(text).map_or_else(|| serde_json::from_str(text), Ok)
}

#[inline]
pub fn append<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> serde_json::Result<()> {
    let start = out.len();
    value.serialize(write::Writer(out)).or_else(|_| {
        out.truncate(start);
        // Where it does not object, it has written null for a number.
        serde_json::to_writer(&mut *out, value)?;
        out.truncate(start);
        Err(serde::ser::Error::custom("a float is NaN or infinite"))
    })
}

const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH_BITS: u64 = ONES * 0x80;

/// Sets the high bit of the first byte that is below `limit`, and perhaps of later ones.
#[inline(always)]
fn bytes_below(word: u64, limit: u64) -> u64 {
    word.wrapping_sub(ONES * limit) & !word & HIGH_BITS
}

/// Marks, as [`bytes_below`] does, quotes, backslashes and control characters.
#[inline(always)]
fn special_bytes(word: [u8; 8]) -> u64 {
    let word = u64::from_le_bytes(word);
    let equal_to = |byte: u8| bytes_below(word ^ (ONES * u64::from(byte)), 1);
    equal_to(b'"') | equal_to(b'\\') | bytes_below(word, 0x20)
}

/// How many bytes come before the first that cannot stand for itself in a string.
#[inline(always)]
fn plain_length(bytes: &[u8]) -> usize {
    let first = |marks: u64| marks.trailing_zeros() as usize / 8;
    let mut rest = bytes;
    while let Some((word, after)) = rest.split_first_chunk() {
        match special_bytes(*word) {
            0 => rest = after,
            marks => return bytes.len() - rest.len() + first(marks),
        }
    }
    match bytes.last_chunk() {
        Some(word) => bytes.len() - 8 + first(special_bytes(*word)),
        None => bytes.iter().take_while(|&&byte| !matches!(byte, ..0x20 | b'"' | b'\\')).count(),
    }
}
