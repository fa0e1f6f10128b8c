//! Turns a commit's changes to one store into local writes and changelog records, and back.
//!
//! A changelog record has the store's key, the bare value and the row's timestamp. Whatever
//! else a value carries (a state version, an age, or a timestamp that a record cannot
//! carry) travels in one header.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use weir_pipeline::topology::StoreId;

use crate::column::Column;
use crate::headers;
use crate::pack::packed;
use crate::record::Record;
use crate::store::{StoreError, Write};
use crate::stored::Stored;
use crate::time::NO_TIME;

const PREFIX_HEADER: &[u8] = b"weir.stored";

/// The keys of one store that a commit has changed, each with its last value.
#[derive(Debug)]
pub struct StoreChanges {
    /// The store that has changed.
    pub store: StoreId,
    /// How far the changelog may be trimmed, if the store expires by time.
    pub trim: Option<Trim>,
    pub(crate) keys: Column,
    pub(crate) values: Column,
    pub(crate) headers: OnceLock<Column>,
    pub(crate) drop_before: Option<[u8; 8]>,
}

/// The two times that tell when the start of a changelog can be deleted. A changelog can lose all
/// up to some commit, once a later commit's `expired_before` exceeds that commit's `written_until`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trim {
    /// The latest time until which anything written so far matters, in epoch milliseconds.
    pub written_until: i64,
    /// The store has dropped every entry whose key starts with a time before this.
    pub expired_before: i64,
}

impl StoreChanges {
    /// Returns the store keys that have changed.
    pub fn keys(&self) -> &Column {
        &self.keys
    }

    /// Returns the writes that apply these changes to `space` of a local store.
    pub fn writes<'a>(&'a self, space: &'a str) -> Vec<Write<'a>> {
        let put = Write::Put { space, keys: &self.keys, values: &self.values };
        let drop =
            self.drop_before.as_ref().map(|end| Write::DeleteRange { space, start: &[], end });
        std::iter::once(put).chain(drop).collect()
    }

    /// Returns the changelog records, for a topic that takes any timestamp.
    pub fn changelog(&self) -> impl ExactSizeIterator<Item = Record<'_>> {
        self.changelog_within(0..=i64::MAX)
    }

    /// Returns the changelog records, for a topic that takes only `timestamps`. A record whose own
    /// lies outside gets none, for the producer to fill in.
    pub fn changelog_within(
        &self,
        timestamps: RangeInclusive<i64>,
    ) -> impl ExactSizeIterator<Item = Record<'_>> {
        let fits = move |time: &i64| *time > 0 && timestamps.contains(time);
        let headers = self.headers.get_or_init(|| {
            let mut column = Column::default();
            for value in self.values.iter() {
                column.push_with(|cell| append_prefix(cell, value, &fits));
            }
            column
        });
        (0..self.keys.len()).map(move |row| {
            let stored = self.values.get(row).and_then(|value| Stored::read(value).ok());
            Record {
                key: self.keys.get(row),
                value: stored.map(|stored| stored.bytes()),
                headers: headers.get(row).unwrap_or_default(),
                timestamp: stored.map(|stored| stored.timestamp).filter(&fits).unwrap_or(NO_TIME),
            }
        })
    }
}

fn append_prefix(cell: &mut Vec<u8>, value: Option<&[u8]>, fits: impl Fn(&i64) -> bool) {
    if let Some(Ok(stored)) = value.map(Stored::read)
        && !(stored.is_plain() && fits(&stored.timestamp))
    {
        headers::append(cell, PREFIX_HEADER, Some(&packed(|out| stored.write_prefix(out))));
    }
}

/// Adds a changelog record to the cells of a [`Write::Put`].
pub fn restore(
    record: Record<'_>,
    keys: &mut Column,
    values: &mut Column,
) -> Result<(), StoreError> {
    let key = record.key.ok_or_else(|| StoreError("a changelog record has no key".into()))?;
    let prefix = headers::iter(record.headers).find(|(name, _)| *name == PREFIX_HEADER);
    match (record.value, prefix) {
        (None, _) => values.push(None),
        (Some(value), None) => {
            values.push_with(|out| Stored::new(record.timestamp, value).write(out))
        }
        (Some(value), Some((_, prefix))) => {
            let stored = Stored::read(prefix.unwrap_or_default())?;
            values.push_with(|out| {
                Stored { value: stored.value.and(Some(value)), ..stored }.write(out)
            });
        }
    }
    keys.push(Some(key));
    Ok(())
}
