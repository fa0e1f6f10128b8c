//! Reads and writes `APP.assignment`.
//!
//! A record names the offset that its writer expected it to get, and is *void* anywhere else. So one that
//! counts was made from the one before, whoever else believed that it led, and any reader can tell.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_kafka::{Appender, Cluster, Feed, Fetcher, KafkaError, Partition};

use crate::assignment::Assignment;
use crate::error::RuntimeError;
use crate::sys::{CancelToken, this_thread};

const FORMAT: u32 = 1;
const KEY: &[u8] = b"assignment";
const QUEUE_BYTES: usize = 1 << 20;
/// A leader repeats the assignment after a void record, so few of those end the topic.
const TAIL_OFFSETS: i64 = 8;

/// A record's value.
#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    offset: i64,
    assignment: T,
}

/// The last assignment, as far as the records that were read prove it.
#[derive(Default)]
struct Fold {
    /// The offset after the last record.
    next: i64,
    last: Option<Arc<Assignment>>,
    ends_void: bool,
}

impl Fold {
    fn take(&mut self, offset: i64, value: &[u8]) -> Result<(), RuntimeError> {
        self.skip_to(offset);
        self.next = offset + 1;
        if let Ok(Stored::<serde::de::IgnoredAny> { format: FORMAT_AFTER.., .. }) =
            serde_json::from_slice(value)
        {
            return Err(RuntimeError::Fatal(
                "a newer weir assigns this application's tasks".into(),
            ));
        }
        let stored = serde_json::from_slice::<Stored<Assignment>>(value)
            .ok()
            .filter(|it| it.offset == offset);
        self.ends_void = stored.is_none();
        self.last = stored.map(|it| Arc::new(it.assignment)).or(self.last.take());
        Ok(())
    }

    /// Compaction may have removed a record that counted, for a void one that came later.
    fn skip_to(&mut self, offset: i64) {
        if std::mem::replace(&mut self.next, offset) != offset {
            self.last = None;
        }
    }
}

const FORMAT_AFTER: u32 = FORMAT + 1;

/// One instance's view of the topic.
pub struct AssignmentLog<'a> {
    cluster: &'a dyn Cluster,
    partition: Partition,
    feed: Box<dyn Feed>,
    fetcher: Arc<dyn Fetcher>,
    appender: Box<dyn Appender>,
    fold: Fold,
    /// The topic is known to reach this far.
    end: i64,
}

impl<'a> AssignmentLog<'a> {
    pub fn open(
        topic: &str,
        cluster: &'a dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        let partition = Partition::new(topic, 0);
        let fetcher = cluster.lone_fetcher(QUEUE_BYTES)?;
        let held = cancel.retry(|| cluster.watermarks(&partition))?;
        let next = held.start.max(held.end - TAIL_OFFSETS);
        let feed = fetcher.open(&partition, next, this_thread())?;
        let fold = Fold { next, ..Fold::default() };
        Ok(Self {
            cluster,
            partition,
            feed,
            fetcher,
            appender: cluster.appender(),
            fold,
            end: held.end,
        })
    }

    /// Reads what has come, and returns the last assignment once it has caught up.
    pub fn read(&mut self, cancel: &CancelToken) -> Result<Option<Arc<Assignment>>, RuntimeError> {
        self.fetcher.serve();
        loop {
            match self.feed.read() {
                Ok(Some(input)) => {
                    for (row, &offset) in input.offsets().iter().enumerate() {
                        self.fold
                            .take(offset, input.records().get(row).value.unwrap_or_default())?;
                    }
                }
                Ok(None) => break,
                // The topic was truncated, or made again.
                Err(KafkaError::OutOfRange) => {
                    *self = Self::open(&self.partition.topic.clone(), self.cluster, cancel)?
                }
                Err(error) => return Err(error.into()),
            }
        }
        self.fold.skip_to(self.feed.position());
        Ok(self.last().filter(|_| self.is_caught_up()))
    }

    pub fn is_caught_up(&self) -> bool {
        self.fold.next >= self.end
    }

    /// Returns `None` if there has been no assignment, or if the last may have been lost.
    pub fn last(&self) -> Option<Arc<Assignment>> {
        self.fold.last.clone()
    }

    /// Whether compaction would keep a void record in place of the assignment.
    pub fn needs_repeat(&self) -> bool {
        self.fold.ends_void
    }

    /// Writes the successor of [`Self::last`], and returns whether it counts.
    pub fn write(&mut self, assignment: &Assignment) -> Result<bool, KafkaError> {
        let stored = Stored { format: FORMAT, offset: self.fold.next, assignment };
        // Maps with numbers for keys always have a form in JSON.
        let value = serde_json::to_vec(&stored).unwrap_or_default();
        let offset = self.appender.append(&self.partition, KEY, Some(&value))?;
        self.end = offset + 1;
        Ok(offset == stored.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes records as their offsets and the offsets that they name, which also serve as revisions.
    fn last_of(records: &[(i64, i64)]) -> Option<u64> {
        let mut fold = Fold::default();
        for &(offset, named) in records {
            let assignment = Assignment { revision: named as u64, ..Assignment::default() };
            fold.take(
                offset,
                &serde_json::to_vec(&Stored { format: FORMAT, offset: named, assignment }).unwrap(),
            )
            .unwrap();
        }
        fold.last.map(|it| it.revision)
    }

    #[test]
    fn only_a_record_at_its_own_offset_counts_and_a_gap_may_hide_one() {
        assert_eq!(last_of(&[(0, 0), (1, 1), (2, 0)]), Some(1));
        assert_eq!(last_of(&[(0, 0), (2, 1)]), None);
        assert_eq!(last_of(&[(0, 0), (7, 7), (8, 7)]), Some(7));
    }

    #[test]
    fn a_newer_format_is_refused_and_anything_else_is_void() {
        let mut fold = Fold::default();
        assert!(fold.take(0, b"?").is_ok() && fold.ends_void);
        assert!(fold.take(1, br#"{"format":2,"offset":1,"assignment":[]}"#).is_err());
    }
}
