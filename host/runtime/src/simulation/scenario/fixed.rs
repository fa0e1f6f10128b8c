//! Six small pipelines, which between them have each kind of state and commit.

use std::sync::OnceLock;

use weir_application::Application;

use super::{Change, Promise, Scenario, load, preamble};
use crate::simulation::kafka::log::Message;
use crate::sys::simulated::{one_in, pick, random};

const KEYS: &[&str] = &["a", "b", "c", "d", "e", "f", "g", "h"];

struct Pipeline {
    text: &'static str,
    /// A deployment adds it to the text. It changes none of the outputs.
    edit: &'static str,
    inputs: &'static [&'static str],
    has_deletions: bool,
    outputs: &'static [(&'static str, Promise)],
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
    outputs: &[
        ("copies", Promise::Records),
        ("counts", Promise::Records),
        ("closed", Promise::Records),
    ],
};

const REPARTITION: Pipeline = Pipeline {
    text: "nodes:
  events: { stream: events }
  groups: { from: events, count: {}, group_by: { field: group }, emit: every, to: groups }",
    edit: ADDED_NODE,
    inputs: &["events"],
    has_deletions: false,
    outputs: &[("groups", Promise::Values)],
};

const RETRACTIONS: Pipeline = Pipeline {
    text: "nodes:
  rows:  { table: left }
  sizes: { from: rows, count: {}, group_by: { field: group }, store: { kind: memory }, to: sizes }",
    edit: NEW_SETTING,
    inputs: &["left"],
    has_deletions: true,
    outputs: &[("sizes", Promise::LastValues)],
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
    outputs: &[("joined", Promise::LastValues)],
};

const RELAY: Pipeline = Pipeline {
    text: "guarantee: at-least-once
nodes:
  events: { stream: events, to: copies }",
    edit: NEW_SETTING,
    inputs: &["events"],
    has_deletions: false,
    outputs: &[("copies", Promise::Set)],
};

/// Its table is whole before any instance starts, and is then only written again with the same rows.
const GLOBAL_JOIN: Pipeline = Pipeline {
    text: "nodes:
  events: { stream: events }
  names:  { global: names }
  named:  { from: events, join: { with: names, type: left }, to: named }
  counts: { from: named, count: {}, emit: every, to: counts }",
    edit: NEW_SETTING,
    inputs: &["events", "events", NAMES],
    has_deletions: false,
    outputs: &[("named", Promise::Records), ("counts", Promise::Records)],
};
const NAMES: &str = "names";

const PIPELINES: [&Pipeline; 6] =
    [&WINDOWS, &REPARTITION, &RETRACTIONS, &FORGETFUL_JOIN, &RELAY, &GLOBAL_JOIN];

/// By pipeline, number of standbys and edition. They load outside the simulation, so that a run does
/// not depend on being the first.
pub fn applications() -> &'static [[[Application; 2]; 2]] {
    static APPLICATIONS: OnceLock<Vec<[[Application; 2]; 2]>> = OnceLock::new();
    let editions = |Pipeline { text, edit, .. }: &Pipeline| {
        [0, 1].map(|standbys| {
            ["", edit].map(|edit| load(&format!("{}{text}\n{edit}", preamble(standbys))))
        })
    };
    APPLICATIONS.get_or_init(|| PIPELINES.map(editions).into())
}

pub fn random_scenario() -> Scenario {
    let index = pick(&[0, 0, 0, 1, 1, 2, 3, 3, 3, 4, 5]);
    let pipeline = PIPELINES[index];
    let [application, edited] = applications()[index][usize::from(one_in(2))].clone();
    let added_state = (pipeline.edit == ADDED_NODE).then_some(ADDED);
    let stores = application
        .pipeline()
        .topology
        .stores
        .iter()
        .filter(|store| store.queryable && store.changelog.is_some());
    let names = KEYS.iter().filter(|_| pipeline.inputs.contains(&NAMES)).map(|key| name_of(key));
    Scenario {
        change: one_in(4).then_some(Change::Edit { edited, added_state }),
        outputs: pipeline.outputs.iter().map(|&(topic, kept)| (topic.into(), kept)).collect(),
        stores: stores.map(|store| (store.name.clone(), Promise::LastValues)).collect(),
        backlog: names.clone().count(),
        input: names
            .chain((0..random(20..40)).map(|number| pipeline.random_record(number)))
            .collect(),
        ..Scenario::new(application, pick(&[2, 2, 3, 5]))
    }
}

/// One count, with a standby for each of many tasks.
pub fn large_scenario(partitions: u32) -> Scenario {
    let application = load(&format!(
        "{}nodes: {{ events: {{ stream: events }}, counts: {{ from: events, count: {{}}, emit: every, to: counts }} }}",
        preamble(1)
    ));
    Scenario {
        outputs: vec![("counts".into(), Promise::Records)],
        input: (0..100).map(|number| WINDOWS.random_record(number)).collect(),
        backlog: 100,
        static_membership: false,
        ..Scenario::new(application, partitions)
    }
}

fn name_of(key: &str) -> (String, Message) {
    let value = Some(format!(r#""name of {key}""#).into_bytes());
    (NAMES.into(), Message { key: Some(key.into()), value, headers: Vec::new(), timestamp: 1 })
}

impl Pipeline {
    fn random_record(&self, number: usize) -> (String, Message) {
        let value = format!(r#"{{"number":{number},"group":"{}"}}"#, pick(&KEYS[..3]));
        let message = Message {
            key: Some(pick(KEYS).into()),
            value: (!self.has_deletions || !one_in(3)).then(|| value.into_bytes()),
            headers: Vec::new(),
            timestamp: (1000 + 100 * number + random(0..300)) as i64,
        };
        match pick(self.inputs) {
            NAMES => name_of(pick(KEYS)),
            topic => (topic.into(), message),
        }
    }
}
