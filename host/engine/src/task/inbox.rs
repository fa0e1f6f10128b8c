//! The order in which a stage reads its queues.

use std::cmp::Ordering;

use weir_pipeline::topology::{OperatorId, TopicId, Topology};

use super::arrival::{Arrival, Note};
use super::queue::Queue;
use super::turn::Turn;
use crate::batch::Batch;
use crate::lineage::Place;
use crate::survey::{Frontier, Writer};

/// One of a step's inputs.
#[derive(Clone, Copy)]
pub(crate) struct Pick {
    pub queue: usize,
    /// In the queue's first arrival.
    pub row: usize,
    pub turn: i64,
    /// The turn of its queue's last record that had a time.
    pub time_so_far: i64,
}

#[derive(Default)]
pub(super) struct Picked {
    pub picks: Vec<Pick>,
    /// The queues for which a record waits after those.
    pub awaited: Vec<usize>,
}

/// How far a pick has come in one queue.
struct Cursor<'a> {
    queue: &'a Queue,
    head: Option<&'a Arrival>,
    row: usize,
    turn: i64,
    /// The turn of the last record that had a time.
    time: i64,
    frontier: Frontier,
}

impl<'a> Cursor<'a> {
    fn new(queue: &'a Queue) -> Self {
        let head = queue.head();
        let row = queue.done;
        let time = queue.time;
        let turn = head.map_or(time, |head| queue.turn_of(head, row, time));
        Self { queue, head, row, turn, time, frontier: queue.frontier() }
    }

    #[inline]
    fn is_takeable(&self) -> bool {
        self.head.is_some() && !self.queue.is_ahead && self.queue.gate.admits(self.turn)
    }

    /// Returns whether its arrival has another record that can be read.
    #[inline]
    fn advance(&mut self) -> bool {
        let Some(head) = self.head else { return false };
        if !head.is_untimed(self.row) {
            self.time = self.turn;
        }
        self.row += 1;
        let has_more = self.row < head.newer.unwrap_or(head.len());
        if has_more {
            self.turn = self.queue.turn_of(head, self.row, self.time);
        }
        has_more
    }

    /// Ranks come first, where the caller has given the order.
    #[inline]
    fn compare(&self, other: &Self, topology: &Topology) -> Ordering {
        let Some((ours, theirs)) = self.head.zip(other.head) else { return Ordering::Equal };
        if let Some((a, b)) = ours.ranks.get(self.row).zip(theirs.ranks.get(other.row)) {
            return (a, ours.time(self.row)).cmp(&(b, theirs.time(other.row)));
        }
        let turn = |it: &Self, head: &Arrival| Turn::new(it.turn, head.cause(it.row), topology);
        self.turn.cmp(&other.turn).then_with(|| turn(self, ours).cmp(&turn(other, theirs)))
    }

    /// Whether this queue can have nothing that comes before a record with that turn, which was
    /// seen before `round`.
    #[inline]
    fn lets_pass(&self, turn: i64, round: u64) -> bool {
        let queue = self.queue;
        if !queue.rules.is_ordered {
            // The order is only a courtesy, so a feed's word that it is caught up will do.
            let has_nothing = queue.is_empty() && queue.position.caught_up;
            return self.head.is_some() || has_nothing || queue.gate.is_closed();
        }
        queue.gate.stopped_at().is_some_and(|time| turn <= time)
            || (self.head.is_none_or(|_| turn <= self.turn) && self.hides_nothing(turn, round))
    }

    /// A record without a time may not be sent on while the one after it could make its turn
    /// earlier. Its reader cannot put that right, since the later record may go elsewhere.
    #[inline]
    fn is_ready(&self, round: u64) -> bool {
        !self.queue.rules.sends_turns
            || self.turn == self.time
            || self.hides_nothing(self.turn, round)
    }

    /// Whether nothing up to that turn can come but its head, and what follows a firm head.
    #[inline]
    fn hides_nothing(&self, turn: i64, round: u64) -> bool {
        let queue = self.queue;
        let is_clear =
            || self.frontier.clears(turn, round) || (queue.rules.is_source && self.time > turn);
        match self.head {
            // A survey speaks only of the records that have not been pushed.
            Some(head) => !head.is_provisional(self.row) || (is_clear() && !queue.has_raw()),
            None => {
                let has_earlier = queue.first_waiting().is_some_and(|first| first <= turn);
                queue.is_drawn_down() && !has_earlier && is_clear()
            }
        }
    }
}

/// Whether the queue can have nothing more before `turn`, of the input that existed in `round`.
pub(super) fn has_reached(queue: &Queue, turn: i64, round: u64) -> bool {
    let cursor = Cursor::new(queue);
    cursor.head.is_none_or(|_| turn <= cursor.turn) && cursor.hides_nothing(turn - 1, round)
}

/// Up to `limit` records, earliest turn first; the earlier queue wins a tie. It ends at a record
/// before which another queue may still bring an earlier one.
pub(super) fn pick(queues: &[Queue], limit: usize, topology: &Topology) -> Picked {
    let mut cursors: Vec<_> = queues.iter().map(Cursor::new).collect();
    let mut picked = Picked::default();
    let mut too_deep = u32::MAX;
    while picked.picks.len() < limit {
        let takeable = (cursors.iter().enumerate())
            .filter(|(_, it)| it.queue.rules.depth < too_deep && it.is_takeable());
        let Some((queue, first)) = takeable.min_by(|a, b| a.1.compare(b.1, topology)) else {
            break;
        };
        let depth = first.queue.rules.depth;
        let round = first.head.map_or(0, |head| head.round);
        let awaited = cursors.iter().enumerate().position(|(other, it)| {
            let counts = it.queue.rules.depth <= depth || !it.queue.rules.is_ordered;
            if other == queue {
                !it.is_ready(round)
            } else {
                counts && !it.lets_pass(first.turn, round)
            }
        });
        if let Some(awaited) = awaited {
            // What waits on a cycle must not keep back the records that it waits for.
            picked.awaited.push(awaited);
            too_deep = depth;
            continue;
        }
        picked.picks.push(Pick {
            queue,
            row: first.row,
            turn: first.turn,
            time_so_far: first.time,
        });
        if !cursors[queue].advance() {
            break;
        }
    }
    picked
}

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
        arrivals.flat_map(|it| it.notes.values()).any(|note| matches!(note, Note::Detoured(_)))
    }

    pub fn rank(self, input: u32) -> Option<u64> {
        self.get(input).and_then(|(arrival, row)| arrival.ranks.get(row).copied())
    }

    /// The writers of a repartition, if it is by surveys that their closed windows are known.
    pub fn surveyed_closings(self, reader: OperatorId) -> &'a [Writer] {
        let queue = self.queues.iter().find(|it| it.reader == reader && it.rules.follows_closings);
        queue.filter(|_| self.picks.is_empty()).map_or(&[], Queue::settled_writers)
    }

    /// The records for one source, and which of them are no ordinary rows.
    pub fn for_reader(self, reader: OperatorId) -> (Batch, Vec<(usize, &'a Note)>) {
        let queue = self.queues.iter().position(|queue| queue.reader == reader);
        let inputs = self.picks.iter().enumerate().filter(|(_, pick)| Some(pick.queue) == queue);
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
