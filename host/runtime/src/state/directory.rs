//! An application's directory under `--state-dir`.
//!
//! ```text
//! format         the layout's version
//! lock           held by the running instance
//! instance       a random name, which keeps transactional ids the same across restarts
//! task-N/        one task's store
//! task-scratch/  stores on their way to or from a peer, or being removed
//! ```

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::Context;
use parking_lot::Mutex;
use tempfile::TempDir;
use uuid::Uuid;
use weir_common::Error;

use crate::error::RuntimeError;
use crate::sys::{CancelToken, Signal};

/// The version of the directory's layout.
pub(crate) const FORMAT: u64 = 1;
const FORMAT_PREFIX: &str = "weir state ";
const TASK_PREFIX: &str = "task-";
const SCRATCH: &str = "task-scratch";
/// A killed process holds its lock until the kernel has taken it down.
const LOCK_WAIT: Duration = Duration::from_secs(2);

/// An application's state directory, which this process has locked.
pub struct StateDirectory {
    path: PathBuf,
    claimed: Mutex<BTreeSet<PathBuf>>,
    /// Notified when a claim is given up.
    released: Signal,
    _lock: File,
}

impl StateDirectory {
    /// Makes or opens the directory. It fails if another instance has it, or if a newer weir wrote
    /// it.
    pub fn open(path: PathBuf) -> Result<Arc<Self>, Error> {
        let unusable = || format!("cannot use the state directory {}", path.display());
        let format = read_format(&path).with_context(unusable)?;
        if let Some(newer) = format.filter(|&format| format > FORMAT) {
            return Err(Error::invalid(format!(
                "the state directory {} has format {newer}, from a newer weir; this one \
                 reads format {FORMAT}. Upgrade, or choose another --state-dir",
                path.display()
            )));
        }
        let Some(lock) = lock(&path).with_context(unusable)? else {
            return Err(Error::invalid(format!(
                "the state directory {} is in use by another instance; give each its own \
                 --state-dir",
                path.display()
            )));
        };
        if format != Some(FORMAT) {
            start_afresh(&path).with_context(unusable)?;
        }
        remove(&path.join(SCRATCH)).with_context(unusable)?;
        // Where the directory is someone else's, its owner decides who may read it.
        match fs::set_permissions(&path, Permissions::from_mode(0o700)) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
            outcome => outcome.with_context(unusable)?,
        }
        Ok(Arc::new(Self {
            path,
            claimed: Mutex::default(),
            released: Signal::default(),
            _lock: lock,
        }))
    }

    /// Returns the instance's random name. That is the one from last time, unless a `new` one is
    /// wanted.
    pub fn instance(&self, new: bool) -> anyhow::Result<Uuid> {
        let file = self.path.join("instance");
        let unusable = || format!("cannot use {}", file.display());
        let last = read_if_present(&file).with_context(unusable)?.trim().parse().ok();
        if let Some(instance) = last.filter(|_| !new) {
            return Ok(instance);
        }
        let instance = Uuid::new_v4();
        fs::write(&file, format!("{instance}\n")).map(|()| instance).with_context(unusable)
    }

    /// The tasks that have a directory.
    pub(crate) fn tasks(&self) -> io::Result<BTreeSet<u32>> {
        let names = fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name()));
        let names = names.collect::<io::Result<Vec<_>>>()?;
        let number = |name: &str| name.strip_prefix(TASK_PREFIX)?.parse().ok();
        Ok(names.iter().filter_map(|name| number(name.to_str()?)).collect())
    }

    /// Makes a temporary directory on the same file system as the tasks. What a crash leaves there
    /// goes at the next start.
    pub(crate) fn scratch(&self) -> io::Result<TempDir> {
        let parent = self.path.join(SCRATCH);
        fs::create_dir_all(&parent)?;
        TempDir::with_prefix_in("", parent)
    }

    /// Claims a task's directory, or without a task that of the global tables. Returns `None` while
    /// its last owner in this process has not let go.
    pub(crate) fn claim(self: &Arc<Self>, task: Option<u32>) -> Option<Claim> {
        let name = task.map_or("global".into(), |number| number.to_string());
        let path = self.path.join(format!("{TASK_PREFIX}{name}"));
        let free = self.claimed.lock().insert(path.clone());
        free.then(|| Claim { path, directory: Arc::clone(self) })
    }

    /// Waits for the task's last owner in this process to let go.
    pub(crate) fn await_claim(
        self: &Arc<Self>,
        task: Option<u32>,
        cancel: &CancelToken,
    ) -> Result<Claim, RuntimeError> {
        cancel.wait_for(&self.released, || self.claim(task))
    }
}

/// The sole right, in this process, to a task's directory and to reading its partitions.
pub(crate) struct Claim {
    path: PathBuf,
    directory: Arc<StateDirectory>,
}

impl Claim {
    /// Makes the directory if it is missing.
    pub fn directory(&self) -> io::Result<&Path> {
        fs::create_dir_all(&self.path).map(|()| &*self.path)
    }

    pub fn has_directory(&self) -> bool {
        self.path.exists()
    }

    /// Moves the directory away first, so that a crash cannot leave part of a store.
    pub fn discard(&self) -> io::Result<()> {
        if !self.path.try_exists()? {
            return Ok(());
        }
        let bin = self.directory.scratch();
        // A full disk may have no room for another directory.
        bin.and_then(|bin| fs::rename(&self.path, bin.path().join("old")).and(bin.close()))
            .or_else(|_| remove(&self.path))
    }

    /// Puts a directory from [`StateDirectory::scratch`] in the place of the task's.
    pub fn replace_with(&self, directory: &Path) -> io::Result<()> {
        self.discard()?;
        fs::rename(directory, &self.path)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.directory.claimed.lock().remove(&self.path);
        self.directory.released.notify();
    }
}

fn read_format(path: &Path) -> io::Result<Option<u64>> {
    let text = read_if_present(&path.join("format"))?;
    Ok(text.trim().strip_prefix(FORMAT_PREFIX).and_then(|number| number.parse().ok()))
}

fn lock(path: &Path) -> io::Result<Option<File>> {
    fs::create_dir_all(path)?;
    let file = File::options().create(true).append(true).open(path.join("lock"))?;
    let deadline = Instant::now() + LOCK_WAIT;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if Instant::now() >= deadline => return Ok(None),
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(20)),
        }
    }
}

/// Removes only what weir would have made, in case the directory is not weir's alone.
fn start_afresh(path: &Path) -> io::Result<()> {
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let name = entry.file_name();
        let task = name.to_str().and_then(|name| name.strip_prefix(TASK_PREFIX));
        if task.is_some_and(|task| task == "global" || task.parse::<u32>().is_ok()) {
            tracing::warn!("discarding {}: its format is unknown", entry.path().display());
            remove(&entry.path())?;
        }
    }
    fs::write(path.join("format"), format!("{FORMAT_PREFIX}{FORMAT}\n"))
}

fn read_if_present(file: &Path) -> io::Result<String> {
    match fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        bytes => Ok(String::from_utf8_lossy(&bytes?).into_owned()),
    }
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => fs::remove_file(path),
        outcome => outcome,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(path: &Path) -> String {
        StateDirectory::open(path.into()).err().unwrap().to_string()
    }

    #[test]
    fn one_instance_at_a_time_has_it_and_the_next_inherits_its_name() {
        let root = tempfile::tempdir().unwrap();
        let first = StateDirectory::open(root.path().into()).unwrap();
        assert!(refusal(root.path()).contains("in use by another instance"));
        let name = first.instance(false).unwrap();
        drop(first);
        let next = StateDirectory::open(root.path().into()).unwrap();
        assert_eq!(next.instance(false).unwrap(), name);
        assert_ne!(next.instance(true).unwrap(), name);
    }

    #[test]
    fn a_newer_format_is_refused_untouched() {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join("format"), "weir state 2\n").unwrap();
        assert!(refusal(root.path()).contains("has format 2, from a newer weir"));
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    }

    #[test]
    fn an_unreadable_format_discards_tasks_and_nothing_else() {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join("format"), [0xff, 0]).unwrap();
        for name in ["task-3", "task-list"] {
            fs::create_dir(root.path().join(name)).unwrap();
        }
        StateDirectory::open(root.path().into()).unwrap();
        assert!(!root.path().join("task-3").exists() && root.path().join("task-list").exists());
    }

    #[test]
    fn what_a_crash_left_in_transit_goes_at_the_next_start() {
        let root = tempfile::tempdir().unwrap();
        let left = StateDirectory::open(root.path().into()).unwrap().scratch().unwrap().keep();
        assert!(left.exists());
        assert!(StateDirectory::open(root.path().into()).unwrap().tasks().unwrap().is_empty());
        assert!(!left.exists());
    }

    #[test]
    fn a_task_has_one_claim_at_a_time() {
        let root = tempfile::tempdir().unwrap();
        let directory = StateDirectory::open(root.path().into()).unwrap();
        let claim = directory.claim(Some(0)).unwrap();
        assert!(directory.claim(Some(0)).is_none() && directory.claim(Some(1)).is_some());
        drop(claim);
        assert!(directory.claim(Some(0)).is_some());
    }
}
