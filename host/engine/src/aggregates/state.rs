//! What one member remembers, and how that is stored.

use weir_expr::{Number, NumberError};
use weir_pipeline::topology::{AggregateKind, Member};

use super::multiset::Multiset;
use super::ranking::Ranking;
use super::sketches::{DistinctSketch, PercentileSketch};
use super::spill::Spill;
use crate::format::write_integer;
use crate::pack::{Malformed, Pack, Unpack};
use crate::store::StoreError;

// A stored state starts with one of these, so that it can be read without knowing its member.
const COUNT: u8 = 0;
const TOTAL: u8 = 1;
const RANKING: u8 = 2;
const DISTINCT: u8 = 3;
const DISTINCT_SKETCH: u8 = 4;
const PERCENTILE_SKETCH: u8 = 5;

/// Why an accumulator could not be changed or read.
pub(crate) enum AggregateError {
    /// The record is at fault, and `on_error` applies.
    Record(String),
    Store(StoreError),
}

impl AggregateError {
    /// Names the member in the message.
    pub(super) fn of(self, member: &Member) -> Self {
        match self {
            Self::Record(cause) => Self::Record(format!("the member `{}`: {cause}", member.name)),
            other => other,
        }
    }
}

impl From<StoreError> for AggregateError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl From<Malformed> for AggregateError {
    fn from(error: Malformed) -> Self {
        Self::Store(error.into())
    }
}

impl From<NumberError> for AggregateError {
    fn from(error: NumberError) -> Self {
        Self::Record(error.to_string())
    }
}

pub(super) enum State {
    Count(u64),
    /// How many numbers there are, and their sum.
    Total(u64, Number),
    Ranking(Ranking),
    Distinct(Multiset),
    DistinctSketch(DistinctSketch),
    PercentileSketch(PercentileSketch),
}

/// Only a result can overflow, and the sum behind a mean is none.
fn add_up(kind: AggregateKind, sum: &Number, more: &Number) -> Result<Number, NumberError> {
    if kind == AggregateKind::Avg { sum.wide_add(more) } else { sum.checked_add(more) }
}

impl State {
    pub fn empty(kind: AggregateKind, of_table: bool) -> Self {
        match kind {
            AggregateKind::Count => Self::Count(0),
            AggregateKind::Sum | AggregateKind::Avg => Self::Total(0, Number::ZERO),
            AggregateKind::ApproxPercentile(_) => Self::PercentileSketch(Default::default()),
            // No sketch can forget a value, so a table's are counted exactly.
            AggregateKind::ApproxDistinct if !of_table => Self::DistinctSketch(Default::default()),
            AggregateKind::ApproxDistinct | AggregateKind::CountDistinct => {
                Self::Distinct(Multiset::default())
            }
            _ => Self::Ranking(Ranking::default()),
        }
    }

    pub fn add(
        &mut self,
        member: &Member,
        input: &[u8],
        spill: &mut Spill<'_>,
    ) -> Result<(), AggregateError> {
        if member.kind.keeps_inputs(spill.of_table) && input.len() > spill.max_input_bytes {
            return Err(AggregateError::Record(format!(
                "its input has {} bytes, but `message.max.bytes` leaves room for {}",
                input.len(),
                spill.max_input_bytes
            )));
        }
        match self {
            Self::Count(count) => *count += 1,
            Self::Total(count, sum) => {
                *sum = add_up(member.kind, sum, &Number::parse(input)?)?;
                *count += 1;
            }
            Self::Ranking(ranking) => {
                ranking.add(member.kind, input).map_err(AggregateError::Record)?;
                if spill.of_table {
                    ranking.all.add(member.number, input, 1, spill)?;
                }
            }
            Self::Distinct(inputs) => inputs.add(member.number, input, 1, spill)?,
            Self::DistinctSketch(sketch) => sketch.add(input)?,
            Self::PercentileSketch(sketch) => sketch.add(Number::parse(input)?.to_f64())?,
        }
        Ok(())
    }

    /// After a `ttl`, the input may be one that this state has never had.
    pub fn retract(
        &mut self,
        member: &Member,
        input: &[u8],
        spill: &mut Spill<'_>,
    ) -> Result<(), AggregateError> {
        match self {
            Self::Count(count) => *count = count.saturating_sub(1),
            Self::Total(0, _) | Self::DistinctSketch(_) => {}
            Self::Total(count, sum) => {
                // The rest may add up to any size, and a retraction must not fail.
                *sum = sum.wide_sub(&Number::parse(input)?)?;
                *count -= 1;
            }
            Self::Ranking(ranking) => ranking.retract(member.kind, input, spill)?,
            Self::Distinct(inputs) => inputs.remove(input, spill)?,
            Self::PercentileSketch(sketch) => sketch.retract(Number::parse(input)?.to_f64())?,
        }
        Ok(())
    }

    /// For sessions, which only streams have.
    pub fn absorb(
        &mut self,
        member: &Member,
        other: Self,
        spill: &mut Spill<'_>,
    ) -> Result<(), AggregateError> {
        match (self, other) {
            (Self::Count(count), Self::Count(more)) => *count += more,
            (Self::Total(count, sum), Self::Total(more, their_sum)) => {
                *sum = add_up(member.kind, sum, &their_sum)?;
                *count += more;
            }
            (Self::Ranking(ours), Self::Ranking(theirs)) => {
                let mut inputs = theirs.best.iter();
                inputs
                    .try_for_each(|it| ours.add(member.kind, it))
                    .map_err(AggregateError::Record)?;
            }
            (Self::Distinct(ours), Self::Distinct(theirs)) => {
                ours.absorb(member.number, theirs, spill)?;
            }
            (Self::DistinctSketch(ours), Self::DistinctSketch(theirs)) => ours.absorb(theirs)?,
            (Self::PercentileSketch(ours), Self::PercentileSketch(theirs)) => {
                ours.absorb(theirs)?
            }
            _ => return Err(Malformed.into()),
        }
        Ok(())
    }

    /// For sliding windows, which only streams have.
    pub fn duplicate(&self, spill: &mut Spill<'_>) -> Result<Self, StoreError> {
        Ok(match self {
            Self::Count(count) => Self::Count(*count),
            Self::Total(count, sum) => Self::Total(*count, sum.clone()),
            Self::Ranking(ranking) => {
                Self::Ranking(Ranking { best: ranking.best.clone(), all: Multiset::default() })
            }
            Self::Distinct(inputs) => Self::Distinct(inputs.duplicate(spill)?),
            Self::DistinctSketch(sketch) => Self::DistinctSketch(sketch.clone()),
            Self::PercentileSketch(sketch) => Self::PercentileSketch(sketch.clone()),
        })
    }

    /// Forgets every input.
    pub fn clear(&mut self, spill: &mut Spill<'_>) -> Result<(), StoreError> {
        match self {
            Self::Count(count) => *count = 0,
            Self::Total(..) => *self = Self::Total(0, Number::ZERO),
            Self::Ranking(Ranking { best, all }) => {
                best.clear();
                all.clear(spill)?;
            }
            Self::Distinct(inputs) => inputs.clear(spill)?,
            Self::DistinctSketch(sketch) => *sketch = Default::default(),
            Self::PercentileSketch(sketch) => *sketch = Default::default(),
        }
        Ok(())
    }

    pub fn write(&mut self, spill: &mut Spill<'_>, out: &mut Vec<u8>) -> Result<(), StoreError> {
        match self {
            Self::Count(count) => {
                out.push(COUNT);
                out.varint(*count);
            }
            Self::Total(count, sum) => {
                out.push(TOTAL);
                out.varint(*count);
                sum.write(out);
                out.push(b' ');
            }
            Self::Ranking(Ranking { best, all }) => {
                out.push(RANKING);
                out.varint(best.len() as u64);
                best.iter().for_each(|input| out.cell(Some(input)));
                all.write(spill, out)?;
            }
            Self::Distinct(inputs) => {
                out.push(DISTINCT);
                inputs.write(spill, out)?;
            }
            Self::DistinctSketch(sketch) => {
                out.push(DISTINCT_SKETCH);
                out.cell(sketch.bytes().as_deref());
            }
            Self::PercentileSketch(sketch) => {
                out.push(PERCENTILE_SKETCH);
                out.cell(sketch.bytes()?.as_deref());
            }
        }
        Ok(())
    }

    pub fn read(parts: &mut Unpack<'_>) -> Result<Self, Malformed> {
        Ok(match parts.byte()? {
            COUNT => Self::Count(parts.count()?),
            TOTAL => {
                let count = parts.count()?;
                let end = parts.0.iter().position(|&byte| byte == b' ').ok_or(Malformed)?;
                let sum = Number::parse(&parts.0[..end]).map_err(|_| Malformed)?;
                parts.0 = &parts.0[end + 1..];
                Self::Total(count, sum)
            }
            RANKING => {
                let best =
                    (0..parts.small()?).map(|_| parts.cell()?.map(Into::into).ok_or(Malformed));
                let best = best.collect::<Result<_, _>>()?;
                Self::Ranking(Ranking { best, all: Multiset::read(parts)? })
            }
            DISTINCT => Self::Distinct(Multiset::read(parts)?),
            DISTINCT_SKETCH => Self::DistinctSketch(DistinctSketch::read(parts.cell()?)?),
            PERCENTILE_SKETCH => Self::PercentileSketch(PercentileSketch::read(parts.cell()?)?),
            _ => return Err(Malformed),
        })
    }

    /// Appends the member's result. As in SQL, only a count has one without any input.
    pub fn finish(
        &self,
        kind: AggregateKind,
        of_table: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), AggregateError> {
        match (self, kind) {
            (Self::Count(count), _) => write_integer(*count as i64, out),
            (Self::Total(0, _), _) => out.extend_from_slice(b"null"),
            (Self::Total(count, sum), AggregateKind::Avg) => {
                match sum.checked_div(&Number::from(*count as i64)) {
                    // It is too near to zero for its digits to be written.
                    Err(NumberError::TooLong) => Number::ZERO.write(out),
                    mean => mean?.write(out),
                }
            }
            (Self::Total(_, sum), _) => sum.write(out),
            (Self::Ranking(ranking), _) => ranking.finish(kind, out)?,
            (Self::Distinct(inputs), _) => write_integer(inputs.len() as i64, out),
            (Self::DistinctSketch(sketch), _) => write_integer(sketch.estimate(), out),
            (Self::PercentileSketch(sketch), AggregateKind::ApproxPercentile(at)) => {
                match sketch.percentile(at, !of_table) {
                    Some(number) => number.write(out),
                    None => out.extend_from_slice(b"null"),
                }
            }
            (Self::PercentileSketch(_), _) => return Err(Malformed.into()),
        }
        Ok(())
    }
}
