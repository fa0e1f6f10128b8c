//! A Kafka record, to send or as read.

use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    /// When sending, absent means now.
    pub timestamp: Option<i64>,
    /// When sending, absent means by the murmur2 hash of the key.
    pub partition: Option<i32>,
    /// Ignored when sending.
    pub offset: i64,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Record {
    pub fn new(key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        Self { value: Some(value.into()), ..Self::tombstone(key) }
    }

    pub fn tombstone(key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..Self::default() }
    }

    #[must_use]
    pub fn at(self, timestamp: i64) -> Self {
        Self { timestamp: Some(timestamp), ..self }
    }

    #[must_use]
    pub fn on_partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    #[must_use]
    pub fn header(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), Some(value.into())));
        self
    }

    #[track_caller]
    pub fn key_text(&self) -> &str {
        str::from_utf8(self.key.as_ref().expect("a key")).expect("a UTF-8 key")
    }

    /// The value, where a tombstone is `null`.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        let parse = |value| serde_json::from_slice(value).expect("a JSON value");
        self.value.as_deref().map_or(serde_json::Value::Null, parse)
    }

    #[track_caller]
    pub fn header_text(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().rfind(|(found, _)| found == name)?;
        Some(str::from_utf8(value.as_ref()?).expect("a UTF-8 header"))
    }
}

impl From<&BorrowedMessage<'_>> for Record {
    fn from(message: &BorrowedMessage<'_>) -> Self {
        let headers = message.headers().into_iter().flat_map(|headers| headers.iter());
        Self {
            key: message.key().map(Vec::from),
            value: message.payload().map(Vec::from),
            timestamp: message.timestamp().to_millis(),
            partition: Some(message.partition()),
            offset: message.offset(),
            headers: headers.map(|h| (h.key.to_owned(), h.value.map(Vec::from))).collect(),
        }
    }
}
