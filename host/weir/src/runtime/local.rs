//! A task's stores on this instance. They hold a committed prefix of their changelogs, so they
//! survive an aborted commit, and are only topped up when the task opens again.

use std::io;
use std::sync::Arc;

use weir_engine::store::{MemoryStore, Store, StoreError};
use weir_pipeline::topology::StoreSpec;

use super::deployment::Deployment;
use super::patience::{Patience, Setback};
use super::session::Session;
use super::state_dir::Claim;

/// The stores drop before the claim.
pub struct LocalState {
    pub disk: Arc<dyn Store>,
    /// Its checkpoints are in it too, and so never outlast it.
    pub memory: Arc<dyn Store>,
    claim: Claim,
}

impl LocalState {
    /// Waits for the task's last owner in this process. With `discard`, starts from nothing.
    pub fn open(
        session: &Session,
        deployment: &Deployment,
        task: Option<u32>,
        discard: bool,
        patience: &Patience,
    ) -> Result<Self, Setback> {
        let claim = loop {
            match session.state.claim(task) {
                Some(claim) => break claim,
                None => patience.doze()?,
            }
        };
        if discard {
            claim.discard().map_err(unusable)?;
        }
        let topology = deployment.topology();
        let is_here = |store: &StoreSpec| match task {
            Some(task) => task < deployment.plan.layout.stages[store.stage],
            None => topology.stages[store.stage].global,
        };
        let disk = if topology.stores.iter().any(|store| !store.in_memory && is_here(store)) {
            session.stores.open(claim.directory().map_err(unusable)?)?
        } else {
            Arc::new(MemoryStore::default())
        };
        Ok(Self { disk, memory: Arc::new(MemoryStore::default()), claim })
    }

    /// Removes the files from under the open store, which is of no more use.
    pub fn discard(&self) -> Result<(), StoreError> {
        self.claim.discard().map_err(unusable)
    }

    pub fn store(&self, spec: &StoreSpec) -> &dyn Store {
        if spec.in_memory { &*self.memory } else { &*self.disk }
    }
}

fn unusable(error: io::Error) -> StoreError {
    StoreError(format!("cannot use the state directory: {error}"))
}
