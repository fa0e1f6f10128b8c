//! A state directory whose stores are lists of writes in memory, and are checked as they change.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tempfile::TempDir;
use weir_engine::column::Column;
use weir_engine::store::{KeyRange, MemoryStore, Store, StoreError, StoreFactory, Visitor, Write};

use super::checks;
use super::coverage::{Event, note};
use super::host::Host;
use super::mishap::{Harm, Moment, Step};
use crate::state::directory::StateDirectory;
use crate::sys::simulated::{fail, random};

/// The file in a store's directory. It has the store's index in the [`Shelf`].
const DATA: &str = "data";

/// All that was written to one store.
#[derive(Clone)]
pub struct Contents {
    /// Absent for the global tables.
    task: Option<u32>,
    writes: Vec<Arc<[Change]>>,
}

/// Every store of a run, and every copy of one.
pub type Shelf = Mutex<Vec<Contents>>;

/// What outlasts a process.
#[derive(Clone)]
pub struct Image {
    /// The instance's name, unless it has a static one.
    pub instance: String,
    /// By their directories, from the state directory on.
    stores: BTreeMap<PathBuf, Contents>,
}

enum Change {
    Put { space: String, keys: Column, values: Column },
    DeleteRange { space: String, start: Vec<u8>, end: Vec<u8> },
}

pub struct Disk {
    pub state: Arc<StateDirectory>,
    root: TempDir,
    instance: String,
    /// weir takes a second failure for one that restoring does not cure, and stops.
    has_failed: AtomicBool,
}

impl Image {
    pub fn blank() -> Self {
        Self { instance: format!("{:08x}", random(0..1 << 32)), stores: BTreeMap::new() }
    }

    pub fn without_latest_writes(mut self) -> Self {
        self.stores.values_mut().for_each(|it| it.writes.truncate(random(0..it.writes.len() + 1)));
        self
    }
}

fn shelve(shelf: &Shelf, contents: Contents, directory: &Path) -> usize {
    let mut shelf = shelf.lock();
    fs::create_dir_all(directory).unwrap();
    fs::write(directory.join(DATA), format!("{:08}", shelf.len())).unwrap();
    shelf.push(contents);
    shelf.len() - 1
}

fn index_in(directory: &Path) -> Option<usize> {
    Some(fs::read_to_string(directory.join(DATA)).ok()?.parse().unwrap())
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).into_iter().flatten().map(|it| it.unwrap().path()).collect()
}

impl Disk {
    pub fn new(image: Image, shelf: &Shelf) -> Self {
        let root = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let state = StateDirectory::open(root.path().into()).unwrap();
        for (path, contents) in image.stores {
            shelve(shelf, contents, &root.path().join(path));
        }
        Self { state, root, instance: image.instance, has_failed: AtomicBool::new(false) }
    }

    pub fn image(&self, shelf: &Shelf) -> Image {
        let root = self.root.path();
        let directories = entries(root).into_iter().chain(entries(&root.join("task-global")));
        let store = |it: PathBuf| {
            Some((it.strip_prefix(root).unwrap().into(), shelf.lock()[index_in(&it)?].clone()))
        };
        Image { instance: self.instance.clone(), stores: directories.filter_map(store).collect() }
    }
}

pub struct Factory(pub Arc<Host>);

impl StoreFactory for Factory {
    fn open(&self, directory: &Path) -> Result<Arc<dyn Store>, StoreError> {
        let shelf = &self.0.world.shelf;
        let name = directory.file_name().unwrap().to_str().unwrap();
        let task = name.strip_prefix("task-").and_then(|it| it.parse().ok());
        let is_copy = directory.parent().unwrap().ends_with("task-scratch");
        let index = index_in(directory)
            .inspect(|_| note(if is_copy { Event::CopiedFromPeer } else { Event::StoreReopened }));
        let index = index
            .unwrap_or_else(|| shelve(shelf, Contents { task, writes: Vec::new() }, directory));
        let Contents { task, writes } = shelf.lock()[index].clone();
        if task.is_none() {
            note(Event::GlobalTableOpened);
        }
        let contents = MemoryStore::default();
        for changes in writes {
            contents.write(&changes.iter().map(Change::as_write).collect::<Vec<_>>())?;
        }
        Ok(Arc::new(TaskStore {
            host: Arc::clone(&self.0),
            task,
            index,
            contents,
            is_broken: AtomicBool::new(false),
        }))
    }
}

struct TaskStore {
    host: Arc<Host>,
    task: Option<u32>,
    index: usize,
    contents: MemoryStore,
    is_broken: AtomicBool,
}

impl TaskStore {
    fn contents(&self) -> Result<&MemoryStore, StoreError> {
        let works = !self.is_broken.load(Ordering::Relaxed);
        works.then_some(&self.contents).ok_or_else(|| StoreError("the disk is broken".into()))
    }
}

impl Store for TaskStore {
    fn get(&self, space: &str, keys: &Column) -> Result<Column, StoreError> {
        self.contents()?.get(space, keys)
    }

    fn scan(
        &self,
        space: &str,
        range: KeyRange<'_>,
        visit: &mut Visitor<'_>,
    ) -> Result<(), StoreError> {
        self.contents()?.scan(space, range, visit)
    }

    fn write(&self, writes: &[Write<'_>]) -> Result<(), StoreError> {
        let Host { disk, world, .. } = &*self.host;
        if self.host.reach(Moment::Before, Step::WriteStore) == Some(Harm::BrokenStore)
            && !disk.has_failed.swap(true, Ordering::Relaxed)
        {
            self.is_broken.store(true, Ordering::Relaxed);
        }
        self.contents()?.write(writes)?;
        let changes = writes.iter().map(Change::new).collect();
        world.shelf.lock()[self.index].writes.push(changes);
        for write in writes {
            if let (Write::Put { space, .. }, Some(task)) = (write, self.task) {
                checks::is_committed_prefix(world, task, space, &self.contents)
                    .unwrap_or_else(fail);
            }
        }
        self.host.reach(Moment::After, Step::WriteStore);
        Ok(())
    }

    fn snapshot_bytes(&self) -> Option<u64> {
        self.host.world.scenario.has_copies.then_some(1)
    }

    fn snapshot(&self, directory: &Path) -> Result<(), StoreError> {
        let shelf = &self.host.world.shelf;
        let contents = shelf.lock()[self.index].clone();
        self.contents().map(|_| _ = shelve(shelf, contents, directory))
    }
}

impl Change {
    fn new(write: &Write<'_>) -> Self {
        match *write {
            Write::Put { space, keys, values } => {
                Self::Put { space: space.into(), keys: keys.clone(), values: values.clone() }
            }
            Write::DeleteRange { space, start, end } => {
                Self::DeleteRange { space: space.into(), start: start.into(), end: end.into() }
            }
        }
    }

    fn as_write(&self) -> Write<'_> {
        match self {
            Self::Put { space, keys, values } => Write::Put { space, keys, values },
            Self::DeleteRange { space, start, end } => Write::DeleteRange { space, start, end },
        }
    }
}
