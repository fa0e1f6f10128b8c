//! A state directory whose stores are lists of writes in memory, and are checked as they change.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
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

/// In a task's directory. When weir removes it, the task's writes are gone.
const DATA: &str = "data";

/// What outlasts a process.
#[derive(Clone)]
pub struct Image {
    /// The instance's name, unless it has a static one.
    pub instance: String,
    /// By the name of the task's directory.
    stores: BTreeMap<String, Vec<Arc<[Change]>>>,
}

enum Change {
    Put { space: String, keys: Column, values: Column },
    DeleteRange { space: String, start: Vec<u8>, end: Vec<u8> },
}

pub struct Disk {
    pub state: Arc<StateDirectory>,
    root: TempDir,
    image: Mutex<Image>,
    /// weir takes a second failure for one that restoring does not cure, and stops.
    has_failed: AtomicBool,
}

impl Image {
    pub fn blank() -> Self {
        Self { instance: format!("{:08x}", random(0..1 << 32)), stores: BTreeMap::new() }
    }

    pub fn without_latest_writes(mut self) -> Self {
        self.stores.values_mut().for_each(|writes| writes.truncate(random(0..writes.len() + 1)));
        self
    }
}

impl Disk {
    pub fn new(image: Image) -> Self {
        let root = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let state = StateDirectory::open(root.path().into()).unwrap();
        for task in image.stores.keys() {
            fs::create_dir_all(root.path().join(task).join(DATA)).unwrap();
        }
        Self { state, root, image: Mutex::new(image), has_failed: AtomicBool::new(false) }
    }

    pub fn image(&self) -> Image {
        let mut image = self.image.lock().clone();
        image.stores.retain(|task, _| self.root.path().join(task).join(DATA).exists());
        image
    }
}

pub struct Factory(pub Arc<Host>);

impl StoreFactory for Factory {
    fn open(&self, directory: &Path) -> Result<Arc<dyn Store>, StoreError> {
        let name = directory.file_name().unwrap().to_str().unwrap().to_owned();
        let mut image = self.0.disk.image.lock();
        let contents = MemoryStore::default();
        let writes = image.stores.entry(name.clone()).or_default();
        if fs::create_dir(directory.join(DATA)).is_ok() {
            writes.clear();
        } else {
            note(Event::StoreReopened);
        }
        for changes in writes {
            contents.write(&changes.iter().map(Change::as_write).collect::<Vec<_>>())?;
        }
        Ok(Arc::new(TaskStore {
            host: Arc::clone(&self.0),
            task: name.trim_start_matches("task-").parse().unwrap(),
            name,
            contents,
            is_broken: AtomicBool::new(false),
        }))
    }
}

struct TaskStore {
    host: Arc<Host>,
    task: u32,
    name: String,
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
        disk.image.lock().stores.entry(self.name.clone()).or_default().push(changes);
        for write in writes {
            if let Write::Put { space, .. } = write {
                checks::is_committed_prefix(world, self.task, space, &self.contents)
                    .unwrap_or_else(fail);
            }
        }
        self.host.reach(Moment::After, Step::WriteStore);
        Ok(())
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
