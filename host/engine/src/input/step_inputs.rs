//! A step's view of the records that were picked for it.

use weir_pipeline::topology::{OperatorId, TopicId};

use super::arrival::{Arrival, Special};
use super::pick::Pick;
use super::queue::Queue;
use crate::batch::Batch;
use crate::lineage::Place;
use crate::survey::WriterStatus;

/// The input records of one step. A step that only moves time has none.
#[derive(Clone, Copy)]
pub(crate) struct Inputs<'a> {
    pub queues: &'a [Queue],
    pub picks: &'a [Pick],
}

impl<'a> Inputs<'a> {
    #[inline]
    pub fn get(self, input: u32) -> Option<(&'a Arrival, usize)> {
        let pick = self.picks.get(input as usize)?;
        Some((self.queues[pick.queue].first_arrival(), pick.row))
    }

    /// The record that stands behind a row.
    #[inline]
    pub fn source(self, place: Place) -> Option<(&'a Arrival, usize)> {
        self.get(place.input).filter(|_| place.has_source)
    }

    /// See [`weir_pipeline::topology::InputOrder::depth`].
    pub fn depth(self, input: u32) -> u32 {
        self.picks.get(input as usize).map_or(0, |pick| self.queues[pick.queue].rules.depth)
    }

    /// Whether the task reads a partition of that topic, and in the order of time.
    pub fn can_detour_by(self, topic: TopicId) -> bool {
        self.queues.iter().any(|queue| queue.topic == topic && queue.rules.is_ordered)
    }

    pub fn has_returned_rows(self) -> bool {
        let arrivals = self.queues.iter().filter_map(Queue::head);
        arrivals
            .flat_map(|it| it.specials.values())
            .any(|special| matches!(special, Special::Detoured(_)))
    }

    pub fn rank(self, input: u32) -> Option<u64> {
        self.get(input).and_then(|(arrival, row)| arrival.ranks.get(row).copied())
    }

    /// Returns the writers of a repartition in a tick, if surveys tell which windows they have
    /// closed.
    pub fn surveyed_closings(self, reader: OperatorId) -> &'a [WriterStatus] {
        let queue = self.queues.iter().find(|it| it.reader == reader && it.rules.follows_closings);
        queue.filter(|_| self.picks.is_empty()).map_or(&[], Queue::settled_writers)
    }

    /// Returns the records for one source, and the special ones among them by index.
    pub fn for_reader(self, reader: OperatorId) -> (Batch, Vec<(usize, &'a Special)>) {
        let queue = self.queues.iter().position(|queue| queue.reader == reader);
        let inputs = self.picks.iter().enumerate().filter(|(_, pick)| Some(pick.queue) == queue);
        let places: Vec<_> = inputs.map(|(input, _)| Place::of_input(input)).collect();
        let Some((arrival, first)) = places.first().and_then(|place| self.get(place.input)) else {
            return Default::default();
        };
        let rows = first..first + places.len();
        let specials = arrival
            .specials
            .range(rows.clone())
            .map(|(row, special)| (row - first, special))
            .collect();
        (Batch { places, ..arrival.rows.slice(rows) }, specials)
    }
}
