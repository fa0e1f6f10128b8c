//! Reading committed records.

use std::task::Waker;

use weir_engine::record::Input;

use crate::error::KafkaError;
use crate::topic::Partition;

/// Reads committed records, from at most one place in each partition at a time.
pub trait Fetcher: Send + Sync {
    /// Starts to read `partition` at `offset`. `waker` is woken when the feed has news.
    fn open(
        &self,
        partition: &Partition,
        offset: i64,
        waker: Waker,
    ) -> Result<Box<dyn Feed>, KafkaError>;
    /// Does the client's chores. Call it now and then.
    fn serve(&self);
}

/// The committed records of one partition, in order.
pub trait Feed: Send {
    /// Returns the next records, without waiting. Errors that the client can outlast are not
    /// returned.
    fn read(&mut self) -> Result<Option<Input>, KafkaError>;
    /// Returns the offset after all that has been read, markers and aborted records included.
    fn position(&self) -> i64;
    /// Whether all was read that the broker had when it last answered.
    fn is_caught_up(&self) -> bool;
    /// Returns the offset from which a new leader has dropped what was read, if that caused the
    /// last [`KafkaError::OutOfRange`]. Other records may stand there by now.
    fn truncated_at(&self) -> Option<i64> {
        None
    }
}
