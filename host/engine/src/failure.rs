//! What can go wrong in a task.

use std::fmt;
use std::sync::Arc;

use weir_pipeline::topology::{Candidates, KeyGroupId, TopicId};

use crate::format::codec::Fetch;
use crate::pack::Malformed;
use crate::store::StoreError;

/// How many failures wait for the caller to log them.
pub(crate) const MAX_FAILURES: usize = 100;

/// Why a task stopped. Each variant says how to go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TaskError {
    /// A record failed under `on_error: fail`. All before it is done and can be committed,
    /// and nothing of it or after it is. Another step would try it again.
    #[error("{0}")]
    Halted(Box<Failure>),
    /// A key may not be where its state is. All before its record is done and can be committed.
    /// Step again once the task's [`Placement`](crate::placement::Placement) has changed. The doubt
    /// is `None` while the placement knows no candidates yet.
    #[error("a key may not be in the partition of its state")]
    Held(Option<Doubt>),
    /// A store failed. Drop the task, and open it again from its last commit.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// Neither `on_error` nor a restore can help: a plugin cannot be started, or an internal
    /// topic holds foreign records. The step was taken back.
    #[error("{0}")]
    Fatal(String),
}

/// One record's failure at one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The name of the node in the pipeline file.
    pub node: String,
    /// The function as `PLUGIN.FUNCTION`, if the failure is a guest's.
    pub function: Option<String>,
    /// What went wrong, in words for the user.
    pub message: String,
    /// The record that the row came from. It is absent for a row that the passing of time made.
    pub source: Option<SourcePosition>,
    /// Whether [`Task::skip`](crate::Task::skip) can pass it. That takes a record, and one whose loss
    /// leaves no stored value wrong.
    pub can_skip: bool,
    /// The rank of the input that was being processed, under a [`Driver`](crate::Driver).
    pub rank: Option<u64>,
}

/// Where a record lies in Kafka.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourcePosition {
    /// The topic's full name.
    pub topic: String,
    /// The partition within that topic.
    pub partition: u32,
    /// The record's offset in that partition.
    pub offset: i64,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node `{}`", self.node)?;
        if let Some(function) = &self.function {
            write!(f, " ({function})")?;
        }
        match &self.source {
            Some(SourcePosition { topic, partition, offset }) => {
                write!(f, " failed at topic `{topic}`, partition {partition}, offset {offset}")?;
            }
            None => write!(f, " failed on a timer or a row that had waited")?,
        }
        write!(f, ": {}", self.message)
    }
}

/// Ends a step early. The task takes back all that the step did.
pub(crate) enum Interrupt {
    /// Run it again with only this many inputs.
    Shorten(usize),
    /// Run its inputs one to a step, so that commits and polls fit between slow guest calls.
    Singly,
    /// Run it again once a sink has the schema that its first input needs.
    Await(Arc<dyn Fetch>),
    Error(TaskError),
}

impl From<StoreError> for Interrupt {
    fn from(error: StoreError) -> Self {
        Self::Error(error.into())
    }
}

impl From<Malformed> for Interrupt {
    fn from(error: Malformed) -> Self {
        StoreError::from(error).into()
    }
}

impl From<TaskError> for Interrupt {
    fn from(error: TaskError) -> Self {
        Self::Error(error)
    }
}

impl Interrupt {
    /// Converts to an error, for work outside a step, which cannot be run again in parts.
    pub fn into_error(self) -> TaskError {
        match self {
            Self::Error(error) => error,
            Self::Shorten(_) | Self::Singly | Self::Await(_) => {
                TaskError::Fatal("a guest call was interrupted".into())
            }
        }
    }
}

/// Why a task cannot take a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Doubt {
    /// The key group that the key belongs to.
    pub group: KeyGroupId,
    /// The topic that the key came in, and the candidates that put it where it is. It is `None` if
    /// weir is to place the key, and the candidates disagree.
    pub found: Option<(TopicId, Candidates)>,
}
