//! A task's stores on this instance. They hold a committed prefix of their changelogs, so they
//! survive an aborted commit, and are only topped up when the task opens again.

use std::path::Path;
use std::sync::Arc;

use weir_engine::store::{MemoryStore, Store, StoreError};
use weir_pipeline::topology::StoreSpec;

use super::deployment::Deployment;
use super::patience::{Patience, Setback};
use super::session::Session;
use super::shelf::{Disk, unusable};
use super::state_dir::Claim;
use crate::rocksdb::RocksStore;

/// The stores drop before the claim. Those of a numbered task stay open on the shelf.
pub struct LocalState {
    pub disk: Arc<dyn Store>,
    rocksdb: Option<Arc<RocksStore>>,
    /// Its checkpoints are in it too, and so never outlast it.
    pub memory: Arc<dyn Store>,
    claim: Arc<Claim>,
}

impl LocalState {
    /// Waits for the task's last user in this process. With `discard`, starts from nothing.
    pub fn open(
        session: &Session,
        deployment: &Deployment,
        task: Option<u32>,
        discard: bool,
        patience: &Patience,
    ) -> Result<Self, Setback> {
        let claim = session.shelf.claim(task, patience)?;
        match task.filter(|_| discard) {
            Some(task) => discard_stores(session, task, &claim)?,
            None if discard => claim.discard().map_err(unusable)?,
            None => {}
        }
        Ok(Self::under(Arc::new(claim), session, deployment, task)?)
    }

    pub fn under(
        claim: Arc<Claim>,
        session: &Session,
        deployment: &Deployment,
        task: Option<u32>,
    ) -> Result<Self, StoreError> {
        let (shelf, topology) = (&session.shelf, deployment.topology());
        let in_memory = || Arc::new(MemoryStore::default()) as Arc<dyn Store>;
        let is_here = |store: &StoreSpec| match task {
            Some(task) => task < deployment.plan.layout.stages[store.stage],
            None => topology.stages[store.stage].global,
        };
        let needs_disk = topology.stores.iter().any(|store| !store.in_memory && is_here(store));
        let Disk { store: disk, rocksdb } = match task {
            _ if !needs_disk => Disk { store: in_memory(), rocksdb: None },
            Some(task) => shelf.disk(task, &claim)?,
            None => shelf.backend.open(claim.directory().map_err(unusable)?)?,
        };
        let memory = task.map_or_else(in_memory, |task| shelf.memory(task, &claim));
        Ok(Self { disk, rocksdb, memory, claim })
    }

    /// Takes the closed database in `directory` for the task's own.
    pub fn replace(
        self,
        session: &Session,
        task: u32,
        directory: &Path,
    ) -> Result<Self, StoreError> {
        let Self { disk, rocksdb, memory, claim } = self;
        session.view.serve_standby(task, None);
        drop((disk, rocksdb));
        session.shelf.install(task, &claim, directory)?;
        let Disk { store: disk, rocksdb } = session.shelf.disk(task, &claim)?;
        Ok(Self { disk, rocksdb, memory, claim })
    }

    /// Removes the files from under the global tables' open store, which is of no more use.
    pub fn discard(&self) -> Result<(), StoreError> {
        self.claim.discard().map_err(unusable)
    }

    pub fn store(&self, spec: &StoreSpec) -> &dyn Store {
        if spec.in_memory { &*self.memory } else { &*self.disk }
    }

    pub fn rocksdb(&self) -> Option<&RocksStore> {
        self.rocksdb.as_deref()
    }
}

/// Closes a task's stores after they have failed, and removes their files.
pub fn discard_stores(session: &Session, task: u32, claim: &Claim) -> Result<(), StoreError> {
    session.view.serve_standby(task, None);
    session.shelf.discard(task, claim)
}
