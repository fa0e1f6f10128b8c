//! Writes records where a Java producer would put them.

use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

use rdkafka::error::KafkaError;
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _, ProducerContext, ThreadedProducer};
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{ClientConfig, ClientContext};

use crate::{PATIENCE, Record, wait_until};

pub struct Producer(ThreadedProducer<FirstFailure>);

impl Producer {
    pub fn new(mut config: ClientConfig) -> Self {
        config.set("partitioner", "murmur2_random").set("enable.idempotence", "true");
        config.set("message.timeout.ms", PATIENCE.as_millis().to_string());
        Self(config.create_with_context(FirstFailure::default()).expect("a producer"))
    }

    /// Queues the record; [`Self::flush`] tells whether it arrived.
    #[track_caller]
    pub fn send(&self, topic: &str, record: &Record) {
        let headers =
            record.headers.iter().fold(None, |all: Option<OwnedHeaders>, (key, value)| {
                Some(all.unwrap_or_default().insert(Header { key, value: value.as_deref() }))
            });
        let mut message = BaseRecord {
            key: record.key.as_deref(),
            payload: record.value.as_deref(),
            timestamp: record.timestamp,
            partition: record.partition,
            headers,
            ..BaseRecord::to(topic)
        };
        // The queue always drains, since messages time out.
        while let Err((error, unsent)) = self.0.send(message) {
            let full = error.rdkafka_error_code() == Some(RDKafkaErrorCode::QueueFull);
            assert!(full, "cannot send to {topic}: {error}");
            message = unsent;
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Waits until the broker has everything that was sent.
    #[track_caller]
    pub fn flush(&self) {
        wait_until("records to be delivered", || self.0.in_flight_count() == 0);
        if let Some(error) = self.0.context().0.get() {
            panic!("a record was not delivered: {error}");
        }
    }
}

#[derive(Default)]
struct FirstFailure(OnceLock<KafkaError>);

impl ClientContext for FirstFailure {}

impl ProducerContext for FirstFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.get_or_init(|| error.clone());
        }
    }
}
