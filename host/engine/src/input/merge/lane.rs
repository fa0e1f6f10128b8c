//! One writer's waiting records, packed tightly so that the budget counts what they really take.

use std::collections::VecDeque;

use crate::input::turn::Turn;
use crate::record::{Input, Record};
use crate::time::NO_TIME;

/// The records of one writer that wait in a merge, in the order of their offsets.
pub(super) struct Lane {
    pub writer: u32,
    /// Whether the writer may send more. A writer of an earlier layout or format does not.
    pub is_awaited: bool,
    chunks: VecDeque<Chunk>,
    bytes: usize,
    /// The writer's records before this offset are all here, or have left.
    pub known_until: i64,
    /// The turn of the record at `known_until`, if that was dropped.
    pub dropped_turn: Option<i64>,
    /// The writer's records before this offset are done.
    pub taken_until: i64,
    /// The turn of the last record that came with a time of its own.
    time: i64,
}

/// Records that were fetched together. It is never empty.
struct Chunk {
    entries: Vec<WaitingRecord>,
    /// Each entry's key, value and headers, end to end.
    data: Vec<u8>,
    /// How many entries have left, and how many bytes of `data`.
    next: usize,
    start: usize,
    round: u64,
}

/// All of a waiting record but its bytes.
#[derive(Clone, Copy)]
pub(super) struct WaitingRecord {
    turn: Turn,
    offset: i64,
    timestamp: i64,
    key_bytes: u32,
    value_bytes: u32,
    header_bytes: u32,
    has_key: bool,
    has_lost_headers: bool,
    /// Whether the record is untimed, and the next record with a time may yet make its turn
    /// earlier.
    is_provisional: bool,
}

impl WaitingRecord {
    #[inline]
    pub fn new(turn: Turn, is_untimed: bool, input: &Input, row: usize) -> Self {
        let record = input.records.get(row);
        Self {
            turn,
            offset: input.offsets[row],
            timestamp: record.timestamp,
            key_bytes: record.key.map_or(0, <[u8]>::len) as u32,
            value_bytes: record.value.map_or(0, <[u8]>::len) as u32,
            header_bytes: record.headers.len() as u32,
            has_key: record.key.is_some(),
            has_lost_headers: input.unreadable_headers.contains(&row),
            is_provisional: is_untimed,
        }
    }

    fn data_bytes(&self) -> usize {
        self.key_bytes as usize + self.value_bytes as usize + self.header_bytes as usize
    }
}

impl Chunk {
    fn bytes(&self) -> usize {
        size_of::<Self>()
            + self.data.capacity()
            + self.entries.capacity() * size_of::<WaitingRecord>()
    }

    /// Frees the entries that have left, and those after the next `count`.
    fn keep(&mut self, count: usize) {
        self.entries = self.entries[self.next..][..count].to_vec();
        let length = self.entries.iter().map(WaitingRecord::data_bytes).sum();
        self.data = self.data[self.start..][..length].to_vec();
        self.next = 0;
        self.start = 0;
    }
}

impl Lane {
    pub fn new(writer: u32, known_until: i64) -> Self {
        Self {
            writer,
            is_awaited: false,
            chunks: VecDeque::new(),
            bytes: 0,
            known_until,
            dropped_turn: None,
            taken_until: 0,
            time: NO_TIME,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    fn first(&self) -> Option<&WaitingRecord> {
        self.chunks.front().map(|chunk| &chunk.entries[chunk.next])
    }

    /// The first record's turn, and the first round after it was seen.
    #[inline]
    pub fn head(&self) -> Option<(Turn, u64)> {
        self.chunks.front().map(|chunk| (chunk.entries[chunk.next].turn, chunk.round))
    }

    #[inline]
    pub fn has_firm_head(&self) -> bool {
        self.first().is_some_and(|entry| !entry.is_provisional)
    }

    pub fn has_more_than_head(&self) -> bool {
        self.chunks.len() > 1
            || self.chunks.front().is_some_and(|it| it.next + 1 < it.entries.len())
    }

    pub fn last_turn(&self) -> i64 {
        let last = self.chunks.back().and_then(|chunk| chunk.entries.last());
        last.filter(|last| !last.is_provisional).map_or(self.time, |last| last.turn.time)
    }

    pub fn least_offset(&self) -> i64 {
        self.first().map_or(self.known_until, |entry| entry.offset)
    }

    /// Adds at least one of the input's rows.
    pub fn append(
        &mut self,
        input: &Input,
        rows: impl Iterator<Item = (usize, WaitingRecord)> + Clone,
    ) {
        let mut entries: Vec<_> = rows.clone().map(|(_, entry)| entry).collect();
        let mut data = Vec::with_capacity(entries.iter().map(WaitingRecord::data_bytes).sum());
        for (row, _) in rows {
            let Record { key, value, headers, .. } = input.records.get(row);
            for part in [key.unwrap_or_default(), value.unwrap_or_default(), headers] {
                data.extend_from_slice(part);
            }
        }
        let mut next_time = None;
        for entry in entries.iter_mut().rev() {
            if !entry.is_provisional {
                self.time = next_time.map_or(entry.turn.time, |_| self.time);
                next_time = Some(entry.turn.time);
            } else if let Some(time) = next_time {
                entry.turn.time = entry.turn.time.min(time);
                entry.is_provisional = false;
            }
        }
        next_time.into_iter().for_each(|time| self.settle_last(time));
        let chunk = Chunk { entries, data, next: 0, start: 0, round: input.round };
        self.bytes += chunk.bytes();
        self.chunks.push_back(chunk);
        self.dropped_turn = None;
    }

    /// Makes the provisional turns at the lane's end final, and no later than `time`.
    fn settle_last(&mut self, time: i64) {
        let entries = self.chunks.iter_mut().flat_map(|chunk| &mut chunk.entries).rev();
        for entry in entries.take_while(|entry| entry.is_provisional) {
            entry.turn.time = entry.turn.time.min(time);
            entry.is_provisional = false;
        }
    }

    #[inline]
    pub fn pop_into(&mut self, out: &mut Input) {
        let Some(chunk) = self.chunks.front_mut() else { return };
        let entry = &chunk.entries[chunk.next];
        let (key, rest) = chunk.data[chunk.start..].split_at(entry.key_bytes as usize);
        let (value, rest) = rest.split_at(entry.value_bytes as usize);
        let record = Record {
            key: entry.has_key.then_some(key),
            value: Some(value),
            headers: &rest[..entry.header_bytes as usize],
            timestamp: entry.timestamp,
        };
        if entry.has_lost_headers {
            out.push_without_headers(entry.offset, record);
        } else {
            out.push(entry.offset, record);
        }
        out.turns.push(entry.turn.time.max(NO_TIME));
        out.round = out.round.max(chunk.round);
        chunk.start += entry.data_bytes();
        chunk.next += 1;
        if chunk.next == chunk.entries.len() {
            self.bytes -= chunk.bytes();
            self.chunks.pop_front();
        }
    }

    /// Drops some of the last records, about `excess` bytes of them, but never the head.
    /// Returns how many bytes that has freed.
    pub fn drop_last(&mut self, excess: usize) -> usize {
        let before = self.bytes;
        let is_only = self.chunks.len() == 1;
        let Some(chunk) = self.chunks.back_mut() else { return 0 };
        let waiting = chunk.entries.len() - chunk.next;
        let bytes = chunk.bytes();
        let count = (waiting * bytes.saturating_sub(excess) / bytes).max(usize::from(is_only));
        let count = count.min(waiting - 1);
        let first_dropped = &chunk.entries[chunk.next + count];
        self.known_until = first_dropped.offset;
        self.dropped_turn = Some(first_dropped.turn.time);
        self.bytes -= bytes;
        if count == 0 {
            self.chunks.pop_back();
        } else {
            chunk.keep(count);
            self.bytes += chunk.bytes();
        }
        if !self.has_firm_head() {
            // There is no room to look further for a record with a time.
            self.settle_last(self.time);
        }
        before - self.bytes
    }
}
