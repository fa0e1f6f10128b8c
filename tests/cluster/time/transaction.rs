//! An open transaction, which hides its own records and all that follow them in their partitions.

use weir_test_support::rdkafka::producer::{
    BaseRecord, DefaultProducerContext, Producer, ThreadedProducer,
};
use weir_test_support::{Broker, PATIENCE, Record, unique_name};

pub struct Transaction(ThreadedProducer<DefaultProducerContext>);

impl Transaction {
    pub fn begin(broker: &Broker) -> Self {
        let mut config = broker.client_config();
        config.set("transactional.id", unique_name("upstream"));
        config.set("transaction.timeout.ms", "900000").set("partitioner", "murmur2_random");
        let producer: ThreadedProducer<_> = config.create().unwrap();
        producer.init_transactions(PATIENCE).unwrap();
        producer.begin_transaction().unwrap();
        Self(producer)
    }

    pub fn write(&self, topic: &str, records: impl IntoIterator<Item = Record>) {
        for record in records {
            let message = BaseRecord {
                key: record.key.as_deref(),
                payload: record.value.as_deref(),
                timestamp: record.timestamp,
                partition: record.partition,
                ..BaseRecord::to(topic)
            };
            self.0.send(message).map_err(|(error, _)| error).unwrap();
        }
        self.0.flush(PATIENCE).unwrap();
    }

    /// Hides what these partitions get from now on, until [`Self::abort`].
    pub fn block(&self, topic: &str, partitions: impl IntoIterator<Item = u16>) {
        let blank = |partition: u16| Record::default().on_partition(partition.into());
        self.write(topic, partitions.into_iter().map(blank));
    }

    pub fn commit(self) {
        self.0.commit_transaction(PATIENCE).unwrap();
    }

    pub fn abort(self) {
        self.0.abort_transaction(PATIENCE).unwrap();
    }
}
