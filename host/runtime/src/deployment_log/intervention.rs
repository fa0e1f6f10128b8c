//! What a person can order besides a deployment: `weir pause`, `weir resume` and `weir skip`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Who gave a command, and why. Both are the giver's own word.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attribution {
    /// The person or job that ran the command. What an instance deploys has none.
    #[serde(default)]
    pub author: Option<String>,
    /// The text of `--message`.
    #[serde(default)]
    pub message: Option<String>,
}

/// One order, as the log records it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intervention {
    pub(crate) id: String,
    /// When it was given, in epoch milliseconds.
    pub(crate) at: i64,
    #[serde(flatten)]
    pub(crate) attribution: Attribution,
    #[serde(flatten)]
    pub(crate) action: Action,
}

/// What an intervention orders.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Action {
    /// Tasks commit what they have done, and take no more steps.
    Pause,
    /// Tasks go on after a pause.
    Resume,
    /// These records halt no task from now on.
    Skip {
        /// The records at which tasks had halted.
        records: Vec<FailedRecord>,
    },
}

/// A source's record that has halted a task.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FailedRecord {
    /// The node at which it failed.
    pub node: String,
    /// A digest of the topic's name, which may hold a secret, and of its id. So a topic that is made
    /// again has none of the old one's skips.
    pub(crate) topic: String,
    /// The partition within that topic.
    pub partition: u32,
    /// The record's offset in that partition.
    pub offset: i64,
}

/// What all interventions so far amount to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Controls {
    /// How many interventions there have been.
    pub(crate) revision: u64,
    /// Whether tasks are to stand still.
    pub is_paused: bool,
    /// Every record that was ever skipped, since a global table reads its topic again at each load.
    pub(crate) skips: Arc<[FailedRecord]>,
}

impl Controls {
    pub(super) fn apply(&mut self, action: &Action) {
        self.revision += 1;
        match action {
            Action::Pause => self.is_paused = true,
            Action::Resume => self.is_paused = false,
            Action::Skip { records } => {
                let new = records.iter().filter(|record| !self.skips.contains(record));
                self.skips = self.skips.iter().chain(new).cloned().collect();
            }
        }
    }
}

impl std::fmt::Display for FailedRecord {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { node, partition, offset, .. } = self;
        write!(formatter, "partition {partition}, offset {offset}, which failed at `{node}`")
    }
}
