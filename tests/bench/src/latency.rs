//! The time from when a record is due to be sent until a `read_committed` reader has its result.

use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};
use weir_test_support::Broker;

use crate::events::EVENTS_PER_MILLISECOND;
use crate::feeder::Feeder;

/// The first records are not timed, since they wait for the reader and the producer to connect.
const LEAD_S: u64 = 1;
/// After the last record, results are over when none has come for this long.
const SILENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Latency {
    pub p50_ms: f64,
    pub p99_ms: f64,
}

/// Ties event time to the clock. A result has the timestamp of the last record that went into it.
pub struct Schedule {
    first_timestamp: i64,
    start: Instant,
    per_event_millisecond: Duration,
}

impl Schedule {
    /// `None` for a timestamp from before the start.
    pub fn due(&self, timestamp: i64) -> Option<Instant> {
        let steps = u32::try_from(timestamp - self.first_timestamp).ok()?;
        Some(self.start + self.per_event_millisecond * steps)
    }
}

pub fn measure(
    broker: &Broker,
    output: &str,
    feeder: &mut Feeder<'_>,
    seconds: u16,
    records_per_s: u32,
) -> Latency {
    let consumer = reader_at_end(broker, output);
    let schedule = Schedule {
        first_timestamp: feeder.timestamp(),
        start: Instant::now(),
        per_event_millisecond: Duration::from_secs(EVENTS_PER_MILLISECOND) / records_per_s,
    };
    let records = (LEAD_S + u64::from(seconds)) * u64::from(records_per_s);
    let (timed_from, mut delays) = (schedule.start + Duration::from_secs(LEAD_S), Vec::new());
    thread::scope(|scope| {
        let sender = scope.spawn(|| feeder.write_paced(records, &schedule));
        loop {
            let all_sent = sender.is_finished();
            match consumer.poll(SILENCE) {
                None if all_sent => break,
                None => {}
                Some(message) => {
                    let message = message.expect("a readable output topic");
                    // The tombstone of a merged session has that session's time.
                    let timestamp = message.payload().and(message.timestamp().to_millis());
                    let due = timestamp.and_then(|timestamp| schedule.due(timestamp));
                    delays.extend(due.filter(|&due| due >= timed_from).map(|due| due.elapsed()));
                }
            }
        }
    });
    percentiles(delays).expect("results of the paced records")
}

fn reader_at_end(broker: &Broker, topic: &str) -> BaseConsumer {
    let mut config = broker.client_config();
    config.set("group.id", "weir-bench-latency").set("enable.auto.commit", "false");
    config.set("isolation.level", "read_committed").set("fetch.wait.max.ms", "100");
    let mut ends = TopicPartitionList::new();
    for (partition, offsets) in (0..).zip(broker.watermarks(topic)) {
        ends.add_partition_offset(topic, partition, Offset::Offset(offsets.end))
            .expect("a valid offset");
    }
    let consumer: BaseConsumer = config.create().expect("a consumer");
    consumer.assign(&ends).expect("an assignment");
    consumer
}

fn percentiles(mut delays: Vec<Duration>) -> Option<Latency> {
    delays.sort_unstable();
    let ms = |percent: usize| {
        let rank = (delays.len() * percent).div_ceil(100).checked_sub(1)?;
        Some(delays[rank].as_secs_f64() * 1000.0)
    };
    Some(Latency { p50_ms: ms(50)?, p99_ms: ms(99)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let delays = (1..=200).rev().map(Duration::from_secs).collect();
        assert_eq!(percentiles(delays), Some(Latency { p50_ms: 100e3, p99_ms: 198e3 }));
        assert_eq!(percentiles(Vec::new()), None);
    }
}
