//! Offers a task's database to a peer.

use std::io::{self, Write};
use std::path::PathBuf;

use tempfile::TempDir;
use weir_engine::store::StoreError;

use super::wire::{self, Manifest};
use crate::runtime::checkpoint::Checkpoint;
use crate::runtime::shelf::{Shelf, unusable};
use crate::runtime::state_dir::FORMAT;

/// A task's database as it was at one moment. Its files go when it is dropped.
pub struct Snapshot {
    manifest: Manifest,
    directory: PathBuf,
    _scratch: TempDir,
}

impl Snapshot {
    /// `None` unless the task's state is open here, in RocksDB.
    pub fn take(shelf: &Shelf, task: u32) -> Result<Option<Self>, StoreError> {
        let snapshot = shelf.with_rocksdb(task, |store| {
            let scratch = shelf.state.scratch().map_err(unusable)?;
            let (checkpoints, directory) =
                (Checkpoint::read_all(store)?, scratch.path().join("db"));
            store.snapshot(&directory)?;
            let files = wire::list(&directory).map_err(unusable)?;
            let manifest = Manifest { format: FORMAT, task, checkpoints, files };
            Ok(Self { manifest, directory, _scratch: scratch })
        });
        snapshot.transpose()
    }

    pub fn send(self, to: &mut dyn Write) -> io::Result<()> {
        let (task, bytes) = (self.manifest.task, self.manifest.bytes());
        tracing::info!(task, bytes, "sending a copy of the state to a peer");
        self.manifest.send(&self.directory, to)
    }
}
