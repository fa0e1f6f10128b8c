//! The topic `APP.errands`, which brings each task its erasures, replays and corrections.
//!
//! A writer puts them in the tasks' partitions, where they mean nothing until a message in the
//! deployment log names their [`ErrandBatch`]. A task commits its [`ErrandPosition`] with their effects,
//! so each takes effect once.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use weir_engine::errand::Errand;
use weir_engine::record::Record;
use weir_kafka::{Cluster, Outgoing, Partition, Producer, ProducerSpec};
use weir_pipeline::config::Pipeline;
use weir_pipeline::topology::Layout;

use super::message::new_id;
use crate::error::RuntimeError;
use crate::sys::{CancelToken, wall_ms};
use crate::topics::{self, InternalTopic, Role};

const BUFFER_BYTES: usize = 1 << 20;

/// The errands of one order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErrandBatch {
    /// The key of its records, which tells them from those of other writers.
    pub(crate) id: String,
    /// Its rank, which the history gives it. It comes from the clock, so that it rises even through
    /// the loss of the log.
    pub(crate) number: i64,
    /// No task does them under an earlier deployment.
    pub(crate) deployment: u64,
    /// Whether they are a rebuild's: corrections, which let input pass, and last the clocks.
    pub(crate) is_handover: bool,
    pub(crate) topic_id: String,
    /// The offsets among which each task's errands lie, as a list since JSON has no numbers for keys.
    pub(crate) ranges: Vec<(u32, Range<i64>)>,
}

/// How far a task has come with its errands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ErrandPosition {
    /// The number of the last batch that it has begun.
    pub batch: i64,
    /// The offset of the next errand in that batch.
    pub offset: i64,
}

impl ErrandPosition {
    pub fn is_start(&self) -> bool {
        *self == Self::default()
    }
}

impl ErrandBatch {
    pub(crate) fn range_of(&self, task: u32) -> Option<Range<i64>> {
        self.ranges.iter().find(|(it, _)| *it == task).map(|(_, range)| range.clone())
    }

    /// Returns the offsets that a task at `position` has yet to read, if any.
    pub(crate) fn left_for(&self, task: u32, position: ErrandPosition) -> Option<Range<i64>> {
        let range = self.range_of(task).filter(|_| self.number >= position.batch)?;
        let start = if self.number == position.batch { position.offset } else { range.start };
        Some(start..range.end).filter(|left| !left.is_empty())
    }

    /// Whether it lies behind `earlier` in every partition. Otherwise it may have been trimmed with that.
    pub(super) fn follows(&self, earlier: &Self) -> bool {
        let is_behind = |(task, own): &(u32, Range<i64>)| {
            earlier.range_of(*task).is_none_or(|it| it.end <= own.start)
        };
        self.topic_id != earlier.topic_id || self.ranges.iter().all(is_behind)
    }
}

/// Returns a task's partition of the topic.
pub(crate) fn partition_of(application: &str, task: u32) -> Partition {
    Partition::new(&InternalTopic::single(application, Role::Errands).name, task)
}

/// Writes one batch.
pub(crate) struct ErrandWriter {
    batch: ErrandBatch,
    topic: String,
    producer: Box<dyn Producer>,
    ranges: BTreeMap<u32, Range<i64>>,
    buffer: Vec<(u32, Vec<u8>)>,
    buffered_bytes: usize,
}

impl ErrandWriter {
    /// Makes the topic if it is missing.
    pub fn open(
        (pipeline, layout): (&Pipeline, &Layout),
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        let topic = topics::for_each_task(pipeline, layout, Role::Errands);
        let found = topics::provide(std::slice::from_ref(&topic), pipeline, cluster, cancel)?;
        let spec =
            ProducerSpec { transactional_id: None, max_message_bytes: cluster.max_message_bytes() };
        let mut producer = cluster.lone_producer(spec)?;
        cancel.retry(|| producer.connect())?;
        let batch = ErrandBatch {
            id: new_id(),
            deployment: pipeline.topology.deployment,
            topic_id: found[&topic.name].id.clone(),
            ..ErrandBatch::default()
        };
        Ok(Self {
            batch,
            topic: topic.name,
            producer,
            ranges: BTreeMap::new(),
            buffer: Vec::new(),
            buffered_bytes: 0,
        })
    }

    pub fn push(&mut self, task: u32, errand: &Errand) -> Result<(), RuntimeError> {
        let value = errand.encode();
        self.batch.is_handover |= errand.lets_input_pass();
        self.buffered_bytes += value.len();
        self.buffer.push((task, value));
        if self.buffered_bytes >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), RuntimeError> {
        let buffer = std::mem::take(&mut self.buffer);
        self.buffered_bytes = 0;
        let receipts = vec![Cell::new(0); buffer.len()];
        let (key, timestamp) = (Some(self.batch.id.as_bytes()), wall_ms());
        let mut records = buffer.iter().zip(&receipts).map(|((task, value), receipt)| Outgoing {
            topic: &self.topic,
            partition: *task,
            record: Record { key, value: Some(value), headers: &[], timestamp },
            receipt: Some(receipt),
        });
        self.producer.send(&mut records)?;
        for ((task, _), end) in buffer.iter().zip(receipts.iter().map(Cell::get)) {
            if end == 0 {
                return Err(RuntimeError::Fatal(format!(
                    "a broker did not say where in `{}` it put a record",
                    self.topic
                )));
            }
            self.ranges.entry(*task).or_insert(end - 1..end).end = end;
        }
        Ok(())
    }

    /// Returns the batch, once the brokers have all of it.
    pub fn finish(mut self) -> Result<ErrandBatch, RuntimeError> {
        self.flush()?;
        Ok(ErrandBatch {
            number: wall_ms(),
            ranges: self.ranges.into_iter().collect(),
            ..self.batch
        })
    }
}
