//! The driver's topics: records that have been written and not yet read.

use std::collections::{BTreeMap, VecDeque};

use weir_pipeline::topology::TopicId;

use crate::record::{Input, Record, Records};

struct Waiting {
    /// The rank of the pushed record that caused this one.
    rank: u64,
    /// The record's index in [`Topics::records`].
    row: usize,
}

#[derive(Default)]
pub(super) struct Topics {
    records: Records,
    waiting: BTreeMap<(TopicId, u32), VecDeque<Waiting>>,
    pub next_offsets: BTreeMap<(TopicId, u32), i64>,
}

impl Topics {
    pub fn write(&mut self, topic: TopicId, partition: u32, rank: u64, record: Record<'_>) {
        if self.waiting.is_empty() {
            self.records = Records::default();
        }
        self.waiting
            .entry((topic, partition))
            .or_default()
            .push_back(Waiting { rank, row: self.records.len() });
        self.records.push(record);
    }

    pub fn clear(&mut self) {
        self.waiting.clear();
    }

    /// The partition whose first record has the smallest timestamp.
    pub fn earliest(&self) -> Option<(TopicId, u32)> {
        let heads = self
            .waiting
            .iter()
            .filter_map(|(&partition, queue)| Some((queue.front()?.row, partition)));
        heads
            .min_by_key(|&(row, _)| (self.records.get(row).timestamp, row))
            .map(|(_, partition)| partition)
    }

    /// Takes up to `limit` records, by rank.
    pub fn read(&mut self, topic: TopicId, partition: u32, limit: usize) -> Option<Input> {
        let queue = self.waiting.get_mut(&(topic, partition))?;
        if limit > 1 {
            // Each writing task has added a run of its own.
            queue.make_contiguous().sort_by_key(|waiting| waiting.rank);
        }
        let mut input = Input::new(partition);
        let offset = self.next_offsets.entry((topic, partition)).or_default();
        for Waiting { rank, row } in queue.drain(..limit.min(queue.len())) {
            input.push_ranked(*offset, rank, self.records.get(row));
            *offset += 1;
        }
        if queue.is_empty() {
            self.waiting.remove(&(topic, partition));
        }
        Some(input)
    }
}
