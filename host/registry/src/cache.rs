//! A cache for the schemas that records have named lately.

use std::hash::Hash;

use lru::LruCache;

const MAX_ENTRIES: usize = 1000;
/// The most bytes of schemas' text. Compiled, they take a few times as much.
const MAX_BYTES: usize = 8 << 20;

/// A cache that is bounded both in entries and in bytes.
pub struct Cache<K, V> {
    entries: LruCache<K, (V, usize)>,
    bytes: usize,
}

impl<K: Eq + Hash, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self { entries: LruCache::unbounded(), bytes: 0 }
    }
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    pub fn get(&mut self, key: &K) -> Option<V> {
        self.entries.get(key).map(|(value, _)| value.clone())
    }

    pub fn insert(&mut self, key: K, value: V, bytes: usize) {
        self.bytes += bytes;
        self.bytes -= self.entries.put(key, (value, bytes)).map_or(0, |(_, replaced)| replaced);
        while self.entries.len() > MAX_ENTRIES || self.bytes > MAX_BYTES && self.entries.len() > 1 {
            self.bytes -= self.entries.pop_lru().map_or(0, |(_, (_, forgotten))| forgotten);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_within_its_bounds_and_keeps_what_is_in_use() {
        let mut cache = Cache::default();
        for key in 0..3 * MAX_ENTRIES {
            cache.insert(key, key, 10);
            assert_eq!(cache.get(&0), Some(0));
        }
        assert_eq!((cache.entries.len(), cache.get(&1)), (MAX_ENTRIES, None));
        cache.insert(1, 1, MAX_BYTES - 10);
        assert_eq!((cache.entries.len(), cache.get(&0), cache.get(&1)), (2, Some(0), Some(1)));
    }
}
