//! Writes a run's input, one part after another.

use std::ops::Range;
use std::thread;
use std::time::Instant;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer as _, ThreadedProducer};
use weir_test_support::{Broker, PATIENCE, Producer, unwind_if_interrupted};

use crate::events;
use crate::job::{COMPRESSION, Job};
use crate::latency::Schedule;
use crate::workload::Timing;

/// Where results are timed, this many records at the end of each write share one timestamp, so
/// that every partition gets it. The same windows then close whether a system keeps one time for
/// each partition or one for all.
pub const LEVEL_RECORDS: u64 = 1000;

pub struct Feeder<'a> {
    broker: &'a Broker,
    job: &'a Job<'a>,
    random: SmallRng,
    written: u64,
}

impl<'a> Feeder<'a> {
    pub fn new(broker: &'a Broker, job: &'a Job<'a>) -> Self {
        Self { broker, job, random: SmallRng::seed_from_u64(events::SEED), written: 0 }
    }

    pub fn write(&mut self, records: u64) {
        let producer = self.producer("100");
        let level = if self.job.workload.timing == Timing::Offsets { 0 } else { LEVEL_RECORDS };
        let indexes = self.next(records);
        let latest = events::timestamp(indexes.end.saturating_sub(level).max(indexes.start));
        for index in indexes {
            self.send(&producer, index, events::timestamp(index).min(latest));
        }
        producer.flush();
    }

    /// The records become visible, all at once, when the gate opens.
    pub fn write_behind_gate(&mut self, records: u64) -> Gate {
        let gate = Gate::close(self.broker, self.job, 0..self.job.shape.partitions);
        self.write(records);
        gate
    }

    /// The first partition falls behind the rest, until the gate opens.
    pub fn write_with_first_partition_gated(&mut self, records: u64) -> Gate {
        let gate = Gate::close(self.broker, self.job, 0..1);
        self.write(records);
        gate
    }

    pub fn written(&self) -> u64 {
        self.written
    }

    /// The timestamp of the next record.
    pub fn timestamp(&self) -> i64 {
        events::timestamp(self.written)
    }

    /// Sends each record when its timestamp is due.
    pub fn write_paced(&mut self, records: u64, schedule: &Schedule) {
        let producer = self.producer("1");
        for index in self.next(records) {
            let due = schedule.due(events::timestamp(index)).expect("a time after the start");
            thread::sleep(due.saturating_duration_since(Instant::now()));
            self.send(&producer, index, events::timestamp(index));
        }
        producer.flush();
    }

    fn next(&mut self, records: u64) -> Range<u64> {
        self.written += records;
        self.written - records..self.written
    }

    fn producer(&self, linger_ms: &str) -> Producer {
        let mut config = self.broker.client_config();
        config.set("compression.type", COMPRESSION).set("linger.ms", linger_ms);
        config.set("batch.size", "131072");
        Producer::new(config)
    }

    fn send(&mut self, producer: &Producer, index: u64, timestamp: i64) {
        unwind_if_interrupted();
        let (input, record) = (self.job.workload.generate)(index, &mut self.random);
        producer.send(&self.job.topic(input), &record.at(timestamp));
    }
}

/// An open transaction in input partitions, which hides all that is written there after it.
pub struct Gate(ThreadedProducer<DefaultProducerContext>);

impl Gate {
    /// The offsets that it takes in each partition: its record, and the marker that aborts it.
    pub const OFFSETS: i64 = 2;

    fn close(broker: &Broker, job: &Job<'_>, partitions: Range<u16>) -> Self {
        let mut config = broker.client_config();
        config.set("transactional.id", format!("{}-gate", job.application));
        config.set("transaction.timeout.ms", "900000");
        let producer: ThreadedProducer<_> = config.create().expect("a producer");
        producer.init_transactions(PATIENCE).expect("a transactional producer");
        producer.begin_transaction().expect("a transaction");
        for topic in job.inputs() {
            for partition in partitions.clone() {
                let record = BaseRecord::<(), ()>::to(&topic).partition(partition.into());
                producer.send(record).map_err(|(error, _)| error).expect("room for a record");
            }
        }
        producer.flush(PATIENCE).expect("the gate's records to be written");
        Self(producer)
    }

    pub fn open(&self) {
        self.0.abort_transaction(PATIENCE).expect("the gate's transaction to abort");
    }
}
