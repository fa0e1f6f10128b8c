//! A stage's queued inputs, and the order in which it reads them.

use std::collections::VecDeque;

use weir_pipeline::topology::{OperatorId, TopicId};

use super::Position;
use super::arrival::{Arrival, Note};
use super::decoders::Decoders;
use crate::batch::Batch;
use crate::failure::TaskError;
use crate::lineage::Place;
use crate::record::Input;

pub(crate) struct Queue {
    pub topic: TopicId,
    pub reader: OperatorId,
    arrivals: VecDeque<Arrival>,
    /// How many rows of the first arrival are done.
    done: usize,
    pub position: Position,
    /// Its stage goes on as if it were empty and caught up.
    pub is_paused: bool,
    /// The same, while a table loads. It does not apply where ranks give the order.
    pub is_held: bool,
}

impl Queue {
    pub fn new(topic: TopicId, reader: OperatorId) -> Self {
        let (arrivals, position) = (VecDeque::new(), Position::default());
        Self { topic, reader, arrivals, done: 0, position, is_paused: false, is_held: false }
    }

    /// Takes over the records and the position of an earlier deployment's queue.
    pub fn continue_from(&mut self, old: Self) {
        *self = Self { topic: self.topic, reader: self.reader, is_paused: false, ..old };
        self.arrivals.iter_mut().for_each(|arrival| arrival.is_stale = true);
    }

    /// Call before [`pick`], so that the next records have met this deployment's formats and
    /// selectors.
    pub fn refresh(
        &mut self,
        decode: impl FnOnce(Input, Option<Decoders>) -> Result<Arrival, TaskError>,
    ) -> Result<(), TaskError> {
        if let Some(first) = self.arrivals.front_mut()
            && (first.is_stale || first.awaited.as_ref().is_some_and(Decoders::are_ready))
            && !self.is_paused
        {
            let decoders = first.awaited.take().filter(|_| !first.is_stale);
            // If this fails, the rows must not pass for decoded.
            first.is_stale = true;
            *first = decode(first.input_from(self.done), decoders)?;
            self.done = 0;
        }
        Ok(())
    }

    /// Whether a newer deployment wrote the next record, which then waits for the switch.
    fn needs_switch(&self) -> bool {
        self.arrivals.front().is_some_and(|first| !first.is_stale && first.newer == Some(self.done))
    }

    pub fn needs_schema(&self) -> bool {
        self.arrivals.front().is_some_and(|first| first.awaited.is_some())
    }

    fn stands_aside(&self) -> bool {
        let is_ranked = || self.arrivals.front().is_some_and(|first| !first.ranks.is_empty());
        self.is_paused || (self.is_held && !is_ranked())
    }

    /// Whether a record that cannot be read yet may be earlier than those of other queues.
    fn is_awaited(&self) -> bool {
        let lags = self.is_empty() && !self.position.caught_up;
        !self.stands_aside() && (lags || self.needs_schema() || self.needs_switch())
    }

    pub fn push(&mut self, arrival: Arrival) {
        if let Some(&last) = arrival.offsets.last() {
            self.position.next_offset = self.position.next_offset.max(Some(last + 1));
            self.arrivals.push_back(arrival);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.arrivals.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.arrivals.iter().map(|arrival| arrival.bytes).sum()
    }

    /// Where to resume, once all that is done has been committed.
    pub fn next_offset(&self) -> Option<i64> {
        self.arrivals
            .front()
            .map(|arrival| arrival.offsets[self.done])
            .or(self.position.next_offset)
    }

    fn priority(&self, row: usize) -> Option<(Option<u64>, i64)> {
        let arrival = self.arrivals.front().filter(|_| !self.stands_aside())?;
        Some((arrival.ranks.get(row).copied(), arrival.time(row)))
    }
}

/// The queue and row of each of a step's inputs. Rows are of their queue's first arrival.
pub(crate) type Picks = Vec<(usize, usize)>;

/// Up to `limit` records, earliest timestamp first; the earlier queue wins a tie.
/// Nothing while an empty queue's topic may still hold an earlier record.
pub(crate) fn pick(queues: &[Queue], limit: usize) -> Picks {
    let mut picks = Vec::new();
    if queues.iter().any(Queue::is_awaited) {
        return picks;
    }
    let mut heads: Vec<_> =
        queues.iter().map(|queue| (queue.done, queue.priority(queue.done))).collect();
    while picks.len() < limit {
        let filled = heads
            .iter()
            .enumerate()
            .filter_map(|(queue, (_, priority))| Some(((*priority)?, queue)));
        let Some((_, queue)) = filled.min() else { break };
        let row = heads[queue].0;
        picks.push((queue, row));
        let arrival = &queues[queue].arrivals[0];
        if row + 1 == arrival.newer.unwrap_or(arrival.len()) {
            break;
        }
        heads[queue] = (row + 1, queues[queue].priority(row + 1));
    }
    picks
}

pub(crate) fn consume(queues: &mut [Queue], picks: &[(usize, usize)]) {
    for &(queue, _) in picks {
        let queue = &mut queues[queue];
        queue.done += 1;
        if queue.done == queue.arrivals[0].len() {
            queue.arrivals.pop_front();
            queue.done = 0;
        }
    }
}

/// The input records of one step. A step that only moves time has none.
#[derive(Clone, Copy)]
pub(crate) struct Inputs<'a> {
    pub queues: &'a [Queue],
    pub picks: &'a [(usize, usize)],
}

impl<'a> Inputs<'a> {
    pub fn get(self, input: u32) -> Option<(&'a Arrival, usize)> {
        let &(queue, row) = self.picks.get(input as usize)?;
        Some((&self.queues[queue].arrivals[0], row))
    }

    /// Whether a source has no more for now.
    pub fn is_at_end(self, reader: OperatorId) -> bool {
        let mut queues = self.queues.iter().filter(|queue| queue.reader == reader);
        queues.all(|queue| queue.is_empty() && queue.position.caught_up)
    }

    /// The record that stands behind a row.
    pub fn source(self, place: Place) -> Option<(&'a Arrival, usize)> {
        self.get(place.input).filter(|_| place.has_source)
    }

    pub fn rank(self, input: u32) -> Option<u64> {
        self.get(input).and_then(|(arrival, row)| arrival.ranks.get(row).copied())
    }

    /// The records for one source, and which of them are no ordinary rows.
    pub fn for_reader(self, reader: OperatorId) -> (Batch, Vec<(usize, &'a Note)>) {
        let queue = self.queues.iter().position(|queue| queue.reader == reader);
        let inputs = self.picks.iter().enumerate().filter(|(_, pick)| Some(pick.0) == queue);
        let places: Vec<_> = inputs.map(|(input, _)| Place::of_input(input)).collect();
        let Some((arrival, first)) = places.first().and_then(|place| self.get(place.input)) else {
            return Default::default();
        };
        let rows = first..first + places.len();
        let notes =
            arrival.notes.range(rows.clone()).map(|(row, note)| (row - first, note)).collect();
        (Batch { places, ..arrival.rows.slice(rows) }, notes)
    }
}
