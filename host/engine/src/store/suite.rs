//! Checks a [`Store`] by giving it and a plain ordered map the same random operations.
//!
//! ```
//! use weir_engine::store::{MemoryStore, suite};
//!
//! suite::check(7, &MemoryStore::default()).unwrap();
//! ```

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::{KeyRange, Store, StoreError, Write};
use crate::column::Column;

/// Names that are prefixes of each other, to catch stores that merely join space and key.
const SPACES: [&str; 4] = ["a", "a.b", "aa", "_"];
const KEY_BYTES: [u8; 5] = [0x00, 0x01, b'.', b'a', 0xff];
const ROUNDS: usize = 4;
const STEPS_PER_ROUND: usize = 250;

/// Runs the operations of `seed` on a store that starts empty. The error names the first
/// operation that went wrong.
pub fn check(seed: u64, store: &dyn Store) -> Result<(), StoreError> {
    let mut model = Model::new(seed);
    (0..ROUNDS).try_for_each(|_| model.round(store))
}

/// Runs the same operations as [`check`], but drops the store several times, and expects `open` to
/// bring back all of it.
pub fn check_durable(
    seed: u64,
    mut open: impl FnMut() -> Result<Arc<dyn Store>, StoreError>,
) -> Result<(), StoreError> {
    let mut model = Model::new(seed);
    (0..ROUNDS).try_for_each(|_| model.round(&*open()?))
}

struct Model {
    seed: u64,
    random: u64,
    entries: BTreeMap<(&'static str, Vec<u8>), Vec<u8>>,
}

enum Change {
    Put(Column, Column),
    DeleteRange(Vec<u8>, Vec<u8>),
}

impl Model {
    fn new(seed: u64) -> Self {
        Self { seed, random: seed, entries: BTreeMap::new() }
    }

    fn round(&mut self, store: &dyn Store) -> Result<(), StoreError> {
        let seed = self.seed;
        self.steps(store).map_err(|error| StoreError(format!("seed {seed}: {error}")))
    }

    fn steps(&mut self, store: &dyn Store) -> Result<(), StoreError> {
        for space in SPACES {
            self.compare_scan(store, space, KeyRange::default(), usize::MAX)?;
        }
        (0..STEPS_PER_ROUND).try_for_each(|_| match self.below(3) {
            0 => self.write(store),
            1 => self.get(store),
            _ => self.scan(store),
        })
    }

    fn write(&mut self, store: &dyn Store) -> Result<(), StoreError> {
        let changes: Vec<_> = (0..self.below(4)).map(|_| self.change()).collect();
        let writes = changes.iter().map(|(space, change)| match change {
            Change::Put(keys, values) => Write::Put { space, keys, values },
            Change::DeleteRange(start, end) => Write::DeleteRange { space, start, end },
        });
        store.write(&writes.collect::<Vec<_>>())
    }

    /// Draws a change and applies it to the model.
    fn change(&mut self) -> (&'static str, Change) {
        let space = self.space();
        if self.below(5) == 0 {
            let start = self.key();
            let end = self.key();
            self.entries.retain(|(of, key), _| *of != space || *key < start || *key >= end);
            return (space, Change::DeleteRange(start, end));
        }
        let mut keys = Column::default();
        let mut values = Column::default();
        for _ in 0..self.below(40) {
            let key = self.key();
            let value = self.value();
            keys.push(Some(&key));
            values.push(value.as_deref());
            match value {
                Some(value) => self.entries.insert((space, key), value),
                None => self.entries.remove(&(space, key)),
            };
        }
        (space, Change::Put(keys, values))
    }

    fn get(&mut self, store: &dyn Store) -> Result<(), StoreError> {
        let space = self.space();
        let keys: Vec<_> = (0..self.below(50)).map(|_| self.key()).collect();
        let found = store.get(space, &keys.iter().map(|key| Some(&key[..])).collect())?;
        let expected = keys.iter().map(|key| Some(&self.entries.get(&(space, key.clone()))?[..]));
        if found.iter().eq(expected) {
            return Ok(());
        }
        Err(StoreError(format!("get in space {space:?} gave wrong values for the keys {keys:?}")))
    }

    fn scan(&mut self, store: &dyn Store) -> Result<(), StoreError> {
        let space = self.space();
        let start = self.key();
        let end = self.key();
        let end = Some(&end[..]).filter(|_| self.below(3) > 0);
        let range = KeyRange { start: &start, end, reverse: self.below(2) == 0 };
        let limit = if self.below(2) == 0 { 1 + self.below(5) } else { usize::MAX };
        self.compare_scan(store, space, range, limit)
    }

    fn compare_scan(
        &self,
        store: &dyn Store,
        space: &str,
        range: KeyRange<'_>,
        limit: usize,
    ) -> Result<(), StoreError> {
        let mut found = Vec::new();
        store.scan(space, range, &mut |key, value| {
            found.push((key.to_vec(), value.to_vec()));
            if found.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        let within = |key: &[u8]| key >= range.start && range.end.is_none_or(|end| key < end);
        let mut expected: Vec<_> = (self.entries.iter())
            .filter(|((of, key), _)| *of == space && within(key))
            .map(|((_, key), value)| (key.clone(), value.clone()))
            .collect();
        if range.reverse {
            expected.reverse();
        }
        expected.truncate(limit);
        if found == expected {
            return Ok(());
        }
        let agreed = found.iter().zip(&expected).take_while(|(one, other)| one == other).count();
        let key = |entries: &[(Vec<u8>, Vec<u8>)]| entries.get(agreed).map(|(key, _)| key.clone());
        Err(StoreError(format!(
            "scan of {range:?} in space {space:?} differs at entry {agreed}: \
             it has the key {:?}, and the ordered map has {:?}",
            key(&found),
            key(&expected),
        )))
    }

    fn space(&mut self) -> &'static str {
        SPACES[self.below(SPACES.len())]
    }

    fn key(&mut self) -> Vec<u8> {
        (0..self.below(5)).map(|_| KEY_BYTES[self.below(KEY_BYTES.len())]).collect()
    }

    /// A few values are large, so that a store with write buffers has to flush them.
    fn value(&mut self) -> Option<Vec<u8>> {
        let length = match self.below(50) {
            0..10 => return None,
            10 => 20_000,
            _ => self.below(12),
        };
        Some(vec![self.below(256) as u8; length])
    }

    /// A linear congruential generator, so that a seed means the same in every release.
    fn below(&mut self, bound: usize) -> usize {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.random >> 33) as usize % bound
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::MemoryStore;

    #[test]
    fn the_memory_store_agrees_with_an_ordered_map() {
        (0..8).try_for_each(|seed| check(seed, &MemoryStore::default())).unwrap();
    }

    #[test]
    fn a_store_that_forgets_is_not_durable() {
        let error = check_durable(3, || Ok(Arc::new(MemoryStore::default()))).unwrap_err();
        assert!(error.0.starts_with("seed 3: scan of"), "{error}");
    }
}
