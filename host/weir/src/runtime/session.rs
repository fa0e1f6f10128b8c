//! What the threads of an instance have in common, for as long as its [`Plan`] holds.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_engine::TaskConfig;
use weir_pipeline::config::{Guarantee, Pipeline};
use weir_pipeline::topology::{StoreId, Topology};
use weir_wasm::WasmGuest;

use super::budget::Budget;
use super::idle::Probes;
use super::patience::Setback;
use super::plan::Plan;
use super::ports::{Cluster, Offsets, ProducerSpec};
use super::sampler::Samplers;
use super::state_dir::StateDirectory;
use super::view::{Counters, View};
use crate::Application;
use crate::store::StoreFactory;

const BATCH_ROWS: usize = 1024;
/// The tasks of one dead worker arrive together, and one fence serves them all.
const FENCE_SERVES_FOR: Duration = Duration::from_secs(3);

pub struct Session {
    pub application: Application,
    pub cluster: Arc<dyn Cluster>,
    pub plan: Plan,
    pub budget: Budget,
    pub state: Arc<StateDirectory>,
    pub stores: Arc<dyn StoreFactory>,
    /// The same after a restart.
    pub instance: String,
    pub static_membership: bool,
    pub workers: usize,
    /// The partition counts when the instance started.
    pub first_partitions: Vec<u32>,
    pub view: Arc<View>,
    pub counters: Arc<Counters>,
    pub probes: Probes,
    pub samplers: Samplers,
    /// Before these offsets, internal topics hold nothing that is still needed.
    pub obsolete: Mutex<Offsets>,
    pub fenced: Mutex<HashMap<String, Instant>>,
}

impl Session {
    pub fn pipeline(&self) -> &Pipeline {
        self.application.pipeline()
    }

    pub fn topology(&self) -> &Topology {
        &self.pipeline().topology
    }

    pub fn guest(&self) -> Result<WasmGuest, Setback> {
        let plugins = self.application.plugins().start(&self.pipeline().topology);
        plugins.map_err(|error| Setback::Fatal(error.to_string()))
    }

    pub fn task_config(&self, partition: Option<u32>) -> TaskConfig {
        TaskConfig {
            topology: Arc::clone(&self.pipeline().topology),
            layout: Arc::clone(&self.plan.layout),
            partition,
            coalesce: true,
            max_record_bytes: self.plan.max_record_bytes(),
            cache_bytes: self.budget.cache_per_task,
            batch_rows: BATCH_ROWS,
        }
    }

    /// The stores that `task` has, with their changelogs.
    pub fn changelogs(&self, task: u32) -> impl Iterator<Item = (StoreId, &str)> {
        let stores = self.topology().stores.iter().enumerate();
        stores
            .filter(move |(_, store)| task < self.plan.layout.stages[store.stage])
            .filter_map(|(id, store)| Some((id, store.changelog.as_deref()?)))
    }

    pub fn member_name(&self, worker: usize) -> String {
        format!("{}.{}.{worker}", self.pipeline().application, self.instance)
    }

    pub fn transactional_id(&self, worker: usize) -> Option<String> {
        (self.pipeline().guarantee == Guarantee::ExactlyOnce).then(|| self.member_name(worker))
    }

    /// Its topics are the topology's, then one for each store, then the task records'.
    pub fn producer_spec(&self, worker: usize) -> ProducerSpec {
        let (topology, task_records) = (self.topology(), &self.plan.task_records);
        let changelogs =
            (topology.stores.iter()).map(|store| store.changelog.as_ref().unwrap_or(task_records));
        let topics = topology.topics.iter().map(|topic| &topic.name);
        ProducerSpec {
            transactional_id: self.transactional_id(worker),
            topics: topics.chain(changelogs).chain([task_records]).cloned().collect(),
            max_message_bytes: self.plan.max_message_bytes,
        }
    }

    pub fn changelog_index(&self, store: StoreId) -> usize {
        self.topology().topics.len() + store
    }

    pub fn task_records_index(&self) -> usize {
        self.changelog_index(self.topology().stores.len())
    }

    /// Ends the transaction that a task's last owner may have left open. That only saves waiting
    /// for its timeout: the group's generation is what keeps a former owner from committing.
    pub fn fence(&self, producer: &str) {
        if (0..self.workers).any(|worker| self.member_name(worker) == producer) {
            return;
        }
        let mut fenced = self.fenced.lock();
        fenced.retain(|_, at| at.elapsed() < FENCE_SERVES_FOR);
        if !fenced.contains_key(producer) {
            match self.cluster.fence(producer) {
                Ok(()) => tracing::info!("fenced {producer}, which did not hand over its tasks"),
                Err(fault) => tracing::warn!("cannot fence {producer}: {fault}"),
            }
            fenced.insert(producer.to_owned(), Instant::now());
        }
    }
}
