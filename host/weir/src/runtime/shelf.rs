//! Keeps each task's stores open between their users, so that a standby's become a worker's, or a
//! worker's a standby's, without closing. Whoever has a task's [`Claim`] may write to them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use weir_engine::store::{MemoryStore, Store, StoreError};

use super::lanes::Lanes;
use super::patience::{Patience, Setback};
use super::state_dir::{Claim, StateDirectory};
use crate::os::{self, Mutex};
use crate::rocksdb::{RocksDb, RocksStore};
use crate::store::StoreFactory;

/// How long the state of a task that runs elsewhere stays, in case the task comes back.
const KEEP_FOR: Duration = Duration::from_secs(10 * 60);
const SLOWEST_RETRY: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub enum Backend {
    RocksDb(Arc<RocksDb>),
    Custom(Arc<dyn StoreFactory>),
}

#[derive(Clone)]
pub struct Disk {
    pub store: Arc<dyn Store>,
    /// The same store, if it is one that can be copied and loaded in bulk.
    pub rocksdb: Option<Arc<RocksStore>>,
}

impl Backend {
    pub fn open(&self, directory: &Path) -> Result<Disk, StoreError> {
        match self {
            Self::RocksDb(rocksdb) => {
                let store = rocksdb.open_database(directory)?;
                Ok(Disk { store: store.clone(), rocksdb: Some(store) })
            }
            Self::Custom(factory) => Ok(Disk { store: factory.open(directory)?, rocksdb: None }),
        }
    }
}

pub struct Shelf {
    pub backend: Backend,
    pub lanes: Lanes,
    pub state: Arc<StateDirectory>,
    places: Mutex<BTreeMap<u32, Arc<Place>>>,
}

#[derive(Default)]
struct Place {
    /// Locked for reading while a snapshot is made, so that the database cannot close under it.
    disk: os::RwLock<Option<Disk>>,
    memory: Mutex<Option<Arc<dyn Store>>>,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    /// Workers that wait for the claim.
    waiting: usize,
    /// Makes the standby let go.
    standby: Option<(Patience, Waker)>,
    unneeded_since: Option<Instant>,
    origin: Origin,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Origin {
    #[default]
    Changelog,
    Peer,
    /// A copy broke. The damage may be in the peer's files, and would come again.
    NeverAPeerAgain,
}

impl Shelf {
    /// Large restores borrow their memory from the `block_cache` bytes.
    pub fn new(backend: Backend, state: Arc<StateDirectory>, block_cache: usize) -> Self {
        let lanes = Lanes::new(backend.clone(), block_cache);
        Self { backend, lanes, state, places: Mutex::default() }
    }

    fn place(&self, task: u32) -> Arc<Place> {
        Arc::clone(self.places.lock().entry(task).or_default())
    }

    /// Waits for the task's last user in this process. A standby is told to let go.
    pub fn claim(&self, task: Option<u32>, patience: &Patience) -> Result<Claim, Setback> {
        let place = task.map(|task| self.place(task)).unwrap_or_default();
        let standby = {
            let mut notes = place.notes.lock();
            (notes.waiting, notes.unneeded_since) = (notes.waiting + 1, None);
            notes.standby.take()
        };
        if let Some((patience, waker)) = standby {
            patience.cancel();
            waker.wake();
        }
        let mut pause = Duration::from_millis(1);
        let claim = loop {
            if let Some(claim) = self.state.claim(task) {
                break Ok(claim);
            }
            if let Err(setback) = patience.sleep(pause) {
                break Err(setback);
            }
            pause = (pause * 2).min(SLOWEST_RETRY);
        };
        place.notes.lock().waiting -= 1;
        claim
    }

    /// `None` if it is taken, or a worker waits for it.
    pub fn claim_if_spare(&self, task: u32) -> Option<Claim> {
        let place = self.place(task);
        let notes = place.notes.lock();
        (notes.waiting == 0).then(|| self.state.claim(Some(task))).flatten()
    }

    /// For the standby that has the claim: `patience` ends as soon as a worker wants it.
    pub fn yield_to_workers(&self, task: u32, patience: &Patience, waker: Waker) {
        let place = self.place(task);
        let mut notes = place.notes.lock();
        if notes.waiting > 0 {
            patience.cancel();
        }
        (notes.standby, notes.unneeded_since) = (Some((patience.clone(), waker)), None);
    }

    pub fn disk(&self, task: u32, claim: &Claim) -> Result<Disk, StoreError> {
        let place = self.place(task);
        if let Some(disk) = &*place.disk.read() {
            return Ok(disk.clone());
        }
        let disk = self.backend.open(claim.directory().map_err(unusable)?)?;
        Ok(place.disk.write().insert(disk).clone())
    }

    pub fn memory(&self, task: u32, _claim: &Claim) -> Arc<dyn Store> {
        let place = self.place(task);
        Arc::clone(place.memory.lock().get_or_insert_with(|| Arc::new(MemoryStore::default())))
    }

    pub fn has_stores(&self, task: u32) -> bool {
        self.place(task).memory.lock().is_some()
    }

    /// Forgets state that has failed. Nothing else may still hold its stores.
    pub fn discard(&self, task: u32, claim: &Claim) -> Result<(), StoreError> {
        let place = self.place(task);
        place.close();
        let mut notes = place.notes.lock();
        if notes.origin == Origin::Peer {
            notes.origin = Origin::NeverAPeerAgain;
        }
        drop(notes);
        claim.discard().map_err(unusable)
    }

    pub fn may_copy(&self, task: u32) -> bool {
        self.place(task).notes.lock().origin != Origin::NeverAPeerAgain
    }

    /// Puts a peer's database in the place of the task's, which nothing else may still hold.
    pub fn install(&self, task: u32, claim: &Claim, copy: &Path) -> Result<(), StoreError> {
        let place = self.place(task);
        *place.disk.write() = None;
        place.notes.lock().origin = Origin::Peer;
        claim.replace_with(copy).map_err(unusable)
    }

    /// The tasks that peers can copy from here.
    pub fn copies(&self) -> BTreeSet<u32> {
        let mut tasks: BTreeSet<_> = self.places.lock().keys().copied().collect();
        tasks.retain(|&task| self.with_rocksdb(task, |_| ()).is_some());
        tasks
    }

    /// Needs no claim, and so must not write.
    pub fn with_rocksdb<T>(&self, task: u32, read: impl FnOnce(&RocksStore) -> T) -> Option<T> {
        let place = self.places.lock().get(&task).cloned()?;
        let disk = place.disk.read();
        Some(read(disk.as_ref()?.rocksdb.as_ref()?))
    }

    /// Removes the state of a task that nothing here has needed for a while. Time counts only
    /// while it `runs_elsewhere`, so that an outage of Kafka costs no instance its state.
    pub fn tidy(&self, task: u32, claim: &Claim, runs_elsewhere: bool, now: Instant) {
        let place = self.place(task);
        let mut notes = place.notes.lock();
        notes.unneeded_since = runs_elsewhere.then(|| notes.unneeded_since.unwrap_or(now));
        if notes.unneeded_since.take_if(|since| now - *since >= KEEP_FOR).is_none() {
            return;
        }
        drop(notes);
        place.close();
        if claim.has_directory() {
            match claim.discard() {
                Ok(()) => tracing::info!(task, "removed the state of a task that has left"),
                Err(error) => tracing::warn!(task, "cannot remove its state: {error}"),
            }
        }
    }

    /// Lets the next session open the same directories.
    pub fn close(&self) {
        let places = std::mem::take(&mut *self.places.lock());
        places.values().for_each(|place| place.close());
    }
}

impl Place {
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

    use super::*;

    fn shelf(root: &TempDir) -> Shelf {
        let backend = Backend::RocksDb(Arc::new(RocksDb::new(1 << 20, 1 << 20, 1).unwrap()));
        Shelf::new(backend, StateDirectory::open(root.path().into()).unwrap(), 1 << 20)
    }

    #[test]
    fn the_next_user_gets_the_same_open_stores() {
        let root = TempDir::new().unwrap();
        let shelf = shelf(&root);
        let stores = || {
            let claim = shelf.claim_if_spare(0).unwrap();
            [shelf.disk(0, &claim).unwrap().store, shelf.memory(0, &claim)]
        };
        let (first, second) = (stores(), stores());
        assert!(first.iter().zip(&second).all(|(one, other)| Arc::ptr_eq(one, other)));
    }

    #[test]
    fn state_goes_once_its_task_has_run_elsewhere_for_long_enough() {
        let root = TempDir::new().unwrap();
        let shelf = shelf(&root);
        let (claim, start) = (shelf.claim_if_spare(0).unwrap(), os::now());
        shelf.disk(0, &claim).unwrap();
        let is_kept = |runs_elsewhere, periods: u32| {
            shelf.tidy(0, &claim, runs_elsewhere, start + KEEP_FOR * periods / 2);
            assert_eq!(shelf.copies(), shelf.state.tasks().unwrap());
            claim.has_directory()
        };
        assert!(is_kept(false, 0) && is_kept(false, 10), "no one else has it");
        assert!(is_kept(true, 10) && is_kept(true, 11));
        assert!(!is_kept(true, 12));
    }

    #[test]
    fn a_copy_that_breaks_is_not_fetched_again() {
        let root = TempDir::new().unwrap();
        let shelf = shelf(&root);
        let claim = shelf.claim_if_spare(0).unwrap();
        shelf.discard(0, &claim).unwrap();
        assert!(shelf.may_copy(0));
        shelf.install(0, &claim, &shelf.state.scratch().unwrap().keep()).unwrap();
        shelf.discard(0, &claim).unwrap();
        assert!(!shelf.may_copy(0) && !claim.has_directory());
    }
}
