//! The taps that are open on this instance. Each lasts only while someone keeps emptying it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_engine::Task;
use weir_engine::tap::Tap;

/// How many taps may be open on one instance.
pub const MOST_TAPS: usize = 16;
/// How many passing rows a tap holds between two readings, and how many dropped ones.
const CAPACITY: usize = 25;
const UNREAD_FOR: Duration = Duration::from_secs(3);

/// The open taps of one instance.
#[derive(Default)]
pub struct Taps {
    /// The taps by their readers' ids, with when each was last read.
    open: Mutex<BTreeMap<String, (Arc<Tap>, Instant)>>,
    /// Rises when one opens or closes.
    version: AtomicU64,
}

impl Taps {
    /// Keeps the tap `id` open, and opens it if it is new. Returns `None` if there are too many.
    pub fn keep(&self, id: &str, node: &str, key: Option<&str>, now: Instant) -> Option<Arc<Tap>> {
        self.close_unread(now);
        let mut open = self.open.lock();
        if !open.contains_key(id) && open.len() < MOST_TAPS {
            open.insert(id.to_owned(), (Arc::new(Tap::new(node, key, CAPACITY)), now));
            self.version.fetch_add(1, Ordering::Relaxed);
        }
        let (tap, read_at) = open.get_mut(id)?;
        *read_at = now;
        Some(Arc::clone(tap))
    }

    pub(crate) fn close_unread(&self, now: Instant) {
        let mut open = self.open.lock();
        let closed = open.extract_if(.., |_, (_, read_at)| now > *read_at + UNREAD_FOR).count();
        self.version.fetch_add(closed as u64, Ordering::Relaxed);
    }

    /// Gives `task` the open taps if they have changed. `version` is that of the taps which it has,
    /// at first 0.
    pub(crate) fn attach(&self, task: &mut Task, version: &mut u64) {
        let current = self.version.load(Ordering::Relaxed);
        if std::mem::replace(version, current) != current {
            task.set_taps(self.open.lock().values().map(|(tap, _)| Arc::clone(tap)).collect());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn taps_that_no_one_reads_make_room_for_others() {
        let taps = Taps::default();
        let start = Instant::now();
        let keep = |id: usize, seconds| {
            taps.keep(&id.to_string(), "node", None, start + Duration::from_secs(seconds))
        };
        let first = keep(0, 0).unwrap();
        assert!((1..MOST_TAPS).all(|id| keep(id, 0).is_some()) && keep(MOST_TAPS, 0).is_none());
        assert!(keep(0, 2).is_some() && keep(MOST_TAPS, 4).is_some());
        assert!(Arc::ptr_eq(&first, &keep(0, 4).unwrap()));
    }
}
