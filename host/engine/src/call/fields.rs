//! Answers a guest's `fetch`.

use weir_pipeline::topology::Topology;

use crate::batch::{Batch, Window};
use crate::column::Column;
use crate::guest::Host;
use crate::lineage::Place;
use crate::record::RecordId;
use crate::{headers, provenance};

/// Finds the input record that the row at a place came from.
pub(crate) type Origins<'a> = &'a dyn Fn(Place) -> Option<RecordId>;

/// Serves the fields of a call's rows that a guest fetches on demand.
pub(crate) struct Fields<'a> {
    pub rows: &'a Batch,
    /// The rows' keys, in the guest's encoding.
    pub keys: &'a Column,
    pub origins: Origins<'a>,
    pub topology: &'a Topology,
}

impl Host for Fields<'_> {
    /// Input 1 is the same rows, which suits a fold that has one step for each.
    fn fetch(&mut self, input: u32, name: &str) -> Option<Column> {
        let rows = self.rows;
        let origins = rows.places.iter().map(|&place| (self.origins)(place));
        match name {
            _ if input > 1 => None,
            "key" => Some(self.keys.clone()),
            "topic" => Some(
                origins
                    .map(|origin| Some(self.topology.topics[origin?.topic].name.as_bytes()))
                    .collect(),
            ),
            "partition" => Some(numbers(origins.map(|origin| Some(origin?.partition.into())))),
            "offset" => Some(numbers(origins.map(|origin| Some(origin?.offset)))),
            "headers" => Some(public_headers(rows)),
            _ => window_field(name, rows.rows().map(|row| row.window)),
        }
    }
}

fn public_headers(rows: &Batch) -> Column {
    let mut column = Column::default();
    for row in rows.rows() {
        column.push_with(|out| headers::copy(row.headers, |it| !provenance::is_private(it), out));
    }
    column
}

pub(crate) fn window_field(
    name: &str,
    windows: impl Iterator<Item = Option<Window>>,
) -> Option<Column> {
    match name {
        "window-start" => Some(numbers(windows.map(|window| Some(window?.start)))),
        "window-end" => Some(numbers(windows.map(|window| Some(window?.end)))),
        _ => None,
    }
}

fn numbers(numbers: impl Iterator<Item = Option<i64>>) -> Column {
    let mut column = Column::default();
    for number in numbers {
        column.push(number.map(i64::to_le_bytes).as_ref().map(|bytes| &bytes[..]));
    }
    column
}
