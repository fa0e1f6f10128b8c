//! The estimates, by Apache DataSketches. Neither depends on the order of its inputs.
//!
//! Both are stored in formats that other implementations share, and which therefore stay as they are.

use datasketches::ddsketch::{DdSketch, DdSketchBuilder, MappingKind, StoreKind};
use datasketches::hash::value::raw_bytes;
use datasketches::hll::{HllSketch, HllType, HllUnion};
use weir_expr::Number;

use crate::pack::{Malformed, checked_count};

/// 4,096 registers take 2 KiB, and give a standard error of 1.6%.
const LG_REGISTERS: u8 = 12;
/// A result is within its input's bucket, whose ends are this far from its middle.
const ACCURACY: f64 = 0.0049;

/// A HyperLogLog, once it has an input.
#[derive(Clone, Default)]
pub(super) struct DistinctSketch(Option<Box<HllSketch>>);

impl DistinctSketch {
    pub fn add(&mut self, input: &[u8]) -> Result<(), Malformed> {
        let sketch = match &mut self.0 {
            Some(sketch) => sketch,
            none => none.insert(Box::new(HllSketch::new(LG_REGISTERS, HllType::Hll4)?)),
        };
        sketch.update(raw_bytes::from_slice(input));
        Ok(())
    }

    pub fn absorb(&mut self, other: Self) -> Result<(), Malformed> {
        let (Some(ours), Some(theirs)) = (&mut self.0, &other.0) else {
            self.0 = self.0.take().or(other.0);
            return Ok(());
        };
        let mut union = HllUnion::new(LG_REGISTERS)?;
        union.update(ours);
        union.update(theirs);
        **ours = union.to_sketch(HllType::Hll4);
        Ok(())
    }

    pub fn estimate(&self) -> i64 {
        self.0.as_ref().map_or(0, |sketch| sketch.composite_estimate().round() as i64)
    }

    pub fn bytes(&self) -> Option<Vec<u8>> {
        self.0.as_ref().map(|sketch| sketch.serialize())
    }

    pub fn read(bytes: Option<&[u8]>) -> Result<Self, Malformed> {
        Ok(Self(bytes.map(HllSketch::deserialize).transpose()?.map(Box::new)))
    }
}

/// A DDSketch, once it has an input. It counts numbers in buckets of one relative width.
#[derive(Clone, Default)]
pub(super) struct PercentileSketch(Option<Box<DdSketch>>);

impl PercentileSketch {
    pub fn add(&mut self, number: f64) -> Result<(), Malformed> {
        self.add_times(number, 1)
    }

    fn add_times(&mut self, number: f64, times: u64) -> Result<(), Malformed> {
        let builder =
            DdSketchBuilder::new(ACCURACY).mapping(MappingKind::Linear).store(StoreKind::Sparse);
        let sketch = match &mut self.0 {
            Some(sketch) => sketch,
            none => none.insert(Box::new(builder.build()?)),
        };
        sketch.update_with_weight(number, times);
        Ok(())
    }

    /// A sketch takes no negative weight, so it is built again from its buckets.
    pub fn retract(&mut self, number: f64) -> Result<(), Malformed> {
        let mut alone = Self::default();
        alone.add(number)?;
        let own = alone.buckets().next().map(|(middle, _)| middle);
        let before = std::mem::take(self);
        for (middle, count) in before.buckets() {
            self.add_times(middle, count - u64::from(Some(middle) == own))?;
        }
        Ok(())
    }

    pub fn absorb(&mut self, other: Self) -> Result<(), Malformed> {
        let (Some(ours), Some(theirs)) = (&mut self.0, &other.0) else {
            self.0 = self.0.take().or(other.0);
            return Ok(());
        };
        Ok(ours.merge(theirs)?)
    }

    /// The middle and the count of each bucket, in ascending order.
    fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        self.0.iter().flat_map(|sketch| sketch.iter())
    }

    /// By nearest rank, as SQL's `percentile_disc`. Of the numbers in the bucket it gives one with
    /// the fewest digits, so that round inputs come out round. Unless inputs may have been
    /// retracted, the sketch also knows the least and the greatest, and gives nothing beyond them.
    pub fn percentile(&self, at: f64, knows_ends: bool) -> Option<Number> {
        let sketch = self.0.as_ref()?;
        // In parts per billion, since 7% of 100 must be 7, and no binary fraction more.
        let share = (at * 1e7).round() as u128;
        let rank = (share * u128::from(sketch.total_weight())).div_ceil(1_000_000_000);
        let mut seen = 0;
        let (middle, _) = self.buckets().find(|&(_, count)| {
            seen += u128::from(count);
            seen >= rank
        })?;
        let is_near = |it: &Number| (it.to_f64() - middle).abs() <= ACCURACY * middle.abs();
        let mut rounded = (0..4).filter_map(|places| format!("{middle:.places$e}").parse().ok());
        let rounded = rounded.find(is_near)?;
        match sketch.min_value().zip(sketch.max_value()).filter(|_| knows_ends) {
            Some((least, _)) if rounded.to_f64() < least => format!("{least:e}").parse().ok(),
            Some((_, most)) if rounded.to_f64() > most => format!("{most:e}").parse().ok(),
            _ => Some(rounded),
        }
    }

    pub fn bytes(&self) -> Result<Option<Vec<u8>>, Malformed> {
        Ok(self.0.as_ref().map(|sketch| sketch.serialize_compat()).transpose()?)
    }

    pub fn read(bytes: Option<&[u8]>) -> Result<Self, Malformed> {
        let read = |bytes| DdSketch::deserialize_compat(bytes, StoreKind::Sparse);
        let sketch: Option<DdSketch> = bytes.map(read).transpose()?;
        checked_count(sketch.as_ref().map_or(0, DdSketch::total_weight))?;
        Ok(Self(sketch.map(Box::new)))
    }
}

/// The parameters above are valid, so only stored bytes can be at fault.
impl From<datasketches::error::Error> for Malformed {
    fn from(_: datasketches::error::Error) -> Self {
        Self
    }
}
