//! Offers a task's database to a peer.

use std::io::{self, Write};
use std::path::PathBuf;

use tempfile::TempDir;
use weir_engine::store::StoreError;

use super::checkpoint::Checkpoint;
use super::directory::FORMAT;
use super::pool::{StorePool, unusable};
use super::wire::{self, CopyManifest};

/// Returns the HTTP path at which an instance serves a snapshot of `task`.
pub fn path(task: impl std::fmt::Display) -> String {
    format!("/v1/peer/tasks/{task}/state")
}

/// A task's database as it was at one moment. Its files go when it is dropped.
pub struct Snapshot {
    manifest: CopyManifest,
    directory: PathBuf,
    _scratch: TempDir,
}

impl Snapshot {
    /// Takes a snapshot. Returns `None` unless the task's state is open here, in a store that makes
    /// them.
    pub fn take(pool: &StorePool, task: u32) -> Result<Option<Self>, StoreError> {
        if pool.snapshot_bytes(task).is_none() {
            return Ok(None);
        }
        let snapshot = pool.with_store(task, |store| {
            let scratch = pool.state.scratch().map_err(unusable)?;
            let checkpoints = Checkpoint::read_all(store)?;
            let directory = scratch.path().join("db");
            store.snapshot(&directory)?;
            let files = wire::list(&directory).map_err(unusable)?;
            let manifest = CopyManifest { format: FORMAT, task, checkpoints, files };
            Ok(Self { manifest, directory, _scratch: scratch })
        });
        snapshot.transpose()
    }

    /// Writes the snapshot in the [`wire`] format.
    pub fn send(self, to: &mut dyn Write) -> io::Result<()> {
        let task = self.manifest.task;
        let bytes = self.manifest.bytes();
        tracing::info!(task, bytes, "sending a copy of the state to a peer");
        self.manifest.send(&self.directory, to)
    }
}
