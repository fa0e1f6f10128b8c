//! How a request to Kafka fails.

/// A failure, named by the way out of it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum KafkaError {
    /// Try again.
    #[error("{0}")]
    Retriable(String),
    /// The partition does not hold the offset that was asked for.
    #[error("the offset is out of range")]
    OutOfRange,
    /// The brokers refuse what was sent, or hold what cannot be read. Other work can go on.
    #[error("{0}")]
    Rejected(String),
    /// Only a person can fix it.
    #[error("{0}")]
    Fatal(String),
}
