//! A store that reads through to another, and keeps its own writes apart.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::{Arc, PoisonError, RwLock};

use super::{KeyRange, Store, StoreError, Visitor, Write};
use crate::column::Column;
use crate::pack::successor;

/// The first byte of each of the layer's values.
const DELETED: u8 = 0;
const PRESENT: u8 = 1;
/// How many of the layer's entries a scan reads at a time.
const PAGE: usize = 256;

/// Key ranges, each with its start and its end.
type Ranges = Vec<(Vec<u8>, Vec<u8>)>;

/// A copy-on-write view of a store. Its writes go to spaces of their own in that store, so any number
/// of layers can start from the same state.
pub struct Layer {
    base: Arc<dyn Store>,
    name: String,
    /// The ranges of each space that no longer show the base's entries.
    hidden: RwLock<HashMap<String, Ranges>>,
}

impl Layer {
    /// Makes a layer without writes. No other layer on `base` may have the same name.
    pub fn new(base: Arc<dyn Store>, name: &str) -> Self {
        Self { base, name: name.into(), hidden: RwLock::default() }
    }

    fn own(&self, space: &str) -> String {
        format!("weir/{}/{space}", self.name)
    }

    fn hidden_in(&self, space: &str) -> Ranges {
        let hidden = self.hidden.read().unwrap_or_else(PoisonError::into_inner);
        hidden.get(space).cloned().unwrap_or_default()
    }

    /// Merges one page of the layer's entries with the base's. Returns the page's last key, if the scan
    /// must go on from there.
    fn scan_page(
        &self,
        space: &str,
        range: KeyRange<'_>,
        visit: &mut Visitor<'_>,
    ) -> Result<Option<Vec<u8>>, StoreError> {
        let mut own = Vec::new();
        self.base.scan(&self.own(space), range, &mut |key, value| {
            own.push((key.to_vec(), value.to_vec()));
            if own.len() < PAGE { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        let last = own.get(PAGE - 1).map(|(key, _)| key.clone());
        let precedes = |a: &[u8], b: &[u8]| if range.reverse { a > b } else { a < b };
        let hidden = self.hidden_in(space);
        let mut own = own.into_iter().peekable();
        let mut has_broken = false;
        let mut show = |key: &[u8], value: Option<&[u8]>| {
            has_broken = has_broken || value.is_some_and(|value| visit(key, value).is_break());
            has_broken
        };
        self.base.scan(space, range, &mut |key, value| {
            if last.as_ref().is_some_and(|last| precedes(last, key)) {
                return ControlFlow::Break(());
            }
            let mut is_covered = covers(&hidden, key);
            while let Some((written, value)) = own.next_if(|(it, _)| !precedes(key, it)) {
                is_covered |= written == key;
                show(&written, unwrap(&value));
            }
            match show(key, Some(value).filter(|_| !is_covered)) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        })?;
        own.for_each(|(key, value)| _ = show(&key, unwrap(&value)));
        Ok(last.filter(|_| !has_broken))
    }
}

fn unwrap(value: &[u8]) -> Option<&[u8]> {
    value.strip_prefix(&[PRESENT])
}

fn covers(ranges: &Ranges, key: &[u8]) -> bool {
    ranges.iter().any(|(start, end)| (&start[..]..&end[..]).contains(&key))
}

impl Store for Layer {
    fn get(&self, space: &str, keys: &Column) -> Result<Column, StoreError> {
        let own = self.base.get(&self.own(space), keys)?;
        let base = self.base.get(space, keys)?;
        let hidden = self.hidden_in(space);
        let cell = |row| match own.get(row) {
            Some(value) => unwrap(value),
            None => base.get(row).filter(|_| !covers(&hidden, keys.get(row).unwrap_or_default())),
        };
        Ok((0..keys.len()).map(cell).collect())
    }

    fn scan(
        &self,
        space: &str,
        range: KeyRange<'_>,
        visit: &mut Visitor<'_>,
    ) -> Result<(), StoreError> {
        let mut last = self.scan_page(space, range, visit)?;
        while let Some(key) = last {
            let after = successor(&key);
            let rest = match range.reverse {
                true => KeyRange { end: Some(&key), ..range },
                false => KeyRange { start: &after, ..range },
            };
            last = self.scan_page(space, rest, visit)?;
        }
        Ok(())
    }

    fn write(&self, writes: &[Write<'_>]) -> Result<(), StoreError> {
        let parts: Vec<_> = (writes.iter())
            .map(|write| match *write {
                Write::Put { space, values, .. } => {
                    let mut tagged = Column::default();
                    for value in values.iter() {
                        let tag = if value.is_some() { PRESENT } else { DELETED };
                        tagged.push_with(|out| {
                            out.extend([tag].iter().chain(value.unwrap_or_default()))
                        });
                    }
                    (self.own(space), tagged)
                }
                Write::DeleteRange { space, .. } => (self.own(space), Column::default()),
            })
            .collect();
        let own = writes.iter().zip(&parts).map(|(write, (space, values))| match *write {
            Write::Put { keys, .. } => Write::Put { space, keys, values },
            Write::DeleteRange { start, end, .. } => Write::DeleteRange { space, start, end },
        });
        let mut hidden = self.hidden.write().unwrap_or_else(PoisonError::into_inner);
        self.base.write(&own.collect::<Vec<_>>())?;
        for write in writes {
            if let &Write::DeleteRange { space, start, end } = write {
                let ranges = hidden.entry(space.into()).or_default();
                ranges.retain(|(from, to)| &from[..] < start || end < &to[..]);
                ranges.push((start.into(), end.into()));
            }
        }
        Ok(())
    }
}
