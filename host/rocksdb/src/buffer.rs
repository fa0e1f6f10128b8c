//! The writes that a database does not have yet, each key with its last value.

use std::hash::BuildHasher;
use std::ops::Range;
use std::time::Instant;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};
use weir_engine::column::Column;
use weir_engine::store::KeyRange;

use crate::database::Prefix;
use crate::order::{self, Entry};

/// The fields at the start of an entry, four bytes each. Its key follows them.
const KEY_LENGTH: usize = 0;
const VALUE_START: usize = 4;
const VALUE_LENGTH: usize = 8;
/// How many ranges the buffer had deleted when the entry was last written.
const EPOCH: usize = 12;
const HEADER_BYTES: usize = 16;
/// The value's length in an entry that deletes its key.
const DELETED: u32 = u32::MAX;
/// What an entry takes in the index and in the order, with their spare room.
const INDEX_BYTES: usize = 16;
/// A buffer gets all of its room at once when it outgrows this, so that it is not copied again.
const SMALL_BYTES: usize = 16 << 10;

/// Where an entry starts in the [`Arena`].
type Position = u32;

/// All entries, end to end. A value that outgrows its place moves to the end.
#[derive(Default)]
struct Arena(Vec<u8>);

/// Writes in a hash table, which are put in order only for a scan or a file.
#[derive(Default)]
pub struct Buffer {
    arena: Arena,
    /// By prefix.
    spaces: Vec<Space>,
    hasher: RandomState,
    entries: usize,
    epoch: u32,
    /// The bytes of all writes, also of those that were overwritten.
    pub written_bytes: usize,
    pub first_write: Option<Instant>,
}

#[derive(Default)]
struct Space {
    index: HashTable<Position>,
    order: RwLock<Order>,
    deleted: Vec<DeletedRange>,
}

#[derive(Default)]
struct Order {
    sorted: Vec<Position>,
    unsorted: Vec<Position>,
}

/// It hides the database's keys, and the entries of earlier epochs.
struct DeletedRange {
    keys: Range<Vec<u8>>,
    epoch: u32,
}

impl Arena {
    #[inline]
    fn field(&self, entry: Position, field: usize) -> u32 {
        let bytes = &self.0[entry as usize + field..][..4];
        u32::from_ne_bytes([bytes[0], bytes[1], bytes[2], bytes[3]])
    }

    #[inline]
    fn set(&mut self, entry: Position, field: usize, number: u32) {
        self.0[entry as usize + field..][..4].copy_from_slice(&number.to_ne_bytes());
    }

    #[inline]
    fn key(&self, entry: Position) -> &[u8] {
        &self.0[entry as usize + HEADER_BYTES..][..self.field(entry, KEY_LENGTH) as usize]
    }

    #[inline]
    fn value(&self, entry: Position) -> Option<&[u8]> {
        let length = Some(self.field(entry, VALUE_LENGTH)).filter(|&it| it != DELETED)?;
        Some(&self.0[self.field(entry, VALUE_START) as usize..][..length as usize])
    }

    fn add(&mut self, key: &[u8]) -> Position {
        let entry = self.0.len() as Position;
        self.0.extend_from_slice(&[0; HEADER_BYTES]);
        self.0.extend_from_slice(key);
        self.set(entry, KEY_LENGTH, key.len() as u32);
        entry
    }

    fn set_value(&mut self, entry: Position, value: Option<&[u8]>, epoch: u32) {
        let bytes = value.unwrap_or_default();
        if bytes.len() <= self.value(entry).map_or(0, <[u8]>::len) {
            let start = self.field(entry, VALUE_START) as usize;
            self.0[start..][..bytes.len()].copy_from_slice(bytes);
        } else {
            self.set(entry, VALUE_START, self.0.len() as u32);
            self.0.extend_from_slice(bytes);
        }
        self.set(entry, VALUE_LENGTH, value.map_or(DELETED, |it| it.len() as u32));
        self.set(entry, EPOCH, epoch);
    }
}

impl Buffer {
    pub fn bytes(&self) -> usize {
        self.arena.0.len() + INDEX_BYTES * self.entries
    }

    /// Returns the most that putting these adds to [`Self::bytes`].
    pub fn bytes_for(keys: &Column, values: &Column) -> usize {
        keys.data().len() + values.data().len() + (HEADER_BYTES + INDEX_BYTES) * keys.len()
    }

    /// Prepares for `bytes` more, in a buffer that is full at `limit`.
    pub fn reserve(&mut self, bytes: usize, limit: usize) {
        let data = &mut self.arena.0;
        if data.len() + bytes > SMALL_BYTES.max(data.capacity()) {
            data.reserve_exact((limit + limit / 4).saturating_sub(data.len()).max(bytes));
        }
        self.written_bytes += bytes;
        self.first_write.get_or_insert_with(Instant::now);
    }

    fn space(&self, prefix: Prefix) -> Option<&Space> {
        self.spaces.get(usize::from(prefix))
    }

    fn grow_to(&mut self, prefix: Prefix) {
        self.spaces.resize_with(self.spaces.len().max(usize::from(prefix) + 1), Space::default);
    }

    pub fn prefixes(&self) -> impl Iterator<Item = Prefix> {
        (0..).take(self.spaces.len())
    }

    /// The buffer must stay below 4 GiB.
    pub fn put(&mut self, prefix: Prefix, keys: &Column, values: &Column) {
        self.grow_to(prefix);
        let Self { arena, spaces, hasher, entries, epoch, .. } = self;
        let Space { index, order, .. } = &mut spaces[usize::from(prefix)];
        for (key, value) in order::entries(keys, values) {
            let hash = hasher.hash_one(key);
            let entry =
                index.find(hash, |&it| arena.key(it) == key).copied().unwrap_or_else(|| {
                    let entry = arena.add(key);
                    index.insert_unique(hash, entry, |&it| hasher.hash_one(arena.key(it)));
                    order.get_mut().unsorted.push(entry);
                    *entries += 1;
                    entry
                });
            arena.set_value(entry, value, *epoch);
        }
    }

    pub fn delete_range(&mut self, prefix: Prefix, start: &[u8], end: &[u8]) {
        self.grow_to(prefix);
        self.epoch += 1;
        let deleted = &mut self.spaces[usize::from(prefix)].deleted;
        // Expiry deletes an ever longer range, so one is usually left.
        deleted.retain(|it| &it.keys.start[..] < start || end < &it.keys.end[..]);
        deleted.push(DeletedRange { keys: start.into()..end.into(), epoch: self.epoch });
    }

    pub fn deleted_ranges(&self, prefix: Prefix) -> impl Iterator<Item = Range<&[u8]>> + Clone {
        let deleted = self.space(prefix).into_iter().flat_map(|space| &space.deleted);
        deleted.map(|it| &it.keys.start[..]..&it.keys.end[..])
    }

    /// Returns the key's value or its absence, unless only older writes can tell.
    pub fn get(&self, prefix: Prefix, key: &[u8]) -> Option<Option<&[u8]>> {
        let space = self.space(prefix)?;
        let found = space.index.find(self.hasher.hash_one(key), |&it| self.arena.key(it) == key);
        match found.and_then(|&entry| self.read(space, entry)) {
            Some((_, value)) => Some(value),
            None => self.deleted_ranges(prefix).any(|it| it.contains(&key)).then_some(None),
        }
    }

    /// Returns `None` if a range has deleted the entry.
    #[inline]
    fn read(&self, space: &Space, entry: Position) -> Option<Entry<'_>> {
        let key = self.arena.key(entry);
        let hides = |it: &DeletedRange| {
            it.epoch > self.arena.field(entry, EPOCH)
                && (&it.keys.start[..]..&it.keys.end[..]).contains(&key)
        };
        (!space.deleted.iter().any(hides)).then(|| (key, self.arena.value(entry)))
    }

    /// Lists the entries in `range`, in its direction, without those that a range has deleted.
    pub fn scan<'a>(
        &'a self,
        prefix: Prefix,
        range: KeyRange<'_>,
    ) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let space = self.space(prefix).map(|space| (space, self.sorted(space)));
        let sorted = space.as_ref().map_or(&[][..], |(_, sorted)| sorted);
        let before = |bound| sorted.partition_point(|&it| self.arena.key(it) < bound);
        let mut rows = before(range.start)..range.end.map_or(sorted.len(), before);
        let reverse = range.reverse;
        std::iter::from_fn(move || {
            let (space, sorted) = space.as_ref()?;
            let read = |row: usize| self.read(space, sorted[row]);
            if reverse { rows.by_ref().rev().find_map(read) } else { rows.find_map(read) }
        })
    }

    fn sorted<'a>(&self, space: &'a Space) -> MappedRwLockReadGuard<'a, [Position]> {
        if !space.order.read().unsorted.is_empty() {
            space.order.write().sort(&self.arena);
        }
        RwLockReadGuard::map(space.order.read(), |order| &order.sorted[..])
    }
}

impl Order {
    fn sort(&mut self, arena: &Arena) {
        let new = std::mem::take(&mut self.unsorted);
        let mut merged = Vec::with_capacity(self.sorted.len() + new.len());
        let mut rest = &self.sorted[..];
        for row in order::latest_in_order(new.len(), |row| arena.key(new[row])) {
            let is_earlier = |&it: &Position| arena.key(it) < arena.key(new[row]);
            // The next new key is usually near, so the search starts with short steps.
            let steps = std::iter::successors(Some(1), |step| Some(2 * step));
            let far = steps.take_while(|&it| rest.get(it - 1).is_some_and(is_earlier)).last();
            let near = &rest[..rest.len().min(2 * far.unwrap_or(0))];
            let (earlier, later) = rest.split_at(near.partition_point(is_earlier));
            merged.extend_from_slice(earlier);
            merged.push(new[row]);
            rest = later;
        }
        merged.extend_from_slice(rest);
        self.sorted = merged;
    }
}
