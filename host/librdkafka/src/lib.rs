//! Implements the traits of [`weir_kafka`] on librdkafka.
//!
//! All of weir's unsafe calls into librdkafka are in this crate, and none shows in its public
//! interface, which is [`Kafka`] and [`check_properties`].
//!
//! The crate calls the C interface, because the Rust wrapper allocates for each message, stalls
//! each flush for 100 ms, panics on some header names, and lacks several requests that weir needs.

#![warn(missing_docs)]

mod admin;
mod appender;
mod check;
mod client;
mod codes;
mod connection;
mod fetcher;
mod group;
mod heartbeats;
mod login;
mod member;
mod native;
mod oauth;
mod private;
mod producer;
mod properties;
mod reports;
mod unanswered;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::bindings::rd_kafka_OffsetSpec_t as OffsetSpec;
use rdkafka::types::RDKafkaType;
use weir_kafka::{
    Appender, Cluster, Fetcher, Group, KafkaError, NewTopic, Offsets, Partition, Producer,
    ProducerSpec, ResetAdmin, TopicHealth, TopicInfo, TopicSettings,
};
use weir_pipeline::config::Pipeline;

use crate::admin::{Admin, CoordinatorClient};
use crate::appender::KafkaAppender;
use crate::client::Client;
use crate::fetcher::KafkaFetcher;
use crate::group::KafkaGroup;
use crate::producer::KafkaProducer;
use crate::properties::Properties;

pub use self::check::check_properties;

const FENCE_TIMEOUT: Duration = Duration::from_secs(3);
const DEFAULT_MAX_MESSAGE_BYTES: u64 = 1_000_000;

/// A Kafka cluster as one application sees it. It makes all of that application's clients.
pub struct Kafka {
    admin: Mutex<Arc<Admin>>,
    coordinator: Arc<CoordinatorClient>,
    properties: Properties,
    group: String,
}

impl Kafka {
    /// Prepares the clients from the pipeline's `kafka` section. It does not wait for a broker, and
    /// so fails only if those properties, or the linked librdkafka's version, are wrong.
    pub fn new(pipeline: &Pipeline) -> Result<Self, String> {
        private::check_version()?;
        let properties = Properties::new(&pipeline.application, &pipeline.kafka)?;
        let admin = Admin::new(&properties.admin()).map_err(|error| error.to_string())?;
        Ok(Self {
            admin: Mutex::new(Arc::new(admin)),
            coordinator: Arc::new(CoordinatorClient::new(&properties, &pipeline.application)),
            properties,
            group: pipeline.application.clone(),
        })
    }

    /// Returns the admin client, or a new one if it has timed out: after an outage a client can go
    /// on waiting for a coordinator whose connection it has retired.
    fn admin(&self) -> Result<Arc<Admin>, KafkaError> {
        let mut admin = self.admin.lock();
        if admin.has_timed_out() {
            *admin = Arc::new(Admin::new(&self.properties.admin())?);
        }
        Ok(Arc::clone(&admin))
    }
}

impl Cluster for Kafka {
    fn id(&self) -> Result<String, KafkaError> {
        self.admin()?.cluster_id()
    }

    fn topic_names(&self) -> Result<BTreeSet<String>, KafkaError> {
        self.admin()?.topic_names()
    }

    fn describe(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicInfo>, KafkaError> {
        self.admin()?.describe(topics)
    }

    fn settings(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicSettings>, KafkaError> {
        self.admin()?.settings(topics)
    }

    fn health(&self, topics: &[&str]) -> Result<TopicHealth, KafkaError> {
        self.admin()?.health(topics)
    }

    fn default_replicas(&self) -> Option<u16> {
        self.admin().ok()?.default_replicas()
    }

    fn create(&self, topic: &NewTopic) -> Result<(), KafkaError> {
        self.admin()?.create(topic)
    }

    fn grow(&self, topic: &str, partitions: u32) -> Result<(), KafkaError> {
        self.admin()?.grow(topic, partitions)
    }

    fn delete(&self, topic: &str) -> Result<(), KafkaError> {
        self.admin()?.delete(topic)
    }

    fn delete_before(&self, offsets: &Offsets) -> Result<(), KafkaError> {
        self.admin()?.delete_before(offsets)
    }

    fn watermarks(&self, partition: &Partition) -> Result<Range<i64>, KafkaError> {
        self.admin()?.watermarks(partition)
    }

    fn ends(&self, partitions: &[Partition]) -> Result<Offsets, KafkaError> {
        self.admin()?.offsets(partitions, OffsetSpec::RD_KAFKA_OFFSET_SPEC_LATEST)
    }

    fn starts(&self, partitions: &[Partition]) -> Result<Offsets, KafkaError> {
        self.admin()?.offsets(partitions, OffsetSpec::RD_KAFKA_OFFSET_SPEC_EARLIEST)
    }

    fn first_offset_since(
        &self,
        partition: &Partition,
        time_ms: i64,
    ) -> Result<Option<i64>, KafkaError> {
        self.admin()?.first_offset_since(partition, time_ms)
    }

    fn was_reset(&self, partition: &Partition) -> Result<bool, KafkaError> {
        self.coordinator.was_reset(partition)
    }

    fn stable_offsets(&self, partitions: &[Partition]) -> Result<Option<Offsets>, KafkaError> {
        self.coordinator.stable_offsets(partitions)
    }

    fn fence(&self, transactional_id: &str) -> Result<(), KafkaError> {
        let properties = self.properties.transactional(transactional_id);
        let client = Client::new(RDKafkaType::RD_KAFKA_PRODUCER, &properties, |_| {})?;
        producer::init_transactions(&client, transactional_id, FENCE_TIMEOUT)
    }

    fn max_message_bytes(&self) -> usize {
        self.properties.number("message.max.bytes").unwrap_or(DEFAULT_MAX_MESSAGE_BYTES) as usize
    }

    fn fetcher(&self, queue_bytes: usize) -> Result<Arc<dyn Fetcher>, KafkaError> {
        Ok(Arc::new(KafkaFetcher::new(&self.properties.fetcher(queue_bytes), queue_bytes)?))
    }

    fn lone_fetcher(&self, queue_bytes: usize) -> Result<Arc<dyn Fetcher>, KafkaError> {
        Ok(Arc::new(KafkaFetcher::new(&self.properties.lone_fetcher(queue_bytes), queue_bytes)?))
    }

    fn lone_producer(&self, spec: ProducerSpec) -> Result<Box<dyn Producer>, KafkaError> {
        Ok(Box::new(KafkaProducer::new(&self.properties, spec, None, &self.group)))
    }

    fn appender(&self) -> Box<dyn Appender> {
        Box::new(KafkaAppender::new(&self.properties))
    }

    fn join(
        &self,
        topic: &str,
        static_id: Option<&str>,
        session_timeout: Duration,
        waker: Waker,
    ) -> Result<Box<dyn Group>, KafkaError> {
        // Kafka takes longer to replace a dead coordinator than a member waits for it. Only a
        // static member can then rejoin at once, without waiting for its old membership to expire.
        let id = static_id
            .map_or_else(|| format!("{}.{}", self.group, uuid::Uuid::new_v4()), Into::into);
        let member = self.properties.member(&self.group, session_timeout, &id);
        let keeps_place = static_id.is_some();
        Ok(Box::new(KafkaGroup::join(
            &self.properties,
            &member,
            Arc::clone(&self.coordinator),
            topic,
            keeps_place,
            waker,
        )?))
    }
}

impl ResetAdmin for Kafka {
    fn member_hosts(&self) -> Result<Vec<String>, KafkaError> {
        Ok(self.coordinator.describe(None)?.members.into_values().collect())
    }

    fn delete_group(&self) -> Result<(), KafkaError> {
        self.coordinator.delete_group()
    }

    fn set_offsets(&self, offsets: &Offsets) -> Result<(), KafkaError> {
        self.coordinator.set_offsets(offsets)
    }

    fn configure(&self, topic: &str, setting: &str, value: &str) -> Result<(), KafkaError> {
        self.admin()?.configure(topic, setting, value)
    }
}
