//! The inputs that a member must remember, each with the number of times that it has it.
//!
//! A few stand in the accumulator. More are entries of the [`Spill`] store, so that an update
//! writes only what has changed, and no Kafka record or memory has to hold them all.

use super::spill::{SetId, Spill};
use crate::pack::{Malformed, Pack, Unpack, successor};
use crate::store::StoreError;

const MAX_INLINE_INPUTS: usize = 32;
const MAX_INLINE_BYTES: usize = 1024;
/// How many entries are read at a time, to copy or move them.
const PAGE: usize = 1024;

pub(super) enum Multiset {
    /// In order.
    Inline(Vec<(Vec<u8>, u64)>),
    Spilled {
        id: SetId,
        /// How many different inputs it has.
        len: u64,
        /// See [`Spill::lease`].
        lease: Option<i64>,
    },
}

impl Default for Multiset {
    fn default() -> Self {
        Self::Inline(Vec::new())
    }
}

impl Multiset {
    /// How many different inputs it has.
    pub fn len(&self) -> u64 {
        match self {
            Self::Inline(inputs) => inputs.len() as u64,
            Self::Spilled { len, .. } => *len,
        }
    }

    /// Only a table counts repeats, since a stream takes nothing out again.
    pub fn add(
        &mut self,
        member: u32,
        input: &[u8],
        times: u64,
        spill: &mut Spill<'_>,
    ) -> Result<(), StoreError> {
        match self {
            Self::Spilled { id, len, .. } => {
                let count = spill.count(*id, input)?;
                *len += u64::from(count == 0);
                if count == 0 || spill.of_table {
                    spill.set_count(*id, input, count + times)?;
                }
            }
            Self::Inline(inputs) => {
                match inputs.binary_search_by(|(other, _)| other[..].cmp(input)) {
                    Ok(position) => inputs[position].1 += times,
                    Err(position) => inputs.insert(position, (input.to_vec(), times)),
                }
                let bytes: usize = inputs.iter().map(|(input, _)| input.len()).sum();
                if inputs.len() > MAX_INLINE_INPUTS || bytes > MAX_INLINE_BYTES {
                    let id = spill.new_set(member)?;
                    inputs
                        .iter()
                        .try_for_each(|(input, count)| spill.set_count(id, input, *count))?;
                    *self = Self::Spilled { id, len: inputs.len() as u64, lease: spill.lease };
                }
            }
        }
        Ok(())
    }

    /// Takes it out once, if it is there.
    pub fn remove(&mut self, input: &[u8], spill: &mut Spill<'_>) -> Result<(), StoreError> {
        match self {
            Self::Inline(inputs) => inputs.retain_mut(|(other, count)| {
                *count -= u64::from(*other == input);
                *count > 0
            }),
            Self::Spilled { id, len, .. } => {
                if let Some(rest) = spill.count(*id, input)?.checked_sub(1) {
                    spill.set_count(*id, input, rest)?;
                    *len = len.saturating_sub(u64::from(rest == 0));
                }
            }
        }
        Ok(())
    }

    /// The first `count` inputs from `start` on, each as often as it is there.
    pub fn first_from(
        &self,
        start: &[u8],
        count: usize,
        spill: &mut Spill<'_>,
    ) -> Result<Vec<Vec<u8>>, StoreError> {
        let mut first = Vec::new();
        self.visit(start, count, spill, |input, times, _| {
            first.extend((0..times).take(count - first.len()).map(|_| input.to_vec()));
            Ok(first.len() < count)
        })?;
        Ok(first)
    }

    /// Shows the inputs from `start` on, in order, until `visit` returns false.
    fn visit(
        &self,
        start: &[u8],
        page: usize,
        spill: &mut Spill<'_>,
        mut visit: impl FnMut(&[u8], u64, &mut Spill<'_>) -> Result<bool, StoreError>,
    ) -> Result<(), StoreError> {
        let mut start = start.to_vec();
        loop {
            let (inputs, has_more) = match self {
                Self::Spilled { id, .. } => spill.page(*id, &start, page)?,
                Self::Inline(inputs) => {
                    (inputs.iter().filter(|(input, _)| *input >= start).cloned().collect(), false)
                }
            };
            for (input, times) in &inputs {
                if !visit(input, *times, spill)? {
                    return Ok(());
                }
            }
            match inputs.last().filter(|_| has_more) {
                Some((last, _)) => start = successor(last),
                None => return Ok(()),
            }
        }
    }

    /// Moves the smaller into the larger, so that a long session is never copied.
    pub fn absorb(
        &mut self,
        member: u32,
        mut other: Self,
        spill: &mut Spill<'_>,
    ) -> Result<(), StoreError> {
        if other.len() > self.len() {
            std::mem::swap(self, &mut other);
        }
        other.visit(&[], PAGE, spill, |input, times, spill| {
            self.add(member, input, times, spill).map(|()| true)
        })?;
        other.clear(spill)
    }

    pub fn duplicate(&self, spill: &mut Spill<'_>) -> Result<Self, StoreError> {
        let (original, len) = match *self {
            Self::Inline(ref inputs) => return Ok(Self::Inline(inputs.clone())),
            Self::Spilled { id, len, .. } => (id, len),
        };
        let id = spill.new_set(original.member)?;
        self.visit(&[], PAGE, spill, |input, times, spill| {
            spill.set_count(id, input, times).map(|()| true)
        })?;
        Ok(Self::Spilled { id, len, lease: spill.lease })
    }

    pub fn clear(&mut self, spill: &mut Spill<'_>) -> Result<(), StoreError> {
        match std::mem::take(self) {
            Self::Inline(_) => Ok(()),
            Self::Spilled { id, lease, .. } => spill.release(id, lease),
        }
    }

    /// Also renews its lease.
    pub fn write(&mut self, spill: &mut Spill<'_>, out: &mut Vec<u8>) -> Result<(), StoreError> {
        match self {
            Self::Inline(inputs) => {
                out.varint(2 * inputs.len() as u64);
                for (input, count) in inputs {
                    out.cell(Some(input));
                    out.varint(*count);
                }
            }
            Self::Spilled { id, len, lease } => {
                spill.move_lease(*id, *lease, spill.lease)?;
                *lease = spill.lease;
                out.varint(2 * *len + 1);
                out.varint(id.member.into());
                out.varint(id.serial);
                out.signed(lease.unwrap_or(-1));
            }
        }
        Ok(())
    }

    pub fn read(parts: &mut Unpack<'_>) -> Result<Self, Malformed> {
        let header = parts.count()?;
        let len = header / 2;
        if header % 2 == 1 {
            let id = SetId { member: parts.small()?, serial: parts.count()? };
            let lease = Some(parts.signed_time()?).filter(|&time| time >= 0);
            return Ok(Self::Spilled { id, len, lease });
        }
        let mut input = || {
            let input = parts.cell()?.ok_or(Malformed)?.to_vec();
            Some(parts.count()?).filter(|&count| count > 0).map(|it| (input, it)).ok_or(Malformed)
        };
        (0..len).map(|_| input()).collect::<Result<_, _>>().map(Self::Inline)
    }
}
