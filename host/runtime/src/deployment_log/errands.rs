//! The topic `APP.errands`, which brings each task its erasures, replays and corrections.
//!
//! A writer puts them in the tasks' partitions, where they mean nothing until a message in the
//! deployment log names their [`ErrandBatch`]. A task commits its place with their effects,
//! so each takes effect once.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;

use weir_engine::errand::Errand;
use weir_engine::record::Record;
use weir_kafka::{Cluster, Outgoing, Partition, Producer, ProducerSpec};
use weir_pipeline::config::Pipeline;
use weir_pipeline::topology::Layout;

use super::batch::ErrandBatch;
use super::message::new_id;
use crate::error::RuntimeError;
use crate::sys::{CancelToken, wall_ms};
use crate::topics::{self, InternalTopic, Role};

const BUFFER_BYTES: usize = 1 << 20;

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
