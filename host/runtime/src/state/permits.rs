//! Bounds how many restores and copies run at once, and the memory that they use.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::Arc;

use weir_engine::store::StoreFactory;

use crate::error::RuntimeError;
use crate::sys::{CancelToken, Mutex, Signal};

const MIB: usize = 1 << 20;
/// How many small restores run at once. Each holds whole fetched batches, whatever its partition's
/// share of memory.
const SMALL_RESTORES: usize = 4;

/// Why a task's state is being brought up to date, the most urgent first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Run,
    /// The task is moving here, and its owner runs it meanwhile.
    WarmUp,
    StandBy,
}

/// Hands out the right to restore.
pub struct RestorePermits {
    factory: Arc<dyn StoreFactory>,
    most_large: usize,
    /// Each large permit in use takes this much from the stores' cache.
    bytes: usize,
    large: Mutex<usize>,
    small: Mutex<Line>,
    returned: Signal,
}

/// The small permits in use, and the tasks that wait for one.
#[derive(Default)]
struct Line {
    taken: usize,
    waiting: BTreeSet<(Purpose, u32)>,
}

/// The right to make a large restore, or to fetch a copy.
pub struct LargePermit<'a>(&'a RestorePermits);

/// The right to make a small restore, which never waits for a large one.
pub struct SmallPermit<'a>(&'a RestorePermits);

impl RestorePermits {
    pub fn new(factory: Arc<dyn StoreFactory>, block_cache: usize) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let most_large = (cores / 2).clamp(2, 8);
        Self {
            factory,
            most_large,
            bytes: (block_cache / 2 / most_large).min(96 * MIB),
            large: Mutex::new(0),
            small: Mutex::default(),
            returned: Signal::default(),
        }
    }

    /// Waits for a large permit. A standby waits until all are free, which leaves the others to
    /// tasks that run here, or are about to.
    pub fn large(
        &self,
        purpose: Purpose,
        cancel: &CancelToken,
    ) -> Result<LargePermit<'_>, RuntimeError> {
        let limit = if purpose == Purpose::StandBy { 1 } else { self.most_large };
        cancel.wait_for(&self.returned, || {
            let mut taken = self.large.lock();
            (*taken < limit).then(|| {
                *taken += 1;
                self.factory.lend_cache(*taken * self.bytes);
                LargePermit(self)
            })
        })
    }

    /// Waits for a small permit. The lowest task goes first, so that tasks finish one after another:
    /// each thread that has begun holds memory until its last store is done.
    pub fn small(
        &self,
        purpose: Purpose,
        task: u32,
        cancel: &CancelToken,
    ) -> Result<SmallPermit<'_>, RuntimeError> {
        self.small.lock().waiting.insert((purpose, task));
        let permit = cancel.wait_for(&self.returned, || {
            let Line { taken, waiting } = &mut *self.small.lock();
            let ahead = waiting.range(..(purpose, task)).count();
            (*taken + ahead < SMALL_RESTORES).then(|| {
                *taken += 1;
                waiting.remove(&(purpose, task));
                SmallPermit(self)
            })
        });
        if permit.is_err() {
            self.small.lock().waiting.remove(&(purpose, task));
            self.returned.notify();
        }
        permit
    }
}

impl LargePermit<'_> {
    pub fn queue_bytes(&self) -> usize {
        (self.0.bytes / 4).max(MIB / 4)
    }

    pub fn batch_bytes(&self) -> usize {
        (self.0.bytes / 4 * 3).max(MIB)
    }
}

impl Drop for LargePermit<'_> {
    fn drop(&mut self) {
        let mut taken = self.0.large.lock();
        *taken -= 1;
        self.0.factory.lend_cache(*taken * self.0.bytes);
        self.0.returned.notify();
    }
}

impl Drop for SmallPermit<'_> {
    fn drop(&mut self) {
        self.0.small.lock().taken -= 1;
        self.0.returned.notify();
    }
}
