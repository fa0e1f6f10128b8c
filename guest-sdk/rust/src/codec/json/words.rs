//! Looks at many bytes at a time.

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

/// A bit for each of the bytes that [`special_bytes`] marks.
#[cfg(target_feature = "simd128")]
#[inline(always)]
fn special_lanes(block: [u8; 16]) -> u16 {
    use std::arch::wasm32::{u8x16_bitmask, u8x16_eq, u8x16_lt, u8x16_splat, v128, v128_or};

    // SAFETY: any 16 bytes are a vector.
    let block = unsafe { std::mem::transmute::<[u8; 16], v128>(block) };
    let equal_to = |byte| u8x16_eq(block, u8x16_splat(byte));
    let control = u8x16_lt(block, u8x16_splat(0x20));
    u8x16_bitmask(v128_or(v128_or(equal_to(b'"'), equal_to(b'\\')), control))
}

/// How many bytes come before the first that cannot stand for itself in a string.
#[inline(always)]
pub fn plain_length(bytes: &[u8]) -> usize {
    let first = |marks: u64| marks.trailing_zeros() as usize / 8;
    let mut rest = bytes;
    #[cfg(target_feature = "simd128")]
    while let Some((block, after)) = rest.split_first_chunk() {
        match special_lanes(*block) {
            0 => rest = after,
            marks => return bytes.len() - rest.len() + marks.trailing_zeros() as usize,
        }
    }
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

/// How many of a little-endian word's first bytes are digits, and the number that they spell.
#[inline(always)]
pub fn leading_digits(word: u64) -> (usize, i64) {
    let values = word ^ (ONES * u64::from(b'0'));
    let above_nine = (values.wrapping_add(ONES * (0x80 - 10)) | values) & HIGH_BITS;
    let count = above_nine.trailing_zeros() / 8;
    // Shifting pads the number with leading zeros. Each step then merges neighbours.
    let digits = values.unbounded_shl(64 - 8 * count);
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    (count as usize, ((fours & 0xffff) * 10_000 + (fours >> 32)) as i64)
}
