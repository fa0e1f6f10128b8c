//! The records that a step has written, before they join the outbox.

use weir_pipeline::topology::{OperatorId, TopicId};

use crate::batch::Window;
use crate::lineage::Place;
use crate::record::{Record, Records};

/// What one operator wrote to one topic in one step.
#[derive(Default)]
pub(crate) struct Produced {
    pub topic: TopicId,
    pub records: Records,
    pub partitions: Vec<u32>,
    pub places: Vec<Place>,
    /// The sink and the rows' windows, if the rows are a table's updates that may be coalesced.
    pub coalesce: Option<(OperatorId, Vec<Option<Window>>)>,
}

impl Produced {
    pub fn new(topic: TopicId) -> Self {
        Self { topic, ..Self::default() }
    }

    pub fn push(&mut self, record: Record<'_>, partition: u32, place: Place) {
        self.records.push(record);
        self.partitions.push(partition);
        self.places.push(place);
    }
}
