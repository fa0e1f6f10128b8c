//! Kafka in memory: the brokers' side here, and librdkafka's in [`client`](super::client).

pub mod coordinator;
pub mod log;
pub mod owners;
pub mod transactions;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use weir_kafka::{KafkaError, NewTopic, Offsets, Partition, TopicSettings};

use self::coordinator::Coordinator;
use self::log::{Log, Message};
use self::owners::Owners;
use self::transactions::Transactions;
use super::coverage::{Event, note};
use super::scenario::APPLICATION;
use crate::sys::simulated::elapsed;

const DEFAULT_TOMBSTONE_MS: u64 = 24 * 60 * 60 * 1000;

#[derive(Default)]
pub struct Broker {
    pub topics: BTreeMap<String, Topic>,
    pub logs: Vec<Log>,
    pub group: Coordinator,
    pub owners: Owners,
    /// The bytes that were written outside transactions, which is all that instances tell each other.
    pub control_bytes: usize,
    /// The group's.
    pub offsets: Offsets,
    pub transactions: Transactions,
}

pub struct Topic {
    /// By partition, the index in [`Broker::logs`].
    pub logs: Vec<usize>,
    pub settings: TopicSettings,
}

impl Broker {
    pub fn create(&mut self, topic: &NewTopic) {
        if !self.topics.contains_key(&topic.name) {
            let settings = topic.settings.clone();
            self.topics.insert(topic.name.clone(), Topic { logs: Vec::new(), settings });
            self.grow(&topic.name, topic.partitions);
        }
    }

    pub fn grow(&mut self, topic: &str, partitions: u32) {
        let Some(topic) = self.topics.get_mut(topic) else { return };
        while topic.logs.len() < partitions as usize {
            topic.logs.push(self.logs.len());
            self.logs.push(Log::default());
        }
    }

    /// The index of a partition in [`Broker::logs`].
    pub fn find(&self, topic: &str, partition: u32) -> Result<usize, KafkaError> {
        let log = self.topics.get(topic).and_then(|topic| topic.logs.get(partition as usize));
        let unknown =
            || KafkaError::Retriable(format!("{} is unknown", Partition::new(topic, partition)));
        log.copied().ok_or_else(unknown)
    }

    pub fn log(&self, topic: &str, partition: u32) -> Result<&Log, KafkaError> {
        Ok(&self.logs[self.find(topic, partition)?])
    }

    /// Writes a record outside any transaction, and returns its offset.
    pub fn append(&mut self, log: usize, message: Arc<Message>) -> i64 {
        let offset = self.logs[log].append(Arc::clone(&message), None);
        let value = message.value.as_deref().unwrap_or_default();
        self.control_bytes += value.len();
        if self.find(&format!("{APPLICATION}.assignment"), 0).is_ok_and(|it| it == log) {
            self.owners.take(offset, value);
        }
        offset
    }

    /// Does what is due. Returns when more will be.
    pub fn advance(&mut self) -> Option<Duration> {
        let now = elapsed();
        self.advance_transactions(now).into_iter().chain(self.group.expire(now)).min()
    }

    /// One pass of the log cleaner.
    pub fn compact(&mut self) {
        for Topic { logs, settings } in self.topics.values() {
            if settings.get("cleanup.policy").is_some_and(|policy| policy.contains("compact")) {
                let retention = settings.get("delete.retention.ms").and_then(|ms| ms.parse().ok());
                let retention = Duration::from_millis(retention.unwrap_or(DEFAULT_TOMBSTONE_MS));
                for &log in logs {
                    if self.logs[log].compact(elapsed(), retention) {
                        note(Event::TombstoneRemoved);
                    }
                }
            }
        }
    }
}
