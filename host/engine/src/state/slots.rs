//! The entries of an overlay: a hash map whose entries keep their numbers.

use std::hash::BuildHasher;
use std::hint::black_box;

use hashbrown::HashTable;
use smallvec::SmallVec;

pub(super) type SlotId = u32;

#[derive(Default)]
pub(super) enum Cell {
    /// The key was never read, so the store has the answer.
    #[default]
    Unknown,
    Absent,
    Present(Vec<u8>),
}

impl Cell {
    pub fn known(value: Option<&[u8]>) -> Self {
        value.map_or(Self::Absent, |value| Self::Present(value.into()))
    }

    pub fn value(&self) -> Option<&[u8]> {
        match self {
            Self::Present(value) => Some(value),
            _ => None,
        }
    }

    pub fn bytes(&self) -> usize {
        self.value().map_or(0, <[u8]>::len)
    }
}

#[derive(Default)]
pub(super) struct Slot {
    pub key: SmallVec<[u8; 32]>,
    pub cell: Cell,
    /// The commit that carries its last write; 0 for none.
    pub commit: u64,
    /// Its last write in this step, as a position in the undo log.
    pub last_write: Option<u32>,
    /// Whether the store may hold the key, once all prepared commits are applied.
    pub maybe_stored: bool,
    /// The key's hash, so that the index can grow and shrink without the key.
    hash: u32,
    pub in_order: bool,
    pub recently_used: bool,
    pub occupied: bool,
}

impl Slot {
    pub fn bytes(&self) -> usize {
        // The index, and the allocator's rounding.
        const OVERHEAD: usize = size_of::<Slot>() + 24;
        OVERHEAD + if self.key.spilled() { self.key.len() } else { 0 } + self.cell.bytes()
    }
}

#[derive(Default)]
pub(super) struct Slots {
    slots: Vec<Slot>,
    free: Vec<SlotId>,
    index: HashTable<SlotId>,
    hasher: foldhash::fast::RandomState,
    bytes: usize,
}

impl Slots {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// Every number in use is below this.
    pub fn end(&self) -> SlotId {
        self.slots.len() as SlotId
    }

    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<SlotId> {
        self.index.find(widen(self.hash(key)), |&id| *self[id].key == *key).copied()
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    /// Brings the entries of `keys` into the CPU's cache, and returns the keys that have none. In
    /// these short loops the cache's misses overlap, where one lookup after another would wait for each.
    pub fn warm<'k>(&self, keys: impl Iterator<Item = &'k [u8]>) -> impl Iterator<Item = &'k [u8]> {
        let hashed: Vec<_> = keys.map(|key| (key, self.hash(key))).collect();
        let likely = |&(_, hash): &(_, u32)| self.index.iter_hash(widen(hash)).next().copied();
        let ids: Vec<_> = hashed.iter().map(likely).collect();
        let slots = || ids.iter().flatten().map(|&id| &self[id]);
        black_box(
            slots()
                .fold(0, |sum, slot| sum ^ slot.hash as usize ^ slot.key.len() ^ slot.cell.bytes()),
        );
        let lines = |value: &[u8]| value.first().unwrap_or(&0) ^ value.last().unwrap_or(&0);
        black_box(
            slots().filter_map(|slot| slot.cell.value()).fold(0, |sum, value| sum ^ lines(value)),
        );
        let is_missing = move |&((key, _), id): &((&[u8], u32), Option<SlotId>)| {
            id.is_none_or(|id| *self[id].key != *key && self.find(key).is_none())
        };
        hashed.into_iter().zip(ids).filter(is_missing).map(|((key, _), _)| key)
    }

    /// The key must be new.
    pub fn insert(&mut self, key: &[u8], cell: Cell) -> SlotId {
        let maybe_stored = !matches!(cell, Cell::Absent);
        let hash = self.hash(key);
        let slot = Slot {
            hash,
            key: SmallVec::from_slice(key),
            cell,
            maybe_stored,
            occupied: true,
            ..Slot::default()
        };
        self.bytes += slot.bytes();
        let id = self.free.pop().unwrap_or_else(|| {
            self.slots.push(Slot::default());
            self.end() - 1
        });
        self[id] = slot;
        self.index.insert_unique(widen(hash), id, |&id| widen(self.slots[id as usize].hash));
        id
    }

    #[inline]
    pub fn replace(&mut self, id: SlotId, cell: Cell) -> Cell {
        self.bytes = self.bytes + cell.bytes() - self[id].cell.bytes();
        std::mem::replace(&mut self[id].cell, cell)
    }

    /// Whether most of its room is empty, as after a burst of writes.
    pub fn is_sparse(&self) -> bool {
        self.free.len() > 3 * self.len() + 64
    }

    /// Gives back the room of removed entries. The others get new numbers.
    pub fn compact(&mut self) {
        let Self { slots, free, index, .. } = self;
        slots.retain(|slot| slot.occupied);
        slots.shrink_to_fit();
        *free = Vec::new();
        *index = HashTable::with_capacity(slots.len());
        let hash = |&id: &SlotId| widen(slots[id as usize].hash);
        for id in 0..slots.len() as SlotId {
            index.insert_unique(hash(&id), id, hash);
        }
    }

    pub fn remove(&mut self, id: SlotId) -> Slot {
        let slot = std::mem::take(&mut self[id]);
        if let Ok(entry) = self.index.find_entry(widen(slot.hash), |&other| other == id) {
            entry.remove();
        }
        self.bytes -= slot.bytes();
        self.free.push(id);
        slot
    }
}

/// The index takes bits from both ends of a hash.
#[inline]
fn widen(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl std::ops::Index<SlotId> for Slots {
    type Output = Slot;

    fn index(&self, id: SlotId) -> &Slot {
        &self.slots[id as usize]
    }
}

impl std::ops::IndexMut<SlotId> for Slots {
    fn index_mut(&mut self, id: SlotId) -> &mut Slot {
        &mut self.slots[id as usize]
    }
}
