//! Knows which groups exist in the newest segments, so that a new key costs no scan of the store.

use std::collections::{BTreeMap, HashSet};
use std::hash::BuildHasher;

use foldhash::fast::RandomState;

/// The filter's size limit. Beyond it, the oldest segments are forgotten.
const MOST_BYTES: usize = if cfg!(test) { 300 } else { 256 << 10 };
const GROUP_BYTES: usize = 8;
const SEGMENT_BYTES: usize = 128;

/// The hashes of the groups in each recent segment. Like a Bloom filter, it can only rule a group
/// out.
pub(super) struct GroupFilter {
    /// Every group of a later segment has been noted.
    complete_after: i64,
    hashes: BTreeMap<i64, HashSet<u32, RandomState>>,
    hasher: RandomState,
    bytes: usize,
}

impl GroupFilter {
    /// Starts a filter that knows only the segments after those that the store has. `last_key` is
    /// the greatest that the store has in any group.
    pub fn after(last_key: Option<&[u8]>) -> Self {
        let complete_after = last_key.map_or(-1, |key| segment_of(key).unwrap_or(i64::MAX));
        Self { complete_after, hashes: BTreeMap::new(), hasher: RandomState::default(), bytes: 0 }
    }

    /// Returns whether the group was ruled out until now.
    pub fn note(&mut self, group: &[u8]) -> bool {
        let Some(segment) = self.counted_segment(group) else { return false };
        let hash = self.hash(group);
        let hashes = self.hashes.entry(segment).or_default();
        let before = bytes_of(hashes);
        let is_new = hashes.insert(hash);
        self.bytes += bytes_of(hashes) - before;
        while self.bytes > MOST_BYTES {
            self.forget_oldest();
        }
        is_new
    }

    pub fn forget_before(&mut self, time: i64) {
        while self.hashes.first_key_value().is_some_and(|(&oldest, _)| oldest < time) {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        if let Some((oldest, hashes)) = self.hashes.pop_first() {
            self.complete_after = oldest;
            self.bytes -= bytes_of(&hashes);
        }
    }

    /// True only of a group without keys, though not of every such group.
    pub fn rules_out(&self, group: &[u8]) -> bool {
        self.counted_segment(group).is_some_and(|segment| {
            self.hashes.get(&segment).is_none_or(|hashes| !hashes.contains(&self.hash(group)))
        })
    }

    fn counted_segment(&self, group: &[u8]) -> Option<i64> {
        segment_of(group).filter(|&segment| segment > self.complete_after)
    }

    fn hash(&self, group: &[u8]) -> u32 {
        self.hasher.hash_one(group) as u32
    }
}

/// The time with which a key starts.
fn segment_of(key: &[u8]) -> Option<i64> {
    key.first_chunk().map(|time| i64::from_be_bytes(*time))
}

fn bytes_of(hashes: &HashSet<u32, RandomState>) -> usize {
    if hashes.is_empty() { 0 } else { SEGMENT_BYTES + hashes.len() * GROUP_BYTES }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group(segment: i64, key: u8) -> Vec<u8> {
        [&segment.to_be_bytes()[..], &[key]].concat()
    }

    #[test]
    fn only_segments_that_it_saw_from_their_start_are_ruled_on() {
        let mut group_filter = GroupFilter::after(Some(&group(10, 1)));
        group_filter.note(&group(20, 1));
        let ruled_out = [(10, 2), (20, 1), (20, 2), (30, 1)]
            .map(|(segment, key)| group_filter.rules_out(&group(segment, key)));
        assert_eq!(ruled_out, [false, false, true, true]);
    }

    #[test]
    fn a_group_that_it_forgot_for_lack_of_room_is_not_ruled_out() {
        let mut group_filter = GroupFilter::after(None);
        let groups: Vec<_> = (0..200).map(|key| group(i64::from(key % 7), key)).collect();
        for (index, group) in groups.iter().enumerate() {
            group_filter.note(group);
            assert!(group_filter.bytes <= MOST_BYTES);
            assert!(!groups[..=index].iter().any(|group| group_filter.rules_out(group)));
        }
        assert!(group_filter.rules_out(&group(7, 0)));
    }

    #[test]
    fn an_expired_segment_is_freed_and_no_longer_ruled_on() {
        let mut group_filter = GroupFilter::after(None);
        group_filter.note(&group(10, 1));
        group_filter.note(&group(20, 1));
        group_filter.forget_before(20);
        assert_eq!(group_filter.bytes, SEGMENT_BYTES + GROUP_BYTES);
        let ruled_out = [(10, 1), (20, 1), (20, 2)]
            .map(|(segment, key)| group_filter.rules_out(&group(segment, key)));
        assert_eq!(ruled_out, [false, false, true]);
    }
}
