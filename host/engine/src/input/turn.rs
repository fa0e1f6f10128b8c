//! The order in which stages take their records.

use weir_pipeline::topology::Topology;

use crate::record::RecordId;

/// A record's position in the order of time. It sorts by time, and then by the source record, so
/// that a partition's own order holds at equal times however its records have travelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn {
    pub time: i64,
    precedence: u32,
    partition: u32,
    offset: i64,
}

impl Turn {
    pub const FIRST: Self = Self { time: i64::MIN, precedence: 0, partition: 0, offset: 0 };

    #[inline]
    pub fn new(time: i64, cause: Option<RecordId>, topology: &Topology) -> Self {
        cause.map_or(Self { time, ..Self::FIRST }, |RecordId { topic, partition, offset }| Self {
            time,
            precedence: topology.input_order[topic].precedence,
            partition,
            offset,
        })
    }
}
