//! Topics, their partitions and their offsets.

use std::collections::{BTreeMap, BTreeSet};

use crate::acl::Operation;

/// One partition of a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    /// The topic's name.
    pub topic: String,
    /// The partition's number, from 0.
    pub number: u32,
}

impl Partition {
    /// Names partition `number` of `topic`.
    pub fn new(topic: &str, number: u32) -> Self {
        Self { topic: topic.to_owned(), number }
    }
}

impl std::fmt::Display for Partition {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "partition {} of topic `{}`", self.number, self.topic)
    }
}

/// The next offset to read, by partition.
pub type Offsets = BTreeMap<Partition, i64>;
/// A topic's settings, under Kafka's names for them.
pub type TopicSettings = BTreeMap<String, String>;

/// A topic that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicInfo {
    /// The topic's id, which changes when it is deleted and made again.
    pub id: String,
    /// How many partitions it has.
    pub partitions: u32,
}

/// A topic that is to be created.
#[derive(Clone, Debug)]
pub struct NewTopic {
    /// The topic's whole name.
    pub name: String,
    /// How many partitions it gets.
    pub partitions: u32,
    /// How many replicas it gets, or `None` for the brokers' default.
    pub replication_factor: Option<u16>,
    /// The settings in which it differs from the brokers' defaults.
    pub settings: TopicSettings,
}

/// How safe some topics are, and what this client may do with them.
#[derive(Clone, Debug, Default)]
pub struct TopicHealth {
    /// How many brokers are up.
    pub brokers: u16,
    /// The fewest replicas among each topic's partitions.
    pub replicas: BTreeMap<String, u16>,
    /// The operations allowed on each topic. It lacks the topics of which the brokers do not say.
    pub allowed: BTreeMap<String, BTreeSet<Operation>>,
}
