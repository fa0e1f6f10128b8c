//! A pipeline and its input.

use std::sync::OnceLock;

use weir_engine::partition;
use weir_pipeline::topology::{Partitioner, TopicRole, Topology};

use super::kafka::Broker;
use super::kafka::coordinator::SESSION_TIMEOUT;
use super::kafka::log::Message;
use crate::Application;
use crate::os::simulated::{one_in, pick, random};
use crate::runtime::ports::{NewTopic, TopicSettings};

pub const APPLICATION: &str = "sim";
const KEYS: &[&str] = &["a", "b", "c", "d", "e", "f", "g", "h"];

/// How much of an output is the same in every correct run.
#[derive(Clone, Copy)]
pub enum Fixed {
    /// Each partition's records, in order.
    Records,
    /// Each key's values, in order. Partitions that meet in a repartition take turns freely.
    Values,
    LastValues,
    /// The set of records. Any may be repeated.
    Set,
}

pub struct Pipeline {
    text: &'static str,
    /// A deployment adds it to the text. It changes none of the outputs.
    edit: &'static str,
    inputs: &'static [&'static str],
    has_deletions: bool,
    /// One that is named like a store must agree with it.
    pub outputs: &'static [(&'static str, Fixed)],
}

/// A new store behind a new repartition topic, which must drain before it can be removed again.
const ADDED_NODE: &str =
    "  added: { from: events, count: {}, group_by: { field: group }, emit: every, to: added }";
/// The name of that node, and of its topic.
pub const ADDED: &str = "added";
const NEW_SETTING: &str = "commit_interval: 150ms";

const WINDOWS: Pipeline = Pipeline {
    text: "nodes:
  events: { stream: events, to: copies }
  counts: { from: events, count: {}, emit: every, to: counts }
  windows:
    from: events
    count: {}
    window: { tumbling: 400ms, grace: 100ms }
    emit: final
    to: closed",
    edit: ADDED_NODE,
    inputs: &["events"],
    has_deletions: false,
    outputs: &[("copies", Fixed::Records), ("counts", Fixed::Records), ("closed", Fixed::Records)],
};

const REPARTITION: Pipeline = Pipeline {
    text: "nodes:
  events: { stream: events }
  groups: { from: events, count: {}, group_by: { field: group }, emit: every, to: groups }",
    edit: ADDED_NODE,
    inputs: &["events"],
    has_deletions: false,
    outputs: &[("groups", Fixed::Values)],
};

const RETRACTIONS: Pipeline = Pipeline {
    text: "nodes:
  rows:  { table: left }
  sizes: { from: rows, count: {}, group_by: { field: group }, store: { kind: memory }, to: sizes }",
    edit: NEW_SETTING,
    inputs: &["left"],
    has_deletions: true,
    outputs: &[("sizes", Fixed::LastValues)],
};

/// Tombstones go so soon that an instance can sleep through one.
const FORGETFUL_JOIN: Pipeline = Pipeline {
    text: "topics: { config: { delete.retention.ms: 3000 } }
nodes:
  left:   { table: left }
  right:  { table: right }
  joined: { from: left, join: { with: right, type: outer }, to: joined }",
    edit: NEW_SETTING,
    inputs: &["left", "right"],
    has_deletions: true,
    outputs: &[("joined", Fixed::LastValues)],
};

const RELAY: Pipeline = Pipeline {
    text: "guarantee: at-least-once
nodes:
  events: { stream: events, to: copies }",
    edit: NEW_SETTING,
    inputs: &["events"],
    has_deletions: false,
    outputs: &[("copies", Fixed::Set)],
};

const PIPELINES: [&Pipeline; 5] = [&WINDOWS, &REPARTITION, &RETRACTIONS, &FORGETFUL_JOIN, &RELAY];

pub struct Scenario {
    pub pipeline: &'static Pipeline,
    pub application: &'static Application,
    pub edited: &'static Application,
    /// Of each topic.
    pub partitions: u32,
    pub static_membership: bool,
    pub forbids_fencing: bool,
    /// With its topic.
    pub input: Vec<(&'static str, Message)>,
}

/// By pipeline, number of standbys and edition. They load outside the simulation, so that a run does
/// not depend on being the first.
pub fn applications() -> &'static [[[Application; 2]; 2]] {
    static APPLICATIONS: OnceLock<Vec<[[Application; 2]; 2]>> = OnceLock::new();
    let load = |pipeline: &Pipeline| {
        [0, 1].map(|standbys| ["", pipeline.edit].map(|edit| pipeline.load(standbys, edit)))
    };
    APPLICATIONS.get_or_init(|| PIPELINES.map(load).into())
}

impl Pipeline {
    /// The node whose state is lost when the edit is undone.
    pub fn added_state(&self) -> Option<&'static str> {
        (self.edit == ADDED_NODE).then_some(ADDED)
    }

    fn load(&self, standbys: u32, edit: &str) -> Application {
        let timeout = SESSION_TIMEOUT.as_millis();
        let text = format!(
            "application: {APPLICATION}\nfailover_timeout: {timeout}ms\nstandbys: {standbys}\n{}\n{edit}",
            self.text
        );
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Application::load(file.path()).unwrap()
    }

    fn random_record(&self, number: usize) -> (&'static str, Message) {
        let value = format!(r#"{{"number":{number},"group":"{}"}}"#, pick(&KEYS[..3]));
        let message = Message {
            key: Some(pick(KEYS).into()),
            value: (!self.has_deletions || !one_in(3)).then(|| value.into_bytes()),
            headers: Vec::new(),
            timestamp: (1000 + 100 * number + random(0..300)) as i64,
        };
        (pick(self.inputs), message)
    }
}

impl Scenario {
    pub fn random() -> Self {
        let index = pick(&[0, 0, 0, 1, 1, 2, 3, 3, 3, 4]);
        let pipeline = PIPELINES[index];
        let [application, edited] = &applications()[index][usize::from(one_in(3))];
        Self {
            pipeline,
            application,
            edited,
            partitions: pick(&[2, 2, 3]),
            static_membership: one_in(4),
            forbids_fencing: one_in(3),
            input: (0..random(20..40)).map(|number| pipeline.random_record(number)).collect(),
        }
    }

    pub fn topology(&self) -> &'static Topology {
        &self.application.pipeline().topology
    }

    pub fn partition_of(&self, message: &Message) -> u32 {
        let key = message.key.as_deref().unwrap_or_default();
        partition::built_in(Partitioner::Murmur2, key, self.partitions).unwrap()
    }

    /// It has the user's topics, and weir makes its own.
    pub fn broker(&self) -> Broker {
        let mut broker = Broker::default();
        for topic in self
            .edited
            .pipeline()
            .topology
            .topics
            .iter()
            .filter(|topic| topic.role == TopicRole::External)
        {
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
