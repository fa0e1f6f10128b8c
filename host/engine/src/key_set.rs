//! Numbers distinct byte strings, without an allocation for each.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::column::Column;

#[derive(Default)]
pub(crate) struct KeySet {
    keys: Column,
    numbers: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
}

impl KeySet {
    pub fn with_capacity(keys: usize) -> Self {
        let numbers = HashTable::with_capacity(keys);
        Self { keys: Column::with_capacity(keys, 0), numbers, hasher: Default::default() }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// The key's number, counting from 0 in order of first appearance.
    #[inline]
    pub fn number(&mut self, key: &[u8]) -> usize {
        let Self { keys, numbers, hasher } = self;
        let key_of = |&number: &u32| keys.get(number as usize).unwrap_or_default();
        match numbers.entry(
            hasher.hash_one(key),
            |n| key_of(n) == key,
            |n| hasher.hash_one(key_of(n)),
        ) {
            Entry::Occupied(known) => *known.get() as usize,
            Entry::Vacant(new) => {
                new.insert(keys.len() as u32);
                keys.push(Some(key));
                keys.len() - 1
            }
        }
    }

    pub fn key(&self, number: usize) -> &[u8] {
        self.keys.get(number).unwrap_or_default()
    }
}
