//! Wakes the threads that wait for something to change.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::thread::{self, Thread};

/// A list of threads to wake. Clones share it.
///
/// A waiter subscribes first, then looks, then parks, so that it misses no change.
#[derive(Clone, Default)]
pub struct Signal(Arc<Mutex<BTreeMap<u64, Thread>>>);

/// Keeps a thread on a [`Signal`]'s list until it is dropped.
#[must_use]
pub struct Subscription {
    signal: Signal,
    id: u64,
}

impl Signal {
    /// Has each [`Self::notify`] unpark the calling thread.
    pub fn subscribe(&self) -> Subscription {
        let mut threads = self.0.lock();
        let id = threads.last_key_value().map_or(0, |(last, _)| last + 1);
        threads.insert(id, thread::current());
        Subscription { signal: self.clone(), id }
    }

    /// Wakes every subscriber. Call it after the change.
    pub fn notify(&self) {
        self.0.lock().values().for_each(Thread::unpark);
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.signal.0.lock().remove(&self.id);
    }
}
