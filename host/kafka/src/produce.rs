//! Writing records, in transactions or singly.

use std::cell::Cell;

use weir_engine::record::Record;

use crate::error::KafkaError;
use crate::topic::{Offsets, Partition};

/// The settings of a [`Producer`].
#[derive(Clone, Debug)]
pub struct ProducerSpec {
    /// The id for its transactions. Without one there are none, and each step takes effect at once.
    pub transactional_id: Option<String>,
    /// The size of the largest batch. A record that is larger goes alone.
    pub max_message_bytes: usize,
}

/// A record on its way to a partition.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    /// The name of the topic that it goes to.
    pub topic: &'a str,
    /// The number of the partition that it goes to.
    pub partition: u32,
    /// Its key, value, headers and timestamp.
    pub record: Record<'a>,
    /// A cell that is raised to the offset after the record, if the broker tells it.
    pub receipt: Option<&'a Cell<i64>>,
}

/// What has become of a transaction's offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum OffsetsSent {
    /// The group has them, and the transaction can be committed.
    Accepted,
    /// A rebalance has overtaken them. The transaction is aborted, and the producer can begin again.
    Overtaken,
}

/// Writes records and offsets, in transactions if it has an id. After any error, nothing works
/// until [`Producer::connect`] has succeeded.
pub trait Producer: Send {
    /// Starts afresh if need be, which ends the last transaction of this id and fences its sender.
    fn connect(&mut self) -> Result<(), KafkaError>;
    /// Whether it can begin a transaction. It cannot after an error, nor after a commit that may
    /// have left a request of its own in the network.
    fn is_connected(&self) -> bool;
    /// Begins a transaction.
    fn begin(&mut self) -> Result<(), KafkaError>;
    /// Sends records, and returns when the brokers have every one.
    fn send(&mut self, records: &mut dyn Iterator<Item = Outgoing<'_>>) -> Result<(), KafkaError>;
    /// Adds the group's offsets to the transaction. It fails unless the group still counts `member`
    /// among its own.
    fn send_offsets(&mut self, offsets: &Offsets, member: &str) -> Result<OffsetsSent, KafkaError>;
    /// Commits the transaction. An error leaves the outcome unknown.
    fn commit(&mut self) -> Result<(), KafkaError>;
}

/// Writes single records, outside any transaction. It can be used again after an error.
pub trait Appender: Send {
    /// Writes a record, and returns its offset once the brokers have it. No `value` makes a
    /// tombstone. After an error the record may be there, or may still land, even behind later
    /// ones.
    fn append(
        &mut self,
        partition: &Partition,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<i64, KafkaError>;
}
