//! Reads and writes the varints and byte strings that Avro, Protobuf and the wire format share.

use crate::error::{DataResult, bad_data};

/// A cursor over the bytes of a record that have not been read yet.
pub struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    #[inline]
    pub fn take(&mut self, length: usize) -> DataResult<&'a [u8]> {
        self.0.split_off(..length).map_or_else(ends_early, Ok)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> DataResult<[u8; N]> {
        let Some((&first, rest)) = self.0.split_first_chunk() else { return ends_early() };
        self.0 = rest;
        Ok(first)
    }

    /// Reads a varint in zigzag encoding.
    #[inline]
    pub fn signed(&mut self) -> DataResult<i64> {
        let mut bits = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array()?;
            if shift == 63 && byte > 1 {
                break;
            }
            bits |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((bits >> 1) as i64 ^ -((bits & 1) as i64));
            }
        }
        bad_data("a number has more than 64 bits")
    }

    /// Reads a length or an index, which cannot be negative.
    #[inline]
    pub fn size(&mut self) -> DataResult<usize> {
        let number = self.signed()?;
        usize::try_from(number).or_else(|_| bad_data(format!("{number} is no length or index")))
    }

    #[inline]
    pub fn sized(&mut self) -> DataResult<&'a [u8]> {
        let length = self.size()?;
        self.take(length)
    }
}

fn ends_early<T>() -> DataResult<T> {
    bad_data("the record ends too early")
}

#[inline]
pub fn write_unsigned(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub fn write_signed(number: i64, out: &mut Vec<u8>) {
    write_unsigned(((number << 1) ^ (number >> 63)) as u64, out);
}
