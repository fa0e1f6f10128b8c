//! The records of `APP.deployments`, each a JSON object.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use weir_kafka::Partition;
use weir_pipeline::plan::digest;

use crate::topics::routes::{Finding, Forms, Routes};

/// Fields may be added under the same format, if a reader that ignores them concludes the same.
/// Only [`Message::Routed`] and [`Message::Restored`] need the second.
const FORMAT: u32 = 2;

/// Any of these may be written twice, or land late. `proposal` and `upload` are ids.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Message {
    /// An instance of 0.1.0 started with the package that has this digest.
    Started {
        package: String,
    },
    /// Comes before the chunks, so that they can be found if their writer dies.
    Uploading {
        upload: String,
        chunks: u32,
        expires_at: i64,
    },
    /// No proposal may use these chunks any more.
    Expired {
        upload: String,
    },
    /// Each of its chunks has a tombstone.
    Swept {
        upload: String,
    },
    Proposed(Proposal),
    Reported {
        proposal: String,
        instance: String,
        report: Report,
    },
    /// Tasks now take input only from the topics that the proposal drains.
    Draining {
        proposal: String,
    },
    Activated {
        proposal: String,
    },
    Abandoned {
        proposal: String,
        reason: String,
    },
    Routed(Finding),
    /// Begins a log that takes the place of a lost one.
    Restored(Box<Summary>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal {
    pub id: String,
    /// It counts only if the current deployment has the number before this one.
    pub number: u64,
    pub origin: Origin,
    /// In epoch milliseconds.
    pub at: i64,
    pub timeout_ms: u64,
    /// The package's digest.
    pub package: String,
    pub manifest: Blob,
    /// By plugin.
    pub components: BTreeMap<String, Blob>,
    pub drains: Vec<Drain>,
    /// 0.1.0 did not note them.
    #[serde(default)]
    pub sources: Option<Forms>,
    /// By a digest of each topic's name. 0.1.0 did not note these either.
    #[serde(default)]
    pub partitions: Option<BTreeMap<String, u32>>,
    pub tasks: u32,
    pub max_message_bytes: usize,
}

/// The command that made a proposal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Origin {
    Run,
    Deploy,
    Rollback { to: u64 },
}

/// A file in `APP.components`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub digest: String,
    /// Part of each chunk's key, so that one upload's tombstones never delete another's chunks.
    pub upload: String,
    pub chunks: u32,
    pub offsets: Range<i64>,
}

/// A repartition topic that must be empty at the switch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drain {
    pub topic: String,
    pub node: String,
    /// Records that cannot be processed may stay behind.
    pub optional: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Report {
    Preparing,
    /// One that is not `running` starts no task until the proposal ends or drains.
    Ready {
        running: bool,
    },
    Refused {
        reason: String,
    },
    /// It is stopping, so nothing should wait for it.
    Left,
}

/// How many partitions each topic had when a deployment first named it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FirstCounts {
    /// By a digest of its name.
    topics: BTreeMap<String, u32>,
    /// For the topics of 0.1.0's deployments, which had no more partitions than this.
    tasks: Option<u32>,
}

impl FirstCounts {
    pub fn was_added(&self, partition: &Partition) -> bool {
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
    pub current: Proposal,
    pub(super) routes: Routes,
    pub(super) packages: BTreeMap<String, u64>,
    pub(super) first_counts: FirstCounts,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// Passing over it could lead to other conclusions than its writer's.
    Newer(u32),
    Foreign,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    weir: u32,
    #[serde(flatten)]
    body: T,
}

impl Message {
    pub fn encode(&self) -> Vec<u8> {
        let weir = if matches!(self, Self::Routed(_) | Self::Restored(_)) { FORMAT } else { 1 };
        // Maps with string keys always have a form in JSON.
        serde_json::to_vec(&Versioned { weir, body: self }).unwrap_or_default()
    }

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
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.components.values().chain([&self.manifest])
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Run => formatter.write_str("run"),
            Self::Deploy => formatter.write_str("deploy"),
            Self::Rollback { to } => write!(formatter, "rollback to {to}"),
        }
    }
}

/// Makes the id of a proposal or an upload.
pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
