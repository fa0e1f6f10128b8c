//! The records of `APP.deployments`, each a JSON object.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use weir_kafka::Partition;
use weir_pipeline::plan::{Rebuild, digest};

use super::batch::ErrandBatch;
use super::intervention::{Attribution, Controls, Intervention};
use crate::topics::routes::{Finding, Forms, Routes};

/// The latest format of a message. Fields may be added under the same format, if a reader that
/// ignores them concludes the same. [`Message::encode`] says which need format 2.
const FORMAT: u32 = 2;

/// One record of the deployment log. Any may be written twice, or land late.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Message {
    /// An instance of 0.1.0 started with the package that has this digest.
    Started {
        /// The package's digest.
        package: String,
    },
    /// An upload begins. This comes before the chunks, so that they can be found if their writer
    /// dies.
    Uploading {
        /// The upload's id.
        upload: String,
        /// How many chunks it will have.
        chunks: u32,
        /// When anyone may delete it unless a proposal names it, in epoch milliseconds.
        expires_at: i64,
    },
    /// An upload has taken too long, and no proposal may use its chunks any more.
    Expired {
        /// The upload's id.
        upload: String,
    },
    /// Each chunk of an upload has a tombstone now.
    Swept {
        /// The upload's id.
        upload: String,
    },
    /// A deployment is put to the instances.
    Proposed(Box<Proposal>),
    /// An instance says how far it has prepared a proposal.
    Reported {
        /// The proposal's id.
        proposal: String,
        /// The instance's id.
        instance: String,
        /// What the instance says, which replaces what it said before.
        report: Readiness,
    },
    /// Tasks now take input only from the topics that the proposal drains.
    Draining {
        /// The proposal's id.
        proposal: String,
    },
    /// A proposal becomes the current deployment.
    Activated {
        /// The proposal's id.
        proposal: String,
    },
    /// A proposal is given up, and nothing changes.
    Abandoned {
        /// The proposal's id.
        proposal: String,
        /// Why it was given up, for people to read.
        reason: String,
    },
    /// An instance has found out more of where keys lie.
    Routed(Finding),
    /// Someone has given an order other than a deployment.
    Intervened(Box<Intervention>),
    /// An instance says how far it has rebuilt a proposal's state. Only the first to do so counts, and
    /// is the proposal's *builder*.
    Building {
        /// The proposal's id.
        proposal: String,
        /// What the builder says.
        #[serde(flatten)]
        build: Build,
    },
    /// The builder has caught up with the drained tasks, and so the proposal is activated.
    Rebuilt {
        /// The proposal's id.
        proposal: String,
        /// Each task's corrections and clocks.
        errands: ErrandBatch,
    },
    /// An import begins, before any deployment. Only its own proposal can be the first.
    Importing {
        /// When it began, in epoch milliseconds, which is also its id.
        at: i64,
    },
    /// This log takes the place of a lost one, and begins from the backup.
    Restored(Box<Summary>),
}

/// How far a rebuild has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    pub(crate) instance: String,
    /// How much of the history it has taken. It is 100 once the new changelogs keep up with the tasks.
    pub(crate) percent: u8,
}

/// A deployment as the log records it, both before and after it is activated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal {
    pub(crate) id: String,
    /// The deployment's number. The proposal counts only if the current one has the number before
    /// it.
    pub(crate) number: u64,
    pub(crate) origin: Origin,
    #[serde(flatten)]
    pub(crate) attribution: Attribution,
    /// When it was proposed, in epoch milliseconds.
    pub(crate) at: i64,
    pub(crate) timeout_ms: u64,
    /// The package's digest.
    pub package: String,
    pub(crate) manifest: Blob,
    /// Each plugin's component, by the plugin's name.
    pub(crate) components: BTreeMap<String, Blob>,
    pub(crate) drains: Vec<Drain>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rebuild: Option<Rebuild>,
    /// The sources whose partitions its drain brings to one time, by a digest of each name.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) aligned: BTreeSet<String>,
    /// The form that each source's records would have if rerouted. 0.1.0 did not note them.
    #[serde(default)]
    pub(crate) sources: Option<Forms>,
    /// The partition count of each source topic, by a digest of its name. 0.1.0 did not note them.
    #[serde(default)]
    pub(crate) partitions: Option<BTreeMap<String, u32>>,
    pub(crate) tasks: u32,
    pub(crate) max_message_bytes: usize,
}

/// The command that made a proposal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Origin {
    /// An instance deployed its own file as it started.
    Run,
    /// Someone deployed a file to the application.
    Deploy,
    /// `weir rollback` brought an earlier deployment back.
    Rollback {
        /// The number of that deployment.
        to: u64,
    },
    /// `weir state import` made the first deployment.
    Import {
        /// The id of that import.
        began: i64,
    },
    /// An instance deployed the current package again, since its patterns matched other topics.
    Topics {
        /// How many topics have appeared.
        added: usize,
        /// How many topics have gone.
        removed: usize,
    },
}

/// A file in `APP.components`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub(crate) digest: String,
    /// The upload's id. It is part of each chunk's key, so that one upload's tombstones never
    /// delete another's chunks.
    pub upload: String,
    pub(crate) chunks: u32,
    pub(crate) offsets: Range<i64>,
}

/// A repartition topic that must be empty at the switch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drain {
    pub(crate) topic: String,
    pub(crate) node: String,
    /// Records that cannot be processed may stay behind.
    pub(crate) optional: bool,
}

/// How far one instance has prepared a proposal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Readiness {
    /// The instance is loading the deployment, or fitting it to the cluster.
    Preparing,
    /// The instance can switch to the deployment.
    Ready {
        /// Whether it may have tasks. If not, it starts none until the proposal ends or drains.
        running: bool,
    },
    /// The instance cannot run the deployment, which ends the proposal.
    Refused {
        /// Why it cannot, with no resolved setting.
        reason: String,
    },
    /// The instance is stopping, so nothing should wait for it.
    Left,
}

/// How many partitions each topic had when a deployment first named it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FirstCounts {
    /// The counts, by a digest of each topic's name.
    topics: BTreeMap<String, u32>,
    /// The task count of 0.1.0's deployments, whose topics had no more partitions than this.
    tasks: Option<u32>,
}

impl FirstCounts {
    pub(crate) fn was_added(&self, partition: &Partition) -> bool {
        let count = self.topics.get(&digest(&partition.topic)).copied().or(self.tasks);
        count.is_some_and(|count| partition.number >= count)
    }

    pub(crate) fn note(&mut self, proposal: &Proposal) {
        match &proposal.partitions {
            None => drop(self.tasks.get_or_insert(proposal.tasks)),
            Some(counts) => counts.iter().for_each(|(topic, &count)| {
                self.topics.entry(topic.clone()).or_insert(count);
            }),
        }
    }
}

/// As much of a history as an application needs in order to go on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub(crate) current: Proposal,
    pub(super) routes: Routes,
    pub(super) packages: BTreeMap<String, u64>,
    pub(super) first_counts: FirstCounts,
    pub(super) controls: Controls,
}

/// Why a record of the log is not a [`Message`].
#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// The record has this later format. Passing over it could lead to other conclusions than its
    /// writer's.
    Newer(u32),
    /// Something other than weir wrote the record, so it can be passed over.
    Foreign,
}

/// A message with the number of its format.
#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    weir: u32,
    #[serde(flatten)]
    body: T,
}

impl Message {
    /// Returns the message as JSON, in the earliest format that can hold it.
    pub fn encode(&self) -> Vec<u8> {
        let weir = match self {
            Self::Routed(_) | Self::Restored(_) | Self::Intervened(_) => FORMAT,
            Self::Building { .. } | Self::Rebuilt { .. } | Self::Importing { .. } => FORMAT,
            Self::Proposed(proposal)
                if proposal.rebuild.is_some()
                    || matches!(proposal.origin, Origin::Topics { .. } | Origin::Import { .. }) =>
            {
                FORMAT
            }
            _ => 1,
        };
        // Maps with string keys always have a form in JSON.
        serde_json::to_vec(&Versioned { weir, body: self }).unwrap_or_default()
    }

    /// Reads the value of a record of the log.
    pub fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        match serde_json::from_slice::<Versioned<serde::de::IgnoredAny>>(bytes) {
            Ok(Versioned { weir, .. }) if weir > FORMAT => Err(Unreadable::Newer(weir)),
            Ok(Versioned { weir: 1.., .. }) => {
                serde_json::from_slice(bytes).map_err(|_| Unreadable::Foreign)
            }
            _ => Err(Unreadable::Foreign),
        }
    }
}

impl Proposal {
    /// Whether it changes nothing but the topics that patterns read.
    pub(crate) fn only_follows_topics(&self) -> bool {
        matches!(self.origin, Origin::Topics { .. })
    }

    /// Whether tasks must stand still before it is activated.
    pub(crate) fn needs_drain(&self) -> bool {
        !self.drains.is_empty() || self.rebuild.is_some()
    }

    /// Lists the deployment's files: its components and its manifest.
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.components.values().chain([&self.manifest])
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Run => formatter.write_str("run"),
            Self::Deploy => formatter.write_str("deploy"),
            Self::Import { .. } => formatter.write_str("import"),
            Self::Rollback { to } => write!(formatter, "rollback to {to}"),
            Self::Topics { added, removed } => write!(formatter, "topics +{added} -{removed}"),
        }
    }
}

/// Makes the id of a proposal or an upload.
pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
