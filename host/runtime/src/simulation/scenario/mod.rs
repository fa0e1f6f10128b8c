//! A pipeline, its input, and what is promised of its results.

pub mod fixed;
pub mod generated;
pub mod keys;

use std::collections::BTreeMap;

use weir_application::Application;
use weir_engine::partition;
use weir_kafka::{NewTopic, Partition, TopicSettings};
use weir_pipeline::topology::{Layout, Partitioner, TopicRole, Topology};

use super::kafka::Broker;
use super::kafka::coordinator::SESSION_TIMEOUT;
use super::kafka::log::Message;
use super::pace::Pace;
use crate::sys::simulated::one_in;

pub const APPLICATION: &str = "sim";
/// Where a selector gives the time, Kafka's timestamp is this much later.
pub const INGESTION_DELAY: i64 = 86_400_000;

/// How much of an output or a store is the same in every correct run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    /// Each partition's records, in order.
    Records,
    /// Each key's records, in order. Tasks that write to one partition take turns freely.
    Sequences,
    /// The records, in any order.
    Bag,
    /// The set of records. Any may be repeated.
    Set,
    /// Each key's values, in order.
    Values,
    /// The last record of each key and window, unless that deletes it.
    LastRecords,
    /// The same without timestamps and headers.
    LastValues,
}

/// What `weir deploy` does in a run. It changes none of the results.
pub enum Change {
    /// It is deployed, and then perhaps undone.
    Edit {
        edited: Application,
        /// The node whose state is lost when the edit is undone.
        added_state: Option<&'static str>,
    },
    /// The first deployment halts at some records, and the scenario's application is its fix.
    Fix { broken: Application },
}

pub struct Scenario {
    pub application: Application,
    pub change: Option<Change>,
    /// By topic. One that is named like a store must agree with it.
    pub outputs: Vec<(String, Promise)>,
    /// By name.
    pub stores: BTreeMap<String, Promise>,
    /// Of each of the user's topics.
    pub partitions: u32,
    pub layout: Layout,
    pub static_membership: bool,
    pub forbids_fencing: bool,
    /// Whether instances can copy each other's stores.
    pub has_copies: bool,
    /// With its topic.
    pub input: Vec<(String, Message)>,
    /// Each input record's partition, which its topic grows to have. If empty, murmur2 decides.
    pub placed: Vec<u32>,
    /// How much of the input is written before any instance starts.
    pub backlog: usize,
    /// Whether the input's producers keep transactions open.
    pub has_transactions: bool,
    pub paces: BTreeMap<Partition, Pace>,
}

/// What every pipeline file starts with.
fn preamble(standbys: u32) -> String {
    let timeout = SESSION_TIMEOUT.as_millis();
    format!("application: {APPLICATION}\nfailover_timeout: {timeout}ms\nstandbys: {standbys}\n")
}

fn load(text: &str) -> Application {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let loaded = Application::load(file.path(), |_| Vec::new()).map_err(weir_common::Error::from);
    loaded.unwrap_or_else(|error| panic!("{error}\n{text}"))
}

pub fn partition_of(key: &[u8], partitions: u32) -> u32 {
    partition::built_in(Partitioner::Murmur2, key, partitions).unwrap()
}

impl Scenario {
    /// It has no input yet, and promises nothing.
    fn new(application: Application, partitions: u32) -> Self {
        Self {
            layout: application.pipeline().topology.layout(|_| partitions).unwrap(),
            application,
            change: None,
            outputs: Vec::new(),
            stores: BTreeMap::new(),
            partitions,
            static_membership: one_in(4),
            forbids_fencing: one_in(3),
            has_copies: one_in(2),
            input: Vec::new(),
            placed: Vec::new(),
            backlog: 0,
            has_transactions: false,
            paces: BTreeMap::new(),
        }
    }

    pub fn topology(&self) -> &Topology {
        &self.application.pipeline().topology
    }

    /// Otherwise they would take a first deployment by `weir deploy` for one that they must replace.
    pub fn instances_may_deploy(&self) -> bool {
        !matches!(self.change, Some(Change::Fix { .. }))
    }

    /// It has the user's topics, and weir makes its own.
    pub fn broker(&self) -> Broker {
        let mut broker = Broker::default();
        let other = self.change.iter().map(|change| match change {
            Change::Edit { edited: other, .. } | Change::Fix { broken: other } => other,
        });
        let topics = other.chain([&self.application]).flat_map(|it| &it.pipeline().topology.topics);
        for topic in topics.filter(|topic| topic.role == TopicRole::External) {
            broker.create(&NewTopic {
                name: topic.name.clone(),
                partitions: self.partitions,
                replication_factor: None,
                settings: TopicSettings::new(),
            });
        }
        broker
    }
}
