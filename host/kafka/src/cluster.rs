//! Requests about the cluster, and the way to its other clients.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use crate::error::KafkaError;
use crate::fetch::Fetcher;
use crate::group::Group;
use crate::produce::{Appender, Producer, ProducerSpec};
use crate::topic::{NewTopic, Offsets, Partition, TopicHealth, TopicInfo, TopicSettings};

/// A Kafka cluster, as one application uses it. Every call makes one attempt, which ends within a
/// few seconds.
pub trait Cluster: Send + Sync {
    /// Returns the id that tells this cluster from any other.
    fn id(&self) -> Result<String, KafkaError>;
    /// Lists the topics that this client may describe.
    fn topic_names(&self) -> Result<BTreeSet<String>, KafkaError>;
    /// Returns each topic's id and partition count. It leaves out those that do not exist.
    fn describe(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicInfo>, KafkaError>;
    /// Returns each topic's settings. It leaves out those whose settings may not be read.
    fn settings(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicSettings>, KafkaError>;
    /// Returns the topics' replicas and permissions. It leaves out those that do not exist.
    fn health(&self, topics: &[&str]) -> Result<TopicHealth, KafkaError>;
    /// Returns the brokers' `default.replication.factor`, if this client may read it.
    fn default_replicas(&self) -> Option<u16> {
        None
    }
    /// Creates a topic. It succeeds if the topic exists already.
    fn create(&self, topic: &NewTopic) -> Result<(), KafkaError>;
    /// Adds partitions to a topic. It succeeds if the topic has that many already.
    fn grow(&self, topic: &str, partitions: u32) -> Result<(), KafkaError>;
    /// Deletes a topic. It succeeds if the topic is gone already.
    fn delete(&self, topic: &str) -> Result<(), KafkaError>;
    /// Deletes each partition's records before its offset.
    fn delete_before(&self, offsets: &Offsets) -> Result<(), KafkaError>;
    /// Returns the range from the first offset to the high watermark, which lies past open
    /// transactions.
    fn watermarks(&self, partition: &Partition) -> Result<Range<i64>, KafkaError>;
    /// Returns the high watermarks of many partitions at once. It leaves out those that do not
    /// tell.
    fn ends(&self, partitions: &[Partition]) -> Result<Offsets, KafkaError>;
    /// Returns the first offsets of many partitions at once. It leaves out those that do not tell.
    fn starts(&self, partitions: &[Partition]) -> Result<Offsets, KafkaError>;
    /// Returns the offset of the first record whose timestamp is `time_ms` or later.
    fn first_offset_since(&self, _: &Partition, _time_ms: i64) -> Result<Option<i64>, KafkaError> {
        Err(KafkaError::Fatal("this cluster finds no offsets by time".into()))
    }
    /// Whether it was `weir reset` that set the group's offset in the partition.
    fn was_reset(&self, _: &Partition) -> Result<bool, KafkaError> {
        Ok(false)
    }
    /// Returns the group's offsets, or `None` while an open transaction may still change one of
    /// them.
    fn stable_offsets(&self, partitions: &[Partition]) -> Result<Option<Offsets>, KafkaError>;
    /// Ends the open transaction of another producer, which must then start afresh.
    fn fence(&self, transactional_id: &str) -> Result<(), KafkaError>;
    /// Returns the size of the largest message that producers are configured for.
    fn max_message_bytes(&self) -> usize;
    /// Makes a fetcher. `queue_bytes` bounds what waits in each partition's [`Feed`](crate::Feed).
    fn fetcher(&self, queue_bytes: usize) -> Result<Arc<dyn Fetcher>, KafkaError>;
    /// Makes a fetcher that follows one quiet partition with few requests.
    fn lone_fetcher(&self, queue_bytes: usize) -> Result<Arc<dyn Fetcher>, KafkaError> {
        self.fetcher(queue_bytes)
    }
    /// Makes an appender, which connects when it is first used.
    fn appender(&self) -> Box<dyn Appender>;
    /// Makes a producer outside the group, which cannot send offsets. Global tables' dead letters
    /// need one, and so does moving stored rows.
    fn lone_producer(&self, _: ProducerSpec) -> Result<Box<dyn Producer>, KafkaError> {
        Err(KafkaError::Fatal("this cluster has no producers outside the group".into()))
    }
    /// Joins the application's group, whose leader is the member that gets the only partition of `topic`.
    /// `waker` is woken when the group has an event.
    fn join(
        &self,
        topic: &str,
        static_id: Option<&str>,
        session_timeout: Duration,
        waker: Waker,
    ) -> Result<Box<dyn Group>, KafkaError>;
}

/// What commands ask of Kafka beyond what an instance does. The group is the application's.
pub trait ResetAdmin: Cluster {
    /// Returns the host of each member of the group.
    fn member_hosts(&self) -> Result<Vec<String>, KafkaError>;
    /// Deletes the group. It succeeds if there is none, and fails while it has members.
    fn delete_group(&self) -> Result<(), KafkaError>;
    /// Sets the group's offsets, in a way that [`Cluster::was_reset`] recognizes.
    fn set_offsets(&self, offsets: &Offsets) -> Result<(), KafkaError>;
    /// Changes one of a topic's settings.
    fn configure(&self, topic: &str, setting: &str, value: &str) -> Result<(), KafkaError>;
}
