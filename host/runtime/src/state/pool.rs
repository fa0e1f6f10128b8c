//! Keeps each task's stores open between their users, so that a standby's become a worker's, or a
//! worker's a standby's, without closing. Whoever has a task's [`Claim`] may write to them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_engine::store::{MemoryStore, Store, StoreError, StoreFactory};

use super::directory::{Claim, StateDirectory};
use super::permits::RestorePermits;
use crate::error::RuntimeError;
use crate::sys::{self, CancelToken, Mutex};

/// How long the state of a task that runs elsewhere stays, in case the task comes back.
const KEEP_FOR: Duration = Duration::from_secs(10 * 60);

/// The open stores of all tasks.
pub struct StorePool {
    pub(crate) factory: Arc<dyn StoreFactory>,
    pub(crate) permits: RestorePermits,
    pub(crate) state: Arc<StateDirectory>,
    entries: Mutex<BTreeMap<u32, Arc<PooledStores>>>,
}

/// The open stores of one task.
#[derive(Default)]
struct PooledStores {
    /// Locked for reading while a snapshot is made, so that the database cannot close under it.
    disk: sys::RwLock<Option<Arc<dyn Store>>>,
    memory: Mutex<Option<Arc<dyn Store>>>,
    usage: Mutex<Usage>,
}

/// Who wants one task's stores, and where they came from.
#[derive(Default)]
struct Usage {
    /// Workers that wait for the claim.
    waiting: usize,
    /// Makes the standby let go.
    standby: Option<CancelToken>,
    unneeded_since: Option<Instant>,
    origin: StateOrigin,
}

/// Where a task's state on disk came from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum StateOrigin {
    #[default]
    Changelog,
    Peer,
    /// A copy broke. The damage may be in the peer's files, and would come again.
    NeverAPeerAgain,
}

impl StorePool {
    /// Makes an empty pool. Large restores borrow their memory from the `block_cache` bytes.
    pub(crate) fn new(
        factory: Arc<dyn StoreFactory>,
        state: Arc<StateDirectory>,
        block_cache: usize,
    ) -> Self {
        let permits = RestorePermits::new(Arc::clone(&factory), block_cache);
        Self { factory, permits, state, entries: Mutex::default() }
    }

    fn entry(&self, task: u32) -> Arc<PooledStores> {
        Arc::clone(self.entries.lock().entry(task).or_default())
    }

    /// Waits for the task's last user in this process. A standby is told to let go.
    pub(crate) fn claim(
        &self,
        task: Option<u32>,
        cancel: &CancelToken,
    ) -> Result<Claim, RuntimeError> {
        let entry = task.map(|task| self.entry(task)).unwrap_or_default();
        let standby = {
            let mut usage = entry.usage.lock();
            usage.waiting += 1;
            usage.unneeded_since = None;
            usage.standby.take()
        };
        standby.iter().for_each(CancelToken::cancel);
        let claim = self.state.await_claim(task, cancel);
        entry.usage.lock().waiting -= 1;
        claim
    }

    /// Returns the task's claim, unless it is taken or a worker waits for it.
    pub(crate) fn claim_if_spare(&self, task: u32) -> Option<Claim> {
        let entry = self.entry(task);
        let usage = entry.usage.lock();
        (usage.waiting == 0).then(|| self.state.claim(Some(task))).flatten()
    }

    /// Has `cancel` cancelled as soon as a worker wants the claim. The standby that holds the claim
    /// calls it.
    pub(crate) fn yield_to_workers(&self, task: u32, cancel: &CancelToken) {
        let entry = self.entry(task);
        let mut usage = entry.usage.lock();
        if usage.waiting > 0 {
            cancel.cancel();
        }
        usage.standby = Some(cancel.clone());
        usage.unneeded_since = None;
    }

    pub(crate) fn disk(&self, task: u32, claim: &Claim) -> Result<Arc<dyn Store>, StoreError> {
        let entry = self.entry(task);
        if let Some(disk) = &*entry.disk.read() {
            return Ok(disk.clone());
        }
        let disk = self.factory.open(claim.directory().map_err(unusable)?)?;
        Ok(entry.disk.write().insert(disk).clone())
    }

    pub(crate) fn memory(&self, task: u32, _claim: &Claim) -> Arc<dyn Store> {
        let entry = self.entry(task);
        Arc::clone(entry.memory.lock().get_or_insert_with(|| Arc::new(MemoryStore::default())))
    }

    pub(crate) fn has_stores(&self, task: u32) -> bool {
        self.entry(task).memory.lock().is_some()
    }

    /// Forgets state that has failed. Nothing else may still hold its stores.
    pub(crate) fn discard(&self, task: u32, claim: &Claim) -> Result<(), StoreError> {
        let entry = self.entry(task);
        entry.close();
        let mut usage = entry.usage.lock();
        if usage.origin == StateOrigin::Peer {
            usage.origin = StateOrigin::NeverAPeerAgain;
        }
        drop(usage);
        claim.discard().map_err(unusable)
    }

    pub(crate) fn may_copy(&self, task: u32) -> bool {
        self.entry(task).usage.lock().origin != StateOrigin::NeverAPeerAgain
    }

    /// Puts a peer's database in the place of the task's, which nothing else may still hold.
    pub(crate) fn install(&self, task: u32, claim: &Claim, copy: &Path) -> Result<(), StoreError> {
        let entry = self.entry(task);
        *entry.disk.write() = None;
        entry.usage.lock().origin = StateOrigin::Peer;
        claim.replace_with(copy).map_err(unusable)
    }

    /// Returns the tasks that peers can copy from here.
    pub fn copies(&self) -> BTreeSet<u32> {
        let mut tasks: BTreeSet<_> = self.entries.lock().keys().copied().collect();
        tasks.retain(|&task| self.snapshot_bytes(task).is_some());
        tasks
    }

    /// Returns the size of the task's store, if that is open and can be copied.
    pub fn snapshot_bytes(&self, task: u32) -> Option<u64> {
        self.with_store(task, |store| store.snapshot_bytes())?
    }

    /// Lends the task's store if it is open. That needs no claim, and so `read` must not write.
    pub(super) fn with_store<T>(&self, task: u32, read: impl FnOnce(&dyn Store) -> T) -> Option<T> {
        let entry = self.entries.lock().get(&task).cloned()?;
        let disk = entry.disk.read();
        Some(read(&**disk.as_ref()?))
    }

    /// Removes the state of a task that nothing here has needed for a while. Time counts only
    /// while it `runs_elsewhere`, so that an outage of Kafka costs no instance its state.
    pub(crate) fn tidy(&self, task: u32, claim: &Claim, runs_elsewhere: bool, now: Instant) {
        let entry = self.entry(task);
        let mut usage = entry.usage.lock();
        usage.unneeded_since = runs_elsewhere.then(|| usage.unneeded_since.unwrap_or(now));
        if usage.unneeded_since.take_if(|since| now - *since >= KEEP_FOR).is_none() {
            return;
        }
        drop(usage);
        entry.close();
        if claim.has_directory() {
            match claim.discard() {
                Ok(()) => tracing::info!(task, "removed the state of a task that has left"),
                Err(error) => tracing::warn!(task, "cannot remove its state: {error}"),
            }
        }
    }

    /// Closes all stores, so that the next membership can open the same directories.
    pub(crate) fn close(&self) {
        let entries = std::mem::take(&mut *self.entries.lock());
        entries.values().for_each(|entry| entry.close());
    }
}

impl PooledStores {
    fn close(&self) {
        *self.disk.write() = None;
        let memory = self.memory.lock().take();
        drop(memory);
    }
}

pub fn unusable(error: io::Error) -> StoreError {
    StoreError(format!("cannot use the state directory: {error}"))
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;
    use weir_engine::column::Column;
    use weir_engine::store::{KeyRange, Visitor, Write};

    use super::*;

    /// An empty store that says that it can be copied.
    struct Copyable;

    impl Store for Copyable {
        fn get(&self, _: &str, keys: &Column) -> Result<Column, StoreError> {
            Ok(Column::nulls(keys.len()))
        }

        fn scan(&self, _: &str, _: KeyRange<'_>, _: &mut Visitor<'_>) -> Result<(), StoreError> {
            Ok(())
        }

        fn write(&self, _: &[Write<'_>]) -> Result<(), StoreError> {
            Ok(())
        }

        fn snapshot_bytes(&self) -> Option<u64> {
            Some(0)
        }
    }

    fn pool(root: &TempDir) -> StorePool {
        let factory = |_: &Path| Ok(Arc::new(Copyable) as Arc<dyn Store>);
        StorePool::new(
            Arc::new(factory),
            StateDirectory::open(root.path().into()).unwrap(),
            1 << 20,
        )
    }

    #[test]
    fn the_next_user_gets_the_same_open_stores() {
        let root = TempDir::new().unwrap();
        let pool = pool(&root);
        let stores = || {
            let claim = pool.claim_if_spare(0).unwrap();
            [pool.disk(0, &claim).unwrap(), pool.memory(0, &claim)]
        };
        let first = stores();
        let second = stores();
        assert!(first.iter().zip(&second).all(|(one, other)| Arc::ptr_eq(one, other)));
    }

    #[test]
    fn state_goes_once_its_task_has_run_elsewhere_for_long_enough() {
        let root = TempDir::new().unwrap();
        let pool = pool(&root);
        let claim = pool.claim_if_spare(0).unwrap();
        let start = sys::now();
        pool.disk(0, &claim).unwrap();
        let is_kept = |runs_elsewhere, periods: u32| {
            pool.tidy(0, &claim, runs_elsewhere, start + KEEP_FOR * periods / 2);
            assert_eq!(pool.copies(), pool.state.tasks().unwrap());
            claim.has_directory()
        };
        assert!(is_kept(false, 0) && is_kept(false, 10), "no one else has it");
        assert!(is_kept(true, 10) && is_kept(true, 11));
        assert!(!is_kept(true, 12));
    }

    #[test]
    fn a_copy_that_breaks_is_not_fetched_again() {
        let root = TempDir::new().unwrap();
        let pool = pool(&root);
        let claim = pool.claim_if_spare(0).unwrap();
        pool.discard(0, &claim).unwrap();
        assert!(pool.may_copy(0));
        pool.install(0, &claim, &pool.state.scratch().unwrap().keep()).unwrap();
        pool.discard(0, &claim).unwrap();
        assert!(!pool.may_copy(0) && !claim.has_directory());
    }
}
