//! The record that each commit of task N leaves in partition N of `APP.tasks`.
//!
//! Its value is the engine's [`Progress`]. Unlike the group's offsets, it never expires.

pub(crate) mod reader;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use weir_engine::record::Record;
use weir_engine::{Progress, headers};
use weir_pipeline::topology::TopicRole;

use crate::deployment::Deployment;
use crate::deployment_log::batch::ErrandPosition;
use crate::deployment_log::intervention::FailedRecord;
use crate::topics::plan::TopicPlan;

const FORMAT_HEADER: &[u8] = b"weir.format";
const FORMAT: &[u8] = b"1";
const METADATA_HEADER: &[u8] = b"weir.owner";
/// The key of every task record, so that compaction keeps only the last.
pub const KEY: &[u8] = b"task";

/// What one commit says of its task.
#[derive(Clone, Default)]
pub struct TaskRecord {
    /// The engine's offsets and clocks.
    pub progress: Progress,
    /// What the runtime adds to those.
    pub metadata: TaskMetadata,
    /// When it was written, in epoch milliseconds.
    pub timestamp: i64,
}

/// The runtime's part of a task record, which travels as JSON in a header.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TaskMetadata {
    /// The transactional id that may have a transaction open on the task. A handover leaves none.
    pub producer: Option<String>,
    /// The ids of the inputs and changelogs that the progress refers to, by name.
    pub topics: BTreeMap<String, String>,
    /// Where the task stood in sources that a deployment has removed, in case they come back.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) left: BTreeMap<String, Left>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) quiet: Option<Quiet>,
    /// How many sources the application had rerouted.
    #[serde(default)]
    pub(crate) reroutes: usize,
    /// Names this commit, as do the checkpoints of the stores that have it. 0.1.0 gave none.
    #[serde(default)]
    pub(crate) commit: Option<String>,
    /// The offset from which each changelog gives its whole store, where that is not 0.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) floors: BTreeMap<String, i64>,
    /// Where this commit lies in each store's changelog, by the store's name: the offset before which
    /// all earlier commits' records are, and how many of its own follow.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) logs: BTreeMap<String, (i64, usize)>,
    /// How far the task has come with its errands.
    #[serde(default, skip_serializing_if = "ErrandPosition::is_start")]
    pub(crate) errands: ErrandPosition,
    /// When the task last erased a key, in epoch milliseconds, until its changelogs have forgotten it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) erased_at: Option<i64>,
    /// The inputs that are weir's own, and that no later deployment can bring back.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) transient: BTreeSet<String>,
    /// The task has halted under the deployment of this commit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) halted: bool,
    /// The record at which it has halted, if `weir skip` can pass that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) halted_at: Option<FailedRecord>,
    /// The offset from which Kafka has dropped records that the task had processed, by input.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) truncated: BTreeMap<String, i64>,
    /// When the task last had all of each table's topic, in epoch milliseconds.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) read_at: BTreeMap<String, i64>,
    /// Whether the task's tables may hold rows whose tombstones were gone before it could read
    /// them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) must_reconcile: bool,
}

/// Why a task record cannot be read.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// It has a later format, so this weir must run none of the application's tasks.
    #[error("a newer weir wrote it")]
    Newer,
    /// It is not what weir writes, for this reason.
    #[error("{0}")]
    Damaged(String),
}

/// A floor that no changelog meets, for one that has to be written again.
pub(crate) const LOST: i64 = -1;

/// Where a task stood in a source that a deployment has removed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Left {
    offset: i64,
    topic_id: String,
}

/// A task's word that it drains for a proposal, and has done all that it can with what it has read.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Quiet {
    pub(crate) proposal: String,
    pub(crate) halted: bool,
    /// The time at which all of the task's inputs have stopped, if the drain keeps order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) until: Option<i64>,
}

impl TaskMetadata {
    pub(crate) fn left_at(&self, topic: &str, plan: &TopicPlan) -> Option<i64> {
        let left = self.left.get(topic).filter(|left| left.topic_id == plan.topic_id(topic));
        left.map(|left| left.offset)
    }

    pub(crate) fn floor(&self, changelog: &str) -> i64 {
        self.floors.get(changelog).copied().unwrap_or(0)
    }

    pub(crate) fn set_floor(&mut self, changelog: &str, floor: i64) {
        match floor {
            0 => drop(self.floors.remove(changelog)),
            _ => drop(self.floors.insert(changelog.to_owned(), floor)),
        }
    }

    /// Whether the topic was deleted, and another made under its name.
    pub(crate) fn was_replaced(&self, topic: &str, plan: &TopicPlan) -> bool {
        self.topics.get(topic).is_some_and(|id| id != plan.topic_id(topic))
    }

    /// Notes that `task` stood at the offsets `before`, and reads the topics in `now` from here on.
    pub(crate) fn follow(
        &mut self,
        before: &BTreeMap<String, i64>,
        now: &BTreeMap<String, i64>,
        deployment: &Deployment,
        task: u32,
    ) {
        for (topic, &offset) in before.iter().filter(|(topic, _)| !self.transient.contains(*topic))
        {
            let topic_id = self.topics.get(topic).cloned().unwrap_or_default();
            self.left.insert(topic.clone(), Left { offset, topic_id });
        }
        self.left.retain(|topic, _| !now.contains_key(topic));
        let changelogs = deployment.changelogs(task).map(|(_, changelog)| changelog);
        let topics = now.keys().map(String::as_str).chain(changelogs);
        self.topics =
            topics.map(|name| (name.into(), deployment.plan.topic_id(name).into())).collect();
        // Of weir's own topics, only one that reroutes a source can come back.
        let rerouted = deployment.plan.routes.rerouted();
        let own = deployment.topology().topics.iter().filter(|it| it.role != TopicRole::External);
        self.transient =
            own.map(|it| &it.name).filter(|it| !rerouted.contains(*it)).cloned().collect();
        self.floors.retain(|changelog, _| self.topics.contains_key(changelog));
        self.truncated.clear();
        self.quiet = None;
        self.reroutes = rerouted.len();
    }

    pub(crate) fn clear_halt(&mut self) {
        self.halted = false;
        self.halted_at = None;
    }

    /// Returns the encoded headers of the task record: its format, and this metadata.
    pub fn to_headers(&self) -> Vec<u8> {
        let mut cell = Vec::new();
        headers::append(&mut cell, FORMAT_HEADER, Some(FORMAT));
        headers::append(&mut cell, METADATA_HEADER, serde_json::to_vec(self).ok().as_deref());
        cell
    }
}

impl TaskRecord {
    /// Reads a record of `APP.tasks`.
    pub fn decode(record: Record<'_>) -> Result<Self, DecodeError> {
        let header = |wanted| headers::iter(record.headers).find(|&(name, _)| name == wanted)?.1;
        match header(FORMAT_HEADER) {
            Some(FORMAT) => {}
            Some(_) => return Err(DecodeError::Newer),
            None => return Err(DecodeError::Damaged("weir did not write it".into())),
        }
        let metadata = serde_json::from_slice(header(METADATA_HEADER).unwrap_or_default());
        let progress = Progress::decode(record.value.unwrap_or_default());
        Ok(Self {
            metadata: metadata.map_err(|error| DecodeError::Damaged(error.to_string()))?,
            progress: progress.map_err(|error| DecodeError::Damaged(error.to_string()))?,
            timestamp: record.timestamp,
        })
    }
}
