//! Picks the records that a stage takes next from its queues.

use std::cmp::Ordering;

use weir_pipeline::topology::Topology;

use super::arrival::Arrival;
use super::gate::{GateState, Limit};
use super::queue::Queue;
use super::turn::Turn;
use crate::survey::Frontier;
use crate::time::NO_TIME;

/// One of a step's inputs.
#[derive(Clone, Copy)]
pub(crate) struct Pick {
    pub queue: usize,
    /// The record's index in the queue's first arrival.
    pub row: usize,
    pub turn: i64,
    /// The turn of its queue's last record that had a time.
    pub time_so_far: i64,
}

/// The inputs of the next step, and what keeps the stage from taking more.
#[derive(Default)]
pub(crate) struct Picked {
    pub picks: Vec<Pick>,
    /// The queues that the next record after `picks` waits for.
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

    /// Orders two queues' next records by turn. Ranks come first, where the caller has given the
    /// order.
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
            // This stage needs no order, so a feed's word that it is caught up will do.
            let has_nothing = queue.is_empty() && queue.position.caught_up;
            return self.head.is_some() || has_nothing || queue.gate.is_closed();
        }
        queue.gate.stopped_at().is_some_and(|time| turn <= time)
            || (self.head.is_none_or(|_| turn <= self.turn) && self.hides_nothing(turn, round))
    }

    /// Returns whether the queue's own next record may be taken. A record without a time may not be
    /// sent on while the one after it could make its turn earlier. Its reader cannot put that
    /// right, since the later record may go elsewhere.
    #[inline]
    fn is_ready(&self, round: u64) -> bool {
        !self.queue.rules.sends_turns
            || self.turn == self.time
            || self.hides_nothing(self.turn, round)
    }

    /// Returns whether no unseen record of this queue can come up to that turn, other than behind a
    /// head whose turn is final.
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
fn has_reached(queue: &Queue, turn: i64, round: u64) -> bool {
    let cursor = Cursor::new(queue);
    cursor.head.is_none_or(|_| turn <= cursor.turn) && cursor.hides_nothing(turn - 1, round)
}

/// Picks up to `limit` records, earliest turn first; the earlier queue wins a tie. It stops at a
/// record before which another queue may still bring an earlier one.
pub(crate) fn pick(queues: &[Queue], limit: usize, topology: &Topology) -> Picked {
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

/// Stops the queue if it has come to its limit. Returns whether that is news.
pub(crate) fn stop_at_limit(queue: &mut Queue) -> bool {
    let GateState::Limited(Some(Limit { time, round })) = queue.gate.state else { return false };
    let stops =
        queue.gate.stopped_at < Some(time) && (time == NO_TIME || has_reached(queue, time, round));
    if stops {
        queue.gate.stopped_at = Some(time);
    }
    stops
}
