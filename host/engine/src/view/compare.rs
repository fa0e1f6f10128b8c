//! Pairs the rows of a store with those that the same store has in another run.

use super::{Entries, StoreView};
use crate::column::Column;
use crate::failure::TaskError;
use crate::guest::Guest;
use crate::json;

/// One run's store.
pub struct Side<'a> {
    /// Each task's part, in the order of the tasks. A run that lacks the store has none.
    pub views: Vec<StoreView<'a>>,
    /// The run's functions.
    pub guest: &'a mut dyn Guest,
}

/// A row that one side has.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    /// The task that has it.
    pub task: usize,
    /// What readers see.
    pub result: &'a [u8],
    /// What the store holds.
    pub stored: &'a [u8],
}

/// What both sides have under one store key. At least one has a row.
pub struct RowPair<'a> {
    /// The key as both stores have it.
    pub store_key: &'a [u8],
    /// The old side's row.
    pub old: Option<Found<'a>>,
    /// The new side's row.
    pub new: Option<Found<'a>>,
}

impl RowPair<'_> {
    /// Whether readers see the same on both sides.
    pub fn is_same(&self) -> bool {
        self.old.zip(self.new).is_some_and(|(old, new)| json::is_same(old.result, new.result))
    }
}

/// Two stores whose keys have the same layout.
pub struct Comparison<'a> {
    /// The store as it is.
    pub old: Side<'a>,
    /// The store as it would be.
    pub new: Side<'a>,
    /// Whether each key has the same task on both sides.
    pub is_placed_alike: bool,
}

/// A callback that takes each pair of rows.
type OnPair<'v> = dyn FnMut(RowPair<'_>) + 'v;

/// What some tasks have under a list of keys: for each task its number, stored values and results.
struct Lookup(Vec<(usize, Column, Column)>);

impl Lookup {
    fn row(&self, row: usize) -> Option<Found<'_>> {
        self.0.iter().find_map(|(task, stored, results)| {
            Some(Found { task: *task, result: results.get(row)?, stored: stored.get(row)? })
        })
    }
}

impl Side<'_> {
    /// Looks `keys` up in `task`, and with `may_be_elsewhere` in the others while any is missing.
    fn look_up(
        &mut self,
        task: usize,
        keys: &Column,
        may_be_elsewhere: bool,
    ) -> Result<Lookup, TaskError> {
        let mut found = Lookup(Vec::new());
        let others = (0..self.views.len()).filter(|&other| may_be_elsewhere && other != task);
        for task in [task].into_iter().chain(others) {
            let Some(view) = self.views.get(task) else { continue };
            if (0..keys.len()).all(|row| found.row(row).is_some()) {
                break;
            }
            let entries =
                Entries { values: view.store.get(&view.spec().name, keys)?, keys: keys.clone() };
            let results = view.results(&entries, self.guest)?;
            found.0.push((task, entries.values, results));
        }
        Ok(found)
    }
}

impl Comparison<'_> {
    /// Visits every row that either side has, once.
    pub fn all(&mut self, visit: &mut OnPair<'_>) -> Result<(), TaskError> {
        let may_be_elsewhere = !self.is_placed_alike;
        for (task, view) in self.new.views.iter().enumerate() {
            view.for_each_page(|page| {
                let results = view.results(&page, self.new.guest)?;
                let old = self.old.look_up(task, &page.keys, may_be_elsewhere)?;
                let new = Lookup(vec![(task, page.values, results)]);
                pairs(&page.keys, &old, &new)
                    .filter(|pair| pair.new.is_some())
                    .for_each(&mut *visit);
                Ok::<_, TaskError>(())
            })?;
        }
        for (task, view) in self.old.views.iter().enumerate() {
            view.for_each_page(|page| {
                let new = self.new.look_up(task, &page.keys, may_be_elsewhere)?;
                if (0..page.keys.len()).any(|row| new.row(row).is_none()) {
                    let results = view.results(&page, self.old.guest)?;
                    let old = Lookup(vec![(task, page.values, results)]);
                    pairs(&page.keys, &old, &new)
                        .filter(|pair| pair.new.is_none())
                        .for_each(&mut *visit);
                }
                Ok::<_, TaskError>(())
            })?;
        }
        Ok(())
    }

    /// Visits the rows under some store keys, which one side has or had in `task`.
    pub fn some(
        &mut self,
        task: usize,
        keys: &Column,
        visit: &mut OnPair<'_>,
    ) -> Result<(), TaskError> {
        let old = self.old.look_up(task, keys, !self.is_placed_alike)?;
        let new = self.new.look_up(task, keys, !self.is_placed_alike)?;
        pairs(keys, &old, &new).for_each(visit);
        Ok(())
    }
}

fn pairs<'a>(
    keys: &'a Column,
    old: &'a Lookup,
    new: &'a Lookup,
) -> impl Iterator<Item = RowPair<'a>> {
    let pair = |(row, key): (usize, Option<&'a [u8]>)| RowPair {
        store_key: key.unwrap_or_default(),
        old: old.row(row),
        new: new.row(row),
    };
    keys.iter().enumerate().map(pair).filter(|pair| pair.old.or(pair.new).is_some())
}
