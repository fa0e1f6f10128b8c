//! The shapes of guests' results: how to check each, and how to build one from single rows.

use crate::column::Column;
use crate::guest::Emitted;
use crate::headers;

/// The result of a guest call over a batch of rows.
pub(crate) trait Reply: Default {
    /// Checks that the result fits a call with that many rows. The error says what the guest
    /// returned instead.
    fn check(&self, rows: usize) -> Result<(), &'static str>;
    /// Adds the checked result of calling with `row` alone, or notes that it failed.
    fn append(&mut self, alone: Option<Self>, row: u32);
}

fn require(condition: bool, otherwise: &'static str) -> Result<(), &'static str> {
    condition.then_some(()).ok_or(otherwise)
}

/// A filter's selection.
impl Reply for Vec<u32> {
    fn check(&self, rows: usize) -> Result<(), &'static str> {
        let in_range = self.last().is_none_or(|&last| (last as usize) < rows);
        require(
            in_range && self.is_sorted_by(|a, b| a < b),
            "a selection that is out of order or out of range",
        )
    }

    fn append(&mut self, alone: Option<Self>, row: u32) {
        self.extend(alone.iter().flatten().map(|_| row));
    }
}

impl Reply for Vec<i64> {
    fn check(&self, rows: usize) -> Result<(), &'static str> {
        require(self.len() == rows, "more or fewer numbers than it had rows")
    }

    fn append(&mut self, alone: Option<Self>, _: u32) {
        self.push(alone.map_or(-1, |numbers| numbers[0]));
    }
}

impl Reply for Column {
    fn check(&self, rows: usize) -> Result<(), &'static str> {
        require(self.len() == rows, "more or fewer cells than it had rows")
    }

    fn append(&mut self, alone: Option<Self>, _: u32) {
        match alone {
            Some(cell) => self.append_cells(&cell),
            None => self.push(None),
        }
    }
}

/// A flat map's rows. One that was retried singly has a part for each input row.
impl Reply for Vec<Emitted> {
    fn check(&self, rows: usize) -> Result<(), &'static str> {
        self.iter().try_for_each(|part| check_emitted(part, rows, 0))
    }

    fn append(&mut self, alone: Option<Self>, row: u32) {
        for mut part in alone.into_iter().flatten() {
            part.parents.fill(row);
            self.push(part);
        }
    }
}

pub(crate) fn check_emitted(
    emitted: &Emitted,
    parents: usize,
    ports: u32,
) -> Result<(), &'static str> {
    let in_range = emitted.parents.last().is_none_or(|&last| (last as usize) < parents);
    require(
        in_range && emitted.parents.is_sorted(),
        "parents that are out of order or out of range",
    )?;
    let lengths =
        [emitted.ports.len(), emitted.keys.len(), emitted.values.len(), emitted.timestamps.len()];
    let mut lengths =
        lengths.into_iter().chain(emitted.fields.iter().map(|(_, cells)| cells.len()));
    require(
        lengths.all(|length| length == 0 || length == emitted.parents.len()),
        "columns of unequal lengths",
    )?;
    require(emitted.ports.iter().all(|&port| port <= ports), "a port that the node does not have")?;
    emitted.fields.iter().try_for_each(|(name, cells)| {
        require(name == "headers", "a field that this weir does not know")?;
        require(cells.iter().flatten().all(headers::is_well_formed), "malformed headers")
    })
}
