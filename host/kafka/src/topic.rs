//! Topics, their partitions and their offsets.

use std::collections::{BTreeMap, BTreeSet};

use crate::acl::Operation;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub topic: String,
    pub number: u32,
}

impl Partition {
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
pub type TopicSettings = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicInfo {
    /// Changes when a topic is deleted and made again.
    pub id: String,
    pub partitions: u32,
}

#[derive(Clone, Debug)]
pub struct NewTopic {
    pub name: String,
    pub partitions: u32,
    pub replication_factor: Option<u16>,
    pub settings: TopicSettings,
}

/// How safe some topics are, and what this client may do with them.
#[derive(Clone, Debug, Default)]
pub struct TopicHealth {
    /// Those that are up.
    pub brokers: u16,
    /// The fewest among each topic's partitions.
    pub replicas: BTreeMap<String, u16>,
    /// Lacks the topics of which the brokers do not say.
    pub allowed: BTreeMap<String, BTreeSet<Operation>>,
}
