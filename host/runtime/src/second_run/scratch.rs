//! Stores on disk that last only as long as one piece of work.

use std::sync::Arc;
use std::{fs, io};

use tempfile::TempDir;
use weir_engine::store::{Store, StoreFactory};

use crate::error::RuntimeError;

/// A directory for stores, which is deleted when this is dropped. They must be dropped first.
pub struct Scratch {
    factory: Arc<dyn StoreFactory>,
    directory: TempDir,
}

impl Scratch {
    /// Takes a directory that has just been made, or the reason why none could be.
    pub fn new(
        factory: Arc<dyn StoreFactory>,
        directory: io::Result<TempDir>,
    ) -> Result<Self, RuntimeError> {
        Ok(Self { factory, directory: directory.map_err(unwritable)? })
    }

    /// Makes an empty directory inside it.
    pub(crate) fn directory(&self) -> Result<std::path::PathBuf, RuntimeError> {
        let path = self.directory.path().join(uuid::Uuid::new_v4().simple().to_string());
        fs::create_dir(&path).map(|()| path).map_err(unwritable)
    }

    /// Opens an empty store.
    pub(crate) fn store(&self) -> Result<Arc<dyn Store>, RuntimeError> {
        Ok(self.factory.open(&self.directory()?)?)
    }
}

fn unwritable(error: io::Error) -> RuntimeError {
    RuntimeError::Fatal(format!("cannot make a directory for temporary state: {error}"))
}
