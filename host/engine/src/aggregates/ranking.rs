//! `min`, `max`, `first`, `last` and `top`, which all keep the best few of their inputs.
//!
//! An input is written so that the better of two has the smaller bytes:
//!
//! ```text
//! rank  JSON text  length of the rank (4 bytes)
//! ```

use smallvec::SmallVec;
use weir_pipeline::topology::AggregateKind;

use super::multiset::Multiset;
use super::spill::Spill;
use crate::json::{self, number};
use crate::pack::{Malformed, Pack};
use crate::store::StoreError;

// A rank starts with its type.
const BOOL: u8 = 1;
const NUMBER: u8 = 2;
const STRING: u8 = 3;

#[derive(Default)]
pub(super) struct Ranking {
    /// In order.
    pub best: SmallVec<[SmallVec<[u8; 32]>; 1]>,
    /// Of a table: every input, since any may have to take the place of one that is retracted.
    pub all: Multiset,
}

/// Appends the input that gives the JSON `value` the place of the JSON `rank`.
pub(super) fn write_input(
    kind: AggregateKind,
    rank: &[u8],
    value: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let start = out.len();
    match rank {
        [b'[' | b'{', ..] => return Err("a list or a map has no order".into()),
        b"true" | b"false" => out.extend([BOOL, rank[0]]),
        [b'"', ..] => {
            out.push(STRING);
            out.terminated(&json::unquote(rank).unwrap_or_default());
        }
        _ => {
            out.push(NUMBER);
            number::write_ordered(rank, out).ok_or("the number's exponent is too large")?;
        }
    }
    if !matches!(kind, AggregateKind::Min | AggregateKind::First) {
        // No rank is the start of another, so this reverses their order.
        out[start + 1..].iter_mut().for_each(|byte| *byte = !*byte);
    }
    let length = (out.len() - start) as u32;
    out.extend_from_slice(value);
    // Its first byte is below any of JSON, so a text comes before those that start with it.
    out.extend(length.to_be_bytes());
    Ok(())
}

/// The rank and the JSON text.
fn split(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let (rest, &length) = input.split_last_chunk()?;
    rest.split_at_checked(u32::from_be_bytes(length) as usize)
}

fn rank(input: &[u8]) -> Option<&[u8]> {
    split(input).map(|(rank, _)| rank)
}

fn capacity(kind: AggregateKind) -> usize {
    if let AggregateKind::Top(count) = kind { count } else { 1 }
}

fn type_name(input: &[u8]) -> &'static str {
    match input.first() {
        Some(&BOOL) => "bool",
        Some(&NUMBER) => "number",
        _ => "string",
    }
}

impl Ranking {
    /// Only changes `best`.
    pub fn add(&mut self, kind: AggregateKind, input: &[u8]) -> Result<(), String> {
        if let Some(other) = self.best.first().filter(|other| other.first() != input.first()) {
            let ours = type_name(other);
            return Err(format!("a {} cannot be compared with a {ours}", type_name(input)));
        }
        // Where no input can be retracted, their arrival decides between equal timestamps.
        let position = self.best.partition_point(|other| match kind {
            AggregateKind::First if self.all.len() == 0 => rank(other) <= rank(input),
            AggregateKind::Last if self.all.len() == 0 => rank(other) < rank(input),
            _ => **other <= *input,
        });
        if position < capacity(kind) {
            self.best.truncate(capacity(kind) - 1);
            self.best.insert(position, SmallVec::from_slice(input));
        }
        Ok(())
    }

    pub fn retract(
        &mut self,
        kind: AggregateKind,
        input: &[u8],
        spill: &mut Spill<'_>,
    ) -> Result<(), StoreError> {
        self.all.remove(input, spill)?;
        if self.best.iter().any(|other| **other == *input) {
            // Starting at the best spares the scan all the deleted entries before it.
            let next = self.all.first_from(&self.best[0], capacity(kind), spill)?;
            self.best = next.iter().map(|input| SmallVec::from_slice(input)).collect();
        }
        Ok(())
    }

    pub fn finish(&self, kind: AggregateKind, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let mut values = self.best.iter().map(|input| split(input).map(|it| it.1).ok_or(Malformed));
        if !matches!(kind, AggregateKind::Top(_)) {
            out.extend_from_slice(values.next().unwrap_or(Ok(b"null"))?);
            return Ok(());
        }
        out.push(b'[');
        for value in values {
            out.extend_from_slice(value?);
            out.push(b',');
        }
        json::close(b']', out);
        Ok(())
    }
}
