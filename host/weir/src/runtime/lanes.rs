//! Bounds how many restores and copies run at once, and the memory that they use.

use std::num::NonZeroUsize;
use std::time::Duration;

use super::patience::{Patience, Setback};
use super::shelf::Backend;
use crate::os::Mutex;

const MIB: usize = 1 << 20;
/// Each holds whole fetched batches, whatever its partition's share of memory.
const SMALL_RESTORES: usize = 8;
const RETRY: Duration = Duration::from_millis(20);

/// Why a task's state is being brought up to date.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Run,
    StandBy,
}

pub struct Lanes {
    backend: Backend,
    count: usize,
    /// Each lane in use takes this much from the block cache.
    bytes: usize,
    taken: Mutex<usize>,
    turns: Mutex<usize>,
}

/// For a large restore or a copy.
pub struct Lane<'a>(&'a Lanes);

/// For a small restore, which never waits for a large one.
pub struct Turn<'a>(&'a Lanes);

impl Lanes {
    pub fn new(backend: Backend, block_cache: usize) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let count = (cores / 2).clamp(2, 8);
        let bytes = (block_cache / 2 / count).min(96 * MIB);
        Self { backend, count, bytes, taken: Mutex::new(0), turns: Mutex::new(0) }
    }

    /// A standby waits until all are free, which leaves the others to tasks that results wait for.
    pub fn take(&self, purpose: Purpose, patience: &Patience) -> Result<Lane<'_>, Setback> {
        let limit = if purpose == Purpose::Run { self.count } else { 1 };
        while !self.change(|taken| (taken < limit).then_some(taken + 1)) {
            patience.sleep(RETRY)?;
        }
        Ok(Lane(self))
    }

    pub fn take_turn(&self, patience: &Patience) -> Result<Turn<'_>, Setback> {
        loop {
            let mut turns = self.turns.lock();
            if *turns < SMALL_RESTORES {
                *turns += 1;
                return Ok(Turn(self));
            }
            drop(turns);
            patience.sleep(RETRY)?;
        }
    }

    fn change(&self, to: impl FnOnce(usize) -> Option<usize>) -> bool {
        let mut taken = self.taken.lock();
        let Some(changed) = to(*taken) else { return false };
        *taken = changed;
        if let Backend::RocksDb(rocksdb) = &self.backend {
            rocksdb.set_cache_on_loan(changed * self.bytes);
        }
        true
    }
}

impl Lane<'_> {
    pub fn queue_bytes(&self) -> usize {
        (self.0.bytes / 4).max(MIB / 4)
    }

    pub fn batch_bytes(&self) -> usize {
        (self.0.bytes / 4 * 3).max(MIB)
    }
}

impl Drop for Lane<'_> {
    fn drop(&mut self) {
        self.0.change(|taken| Some(taken - 1));
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.0.turns.lock() -= 1;
    }
}
