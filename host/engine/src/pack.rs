//! The building blocks of weir's own binary formats.

/// Bytes that weir should have written, but cannot have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Malformed;

/// Appends numbers and byte strings to a buffer.
pub(crate) trait Pack {
    fn varint(&mut self, number: u64);
    /// Appends a zigzag varint, so that small negative numbers stay short.
    fn signed(&mut self, number: i64);
    fn cell(&mut self, bytes: Option<&[u8]>);
    /// Appends eight bytes that sort as the number does, if it is not negative.
    fn ordered(&mut self, number: i64);
    /// Appends `bytes` so that they keep their order whatever follows, and are no other key's
    /// prefix.
    fn terminated(&mut self, bytes: &[u8]);
}

impl Pack for Vec<u8> {
    #[inline]
    fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.push(number as u8);
    }

    #[inline]
    fn signed(&mut self, number: i64) {
        self.varint(((number << 1) ^ (number >> 63)) as u64);
    }

    #[inline]
    fn cell(&mut self, bytes: Option<&[u8]>) {
        self.varint(bytes.map_or(0, |bytes| bytes.len() as u64 + 1));
        self.extend_from_slice(bytes.unwrap_or_default());
    }

    #[inline]
    fn ordered(&mut self, number: i64) {
        self.extend_from_slice(&number.max(0).to_be_bytes());
    }

    fn terminated(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.push(byte);
            if byte == 0 {
                self.push(0xff);
            }
        }
        self.extend_from_slice(&[0, 0]);
    }
}

/// Reads back what [`Pack`] wrote. The field is what remains.
pub(crate) struct Unpack<'a>(pub &'a [u8]);

impl<'a> Unpack<'a> {
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (head, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Malformed> {
        self.array().map(|[byte]| byte)
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u64, Malformed> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Malformed)
    }

    /// Reads a number of records, which is never so large that adding to it could overflow.
    pub fn count(&mut self) -> Result<u64, Malformed> {
        self.varint().and_then(checked_count)
    }

    #[inline]
    pub fn small(&mut self) -> Result<u32, Malformed> {
        self.varint()?.try_into().map_err(|_| Malformed)
    }

    #[inline]
    pub fn signed(&mut self) -> Result<i64, Malformed> {
        self.varint().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
    }

    #[inline]
    pub fn cell(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        match self.small()?.checked_sub(1) {
            Some(length) => self.0.split_off(..length as usize).map(Some).ok_or(Malformed),
            None => Ok(None),
        }
    }

    #[inline]
    pub fn ordered(&mut self) -> Result<i64, Malformed> {
        self.array().map(i64::from_be_bytes)
    }

    #[inline]
    pub fn ordered_time(&mut self) -> Result<i64, Malformed> {
        self.ordered().and_then(checked_time)
    }

    #[inline]
    pub fn signed_time(&mut self) -> Result<i64, Malformed> {
        self.signed().and_then(checked_time)
    }

    pub fn terminated(&mut self) -> Result<Vec<u8>, Malformed> {
        let mut bytes = Vec::new();
        loop {
            let byte = self.byte()?;
            if byte == 0 && self.byte()? == 0 {
                return Ok(bytes);
            }
            bytes.push(byte);
        }
    }
}

/// Refuses a time that only damage can explain. Every time that weir stores is well within this
/// range, and arithmetic on such times cannot overflow.
#[inline]
pub(crate) fn checked_time(time: i64) -> Result<i64, Malformed> {
    (-(1 << 50)..=3 << 61).contains(&time).then_some(time).ok_or(Malformed)
}

pub(crate) fn checked_count(count: u64) -> Result<u64, Malformed> {
    (count < 1 << 53).then_some(count).ok_or(Malformed)
}

/// The bytes that `write` produces.
pub(crate) fn packed(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(48);
    write(&mut bytes);
    bytes
}

/// The first key after `key`.
pub(crate) fn successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

/// The first key after all that start with `prefix`, which must not end in 0xff.
pub(crate) fn prefix_end(prefix: &[u8]) -> Vec<u8> {
    let mut end = prefix.to_vec();
    if let Some(last) = end.last_mut() {
        *last += 1;
    }
    end
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn key() -> impl Strategy<Value = Vec<u8>> {
        prop::collection::vec(prop::sample::select(vec![0, 1, 0xff]), 0..5)
    }

    proptest! {
        #[test]
        fn parts_read_back(number: i64, cell: Option<Vec<u8>>, key in key()) {
            let bytes = packed(|out| {
                out.signed(number);
                out.terminated(&key);
                out.cell(cell.as_deref());
            });
            let mut parts = Unpack(&bytes);
            prop_assert_eq!(parts.signed(), Ok(number));
            prop_assert_eq!(parts.terminated(), Ok(key));
            prop_assert_eq!(parts.cell(), Ok(cell.as_deref()));
            prop_assert!(parts.0.is_empty());
        }

        #[test]
        fn terminated_keys_keep_their_order(a in key(), b in key(), after_a: u8, after_b: u8) {
            prop_assume!(a != b);
            let with = |key, after| packed(|out| {
                out.terminated(key);
                out.push(after);
            });
            prop_assert_eq!(with(&a, after_a).cmp(&with(&b, after_b)), a.cmp(&b));
        }
    }
}
