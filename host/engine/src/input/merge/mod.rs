//! Brings a partition of a repartition topic into the order of turns.
//!
//! Each writer's records are a sequence of their own, a *lane*. The first of the lanes' heads
//! passes once every empty lane is known to have nothing earlier. Waiting records are not stored:
//! beyond the budget the latest are dropped, and fetched again when they are needed.
//!
//! Here a record is one row of a [bundle](crate::bundle), and an offset is a row offset.

mod lane;
mod refetch;

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use lane::{Lane, WaitingRecord};
use refetch::Refetch;
use weir_pipeline::topology::{TopicId, Topology};

use super::arrival::foreign_record;
use super::feed::Demand;
use super::turn::Turn;
use crate::bundle::record_of;
use crate::envelope::{self, DETOUR_WRITER, TopicHashes, V1_WRITER};
use crate::failure::TaskError;
use crate::merge_pool::{MergePool, Share};
use crate::record::Input;
use crate::survey::Frontier;

/// The most that is released for one step, and so is outside the budget.
const RELEASED_BYTES: usize = 256 << 10;

/// The lanes of one partition, and the records that have left them in order.
#[derive(Default)]
pub(super) struct Merge {
    lanes: Vec<Lane>,
    /// The index of each writer's lane in `lanes`.
    indexes: BTreeMap<u32, usize>,
    released_bytes: usize,
    share: Share,
    refetch: Refetch,
    /// The records that have left their lanes, in their final order.
    released: Input,
    standstill: Standstill,
}

/// Where the last release ended.
#[derive(Clone, Copy, Default)]
struct Standstill {
    /// The turn of the first record that waits.
    first_turn: Option<i64>,
    /// The least offset up to which a lane is known, among the lanes whose next record is unknown.
    known_until: Option<i64>,
    /// Where reading must go on, if it must.
    wanted: Option<i64>,
}

impl Merge {
    /// Starts a merge at the offset `start`. `taken` has, for each writer, the offset before which
    /// its records are done.
    pub fn new(start: i64, taken: &BTreeMap<u32, i64>) -> Self {
        let mut merge = Self { refetch: Refetch::new(start), ..Self::default() };
        for (&writer, &offset) in taken {
            let lane = merge.lane(writer);
            lane.taken_until = offset;
            lane.known_until = offset.max(start);
        }
        merge
    }

    /// Sets the writers that the merge waits for, with `bytes` as its fair share of `pool`.
    pub fn configure(&mut self, awaited: &[u32], pool: &Arc<MergePool>, bytes: usize) {
        self.share = Share::new(pool, bytes / 2);
        self.released_bytes = RELEASED_BYTES.min(bytes / 8);
        self.lanes.iter_mut().for_each(|lane| lane.is_awaited = false);
        awaited.iter().for_each(|&writer| self.lane(writer).is_awaited = true);
    }

    fn index_of(&mut self, writer: u32) -> usize {
        *self.indexes.entry(writer).or_insert_with(|| {
            self.lanes.push(Lane::new(writer, self.refetch.scanned));
            self.lanes.len() - 1
        })
    }

    fn lane(&mut self, writer: u32) -> &mut Lane {
        let index = self.index_of(writer);
        &mut self.lanes[index]
    }

    /// Takes the records that follow the cursor. Call [`Self::pass`] and [`Self::release`] next.
    pub fn push(
        &mut self,
        input: &Input,
        topology: &Topology,
        topic: TopicId,
    ) -> Result<(), TaskError> {
        let hashes = TopicHashes::new(topology);
        let mut entries = Vec::with_capacity(input.offsets.len());
        let mut last = None;
        for (row, &offset) in input.offsets.iter().enumerate() {
            let value = input.records.values.get(row).unwrap_or_default();
            let stamp = envelope::read(value, &hashes)
                .map_err(|_| foreign_record(topology, topic, input.partition, record_of(offset)))?
                .stamp;
            let index = match last {
                Some((writer, index)) if writer == stamp.writer => index,
                _ => last.insert((stamp.writer, self.index_of(stamp.writer))).1,
            };
            if (self.refetch.cursor..=offset).contains(&self.lanes[index].known_until) {
                let turn = match stamp.writer {
                    V1_WRITER => Turn::FIRST,
                    _ => Turn::new(stamp.turn, stamp.cause, topology),
                };
                entries.push((index, row, WaitingRecord::new(turn, stamp.is_untimed, input, row)));
            }
        }
        // Mostly sorted already, since a writer's commit is one run.
        entries.sort_by_key(|&(index, ..)| index);
        for chunk in entries.chunk_by(|a, b| a.0 == b.0) {
            let of_lane = chunk.iter().map(|&(_, row, entry)| (row, entry));
            let lane = &mut self.lanes[chunk[0].0];
            self.refetch.is_full &= lane.dropped_turn.is_none();
            lane.append(input, of_lane);
        }
        let records = input.offsets.chunk_by(|&a, &b| record_of(a) == record_of(b)).count();
        self.refetch.record_bytes = input.records.bytes() / records.max(1);
        self.released.partition = input.partition;
        Ok(())
    }

    /// Notes that all before `offset` has been pushed, from the cursor on.
    pub fn pass(&mut self, offset: i64) {
        if offset <= self.refetch.cursor {
            return;
        }
        for lane in self.lanes.iter_mut().filter(|lane| lane.known_until >= self.refetch.cursor) {
            lane.known_until = lane.known_until.max(offset);
        }
        self.refetch.cursor = offset;
        self.refetch.scanned = self.refetch.scanned.max(offset);
    }

    /// Whether the lane's next record is unknown, and may be earlier than the others' heads.
    fn is_starved(&self, lane: &Lane) -> bool {
        !lane.has_firm_head() && (lane.is_awaited || lane.known_until < self.refetch.scanned)
    }

    /// Moves records on until `rows` are ready or the first must wait, and then keeps to the budget.
    /// `frontier` tells what can still come to a lane that is known up to an offset.
    pub fn release(&mut self, rows: usize, frontier: impl Fn(i64) -> Frontier) {
        self.release_cleared(rows, &frontier);
        if self.keep_to_budget() {
            // That may have made a head's turn final.
            self.release_cleared(rows, &frontier);
        }
        self.standstill = self.find_standstill(rows, frontier);
    }

    fn has_room(&self, rows: usize) -> bool {
        self.released.offsets.len() < rows && self.released.records.bytes() <= self.released_bytes
    }

    /// Returns each lane's first turn, with what breaks a tie, and the lane's index.
    fn heads(&self) -> impl Iterator<Item = (Turn, u32, usize)> {
        let lanes = self.lanes.iter().enumerate();
        lanes.filter_map(|(index, lane)| Some((lane.head()?.0, tie_breaker(lane.writer), index)))
    }

    fn release_cleared(&mut self, rows: usize, frontier: impl Fn(i64) -> Frontier) {
        let starved = self.lanes.iter().filter(|lane| self.is_starved(lane));
        let mut known_until = starved.map(|lane| lane.known_until).min();
        let mut limit = known_until.map(&frontier);
        let mut heads: BinaryHeap<_> = self.heads().map(Reverse).collect();
        while self.has_room(rows)
            && let Some(mut first) = heads.peek_mut()
        {
            let Reverse((turn, tie, index)) = *first;
            let round = self.lanes[index].head().map_or(0, |(_, round)| round);
            if limit.is_some_and(|limit| !limit.clears(turn.time, round)) {
                break;
            }
            self.lanes[index].pop_into(&mut self.released);
            let lane = &self.lanes[index];
            match lane.head() {
                Some((turn, _)) => *first = Reverse((turn, tie, index)),
                None => _ = PeekMut::pop(first),
            }
            if self.is_starved(lane) && known_until.is_none_or(|least| lane.known_until < least) {
                known_until = Some(lane.known_until);
                limit = Some(frontier(lane.known_until));
            }
        }
    }

    /// Drops the records that will be needed last, and only as a last resort those among which a
    /// lane seeks its head's turn. Returns whether there were too many.
    fn keep_to_budget(&mut self) -> bool {
        let mut bytes: usize = self.lanes.iter().map(Lane::bytes).sum();
        let mut has_dropped = false;
        while let excess @ 1.. = self.share.hold(bytes)
            && let Some(lane) = (self.lanes.iter_mut().filter(|lane| lane.has_more_than_head()))
                .max_by_key(|lane| (lane.has_firm_head(), lane.last_turn()))
        {
            self.refetch.is_full |= lane.known_until == self.refetch.cursor;
            bytes -= lane.drop_last(excess);
            has_dropped = true;
        }
        has_dropped
    }

    fn find_standstill(&self, rows: usize, frontier: impl Fn(i64) -> Frontier) -> Standstill {
        let first = self.heads().min().and_then(|(.., index)| self.lanes[index].head());
        let starved = self.lanes.iter().filter(|lane| self.is_starved(lane));
        let starved = starved.map(|lane| lane.known_until);
        let blocks = |&offset: &i64| {
            first.is_none_or(|(turn, round)| !frontier(offset).clears(turn.time, round))
        };
        let wanted = starved
            .clone()
            .filter(blocks)
            .min()
            .or(first.is_none().then_some(self.refetch.scanned));
        Standstill {
            first_turn: first.map(|(turn, _)| turn.time),
            known_until: starved.min(),
            wanted: wanted
                .filter(|_| self.has_room(rows))
                .map(|offset| offset.min(self.refetch.scanned)),
        }
    }

    /// Returns what to fetch next. `is_at_end` tells that the feed has no more for now. The caller
    /// must make any seek that this asks for.
    pub fn demand(&mut self, is_at_end: bool) -> Demand {
        let wanted = self.standstill.wanted;
        wanted.map_or(Demand::Nothing, |wanted| self.refetch.demand(wanted, &self.lanes, is_at_end))
    }

    pub fn has_released(&self) -> bool {
        !self.released.offsets.is_empty()
    }

    pub fn take_released(&mut self) -> Input {
        // The next is likely of the same size, and would be copied each time that it grew.
        let Input { partition, records, .. } = &self.released;
        let keys = records.keys.data().len();
        let values = records.values.data().len();
        let next =
            Input::with_capacity(*partition, records.len(), keys + keys / 8, values + values / 8);
        std::mem::replace(&mut self.released, next)
    }

    /// The turn of the first record that has not been released.
    pub fn first_turn(&self) -> Option<i64> {
        self.standstill.first_turn
    }

    /// Whether a record waits for a lane.
    pub fn is_waiting(&self) -> bool {
        self.standstill.first_turn.is_some() && self.standstill.wanted.is_some()
    }

    /// Every record before this offset has been released or is in a lane, or else lies behind
    /// the head of its lane.
    pub fn known_until(&self) -> i64 {
        self.standstill
            .known_until
            .map_or(self.refetch.scanned, |offset| offset.min(self.refetch.scanned))
    }

    /// Notes that the writer's records are done up to and including `offset`.
    pub fn note_taken(&mut self, writer: u32, offset: i64) {
        self.lane(writer).taken_until = offset + 1;
    }

    /// Returns the least offset of any record that has not been taken out with
    /// [`Self::take_released`].
    pub fn least_offset(&self) -> i64 {
        let offsets = self.lanes.iter().map(Lane::least_offset);
        offsets.chain(self.released.offsets.iter().copied()).fold(self.refetch.scanned, i64::min)
    }

    /// Returns the offset before which each writer's records are done, where that lies beyond
    /// `offset`.
    pub fn taken_beyond(&self, offset: i64) -> BTreeMap<u32, i64> {
        let ahead = self.lanes.iter().filter(|lane| lane.taken_until > offset);
        ahead.map(|lane| (lane.writer, lane.taken_until)).collect()
    }
}

/// Orders the rows that have one cause. Those on a detour come first, as they would have reached
/// their operators first.
fn tie_breaker(writer: u32) -> u32 {
    writer.wrapping_sub(DETOUR_WRITER)
}
