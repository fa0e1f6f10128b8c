//! Remembers which keys share a prefix. Scanning the store costs many times a cached lookup, and
//! a stream join asks for the same few keys again and again.

use std::collections::HashMap;

use smallvec::SmallVec;

use super::group_filter::GroupFilter;
use super::scan::Entries;
use super::{Cell, Overlay, Stored};
use crate::lineage::Place;
use crate::pack::prefix_end;
use crate::store::{KeyRange, StoreError};

/// The most keys that are remembered of one group. In a larger one, the entries outweigh the cost
/// of starting a scan.
const MOST_KEYS: usize = if cfg!(test) { 3 } else { 32 };
/// The map's entry and the allocator's rounding.
const GROUP_OVERHEAD: usize = 96;

type Suffix = SmallVec<[u8; 16]>;

#[derive(Default)]
pub(super) struct Groups {
    /// The rest of each key, by prefix and in order, perhaps with keys that have been deleted.
    /// `None` stands for too many.
    suffixes: HashMap<Box<[u8]>, Option<Vec<Suffix>>, foldhash::fast::RandomState>,
    bytes: usize,
}

impl Groups {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn clear(&mut self) {
        if self.bytes > 0 {
            *self = Self::default();
        }
    }

    /// Adds a group without keys, or one with too many.
    fn start(&mut self, prefix: &[u8], is_listed: bool) {
        self.bytes += GROUP_OVERHEAD + prefix.len();
        self.suffixes.insert(prefix.into(), is_listed.then(Vec::new));
    }

    fn add(&mut self, prefix: &[u8], suffix: &[u8]) {
        let Some(group) = self.suffixes.get_mut(prefix) else { return };
        let Some(suffixes) = group else { return };
        match suffixes.binary_search_by(|known| known[..].cmp(suffix)) {
            Ok(_) => {}
            Err(_) if suffixes.len() == MOST_KEYS => *group = None,
            Err(position) => {
                suffixes.insert(position, Suffix::from_slice(suffix));
                // Twice, for the vector's spare room.
                self.bytes += 2 * size_of::<Suffix>();
            }
        }
    }
}

impl Overlay {
    /// Writes a key of a *group*: all the keys that share its first `prefix` bytes. No other method
    /// may add to a group. Such keys start with a time, and other kinds of keys sort after all
    /// times.
    pub fn put_in_group(&mut self, prefix: usize, key: &[u8], value: Stored<'_>, place: Place) {
        let (group, suffix) = key.split_at(prefix);
        let is_new = self.group_filter.as_mut().is_some_and(|filter| filter.note(group));
        // Listing it later would cost a scan, but some stores are hardly ever read.
        if is_new && self.recent_hits() > 0 {
            self.groups.start(group, true);
        }
        self.groups.add(group, suffix);
        self.put(key, Some(value), place);
    }

    /// [`Self::scan`] from `start` until `end`, which have the same first `prefix` bytes. It replaces
    /// what `entries` has.
    pub fn scan_group(
        &mut self,
        prefix: usize,
        (start, end): (&[u8], &[u8]),
        limit: usize,
        entries: &mut Entries,
    ) -> Result<(), StoreError> {
        let wanted = &start[prefix..]..&end[prefix..];
        let prefix = &start[..prefix];
        entries.clear();
        let mut group = self.groups.suffixes.get(prefix);
        if group.is_none() {
            if self.group_filter()?.rules_out(prefix) {
                return Ok(());
            }
            self.list_group(prefix)?;
            group = self.groups.suffixes.get(prefix);
        }
        let range = KeyRange { start, end: Some(end), reverse: false };
        let Some(Some(suffixes)) = group else {
            return self.scan(range, limit, None).map(|all| *entries = all);
        };
        let mut key = SmallVec::<[u8; 64]>::from_slice(prefix);
        let mut has_read = false;
        for suffix in suffixes.iter().filter(|suffix| wanted.contains(&&suffix[..])) {
            key.truncate(prefix.len());
            key.extend_from_slice(suffix);
            let id = match self.slots.find(&key) {
                Some(id) if !matches!(self.slots[id].cell, Cell::Unknown) => id,
                // One scan is cheaper than several reads.
                None if !has_read => {
                    has_read = true;
                    self.keys_read += 1;
                    self.slots.insert(&key, self.read_cell(&key)?)
                }
                _ => return self.scan(range, limit, None).map(|all| *entries = all),
            };
            self.lookups += 1;
            self.slots[id].recently_used = true;
            if entries.add(&key, self.slots[id].cell.value(), limit).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn group_filter(&mut self) -> Result<&GroupFilter, StoreError> {
        let group_filter = match self.group_filter.take() {
            Some(group_filter) => group_filter,
            None => {
                let timed = KeyRange { start: &[], end: Some(&[0x80]), reverse: true };
                GroupFilter::after(self.scan(timed, 1, None)?.last_key())
            }
        };
        Ok(self.group_filter.insert(group_filter))
    }

    fn list_group(&mut self, prefix: &[u8]) -> Result<(), StoreError> {
        let end = prefix_end(prefix);
        let range = KeyRange { start: prefix, end: Some(&end), reverse: false };
        let all = self.scan(range, MOST_KEYS, None)?;
        self.groups.start(prefix, !all.more);
        all.keys().for_each(|key| self.groups.add(prefix, &key[prefix.len()..]));
        Ok(())
    }
}
