//! Puts many rows into one record of a repartition topic, a *bundle*. Clients and brokers spend far
//! more on each record than on its bytes.
//!
//! ```text
//! BUNDLE, and for each row: key, headers, timestamp after the last row's, envelope
//! ```
//!
//! A reader can stop between two rows. So it counts in *row offsets*: a record's offset times
//! [`MOST_ROWS`], plus the row's index in that record.

use weir_pipeline::topology::TopicId;

use crate::envelope::{self, BUNDLE};
use crate::headers;
use crate::pack::{Malformed, Pack, Unpack, checked_time};
use crate::record::{Input, Output, Record};
use crate::time::NO_TIME;

/// Task records hold row offsets, so this must never change.
pub(crate) const MOST_ROWS: i64 = 1024;
/// A reader fetches and decodes a bundle whole, however little memory it has.
const MOST_BYTES: usize = 16 << 10;
/// The most that a row takes besides its own bytes.
const ROW_OVERHEAD: usize = 20;

/// Returns the row offset of a record's first row.
pub(crate) fn first_row(offset: i64) -> i64 {
    offset.saturating_mul(MOST_ROWS)
}

/// Returns the offset of the record that has a row.
pub(crate) fn record_of(row_offset: i64) -> i64 {
    row_offset.div_euclid(MOST_ROWS)
}

/// Returns how many rows come before a row in its record.
pub(crate) fn index_of(row_offset: i64) -> u16 {
    row_offset.rem_euclid(MOST_ROWS) as u16
}

/// The records for repartition topics, with the last bundle of each partition still open.
#[derive(Default)]
pub(crate) struct Bundler {
    /// By topic and partition.
    open: Vec<Vec<Bundle>>,
    open_bytes: usize,
    sealed: Output,
}

#[derive(Default)]
struct Bundle {
    value: Vec<u8>,
    rows: i64,
    timestamp: i64,
}

impl Bundler {
    pub fn bytes(&self) -> usize {
        self.open_bytes + self.sealed.records.bytes()
    }

    /// Adds a record that holds one envelope. No bundle outgrows `max_record_bytes`.
    #[inline]
    pub fn push(
        &mut self,
        topic: TopicId,
        partition: u32,
        record: Record<'_>,
        max_record_bytes: usize,
    ) {
        let bundle = grown_to(grown_to(&mut self.open, topic), partition as usize);
        let limit = MOST_BYTES.min(max_record_bytes);
        let bytes = record.bytes() + ROW_OVERHEAD;
        // A row that is not made of a source's record is known only by its own offset, as to `weir skip`.
        let goes_alone = bytes > limit / 4 || !record.value.is_some_and(envelope::has_source);
        if goes_alone || bundle.rows == MOST_ROWS || bundle.value.len() + bytes > limit {
            self.open_bytes -= bundle.value.len();
            bundle.seal(topic, partition, &mut self.sealed);
        }
        if goes_alone {
            return self.sealed.push(topic, partition, record);
        }
        let before = bundle.value.len();
        bundle.add(record);
        self.open_bytes += bundle.value.len() - before;
    }

    pub fn finish(mut self) -> Output {
        for (topic, bundles) in self.open.into_iter().enumerate() {
            for (partition, mut bundle) in (0..).zip(bundles) {
                bundle.seal(topic, partition, &mut self.sealed);
            }
        }
        self.sealed
    }
}

#[inline]
fn grown_to<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if items.len() <= index {
        items.resize_with(index + 1, T::default);
    }
    &mut items[index]
}

impl Bundle {
    #[inline]
    fn add(&mut self, record: Record<'_>) {
        self.value.extend((self.rows == 0).then_some(BUNDLE));
        self.value.cell(record.key);
        self.value.cell(Some(record.headers));
        self.value.signed(record.timestamp - self.timestamp);
        self.value.cell(record.value);
        self.timestamp = record.timestamp;
        self.rows += 1;
    }

    fn seal(&mut self, topic: TopicId, partition: u32, out: &mut Output) {
        if self.rows > 0 {
            let record =
                Record { key: None, value: Some(&self.value), headers: &[], timestamp: NO_TIME };
            out.push(topic, partition, record);
            self.value.clear();
            (self.rows, self.timestamp) = (0, 0);
        }
    }
}

/// Hands each of a record's rows to `take`, with its row offset. A record that is no bundle is its
/// own only row.
pub(crate) fn read<'a>(
    offset: i64,
    record: Record<'a>,
    mut take: impl FnMut(i64, Record<'a>),
) -> Result<(), Malformed> {
    let Some([BUNDLE, rows @ ..]) = record.value else {
        take(first_row(offset), record);
        return Ok(());
    };
    let mut parts = Unpack(rows);
    let mut timestamp: i64 = 0;
    for index in 0..MOST_ROWS {
        let key = parts.cell()?;
        let headers = parts.cell()?.filter(|it| headers::is_well_formed(it)).ok_or(Malformed)?;
        timestamp = checked_time(timestamp.saturating_add(parts.signed()?))?;
        let value = parts.cell()?;
        take(first_row(offset).saturating_add(index), Record { key, value, headers, timestamp });
        if parts.0.is_empty() {
            return Ok(());
        }
    }
    Err(Malformed)
}

/// Returns the rows of `input` from the row offset `first` on, under their row offsets. It fails with
/// the offset of a damaged bundle.
pub(crate) fn unbundle(mut input: Input, first: i64) -> Result<Input, i64> {
    let Input { partition, records, offsets, round, .. } = &mut input;
    if !records.values.iter().any(|value| matches!(value, Some([BUNDLE, ..]))) {
        offsets.iter_mut().for_each(|offset| *offset = first_row(*offset));
        return Ok(input);
    }
    let bytes = records.values.data().len();
    let mut rows =
        Input { round: *round, ..Input::with_capacity(*partition, bytes / 32, bytes / 4, bytes) };
    for (index, &offset) in input.offsets.iter().enumerate() {
        if input.unreadable_headers.contains(&index) {
            rows.unreadable_headers.push(rows.offsets.len());
        }
        let take = |row_offset, row| {
            if row_offset >= first {
                rows.push(row_offset, row);
            }
        };
        read(offset, input.records.get(index), take).map_err(|Malformed| offset)?;
    }
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The first bytes of an envelope with a source, and of one without.
    const KINDS: [u8; 2] = [0x48, 0x40];

    proptest! {
        #[test]
        fn each_partitions_rows_come_back_in_order_from_records_within_the_limit(
            rows in prop::collection::vec((0..2_u32, prop::bool::weighted(0.02), 0..60_usize, -1..9_i64), 0..3000),
            limit in prop::sample::select(vec![200, 1 << 20]),
        ) {
            let mut bundler = Bundler::default();
            let mut expected = [(); 2].map(|()| Input::new(0));
            for &(partition, is_alone, length, timestamp) in &rows {
                let value = vec![KINDS[usize::from(is_alone)]; 1 + length];
                let key = (length % 3 > 0).then_some(&value[1..]);
                let record = Record { key: key.map(|it| &it[..length % 2]), value: Some(&value), headers: &[], timestamp };
                bundler.push(7, partition, record, limit);
                expected[partition as usize].push(0, record);
            }
            let mut written = [(); 2].map(|()| Input::new(0));
            for (offset, (_, partition, record)) in (0..).zip(bundler.finish().iter()) {
                prop_assert!(record.bytes() <= limit.min(MOST_BYTES));
                written[partition as usize].push(offset, record);
            }
            for (written, expected) in written.into_iter().zip(expected) {
                let all = unbundle(written.clone(), 0).unwrap();
                prop_assert_eq!(&all.records, &expected.records);
                prop_assert!(all.offsets.is_sorted_by(|a, b| a < b));
                prop_assert!(limit < MOST_BYTES || written.offsets.len() <= 20 + all.offsets.len() / 5);
            }
        }
    }

    #[test]
    fn a_damaged_bundle_is_named_by_its_offset() {
        for value in [&[BUNDLE][..], &[BUNDLE, 0, 1, 0, 9, 1], &[BUNDLE, 0, 2, 7, 0, 1]] {
            let mut input = Input::new(0);
            input.push(5, Record { key: None, value: Some(value), headers: &[], timestamp: 1 });
            assert_eq!(unbundle(input, 0).err(), Some(5));
        }
    }
}
