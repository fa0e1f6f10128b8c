//! The floor: copies a topic exactly once with the Kafka client and nothing else.

use std::time::{Duration, Instant};

use clap::Parser;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message};

/// weir's allocator, which also serves librdkafka.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TIMEOUT: Duration = Duration::from_secs(60);
const GLANCE: Duration = Duration::from_millis(1);

#[derive(Parser)]
struct Arguments {
    bootstrap: String,
    group: String,
    compression: String,
    commit_ms: u64,
    input: String,
    output: String,
}

fn main() -> KafkaResult<()> {
    let Arguments { bootstrap, group, compression, commit_ms, input, output } = Arguments::parse();
    let mut common = ClientConfig::new();
    common.set("bootstrap.servers", bootstrap).set("retry.backoff.ms", "10");
    let consumer: BaseConsumer = (common.clone().set("group.id", &group))
        .set("enable.auto.commit", "false")
        .set("auto.offset.reset", "earliest")
        .set("check.crcs", "true")
        .set("queued.min.messages", "20000")
        .set("fetch.queue.backoff.ms", "5")
        .create()?;
    let producer: BaseProducer = (common.set("transactional.id", &group))
        .set("compression.type", compression)
        .set("linger.ms", "100")
        .set("queue.buffering.max.messages", "0")
        .create()?;
    consumer.subscribe(&[&input])?;
    producer.init_transactions(TIMEOUT)?;

    let mut open_since = None;
    loop {
        // Reading the clock for every record would cost more than it need.
        for message in std::iter::from_fn(|| consumer.poll(GLANCE)).take(100) {
            let message = message?;
            if open_since.is_none() {
                producer.begin_transaction()?;
                open_since = Some(Instant::now());
            }
            let copy = BaseRecord {
                key: message.key(),
                payload: message.payload(),
                timestamp: message.timestamp().to_millis(),
                ..BaseRecord::to(&output).partition(message.partition())
            };
            producer.send(copy).map_err(|(error, _)| error)?;
        }
        if open_since.take_if(|since| since.elapsed().as_millis() >= commit_ms.into()).is_some() {
            commit(&consumer, &producer)?;
        }
    }
}

fn commit(consumer: &BaseConsumer, producer: &BaseProducer) -> KafkaResult<()> {
    // A flush with a long timeout would poll in steps of 100 ms.
    while producer.in_flight_count() > 0 {
        let _ = producer.flush(GLANCE);
    }
    let member = consumer.group_metadata().expect("a member of a group");
    producer.send_offsets_to_transaction(&consumer.position()?, &member, TIMEOUT)?;
    producer.commit_transaction(TIMEOUT)
}
