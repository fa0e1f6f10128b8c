//! How the runtime's work fails.

use weir_common::Error;
use weir_engine::placement::Doubt;
use weir_engine::store::StoreError;
use weir_engine::{Failure, TaskError};
use weir_kafka::KafkaError;

/// Why some work ended early, named by what must happen next.
#[derive(Debug, thiserror::Error)]
pub enum RuntimeError {
    /// Nothing: the work was cancelled.
    #[error("called off")]
    Cancelled,
    /// The work begins again: its task opens afresh, or the instance joins again.
    #[error("{0}")]
    Retry(String),
    /// The task's local state is discarded, and restored.
    #[error(transparent)]
    DiscardState(#[from] StoreError),
    /// The task stops before a record that failed under `on_error: fail`, until another
    /// deployment or a skip.
    #[error("{0}")]
    HaltTask(Box<Failure>),
    /// The task waits before a key, until it is known where that key's state lies.
    #[error("a key may not be in the partition of its state")]
    HoldTask(Option<Doubt>),
    /// The task closes, and tries again now and then until a person has acted. Others go on.
    #[error("{0}")]
    BlockTask(String),
    /// The deployment log is read on, since a task has committed under this later deployment.
    #[error(
        "a task has run deployment {0}, of which the deployment log knows nothing; was its topic deleted?"
    )]
    CatchUp(u64),
    /// The instance starts again under another id, since an earlier process has its own.
    #[error("another instance has this one's id")]
    TakeNewId,
    /// A person changes the pipeline or the cluster, which do not fit each other.
    #[error("{0}")]
    FixPipeline(String),
    /// The instance or the command stops.
    #[error("{0}")]
    Fatal(String),
}

impl RuntimeError {
    /// Says why local state can no longer be brought up to date.
    pub(crate) fn stale(reason: impl Into<String>) -> Self {
        Self::DiscardState(StoreError(reason.into()))
    }
}

impl From<KafkaError> for RuntimeError {
    fn from(error: KafkaError) -> Self {
        match error {
            KafkaError::Retriable(_) | KafkaError::OutOfRange => Self::Retry(error.to_string()),
            KafkaError::Rejected(reason) => Self::BlockTask(reason),
            KafkaError::Fatal(reason) => Self::Fatal(reason),
        }
    }
}

impl From<TaskError> for RuntimeError {
    fn from(error: TaskError) -> Self {
        match error {
            TaskError::Store(error) => Self::DiscardState(error),
            TaskError::Halted(failure) => Self::HaltTask(failure),
            TaskError::Held(doubt) => Self::HoldTask(doubt),
            TaskError::Fatal(reason) => Self::BlockTask(reason),
        }
    }
}

impl From<RuntimeError> for Error {
    fn from(error: RuntimeError) -> Self {
        match error {
            RuntimeError::FixPipeline(reason) => Self::invalid(reason),
            error => Self::Failed(anyhow::anyhow!("{error}")),
        }
    }
}
