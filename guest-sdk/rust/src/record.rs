//! New records, as `map`, `flat_map` and processors make them.

use serde::Serialize;

use crate::column::ColumnWriter;
use crate::{Context, Result, headers, wit};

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
    headers: HeaderEdits,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct HeaderEdits {
    clear: bool,
    removed: Vec<String>,
    added: Vec<u8>,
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

/// A [`Record`], or a `(key, value)` pair.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a record",
    note = "use `weir::Record::new(value)` or a `(key, value)` pair"
)]
pub trait IntoRecord {
    /// The record's key.
    type Key: Serialize;
    /// The record's value.
    type Value: Serialize;

    /// Makes the record.
    fn into_record(self) -> Record<Self::Value, Self::Key>;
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

/// Builds the WIT's `output`.
#[derive(Default)]
pub struct Output {
    parents: Vec<u32>,
    ports: Vec<u32>,
    keys: ColumnWriter,
    values: ColumnWriter,
    timestamps: Vec<i64>,
    headers: ColumnWriter,
}

impl Output {
    pub fn extend(
        &mut self,
        parent: &Context,
        records: impl IntoIterator<Item: IntoRecord>,
    ) -> Result {
        records.into_iter().try_for_each(|record| self.push(parent, 0, record))
    }

    /// Adds the whole record or none of it.
    pub fn push(&mut self, parent: &Context, port: u32, record: impl IntoRecord) -> Result {
        let rows = self.parents.len();
        self.write(parent, port, record.into_record()).inspect_err(|_| self.truncate(rows))
    }

    fn write(
        &mut self,
        parent: &Context,
        port: u32,
        record: Record<impl Serialize, impl Serialize>,
    ) -> Result {
        if let Some(timestamp @ ..0) = record.timestamp {
            return Err(format!("the timestamp {timestamp} is negative").into());
        }
        let encodings = parent.node.output;
        match &record.key {
            Some(key) => self.keys.push_with(|out| encodings.key.encode(key, out))?,
            None => self.keys.keep_parent(),
        }
        match &record.value {
            Some(value) => self.values.push_with(|out| encodings.value.encode(value, out))?,
            None => self.values.keep_parent(),
        }
        self.write_headers(parent, &record.headers)?;
        self.timestamps.push(record.timestamp.unwrap_or(-1));
        self.ports.push(port);
        self.parents.push(parent.row as u32);
        Ok(())
    }

    fn write_headers(&mut self, parent: &Context, edits: &HeaderEdits) -> Result {
        if *edits == HeaderEdits::default() {
            self.headers.keep_parent();
            return Ok(());
        }
        self.headers.push_with(|cell| {
            let inherited = (!edits.clear).then(|| parent.raw_headers());
            for (name, value) in inherited.into_iter().flatten() {
                if !edits.removed.iter().any(|removed| removed.as_bytes() == name) {
                    headers::append_part(cell, Some(name));
                    headers::append_part(cell, value);
                }
            }
            cell.extend_from_slice(&edits.added);
            Ok(true)
        })
    }

    /// Takes back what the latest input row made.
    pub(crate) fn discard(&mut self, parent: usize) {
        self.truncate(self.parents.partition_point(|&row| (row as usize) < parent));
    }

    fn truncate(&mut self, rows: usize) {
        self.parents.truncate(rows);
        self.ports.truncate(rows);
        self.timestamps.truncate(rows);
        for column in [&mut self.keys, &mut self.values, &mut self.headers] {
            column.truncate(rows);
        }
    }

    pub(crate) fn finish(self) -> wit::Output {
        let changed =
            |column: ColumnWriter| (!column.keeps_every_parent()).then(|| column.finish());
        let or_empty = |column| changed(column).unwrap_or_else(|| ColumnWriter::default().finish());
        let (keys, values) = (or_empty(self.keys), or_empty(self.values));
        let headers =
            changed(self.headers).map(|cells| wit::Field { name: "headers".into(), cells });
        wit::Output {
            parents: self.parents,
            ports: self.ports,
            rows: wit::Batch { keys, values, timestamps: self.timestamps },
            fields: headers.into_iter().collect(),
        }
    }
}
