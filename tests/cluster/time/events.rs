//! The input of the trials.

use serde_json::{Value, json};
use weir_engine::partition;
use weir_pipeline::topology::Partitioner;
use weir_test_support::Record;

/// Long past, and on the hour, so that a window starts there.
pub const START: i64 = 1_700_002_800_000;
pub const SECOND: i64 = 1000;
pub const MINUTE: i64 = 60 * SECOND;
pub const DAY: i64 = 24 * 60 * MINUTE;
pub const CUSTOMERS: i64 = 40;
const REGIONS: i64 = 13;

#[derive(Clone)]
pub struct Event {
    /// What follows `IN-` in the pipeline.
    pub topic: &'static str,
    pub key: String,
    /// `null` is a tombstone.
    pub value: Value,
    pub timestamp: i64,
}

impl Event {
    pub fn record(&self) -> Record {
        let value = (!self.value.is_null()).then(|| self.value.to_string().into_bytes());
        Record { value, ..Record::tombstone(&*self.key).at(self.timestamp) }
    }

    pub fn partition(&self, partitions: u16) -> u16 {
        partition_of(&self.key, partitions)
    }
}

pub fn partition_of(key: &str, partitions: u16) -> u16 {
    partition::built_in(Partitioner::Murmur2, key.as_bytes(), partitions.into()).unwrap() as u16
}

pub fn customer(number: i64) -> String {
    format!("c{}", number % CUSTOMERS)
}

/// Keyed by its own number, so that each customer's orders lie in all partitions.
pub fn order(n: i64, timestamp: i64) -> Event {
    let value = json!({
        "n": n,
        "customer": { "id": customer(n) },
        "region": format!("r{}", n % REGIONS),
        "amount": 100 + n % 7,
        "placed_at": timestamp,
    });
    Event { topic: "orders", key: format!("o{n}"), value, timestamp }
}

/// `count` orders, `step` milliseconds apart. Each customer places one more a day later.
/// Those close all the windows of the first, and stay in open ones themselves.
pub fn orders(count: i64, step: i64) -> Vec<Event> {
    let time = |n| if n < count { START + n * step } else { START + DAY + n - count };
    (0..count + CUSTOMERS).map(|n| order(n, time(n))).collect()
}

/// A row of the table `customers`.
pub fn customer_row(number: i64, version: i64, timestamp: i64) -> Event {
    let value = json!({ "name": customer(number).to_uppercase(), "version": version });
    Event { topic: "customers", key: customer(number), value, timestamp }
}

/// Both lists as one, in time order.
pub fn merged(one: Vec<Event>, other: impl IntoIterator<Item = Event>) -> Vec<Event> {
    let mut events = one;
    events.extend(other);
    events.sort_by_key(|event| event.timestamp);
    events
}

/// Those before the time, and the rest.
pub fn split_at(events: &[Event], time: i64) -> (&[Event], &[Event]) {
    events.split_at(events.partition_point(|event| event.timestamp < time))
}
