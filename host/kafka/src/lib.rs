//! All that weir asks of Kafka, as traits and plain types.
//!
//! The runtime knows Kafka only through this crate. `weir-librdkafka` implements it on a real
//! client, and the runtime's simulation implements it in memory.

#![warn(missing_docs)]

mod acl;
mod cluster;
mod error;
mod fetch;
mod group;
mod produce;
mod topic;

pub use self::acl::{Acl, Operation, Pattern, Resource};
pub use self::cluster::{Cluster, ResetAdmin};
pub use self::error::KafkaError;
pub use self::fetch::{Feed, Fetcher};
pub use self::group::{Census, Group, GroupEvent, Members};
pub use self::produce::{Appender, OffsetsSent, Outgoing, Producer, ProducerSpec};
pub use self::topic::{NewTopic, Offsets, Partition, TopicHealth, TopicInfo, TopicSettings};
