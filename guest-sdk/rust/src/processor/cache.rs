//! The store entries that one call has read or written, in a single buffer.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry as Place;

use crate::column::{Column, ColumnWriter};
use crate::wit::state::{Found, Writes};

#[derive(Default)]
pub struct Cache {
    bytes: Vec<u8>,
    entries: HashTable<Entry>,
    unsent: Vec<(usize, Entry)>,
    /// Scratch space for the key and the value of the operation under way.
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

#[derive(Clone)]
struct Entry {
    store: usize,
    key: Range<usize>,
    value: Option<Range<usize>>,
    /// `None` for this function's own.
    version: Option<u32>,
}

/// A value, or null, and its state version.
pub type Stored<'a> = (Option<&'a [u8]>, Option<u32>);

fn hash(store: usize, key: &[u8]) -> u64 {
    FixedState::default().hash_one((store, key))
}

impl Cache {
    /// What is known about [`Self::key`].
    pub fn get(&self, store: usize) -> Option<Stored<'_>> {
        let same =
            |entry: &Entry| entry.store == store && self.bytes[entry.key.clone()] == self.key;
        let entry = self.entries.find(hash(store, &self.key), same)?;
        Some((entry.value.clone().map(|value| &self.bytes[value]), entry.version))
    }

    /// Writes [`Self::value`], or else a null, to [`Self::key`].
    pub fn write(&mut self, event: usize, store: usize, present: bool) {
        let key = append(&mut self.bytes, &self.key);
        let value = present.then(|| append(&mut self.bytes, &self.value));
        let entry = Entry { store, key, value, version: None };
        self.place(&entry).insert(entry.clone());
        self.unsent.push((event, entry));
    }

    /// Takes in the host's answers, except for keys that this call knows better.
    pub fn fill(&mut self, store: usize, keys: &Column, found: Found) {
        let values = Column::from(found.values);
        for cell in 0..keys.len() {
            let key = append(&mut self.bytes, keys.get(cell).unwrap_or_default());
            let value = values.get(cell).map(|value| append(&mut self.bytes, value));
            let entry = Entry { store, key, value, version: found.versions.get(cell).copied() };
            self.place(&entry).or_insert(entry);
        }
    }

    fn place(&mut self, entry: &Entry) -> Place<'_, Entry> {
        let key = |entry: &Entry| &self.bytes[entry.key.clone()];
        let hash = |entry: &Entry| hash(entry.store, key(entry));
        let same = |other: &Entry| other.store == entry.store && key(other) == key(entry);
        self.entries.entry(hash(entry), same, hash)
    }

    /// Hands over the writes of events before `done`, and forgets the rest.
    pub fn take_unsent(&mut self, done: usize) -> Writes {
        let (mut events, mut stores) = (Vec::new(), Vec::new());
        let (mut keys, mut values) = (ColumnWriter::default(), ColumnWriter::default());
        for (event, entry) in self.unsent.drain(..).filter(|write| write.0 < done) {
            events.push(event as u32);
            stores.push(entry.store as u32);
            keys.push(Some(&self.bytes[entry.key]));
            values.push(entry.value.map(|value| &self.bytes[value]));
        }
        Writes { events, stores, keys: keys.finish(), values: values.finish() }
    }
}

fn append(buffer: &mut Vec<u8>, bytes: &[u8]) -> Range<usize> {
    buffer.extend_from_slice(bytes);
    buffer.len() - bytes.len()..buffer.len()
}
