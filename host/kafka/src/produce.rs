//! Writing records, in transactions or singly.

use std::cell::Cell;

use weir_engine::record::Record;

use crate::error::KafkaError;
use crate::topic::{Offsets, Partition};

#[derive(Clone, Debug)]
pub struct ProducerSpec {
    /// Without it there are no transactions, and each step takes effect at once.
    pub transactional_id: Option<String>,
    /// Of a batch. A record that is larger goes alone.
    pub max_message_bytes: usize,
}

pub struct Outgoing<'a> {
    pub topic: &'a str,
    pub partition: u32,
    pub record: Record<'a>,
    /// Is raised to the offset after the record, if the broker tells it.
    pub receipt: Option<&'a Cell<i64>>,
}

/// After any fault, nothing works until [`Producer::connect`] has succeeded.
pub trait Producer: Send {
    /// Starts afresh if need be, which ends the last transaction of this id and fences its sender.
    fn connect(&mut self) -> Result<(), KafkaError>;
    /// False also after a commit that may have left a request of its own in the network.
    fn is_connected(&self) -> bool;
    fn begin(&mut self) -> Result<(), KafkaError>;
    /// Returns when the brokers have every record.
    fn send(&mut self, records: &mut dyn Iterator<Item = Outgoing<'_>>) -> Result<(), KafkaError>;
    /// Fails unless the group still counts `member` among its own.
    fn send_offsets(&mut self, offsets: &Offsets, member: &str) -> Result<(), KafkaError>;
    /// A fault leaves the outcome unknown.
    fn commit(&mut self) -> Result<(), KafkaError>;
}

/// Writes single records, outside any transaction. It can be used again after a fault.
pub trait Appender: Send {
    /// Returns the record's offset once the brokers have it. No `value` makes a tombstone.
    /// After a fault the record may be there, or may still land, even behind later ones.
    fn append(
        &mut self,
        partition: &Partition,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<i64, KafkaError>;
}
