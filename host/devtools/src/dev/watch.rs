//! Finds out when a file has been saved.
//!
//! An event is only a reason to look again. Editors save in several steps and builds write files
//! of their own, so what counts is whether a file's time or size differs from before.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher as _};

/// The endings of source files. Anything else, such as a log beside the code, could make each build
/// cause the next.
const SOURCE_ENDINGS: [&str; 10] =
    ["rs", "toml", "py", "js", "mjs", "cjs", "ts", "json", "go", "mod"];
const NOT_SOURCE: [&str; 4] = ["target", "node_modules", "__pycache__", "venv"];
/// How long a save's events may lie apart.
const QUIET: Duration = Duration::from_millis(100);

/// Files as they were at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    files: BTreeMap<PathBuf, Option<(SystemTime, u64)>>,
    /// The directories in which a change to those files, or a new file, would show.
    directories: BTreeSet<PathBuf>,
}

impl Snapshot {
    /// Looks at `files`, and at the sources in the plugins' directories `trees`.
    pub fn take(files: &[PathBuf], trees: &[PathBuf]) -> Self {
        let mut snapshot = Self::default();
        files.iter().for_each(|file| snapshot.add_file(file));
        trees.iter().for_each(|tree| snapshot.add_tree(tree));
        snapshot
    }

    fn add_file(&mut self, path: &Path) {
        let stamp = path.metadata().and_then(|file| Ok((file.modified()?, file.len())));
        self.files.insert(path.to_owned(), stamp.ok());
        // An editor may replace the file, and a link's target changes in its own directory.
        let names = [std::path::absolute(path), path.canonicalize()].into_iter().flatten();
        self.directories.extend(names.filter_map(|name| Some(name.parent()?.to_owned())));
    }

    fn add_tree(&mut self, directory: &Path) {
        self.directories.extend(std::path::absolute(directory));
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let path = entry.path();
            let name = entry.file_name().to_string_lossy().into_owned();
            let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
            if name.starts_with('.') || NOT_SOURCE.contains(&&*name) {
                continue;
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.add_tree(&path);
            } else if SOURCE_ENDINGS.contains(&ending) {
                self.add_file(&path);
            }
        }
    }

    /// Leaves each file that it has as it was.
    pub fn add_unknown(&mut self, later: Self) {
        for (path, stamp) in later.files {
            self.files.entry(path).or_insert(stamp);
        }
    }

    /// An empty directory, or one with other files, makes no difference.
    pub fn has_same_files(&self, other: &Self) -> bool {
        self.files == other.files
    }
}

/// Waits for the file system to report a change.
pub struct Watcher {
    watcher: RecommendedWatcher,
    events: Receiver<()>,
}

impl Watcher {
    pub fn new() -> anyhow::Result<Self> {
        let (sender, events) = mpsc::sync_channel(1);
        let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            // Taking a snapshot opens directories. An error may mean that events were lost.
            if !event.is_ok_and(|event| event.kind.is_access()) {
                // It is full only if a look is due anyway.
                let _ = sender.try_send(());
            }
        });
        Ok(Self { watcher: watcher.context("cannot watch files")?, events })
    }

    /// Returns true once `look` finds other files than `known`, or false once `is_over`.
    pub fn wait(
        &mut self,
        known: &Snapshot,
        look: impl Fn() -> Snapshot,
        is_over: impl Fn() -> bool,
    ) -> anyhow::Result<bool> {
        loop {
            for directory in look().directories.iter().filter(|directory| directory.is_dir()) {
                // Watching it again does no harm, and is needed if it was deleted and made again.
                let watched = self.watcher.watch(directory, RecursiveMode::NonRecursive);
                if directory.is_dir() {
                    watched.with_context(|| format!("cannot watch {}", directory.display()))?;
                }
            }
            if is_over() || !look().has_same_files(known) {
                return Ok(!is_over());
            }
            while self.events.recv_timeout(QUIET).is_err() {
                if is_over() {
                    return Ok(false);
                }
            }
            std::thread::sleep(QUIET);
        }
    }
}
