//! Encodes new records into the WIT's `output`.

use serde::Serialize;

use crate::column::ColumnWriter;
use crate::record::HeaderEdits;
use crate::{Context, IntoRecord, Record, Result, headers, wit};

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

    /// Takes back what this input row and any later ones made.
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
