//! Requests about the cluster, and the way to its other clients.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use crate::error::KafkaError;
use crate::fetch::Fetcher;
use crate::group::Group;
use crate::produce::{Appender, Producer, ProducerSpec};
use crate::topic::{NewTopic, Offsets, Partition, TopicHealth, TopicInfo, TopicSettings};

/// Every call makes one attempt, which ends within a few seconds.
pub trait Cluster: Send + Sync {
    fn id(&self) -> Result<String, KafkaError>;
    /// Leaves out the topics that do not exist.
    fn describe(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicInfo>, KafkaError>;
    /// Leaves out the topics whose settings may not be read.
    fn settings(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicSettings>, KafkaError>;
    /// Leaves out the topics that do not exist.
    fn health(&self, topics: &[&str]) -> Result<TopicHealth, KafkaError>;
    /// The brokers' `default.replication.factor`, if this client may read it.
    fn default_replicas(&self) -> Option<u16> {
        None
    }
    /// Succeeds if the topic exists already.
    fn create(&self, topic: &NewTopic) -> Result<(), KafkaError>;
    /// Succeeds if the topic has that many partitions already.
    fn grow(&self, topic: &str, partitions: u32) -> Result<(), KafkaError>;
    /// Succeeds if the topic is gone already.
    fn delete(&self, topic: &str) -> Result<(), KafkaError>;
    fn delete_before(&self, offsets: &Offsets) -> Result<(), KafkaError>;
    /// From the first offset to the high watermark, which lies past open transactions.
    fn watermarks(&self, partition: &Partition) -> Result<Range<i64>, KafkaError>;
    /// The high watermarks of many partitions at once. Leaves out those that do not tell.
    fn ends(&self, partitions: &[Partition]) -> Result<Offsets, KafkaError>;
    /// The same for the first offsets that they hold.
    fn starts(&self, partitions: &[Partition]) -> Result<Offsets, KafkaError>;
    /// Whether it was `weir reset` that set the group's offset in the partition.
    fn was_reset(&self, _: &Partition) -> Result<bool, KafkaError> {
        Ok(false)
    }
    /// The group's offsets, or `None` while an open transaction may still change one of them.
    fn stable_offsets(&self, partitions: &[Partition]) -> Result<Option<Offsets>, KafkaError>;
    /// Ends the open transaction of another producer, which must then start afresh.
    fn fence(&self, transactional_id: &str) -> Result<(), KafkaError>;
    /// The largest message that producers are configured for.
    fn max_message_bytes(&self) -> usize;
    /// `queue_bytes` bounds what waits in each partition's [`Feed`].
    fn fetcher(&self, queue_bytes: usize) -> Result<Arc<dyn Fetcher>, KafkaError>;
    /// For following one quiet partition, with few requests.
    fn lone_fetcher(&self, queue_bytes: usize) -> Result<Arc<dyn Fetcher>, KafkaError> {
        self.fetcher(queue_bytes)
    }
    /// Connects when it is first used.
    fn appender(&self) -> Box<dyn Appender>;
    /// A producer outside the group, which cannot send offsets. Only global tables' dead letters
    /// need one.
    fn lone_producer(&self, _: ProducerSpec) -> Result<Box<dyn Producer>, KafkaError> {
        Err(KafkaError::Fatal("this cluster has no producers outside the group".into()))
    }
    /// `waker` is woken when the group has an event.
    fn join(
        &self,
        tokens: &str,
        static_id: Option<&str>,
        session_timeout: Duration,
        waker: Waker,
    ) -> Result<Box<dyn Group>, KafkaError>;
}

/// What a reset asks of Kafka beyond what an instance does. The group is the application's.
pub trait ResetAdmin: Cluster {
    fn member_hosts(&self) -> Result<Vec<String>, KafkaError>;
    /// Succeeds if there is none. Fails while it has members.
    fn delete_group(&self) -> Result<(), KafkaError>;
    fn set_offsets(&self, offsets: &Offsets) -> Result<(), KafkaError>;
    /// Of the first record whose timestamp is `time_ms` or later.
    fn first_offset_since(
        &self,
        partition: &Partition,
        time_ms: i64,
    ) -> Result<Option<i64>, KafkaError>;
}
