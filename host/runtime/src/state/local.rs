//! A task's stores on this instance. They hold a committed prefix of their changelogs, so they
//! survive an aborted commit, and are only topped up when the task opens again.

use std::path::Path;
use std::sync::Arc;

use weir_engine::Stores;
use weir_engine::store::{MemoryStore, Store, StoreError};
use weir_pipeline::topology::StoreSpec;

use super::directory::Claim;
use super::pool::StorePool;
use crate::deployment::Deployment;

/// The stores of one task, with the right to write to them. They stay open in the pool.
///
/// Its fields drop in order, so that the claim's next holder can close the stores.
pub struct LocalState {
    pub disk: Arc<dyn Store>,
    /// The store for what is kept in memory. Its checkpoints are in it too, and never outlast it.
    pub memory: Arc<dyn Store>,
    claim: Arc<Claim>,
}

impl LocalState {
    /// Opens the stores that the task has under `deployment`.
    pub fn open(
        claim: Arc<Claim>,
        pool: &StorePool,
        deployment: &Deployment,
        task: u32,
    ) -> Result<Self, StoreError> {
        let specs = &deployment.topology().stores;
        let needs_disk = deployment.changelogs(task).any(|(store, _)| !specs[store].in_memory);
        let disk =
            if needs_disk { pool.disk(task, &claim)? } else { Arc::new(MemoryStore::default()) };
        Ok(Self { disk, memory: pool.memory(task, &claim), claim })
    }

    pub fn claim(&self) -> Arc<Claim> {
        Arc::clone(&self.claim)
    }

    /// Returns the stores as the engine takes them, with the deployment's global tables.
    pub fn stores(&self, deployment: &Deployment) -> Stores {
        let global = deployment.global.get().and_then(|loaded| loaded.clone().ok());
        Stores {
            disk: Arc::clone(&self.disk),
            memory: Arc::clone(&self.memory),
            global: global.unwrap_or_else(|| Arc::new(MemoryStore::default())),
        }
    }

    /// Puts the closed store in `directory` in the place of the task's. No query may still hold the
    /// old one.
    pub fn replace(
        self,
        pool: &StorePool,
        task: u32,
        directory: &Path,
    ) -> Result<Self, StoreError> {
        let Self { disk, memory, claim } = self;
        drop(disk);
        pool.install(task, &claim, directory)?;
        Ok(Self { disk: pool.disk(task, &claim)?, memory, claim })
    }

    pub fn store(&self, spec: &StoreSpec) -> &dyn Store {
        if spec.in_memory { &*self.memory } else { &*self.disk }
    }
}
