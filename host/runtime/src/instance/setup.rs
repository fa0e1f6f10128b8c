//! What an instance is given from outside.

use std::sync::Arc;
use std::time::Duration;

use weir_application::LocalFile;
use weir_engine::store::{StoreError, StoreFactory};
use weir_kafka::Cluster;

use super::handle::InstanceHandle;
use crate::roster::Peers;
use crate::state::directory::StateDirectory;

/// How much memory the stores of one membership may use together.
#[derive(Clone, Copy, Debug)]
pub struct StoreBudget {
    /// The bytes for caching what they read.
    pub cache_bytes: usize,
    /// The bytes for buffering what they write.
    pub write_bytes: usize,
    /// The most stores that will be open at once.
    pub stores: usize,
}

/// Makes the factory of stores, each time that the instance joins its group.
pub type MakeStores =
    dyn Fn(StoreBudget) -> Result<Arc<dyn StoreFactory>, StoreError> + Send + Sync;

/// One process's part in an application.
pub struct Instance {
    /// The pipeline file that the process was given.
    pub file: LocalFile,
    /// Whether it may deploy that file.
    pub may_deploy: bool,
    /// How many threads process records.
    pub workers: usize,
    /// How long it goes on running its tasks once it is told to stop, so that others can warm up.
    pub handover_timeout: Duration,
    /// The way to Kafka.
    pub cluster: Arc<dyn Cluster>,
    /// The way to other instances.
    pub peers: Arc<dyn Peers>,
    /// Where local state lies.
    pub state: Arc<StateDirectory>,
    /// What keeps that state.
    pub stores: Box<MakeStores>,
    /// Where the instance shows itself.
    pub handle: Arc<InstanceHandle>,
}
