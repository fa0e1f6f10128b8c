//! A value as stores hold it: a flags byte, the timestamp, optional fields, and the bytes.

use crate::pack::{Malformed, Pack, Unpack, checked_time};
use crate::store::StoreError;

const HAS_VERSION: u8 = 1;
const HAS_AGE: u8 = 2;
const TOMBSTONE: u8 = 4;
const EMITTED: u8 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stored<'a> {
    pub timestamp: i64,
    /// The state version of the guest function that wrote it.
    pub version: u32,
    /// When its `ttl` or `history` began to run.
    pub aging_since: Option<i64>,
    /// Whether its final result was emitted before an import, by a task whose time was further on.
    pub is_emitted: bool,
    /// Only a versioned table keeps nulls.
    pub value: Option<&'a [u8]>,
}

impl<'a> Stored<'a> {
    pub fn new(timestamp: i64, value: &'a [u8]) -> Self {
        Self { timestamp, version: 0, aging_since: None, is_emitted: false, value: Some(value) }
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.value.unwrap_or_default()
    }

    pub fn is_plain(&self) -> bool {
        self.flags() == 0
    }

    fn flags(&self) -> u8 {
        let flag = |is_set: bool, flag| if is_set { flag } else { 0 };
        flag(self.version != 0, HAS_VERSION)
            | flag(self.aging_since.is_some(), HAS_AGE)
            | flag(self.value.is_none(), TOMBSTONE)
            | flag(self.is_emitted, EMITTED)
    }

    /// Everything but the value's bytes.
    pub fn write_prefix(&self, out: &mut Vec<u8>) {
        out.push(self.flags());
        out.extend_from_slice(&self.timestamp.to_le_bytes());
        if self.version != 0 {
            out.varint(self.version.into());
        }
        if let Some(time) = self.aging_since {
            out.signed(time);
        }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        self.write_prefix(out);
        out.extend_from_slice(self.bytes());
    }

    #[inline]
    pub fn read(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut parts = Unpack(bytes);
        let flags = parts.byte()?;
        if flags > HAS_VERSION | HAS_AGE | TOMBSTONE | EMITTED {
            return Err(Malformed);
        }
        Ok(Self {
            timestamp: checked_time(i64::from_le_bytes(parts.array()?))?,
            version: if flags & HAS_VERSION == 0 { 0 } else { parts.small()? },
            aging_since: if flags & HAS_AGE == 0 { None } else { Some(parts.signed_time()?) },
            is_emitted: flags & EMITTED != 0,
            value: (flags & TOMBSTONE == 0).then_some(parts.0),
        })
    }

    /// Whether it is still there, once all that began to age at or before `floor` is gone.
    pub fn outlives(&self, floor: Option<i64>) -> bool {
        self.aging_since.zip(floor).is_none_or(|(since, floor)| since > floor)
    }
}

impl From<Malformed> for StoreError {
    fn from(_: Malformed) -> Self {
        Self("stored state is damaged, or was written by a newer weir".into())
    }
}
