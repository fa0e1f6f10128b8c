//! One partition of a shadow's input, in memory.

use std::collections::VecDeque;

use crate::record::{Input, Record};

/// A task takes a batch as a whole, so batches stay this small.
const BATCH_ROWS: usize = 1024;
const BATCH_BYTES: usize = 1 << 20;

/// The records that a task has yet to finish, and how far it has read them.
#[derive(Default)]
pub(super) struct Log {
    batches: VecDeque<Input>,
    /// The offset that the task reads next.
    pub cursor: i64,
    /// The offset after all that has been added.
    pub next_offset: i64,
    /// Where the partition ends, if that is known.
    pub end: Option<i64>,
}

impl Log {
    pub fn starting_at(offset: i64) -> Self {
        Self { cursor: offset, next_offset: offset, ..Self::default() }
    }

    /// Adds records under their own offsets.
    pub fn append(&mut self, input: Input) {
        self.batches.extend((!input.offsets.is_empty()).then_some(input));
    }

    /// Adds a record under the next offset, which is then the end.
    pub fn write(&mut self, partition: u32, record: Record<'_>) {
        let has_room = |last: &&mut Input| {
            last.offsets.len() < BATCH_ROWS
                && last.records.bytes() < BATCH_BYTES
                && last.offsets[0] >= self.cursor
        };
        match self.batches.back_mut().filter(has_room) {
            Some(last) => last.push(self.next_offset, record),
            None => {
                let mut batch = Input::new(partition);
                batch.push(self.next_offset, record);
                self.batches.push_back(batch);
            }
        }
        self.next_offset += 1;
        self.end = Some(self.next_offset);
    }

    /// Returns the batch at the cursor, and moves on.
    pub fn read(&mut self) -> Option<Input> {
        let index = self.batches.partition_point(|batch| last_offset(batch) < self.cursor);
        let Some(batch) = self.batches.get(index) else {
            self.cursor = self.next_offset;
            return None;
        };
        let read = batch.within(self.cursor..i64::MAX);
        self.cursor = last_offset(batch) + 1;
        Some(read)
    }

    pub fn is_read(&self) -> bool {
        self.batches.back().is_none_or(|last| last_offset(last) < self.cursor)
    }

    pub fn trim(&mut self, offset: i64) {
        while self.batches.pop_front_if(|batch| last_offset(batch) < offset).is_some() {}
    }
}

fn last_offset(batch: &Input) -> i64 {
    batch.offsets.last().copied().unwrap_or(-1)
}
