//! One call from weir: its rows, and the fields that are fetched on first use.

use std::cell::OnceCell;
use std::rc::Rc;

use crate::binding::Node;
use crate::column::Column;
use crate::host::Host;
use crate::{Context, wit};

pub(crate) struct Call {
    pub host: Rc<dyn Host>,
    pub keys: Column,
    pub values: Column,
    pub timestamps: Vec<i64>,
    fields: [OnceCell<Column>; FIELDS.len()],
}

/// Indexes [`FIELDS`].
#[derive(Clone, Copy)]
pub(crate) enum Field {
    Topic,
    Partition,
    Offset,
    Headers,
    WindowStart,
    WindowEnd,
    GroupKey,
    GroupStart,
    GroupEnd,
}

/// The arguments of `host.fetch`.
const FIELDS: [(u32, &str); 9] = [
    (0, "topic"),
    (0, "partition"),
    (0, "offset"),
    (0, "headers"),
    (0, "window-start"),
    (0, "window-end"),
    (1, "key"),
    (1, "window-start"),
    (1, "window-end"),
];

impl Call {
    pub fn new(host: Rc<dyn Host>, rows: wit::Batch) -> Self {
        let (keys, values) = (rows.keys.into(), rows.values.into());
        Self { host, keys, values, timestamps: rows.timestamps, fields: Default::default() }
    }

    pub fn rows(&self) -> usize {
        self.keys.len().max(self.values.len())
    }

    pub fn context<'a>(&'a self, node: &'a Node, row: usize) -> Context<'a> {
        Context { call: self, row, step: None, node }
    }

    pub fn field(&self, field: Field) -> &Column {
        let (input, name) = FIELDS[field as usize];
        let fetch = || self.host.fetch(input, name).map(Column::from).unwrap_or_default();
        self.fields[field as usize].get_or_init(fetch)
    }

    pub fn number(&self, field: Field, cell: usize) -> Option<i64> {
        Some(i64::from_le_bytes(self.field(field).get(cell)?.try_into().ok()?))
    }
}
