//! Writes stores' entries to their changelogs, from outside any task.

use weir_engine::changelog::StoreChanges;
use weir_engine::record::Records;
use weir_kafka::{Cluster, Outgoing, Producer, ProducerSpec};

use crate::error::RuntimeError;
use crate::sys::CancelToken;

/// How much is sent at a time, which is little enough for any transaction timeout.
const BUFFER_BYTES: usize = 8 << 20;

/// A producer with a buffer.
pub struct ChangelogWriter {
    producer: Box<dyn Producer>,
    /// Runs of records, each with its topic and partition.
    buffer: Vec<(String, u32, Records)>,
    bytes: usize,
}

impl ChangelogWriter {
    /// With a `transactional_id`, this ends whatever another writer with that id was doing.
    pub fn open(
        transactional_id: Option<String>,
        max_message_bytes: usize,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        let mut producer =
            cluster.lone_producer(ProducerSpec { transactional_id, max_message_bytes })?;
        cancel.retry(|| producer.connect())?;
        Ok(Self { producer, buffer: Vec::new(), bytes: 0 })
    }

    /// Adds a store's changes, and sends what it holds if that is much. `timestamps` are those that the
    /// topic accepts.
    pub fn write(
        &mut self,
        topic: &str,
        task: u32,
        changes: &StoreChanges,
        timestamps: std::ops::RangeInclusive<i64>,
    ) -> Result<(), RuntimeError> {
        let mut records = Records::default();
        changes.changelog_within(timestamps).for_each(|record| records.push(record));
        self.add(topic, task, records);
        if self.bytes >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    /// Adds any records, and sends nothing.
    pub fn add(&mut self, topic: &str, partition: u32, records: Records) {
        self.bytes += records.bytes();
        self.buffer.push((topic.into(), partition, records));
    }

    /// Sends what it holds, in one transaction if it has an id.
    pub fn flush(&mut self) -> Result<(), RuntimeError> {
        let buffer = std::mem::take(&mut self.buffer);
        if std::mem::take(&mut self.bytes) == 0 {
            return Ok(());
        }
        let mut records = buffer.iter().flat_map(|(topic, partition, records)| {
            (0..records.len()).map(|row| Outgoing {
                topic,
                partition: *partition,
                record: records.get(row),
                receipt: None,
            })
        });
        self.producer.begin()?;
        self.producer.send(&mut records)?;
        Ok(self.producer.commit()?)
    }
}
