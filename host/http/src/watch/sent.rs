//! Remembers which rows a client has, so that only differences are sent and deletions are seen.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use weir_engine::query::{Held, RowPosition};

use crate::problem::Problem;

/// What a row takes besides its key.
const ROW_BYTES: usize = 112;
const BYTES_FOR_ONE: usize = 16 << 20;
const BYTES_FOR_ALL: usize = 256 << 20;

/// The bytes that all subscriptions' [`SentRows`] take.
#[derive(Default)]
pub struct Budget(AtomicUsize);

/// A hash of each row that one client has.
pub struct SentRows {
    hashes: BTreeMap<RowPosition, u64>,
    /// The hashes in one, which is equal for equal rows on any instance.
    digest: u64,
    bytes: usize,
    budget: Arc<Budget>,
}

impl SentRows {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self { hashes: BTreeMap::new(), digest: 0, bytes: 0, budget }
    }

    pub fn digest(&self) -> u64 {
        self.digest
    }

    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    /// Iterates over the rows from `first` on.
    pub fn starting_at(&self, first: &RowPosition) -> impl Iterator<Item = &RowPosition> {
        self.hashes.range(first..).map(|(spot, _)| spot)
    }

    /// Notes a row, and returns whether the client lacks it.
    pub fn put(&mut self, spot: RowPosition, held: &Held) -> Result<bool, Problem> {
        let mut hasher = DefaultHasher::new();
        (&spot.key, spot.window, spot.partition, &held.value, held.timestamp).hash(&mut hasher);
        let hash = hasher.finish();
        let bytes = ROW_BYTES + spot.key.len();
        let before = self.hashes.insert(spot, hash);
        self.digest ^= hash ^ before.unwrap_or(0);
        if before.is_none() {
            self.bytes += bytes;
            let total = self.budget.0.fetch_add(bytes, Ordering::Relaxed) + bytes;
            if self.bytes > BYTES_FOR_ONE {
                return Err(Problem::bad_request(
                    "these are too many rows for one subscription: give a longer `prefix`, or `start`",
                ));
            } else if total > BYTES_FOR_ALL {
                return Err(Problem::failed(
                    "this instance's subscriptions follow as many rows as it allows",
                ));
            }
        }
        Ok(before != Some(hash))
    }

    pub fn remove(&mut self, spot: &RowPosition) {
        if let Some(hash) = self.hashes.remove(spot) {
            self.digest ^= hash;
            self.bytes -= ROW_BYTES + spot.key.len();
            self.budget.0.fetch_sub(ROW_BYTES + spot.key.len(), Ordering::Relaxed);
        }
    }
}

impl Drop for SentRows {
    fn drop(&mut self) {
        self.budget.0.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held(value: &str) -> Held {
        serde_json::from_value(serde_json::json!({ "value": value, "timestamp": 0 })).unwrap()
    }

    fn spot(key: &[u8]) -> RowPosition {
        RowPosition::new(key, None, 0)
    }

    #[test]
    fn the_digest_depends_on_the_rows_and_not_on_how_they_came() {
        let [mut direct, mut winding] = [(); 2].map(|()| SentRows::new(Arc::default()));
        assert!(direct.put(spot(b"a"), &held("AAAA")).unwrap());
        assert!(!direct.put(spot(b"a"), &held("AAAA")).unwrap());
        for (key, value) in [(b"b", "AAAA"), (b"a", "BBBB"), (b"a", "AAAA")] {
            assert!(winding.put(spot(key), &held(value)).unwrap());
            assert_ne!(winding.digest(), direct.digest());
        }
        winding.remove(&spot(b"b"));
        assert_eq!(winding.digest(), direct.digest());
    }

    #[test]
    fn memory_is_bounded_and_is_given_back() {
        let budget = Arc::<Budget>::default();
        let mut rows = SentRows::new(Arc::clone(&budget));
        let taken =
            (0..=u8::MAX).take_while(|&it| rows.put(spot(&vec![it; 1 << 20]), &held("")).is_ok());
        assert_eq!(taken.count(), (BYTES_FOR_ONE >> 20) - 1);
        drop(rows);
        assert_eq!(budget.0.load(Ordering::Relaxed), 0);
    }
}
