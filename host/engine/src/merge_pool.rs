//! The memory that waiting records share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// One memory budget for many tasks' waiting records. They share it since a hot key brings most of
/// the records to one task.
#[derive(Debug, Default)]
pub struct MergePool {
    size: usize,
    used: AtomicUsize,
}

impl MergePool {
    /// Makes a pool of `bytes` in all.
    pub fn new(bytes: usize) -> Arc<Self> {
        Arc::new(Self { size: bytes, used: AtomicUsize::new(0) })
    }
}

/// What one merge holds of a pool.
#[derive(Default)]
pub(crate) struct Share {
    pool: Arc<MergePool>,
    /// The merge may hold this many bytes however full the pool is.
    assured: usize,
    held: usize,
}

impl Share {
    pub fn new(pool: &Arc<MergePool>, assured: usize) -> Self {
        Self { pool: Arc::clone(pool), assured, held: 0 }
    }

    /// Notes how many bytes it holds now, and returns how many of them it must free.
    pub fn hold(&mut self, bytes: usize) -> usize {
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.held, bytes));
        let used = self.pool.used.fetch_add(change, Ordering::Relaxed).wrapping_add(change);
        used.saturating_sub(self.pool.size).min(bytes.saturating_sub(self.assured))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.hold(0);
    }
}
