//! New records, as `map`, `flat_map` and processors make them.

use serde::Serialize;

use crate::headers;

/// A record to pass on. Whatever it does not set stays as the input record has it.
///
/// ```
/// let record = weir::Record::new(120).key("alice").header("currency", "EUR");
/// assert_eq!(record.value, Some(120));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Record<V = (), K = ()> {
    /// `None` keeps the input's key.
    pub key: Option<K>,
    /// `None` keeps the input's value. For a tombstone, use a `V` that is itself an `Option`.
    pub value: Option<V>,
    /// `None` keeps the input's timestamp.
    pub timestamp: Option<i64>,
    pub(crate) headers: HeaderEdits,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct HeaderEdits {
    pub clear: bool,
    pub removed: Vec<String>,
    pub added: Vec<u8>,
}

impl Record {
    /// The input record, without the cost of writing it again.
    pub fn unchanged() -> Self {
        Self { key: None, value: None, timestamp: None, headers: HeaderEdits::default() }
    }

    /// The input's key with a null value.
    pub fn tombstone() -> Self {
        Self::new(())
    }
}

impl<V> Record<V> {
    /// The input record with another value. A null, such as `None`, makes it a tombstone.
    pub fn new(value: V) -> Self {
        Self { key: None, value: Some(value), timestamp: None, headers: HeaderEdits::default() }
    }
}

impl<V, K> Record<V, K> {
    /// Replaces the key.
    pub fn key<NewKey>(self, key: NewKey) -> Record<V, NewKey> {
        Record {
            key: Some(key),
            value: self.value,
            timestamp: self.timestamp,
            headers: self.headers,
        }
    }

    /// Replaces the timestamp, in Unix milliseconds.
    pub fn timestamp(self, timestamp: i64) -> Self {
        Self { timestamp: Some(timestamp), ..self }
    }

    /// Adds a header after the input's.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        headers::append(&mut self.headers.added, name, Some(value.as_ref()));
        self
    }

    /// Leaves out the input's headers of this name.
    pub fn without_header(mut self, name: &str) -> Self {
        self.headers.removed.push(name.into());
        self
    }

    /// Leaves out all of the input's headers.
    pub fn without_headers(mut self) -> Self {
        self.headers.clear = true;
        self
    }
}

/// A [`Record`], or a `(key, value)` pair. No other type can implement it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a record",
    note = "use `weir::Record::new(value)` or a `(key, value)` pair"
)]
pub trait IntoRecord: sealed::Sealed {
    /// The record's key.
    type Key: Serialize;
    /// The record's value.
    type Value: Serialize;

    /// Makes the record.
    fn into_record(self) -> Record<Self::Value, Self::Key>;
}

mod sealed {
    pub trait Sealed {}

    impl<V, K> Sealed for super::Record<V, K> {}
    impl<K, V> Sealed for (K, V) {}
}

impl<V: Serialize, K: Serialize> IntoRecord for Record<V, K> {
    type Key = K;
    type Value = V;

    fn into_record(self) -> Self {
        self
    }
}

impl<K: Serialize, V: Serialize> IntoRecord for (K, V) {
    type Key = K;
    type Value = V;

    fn into_record(self) -> Record<V, K> {
        Record::new(self.1).key(self.0)
    }
}
