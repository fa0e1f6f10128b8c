//! What a function can learn about its record besides the value.

use std::ops::Deref;

use serde::Deserialize;

use crate::binding::Node;
use crate::call::{Call, Field};
use crate::codec::Cell;
use crate::{Result, headers};

/// The record that a function is called for. Take it as a parameter of type `&Context`.
///
/// Headers, windows and positions are fetched from weir on first use, once for a whole batch.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub(crate) call: &'a Call,
    /// [`NO_ROW`] where there is no record.
    pub(crate) row: usize,
    /// In an aggregation, the step of its plan.
    pub(crate) step: Option<usize>,
    pub(crate) node: &'a Node,
}

/// Beyond every column, so all of its cells are null.
pub(crate) const NO_ROW: usize = usize::MAX;

/// The record's key, as a parameter: `Key(customer): Key<&str>`.
///
/// A record without a key fails, unless `T` is an `Option`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key<T>(pub T);

impl<T> Deref for Key<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A window's bounds, in Unix milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The earliest timestamp in the window.
    pub start: i64,
    /// Exclusive for tumbling and hopping windows, inclusive for sliding windows and sessions.
    pub end: i64,
}

/// Where in Kafka a record came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub offset: i64,
}

impl<'a> Context<'a> {
    /// The record's key; ask for an `Option` if it may be null. Where an aggregator has no
    /// record, as in `merge` and `finish`, this is the group's key.
    pub fn key<T: Deserialize<'a>>(&self) -> Result<T> {
        if self.row == NO_ROW { self.group_key() } else { self.key_cell().decode() }
    }

    /// The key that an aggregator is aggregating under. It differs from [`key`](Self::key) when
    /// a table is regrouped, since rows keep their original keys.
    pub fn group_key<T: Deserialize<'a>>(&self) -> Result<T> {
        match self.step {
            Some(step) => {
                let key = self.call.field(Field::GroupKey).get(step);
                self.node.input(1).key.cell("group's key", key).decode()
            }
            None => self.key_cell().decode(),
        }
    }

    /// In Unix milliseconds; -1 where there is no record, as in `merge`, `finish` and `migrate`.
    pub fn timestamp(&self) -> i64 {
        self.call.timestamps.get(self.row).copied().unwrap_or(-1)
    }

    /// The value of the last header with this name.
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        self.raw_headers().filter(|header| header.0 == name.as_bytes()).last()?.1
    }

    /// The names and values of the headers, in order. One whose name is not UTF-8 is left out.
    pub fn headers(&self) -> impl Iterator<Item = (&'a str, Option<&'a [u8]>)> + use<'a> {
        self.raw_headers().filter_map(|(name, value)| Some((str::from_utf8(name).ok()?, value)))
    }

    /// The window being aggregated, or the one that an upstream aggregate gave the record.
    pub fn window(&self) -> Option<Window> {
        let (start, end, cell) = match self.step {
            Some(step) => (Field::GroupStart, Field::GroupEnd, step),
            None => (Field::WindowStart, Field::WindowEnd, self.row),
        };
        Some(Window { start: self.call.number(start, cell)?, end: self.call.number(end, cell)? })
    }

    /// `None` if no single record caused this call, as with a timer.
    pub fn position(&self) -> Option<Position<'a>> {
        Some(Position {
            topic: str::from_utf8(self.call.field(Field::Topic).get(self.row)?).ok()?,
            partition: self.call.number(Field::Partition, self.row)?.try_into().ok()?,
            offset: self.call.number(Field::Offset, self.row)?,
        })
    }

    /// The name of the pipeline's node that calls the function.
    pub fn node(&self) -> &'a str {
        &self.node.name
    }

    #[doc(hidden)]
    #[inline]
    pub fn value_cell(&self) -> Cell<'a> {
        self.node.input(0).value.cell("value", self.call.values.get(self.row))
    }

    #[doc(hidden)]
    #[inline]
    pub fn key_cell(&self) -> Cell<'a> {
        self.node.input(0).key.cell("key", self.call.keys.get(self.row))
    }

    pub(crate) fn raw_headers(
        &self,
    ) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + use<'a> {
        headers::parse(self.call.field(Field::Headers).get(self.row).unwrap_or_default())
    }
}
