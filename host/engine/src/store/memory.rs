//! The store behind `kind: memory` and file runs.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::{PoisonError, RwLock};

use super::{KeyRange, Store, StoreError, Visitor, Write};
use crate::column::Column;

type Space = BTreeMap<Box<[u8]>, Box<[u8]>>;

/// A [`Store`] that keeps its spaces in ordered maps in memory, and loses them when it is dropped.
///
/// `MemoryStore::default()` is empty. It never fails, and makes no snapshots.
#[derive(Default)]
pub struct MemoryStore {
    spaces: RwLock<HashMap<String, Space>>,
}

impl Store for MemoryStore {
    fn get(&self, space: &str, keys: &Column) -> Result<Column, StoreError> {
        let spaces = self.spaces.read().unwrap_or_else(PoisonError::into_inner);
        let space = spaces.get(space);
        Ok(keys.iter().map(|key| Some(&**space?.get(key?)?)).collect())
    }

    fn scan(
        &self,
        space: &str,
        range: KeyRange<'_>,
        visit: &mut Visitor<'_>,
    ) -> Result<(), StoreError> {
        let spaces = self.spaces.read().unwrap_or_else(PoisonError::into_inner);
        let Some(space) = spaces.get(space).filter(|_| !range.is_empty()) else {
            return Ok(());
        };
        let end = range.end.map_or(Bound::Unbounded, Bound::Excluded);
        let mut entries = space.range::<[u8], _>((Bound::Included(range.start), end));
        let _ = if range.reverse {
            entries.rev().try_for_each(|(key, value)| visit(key, value))
        } else {
            entries.try_for_each(|(key, value)| visit(key, value))
        };
        Ok(())
    }

    fn write(&self, writes: &[Write<'_>]) -> Result<(), StoreError> {
        let mut spaces = self.spaces.write().unwrap_or_else(PoisonError::into_inner);
        for write in writes {
            match *write {
                Write::Put { space, keys, values } => {
                    let space = spaces.entry(space.to_owned()).or_default();
                    for (key, value) in keys.iter().zip(values.iter()) {
                        let key = key.unwrap_or_default();
                        match value {
                            Some(value) => space.insert(key.into(), value.into()),
                            None => space.remove(key),
                        };
                    }
                }
                Write::DeleteRange { space, start, end } => {
                    if let Some(space) = spaces.get_mut(space).filter(|_| start < end) {
                        space
                            .extract_if(Box::from(start)..Box::from(end), |_, _| true)
                            .for_each(drop);
                    }
                }
            }
        }
        Ok(())
    }
}
