//! Records as topics hold them, on their way into and out of a task.

use std::ops::Range;

use weir_pipeline::topology::TopicId;

use crate::column::Column;

/// One record's bytes. `headers` is in the form of [`crate::headers`], and empty for none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// The key, or `None` if it is null.
    pub key: Option<&'a [u8]>,
    /// The value, or `None` for a tombstone.
    pub value: Option<&'a [u8]>,
    /// All the headers, packed into one cell.
    pub headers: &'a [u8],
    /// The timestamp in epoch milliseconds. It is negative if the record has none.
    pub timestamp: i64,
}

impl Record<'_> {
    /// Returns the size of the key, value and headers together.
    pub fn bytes(&self) -> usize {
        self.key.map_or(0, <[u8]>::len) + self.value.map_or(0, <[u8]>::len) + self.headers.len()
    }
}

/// A list of records, stored as one column for each field.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Records {
    pub(crate) keys: Column,
    pub(crate) values: Column,
    pub(crate) headers: Column,
    pub(crate) timestamps: Vec<i64>,
}

impl Records {
    /// Adds a copy of `record` at the end.
    #[inline]
    pub fn push(&mut self, record: Record<'_>) {
        self.keys.push(record.key);
        self.values.push(record.value);
        self.headers.push(Some(record.headers));
        self.timestamps.push(record.timestamp);
    }

    pub(crate) fn append(&mut self, other: &Self) {
        self.keys.append_cells(&other.keys);
        self.values.append_cells(&other.values);
        self.headers.append_cells(&other.headers);
        self.timestamps.extend_from_slice(&other.timestamps);
    }

    /// Copies the records at the given indexes, in that order.
    pub(crate) fn gather(&self, rows: &[u32]) -> Self {
        Self {
            keys: self.keys.gather(rows),
            values: self.values.gather(rows),
            headers: self.headers.gather(rows),
            timestamps: rows.iter().map(|&row| self.timestamps[row as usize]).collect(),
        }
    }

    /// Returns the record at index `row`, and panics if there is none.
    #[inline]
    pub fn get(&self, row: usize) -> Record<'_> {
        Record {
            key: self.keys.get(row),
            value: self.values.get(row),
            headers: self.headers.get(row).unwrap_or_default(),
            timestamp: self.timestamps[row],
        }
    }

    /// Returns the number of records.
    pub fn len(&self) -> usize {
        self.timestamps.len()
    }

    /// Returns whether the list has no records.
    pub fn is_empty(&self) -> bool {
        self.timestamps.is_empty()
    }

    /// Returns the bytes of memory in use, bookkeeping included.
    pub fn bytes(&self) -> usize {
        self.keys.bytes() + self.values.bytes() + self.headers.bytes() + 8 * self.len()
    }
}

/// Consecutive records of one partition. A task takes each as a whole, so keep them to about
/// a thousand records or a megabyte.
#[derive(Clone, Debug, Default)]
pub struct Input {
    pub(crate) partition: u32,
    pub(crate) records: Records,
    pub(crate) offsets: Vec<i64>,
    pub(crate) ranks: Vec<u64>,
    pub(crate) unreadable_headers: Vec<usize>,
    /// The first round of surveys after the records were seen.
    pub(crate) round: u64,
    /// Each record's turn, if a merge has settled them. Otherwise it is empty.
    pub(crate) turns: Vec<i64>,
}

impl Input {
    /// Makes an empty input for records of `partition`.
    pub fn new(partition: u32) -> Self {
        Self { partition, ..Self::default() }
    }

    /// Makes an empty input with room for `rows` records, and that many bytes of keys and of
    /// values.
    pub fn with_capacity(
        partition: u32,
        rows: usize,
        key_bytes: usize,
        value_bytes: usize,
    ) -> Self {
        let records = Records {
            keys: Column::with_capacity(rows, key_bytes),
            values: Column::with_capacity(rows, value_bytes),
            headers: Column::with_capacity(rows, 0),
            timestamps: Vec::with_capacity(rows),
        };
        Self { partition, records, offsets: Vec::with_capacity(rows), ..Self::default() }
    }

    /// Adds a record with its rank, to replay a given order: a stage reads ranked inputs by rank,
    /// then by timestamp. Rank all of a task's records or none.
    pub(crate) fn push_ranked(&mut self, offset: i64, rank: u64, record: Record<'_>) {
        self.push(offset, record);
        self.ranks.push(rank);
    }

    /// Adds a copy of the record at `offset`, which must come after those added before.
    #[inline]
    pub fn push(&mut self, offset: i64, record: Record<'_>) {
        self.records.push(record);
        self.offsets.push(offset);
    }

    /// Adds a record whose headers could not be read. It goes to `on_error`.
    pub fn push_without_headers(&mut self, offset: i64, record: Record<'_>) {
        self.unreadable_headers.push(self.offsets.len());
        self.push(offset, Record { headers: &[], ..record });
    }

    /// Returns a copy of the records whose offsets lie in a range.
    pub fn within(&self, offsets: Range<i64>) -> Self {
        let first = self.offsets.partition_point(|&offset| offset < offsets.start);
        let end = self.offsets.partition_point(|&offset| offset < offsets.end);
        if (first, end) == (0, self.offsets.len()) {
            return self.clone();
        }
        let mut part = Self::new(self.partition);
        for row in first..end {
            part.unreadable_headers
                .extend(self.unreadable_headers.contains(&row).then_some(row - first));
            part.push(self.offsets[row], self.records.get(row));
        }
        part
    }

    /// Returns the records, in the order of their offsets.
    pub fn records(&self) -> &Records {
        &self.records
    }

    /// Returns each record's offset.
    pub fn offsets(&self) -> &[i64] {
        &self.offsets
    }
}

/// Records to produce, in order.
#[derive(Clone, Debug, Default)]
pub struct Output {
    pub(crate) records: Records,
    pub(crate) topics: Vec<TopicId>,
    pub(crate) partitions: Vec<u32>,
    /// The rank of the input that caused each record, where inputs have ranks.
    pub(crate) ranks: Vec<u64>,
}

impl Output {
    #[inline]
    pub(crate) fn push(&mut self, topic: TopicId, partition: u32, record: Record<'_>) {
        self.records.push(record);
        self.topics.push(topic);
        self.partitions.push(partition);
    }

    /// Returns the number of records.
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Returns whether there is nothing to produce.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Iterates over each record's topic and timestamp.
    pub fn timestamps(&self) -> impl Iterator<Item = (TopicId, i64)> {
        self.topics.iter().copied().zip(self.records.timestamps.iter().copied())
    }

    /// Iterates over the records, each with its topic and partition.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (TopicId, u32, Record<'_>)> {
        (0..self.records.len())
            .map(|row| (self.topics[row], self.partitions[row], self.records.get(row)))
    }
}

/// Identifies a record by its topic, partition and offset.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RecordId {
    pub topic: TopicId,
    pub partition: u32,
    pub offset: i64,
}
