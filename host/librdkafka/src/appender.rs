//! Writes single records, outside any transaction.

use std::cell::Cell;

use weir_engine::record::Record;
use weir_kafka::{Appender, KafkaError, Outgoing, Partition};

use crate::connection::Connection;
use crate::properties::Properties;

/// The [`Appender`] on librdkafka. It connects at its first record.
pub struct KafkaAppender {
    /// The connection is dropped after any error, so that it cannot go on to deliver a record that
    /// was reported as lost.
    connection: Option<Connection>,
    properties: Properties,
}

impl KafkaAppender {
    pub fn new(properties: &Properties) -> Self {
        Self { connection: None, properties: properties.appender() }
    }
}

impl Appender for KafkaAppender {
    fn append(
        &mut self,
        partition: &Partition,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<i64, KafkaError> {
        let end = Cell::new(0);
        let outgoing = Outgoing {
            topic: &partition.topic,
            partition: partition.number,
            record: Record { key: Some(key), value, headers: &[], timestamp: -1 },
            receipt: Some(&end),
        };
        let connection =
            self.connection.take().map_or_else(|| Connection::new(&self.properties), Ok)?;
        self.connection = Some(connection.deliver(&mut [outgoing].into_iter())?);
        if end.get() > 0 {
            return Ok(end.get() - 1);
        }
        Err(KafkaError::Retriable(format!("the broker gave no offset for a record in {partition}")))
    }
}
