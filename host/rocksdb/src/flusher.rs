//! The thread that writes the buffers of all of an instance's databases, as they fall due.
//!
//! A thread for each would keep about a megabyte of memory apiece. A writer that outruns this one helps it.

use std::sync::{Arc, Weak};
use std::thread::{self, Thread};

use parking_lot::Mutex;
use weir_engine::store::StoreError;

use crate::buffered::{Buffered, COMPACTION_POLL, OLDEST, Urgency};

/// The thread's hold on one database. Emptying it waits for a write that is under way, so that the
/// database closes with its store.
pub type Hold = Mutex<Option<Arc<Buffered>>>;
type Holds = Mutex<Vec<Weak<Hold>>>;

/// The thread ends when this is dropped.
pub struct Flusher {
    holds: Option<Arc<Holds>>,
    thread: Thread,
}

impl Flusher {
    pub fn start() -> Result<Self, StoreError> {
        let holds = Arc::<Holds>::default();
        let watched = Arc::downgrade(&holds);
        let spawned = thread::Builder::new().name("weir-flush".into()).spawn(move || {
            while let Some(holds) = watched.upgrade().map(|holds| holds.lock().clone()) {
                let holds = holds.iter().filter_map(Weak::upgrade);
                let put_off = holds.filter(|hold| hold.lock().as_deref().is_some_and(tend)).count();
                thread::park_timeout(if put_off > 0 { COMPACTION_POLL } else { OLDEST / 2 });
            }
        });
        let spawned =
            spawned.map_err(|error| StoreError(format!("cannot start a thread: {error}")))?;
        Ok(Self { holds: Some(holds), thread: spawned.thread().clone() })
    }

    pub fn watch(&self, buffered: Arc<Buffered>) -> Arc<Hold> {
        let hold = Arc::new(Mutex::new(Some(buffered)));
        if let Some(mut holds) = self.holds.as_deref().map(Mutex::lock) {
            holds.retain(|it| it.strong_count() > 0);
            holds.push(Arc::downgrade(&hold));
        }
        hold
    }

    pub fn wake(&self) {
        self.thread.unpark();
    }
}

/// Writes the buffer if it is due. Returns whether that must wait for compaction.
fn tend(buffered: &Buffered) -> bool {
    let must_wait = buffered.urgency() != Urgency::None && buffered.database.is_congested();
    if !must_wait {
        // The store's next write reports a failure.
        drop(buffered.flush_if_due());
    }
    must_wait
}

impl Drop for Flusher {
    fn drop(&mut self) {
        self.holds = None;
        self.wake();
    }
}
