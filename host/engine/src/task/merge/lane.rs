//! One writer's waiting records, packed tightly so that the budget counts what they really take.

use std::collections::VecDeque;

use crate::progress::NO_TIME;
use crate::record::{Input, Record};
use crate::task::turn::Turn;

pub(super) struct Lane {
    pub writer: u32,
    /// Its writer may send more. That of an earlier layout or format does not.
    pub is_awaited: bool,
    runs: VecDeque<Run>,
    bytes: usize,
    /// The writer's records before this offset are all here, or have left.
    pub known_until: i64,
    /// That of the record at `known_until`, if it was dropped.
    pub dropped_turn: Option<i64>,
    /// Those before this offset are done.
    pub taken_until: i64,
    /// The turn of the last record that came with a time of its own.
    time: i64,
}

/// Records that were fetched together. It is never empty.
struct Run {
    entries: Vec<Entry>,
    /// Each entry's key, value and headers, end to end.
    data: Vec<u8>,
    /// How many entries have left, and how many bytes of `data`.
    next: usize,
    start: usize,
    round: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    turn: Turn,
    offset: i64,
    timestamp: i64,
    key_bytes: u32,
    value_bytes: u32,
    header_bytes: u32,
    has_key: bool,
    has_lost_headers: bool,
    /// It is untimed, and the next record with a time may yet make its turn earlier.
    is_provisional: bool,
}

impl Entry {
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

impl Run {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.data.capacity() + self.entries.capacity() * size_of::<Entry>()
    }

    /// Frees the entries that have left, and those after the next `count`.
    fn keep(&mut self, count: usize) {
        self.entries = self.entries[self.next..][..count].to_vec();
        let length = self.entries.iter().map(Entry::data_bytes).sum();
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
            runs: VecDeque::new(),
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
    fn first(&self) -> Option<&Entry> {
        self.runs.front().map(|run| &run.entries[run.next])
    }

    /// The first record's turn, and the first round after it was seen.
    #[inline]
    pub fn head(&self) -> Option<(Turn, u64)> {
        self.runs.front().map(|run| (run.entries[run.next].turn, run.round))
    }

    #[inline]
    pub fn has_firm_head(&self) -> bool {
        self.first().is_some_and(|entry| !entry.is_provisional)
    }

    pub fn has_more_than_head(&self) -> bool {
        self.runs.len() > 1 || self.runs.front().is_some_and(|it| it.next + 1 < it.entries.len())
    }

    pub fn last_turn(&self) -> i64 {
        let last = self.runs.back().and_then(|run| run.entries.last());
        last.filter(|last| !last.is_provisional).map_or(self.time, |last| last.turn.time)
    }

    pub fn least_offset(&self) -> i64 {
        self.first().map_or(self.known_until, |entry| entry.offset)
    }

    /// Adds at least one of the input's rows.
    pub fn append(&mut self, input: &Input, rows: impl Iterator<Item = (usize, Entry)> + Clone) {
        let mut entries: Vec<_> = rows.clone().map(|(_, entry)| entry).collect();
        let mut data = Vec::with_capacity(entries.iter().map(Entry::data_bytes).sum());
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
        let run = Run { entries, data, next: 0, start: 0, round: input.round };
        self.bytes += run.bytes();
        self.runs.push_back(run);
        self.dropped_turn = None;
    }

    /// Makes the provisional turns at the lane's end final, and no later than `time`.
    fn settle_last(&mut self, time: i64) {
        let entries = self.runs.iter_mut().flat_map(|run| &mut run.entries).rev();
        for entry in entries.take_while(|entry| entry.is_provisional) {
            entry.turn.time = entry.turn.time.min(time);
            entry.is_provisional = false;
        }
    }

    #[inline]
    pub fn pop_into(&mut self, out: &mut Input) {
        let Some(run) = self.runs.front_mut() else { return };
        let entry = &run.entries[run.next];
        let (key, rest) = run.data[run.start..].split_at(entry.key_bytes as usize);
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
        out.round = out.round.max(run.round);
        (run.next, run.start) = (run.next + 1, run.start + entry.data_bytes());
        if run.next == run.entries.len() {
            self.bytes -= run.bytes();
            self.runs.pop_front();
        }
    }

    /// Drops some of the last records, about `excess` bytes of them, but never the head.
    /// Returns how many bytes that has freed.
    pub fn drop_last(&mut self, excess: usize) -> usize {
        let before = self.bytes;
        let is_only = self.runs.len() == 1;
        let Some(run) = self.runs.back_mut() else { return 0 };
        let waiting = run.entries.len() - run.next;
        let bytes = run.bytes();
        let count = (waiting * bytes.saturating_sub(excess) / bytes).max(usize::from(is_only));
        let count = count.min(waiting - 1);
        let first_dropped = &run.entries[run.next + count];
        self.known_until = first_dropped.offset;
        self.dropped_turn = Some(first_dropped.turn.time);
        self.bytes -= bytes;
        if count == 0 {
            self.runs.pop_back();
        } else {
            run.keep(count);
            self.bytes += run.bytes();
        }
        if !self.has_firm_head() {
            // There is no room to look further for a record with a time.
            self.settle_last(self.time);
        }
        before - self.bytes
    }
}
