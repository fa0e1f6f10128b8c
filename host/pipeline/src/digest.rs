//! The hash that stands for a text in stored records and in topics' names.

/// Hashes a text that is long, or that may have come from `${..}`, to 16 hex digits.
///
/// The hash is FNV-1a. Digests are stored, so neither it nor the texts given to it may change.
pub fn digest(text: &str) -> String {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    format!("{:016x}", text.bytes().fold(0xcbf2_9ce4_8422_2325, step))
}
