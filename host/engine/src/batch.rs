//! The column batches in which rows travel between operators.

use std::ops::Range;
use std::sync::Arc;

use crate::column::Column;
use crate::lineage::{Lineage, Place};

/// The time span of a windowed row. Windows sort by end and then start, which is the order in which
/// they close.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Window {
    /// The end in epoch milliseconds. A tumbling or hopping window excludes it, and others include
    /// it.
    pub end: i64,
    /// The first instant in the window, in epoch milliseconds.
    pub start: i64,
}

/// A run of rows, stored as one column for each field. Columns are shared, so an operator pays only
/// for those that it changes.
#[derive(Clone, Default)]
pub(crate) struct Batch {
    pub keys: Arc<Column>,
    pub values: Arc<Column>,
    /// Each row's headers. The column is absent when no row has any.
    pub headers: Option<Arc<Column>>,
    pub timestamps: Vec<i64>,
    /// Each row's window. The list is empty when no row has one.
    pub windows: Vec<Option<Window>>,
    /// Each row's place, in ascending order. An operator returns the places of the rows' causes.
    pub places: Vec<Place>,
    /// Whether a newer version of each row exists. Only a versioned table fills this in, and only
    /// its direct readers see it.
    pub outdated: Vec<bool>,
}

/// One row, borrowed from a batch or a store.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [u8],
    pub timestamp: i64,
    pub window: Option<Window>,
    pub place: Place,
}

impl<'a> Row<'a> {
    /// Makes a row that the passing of time caused, and so has no source record.
    pub fn timed(
        key: Option<&'a [u8]>,
        value: Option<&'a [u8]>,
        timestamp: i64,
        place: Place,
    ) -> Self {
        Self { key, value, headers: &[], timestamp, window: None, place: place.without_source() }
    }

    pub fn bytes(&self) -> usize {
        self.key.map_or(0, <[u8]>::len) + self.value.map_or(0, <[u8]>::len) + self.headers.len()
    }
}

impl Batch {
    pub fn len(&self) -> usize {
        self.timestamps.len()
    }

    pub fn is_empty(&self) -> bool {
        self.timestamps.is_empty()
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> Row<'_> {
        Row {
            key: self.keys.get(row),
            value: self.values.get(row),
            headers: self.headers.as_ref().and_then(|headers| headers.get(row)).unwrap_or_default(),
            timestamp: self.timestamps[row],
            window: self.windows.get(row).copied().flatten(),
            place: self.places[row],
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.len()).map(|row| self.row(row))
    }

    pub fn is_outdated(&self, row: usize) -> bool {
        self.outdated.get(row) == Some(&true)
    }

    pub fn gather(&self, rows: &[u32]) -> Self {
        fn pick<T: Copy>(items: &[T], rows: &[u32]) -> Vec<T> {
            rows.iter().filter_map(|&row| items.get(row as usize).copied()).collect()
        }
        Self {
            keys: Arc::new(self.keys.gather(rows)),
            values: Arc::new(self.values.gather(rows)),
            headers: self.headers.as_ref().map(|headers| Arc::new(headers.gather(rows))),
            timestamps: pick(&self.timestamps, rows),
            windows: pick(&self.windows, rows),
            places: pick(&self.places, rows),
            outdated: Vec::new(),
        }
    }

    /// The rows that `keep` accepts, without a copy if that is all of them.
    pub fn retain(self, mut keep: impl FnMut(usize) -> bool) -> Self {
        let rows: Vec<u32> = (0..self.len() as u32).filter(|&row| keep(row as usize)).collect();
        if rows.len() == self.len() { self } else { self.gather(&rows) }
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        if rows.len() == self.len() {
            return self.clone();
        }
        let cells = |column: &Arc<Column>| Arc::new(column.slice(rows.clone()));
        Self {
            keys: cells(&self.keys),
            values: cells(&self.values),
            headers: self.headers.as_ref().map(cells),
            timestamps: self.timestamps[rows.clone()].to_vec(),
            windows: self.windows.get(rows.clone()).unwrap_or_default().to_vec(),
            places: self.places[rows].to_vec(),
            outdated: Vec::new(),
        }
    }

    pub fn with_values(self, values: Column) -> Self {
        Self { values: Arc::new(values), ..self }
    }

    pub fn with_keys(self, keys: Column) -> Self {
        Self { keys: Arc::new(keys), ..self }
    }

    /// Merges `inputs` in depth-first order. Also returns which input each row came from.
    pub fn merge(mut inputs: Vec<Self>, lineage: &Lineage) -> (Self, Vec<usize>) {
        let mut filled = (0..inputs.len()).filter(|&input| !inputs[input].is_empty());
        match (filled.next(), filled.next()) {
            (None, _) => Default::default(),
            (Some(only), None) => {
                let batch = inputs.swap_remove(only);
                let origins = vec![only; batch.len()];
                (batch, origins)
            }
            _ => {
                let order = merged_order(inputs.iter().map(|input| &input.places[..]), lineage);
                let mut merged: Self =
                    order.iter().map(|&(input, row)| inputs[input].row(row)).collect();
                if inputs.iter().any(|input| !input.outdated.is_empty()) {
                    merged.outdated =
                        order.iter().map(|&(input, row)| inputs[input].is_outdated(row)).collect();
                }
                (merged, order.into_iter().map(|(input, _)| input).collect())
            }
        }
    }
}

/// The (list, position) of every place in `lists`, in depth-first order.
pub(crate) fn merged_order<'a>(
    lists: impl Iterator<Item = &'a [Place]>,
    lineage: &Lineage,
) -> Vec<(usize, usize)> {
    let lists: Vec<_> = lists.collect();
    let mut order: Vec<_> = (0..lists.len())
        .flat_map(|list| (0..lists[list].len()).map(move |position| (list, position)))
        .collect();
    if lists.len() > 1 {
        order.sort_by(|a, b| lineage.compare(lists[a.0][a.1], lists[b.0][b.1]));
    }
    order
}

#[derive(Default)]
pub(crate) struct BatchBuilder {
    keys: Column,
    values: Column,
    headers: Option<Column>,
    timestamps: Vec<i64>,
    windows: Vec<Option<Window>>,
    places: Vec<Place>,
}

impl BatchBuilder {
    pub fn len(&self) -> usize {
        self.timestamps.len()
    }

    pub fn bytes(&self) -> usize {
        self.keys.bytes() + self.values.bytes()
    }

    #[inline]
    pub fn push(&mut self, row: Row<'_>) {
        let earlier = self.len();
        if !row.headers.is_empty() || self.headers.is_some() {
            self.headers.get_or_insert_with(|| Column::nulls(earlier)).push(Some(row.headers));
        }
        if row.window.is_some() || !self.windows.is_empty() {
            self.windows.resize(earlier, None);
            self.windows.push(row.window);
        }
        self.keys.push(row.key);
        self.values.push(row.value);
        self.timestamps.push(row.timestamp);
        self.places.push(row.place);
    }

    pub fn truncate(&mut self, rows: usize) {
        self.keys.truncate(rows);
        self.values.truncate(rows);
        self.headers.iter_mut().for_each(|headers| headers.truncate(rows));
        self.timestamps.truncate(rows);
        self.windows.truncate(rows);
        self.places.truncate(rows);
    }

    pub fn finish(self) -> Batch {
        Batch {
            keys: Arc::new(self.keys),
            values: Arc::new(self.values),
            headers: self.headers.map(Arc::new),
            timestamps: self.timestamps,
            windows: self.windows,
            places: self.places,
            outdated: Vec::new(),
        }
    }
}

impl<'a> FromIterator<Row<'a>> for Batch {
    fn from_iter<I: IntoIterator<Item = Row<'a>>>(rows: I) -> Self {
        let mut builder = BatchBuilder::default();
        rows.into_iter().for_each(|row| builder.push(row));
        builder.finish()
    }
}
