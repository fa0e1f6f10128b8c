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
    Present(Box<[u8]>),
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
        self.index.find(self.hasher.hash_one(key), |&id| *self[id].key == *key).copied()
    }

    /// Brings the entries of `keys` into the CPU's cache. In these short loops its misses overlap,
    /// where one lookup after another would wait for each.
    pub fn warm(&self, keys: &[&[u8]]) {
        let hashes: Vec<_> = keys.iter().map(|key| self.hasher.hash_one(key)).collect();
        let likely = hashes.iter().filter_map(|&hash| self.index.iter_hash(hash).next());
        let ids: Vec<SlotId> = likely.copied().collect();
        let values: Vec<_> = ids.iter().filter_map(|&id| self[id].cell.value()).collect();
        let key_lengths = ids.iter().map(|&id| self[id].key.len());
        let lines = values.iter().flat_map(|value| value.iter().step_by(64).take(4));
        black_box(key_lengths.chain(lines.map(|&byte| byte.into())).fold(0, usize::wrapping_add));
    }

    /// The key must be new.
    pub fn insert(&mut self, key: &[u8], cell: Cell) -> SlotId {
        let maybe_stored = !matches!(cell, Cell::Absent);
        let slot = Slot {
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
        let Self { slots, index, hasher, .. } = self;
        index.insert_unique(hasher.hash_one(key), id, |&id| {
            hasher.hash_one(&*slots[id as usize].key)
        });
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
        let Self { slots, free, index, hasher, .. } = self;
        slots.retain(|slot| slot.occupied);
        slots.shrink_to_fit();
        *free = Vec::new();
        *index = HashTable::with_capacity(slots.len());
        let hash = |&id: &SlotId| hasher.hash_one(&*slots[id as usize].key);
        for id in 0..slots.len() as SlotId {
            index.insert_unique(hash(&id), id, hash);
        }
    }

    pub fn remove(&mut self, id: SlotId) -> Slot {
        let slot = std::mem::take(&mut self[id]);
        if let Ok(entry) =
            self.index.find_entry(self.hasher.hash_one(&*slot.key), |&other| other == id)
        {
            entry.remove();
        }
        self.bytes -= slot.bytes();
        self.free.push(id);
        slot
    }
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
