//! One version of the application, fitted to the cluster. Each task holds the one that it runs,
//! and the last to let go of it frees its plugins.

pub(crate) mod current;
pub(crate) mod drain;
pub(crate) mod skips;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use weir_application::Application;
use weir_engine::TaskConfig;
use weir_engine::guest::FunctionInfo;
use weir_engine::placement::Placement;
use weir_engine::query::Feeds;
use weir_engine::store::Store;
use weir_kafka::Partition;
use weir_pipeline::config::Pipeline;
use weir_pipeline::plan::Ledger;
use weir_pipeline::topology::{Mirror, Op, OperatorId, StoreId, StoreKind, StoreSpec, Topology};
use weir_wasm::WasmGuest;

use crate::budget::Budget;
use crate::deployment_log::intervention::FailedRecord;
use crate::deployment_log::message::FirstCounts;
use crate::error::RuntimeError;
use crate::sys::Mutex;
use crate::topics::plan::TopicPlan;
use crate::topics::retention::Retentions;
use crate::topics::routes::Routes;

pub(crate) const BATCH_ROWS: usize = 1024;

/// A deployment whose plugins have started, but which is not fitted to the cluster yet.
#[derive(Clone)]
pub(crate) struct LoadedDeployment {
    pub number: u64,
    pub application: Application,
    pub ledger: Arc<Ledger>,
    pub first_counts: FirstCounts,
    /// Whether the instance's own file differs from it.
    pub drift: bool,
}

/// Why the global tables have stopped following their topics.
#[derive(Clone)]
pub(crate) struct GlobalHalt {
    /// The deployment's number, and how many records were skipped. Once either is another, the
    /// tables try again.
    pub attempt: (u64, usize),
    pub report: String,
    /// The record that has failed, if `weir skip` can pass it.
    pub record: Option<FailedRecord>,
}

/// Where a task begins an input that it gains at a switch.
#[derive(Clone, Copy)]
pub(crate) struct InputStart {
    /// The first offset that the partition holds.
    pub first: i64,
    /// The offset to begin at: the group's, or else what the source's `start` says.
    pub offset: i64,
    /// Whether `offset` is the group's, and state would lack the records before it. The task then
    /// opens again, which decides.
    pub is_doubtful: bool,
}

/// One version of the application, fitted to the cluster.
///
/// The ids of stores, topics and operators hold only within one deployment. Names hold across them.
pub struct Deployment {
    /// The deployment's number, which rises from 1 with each activation.
    pub number: u64,
    /// The pipeline and its plugins, under this deployment's stored names.
    pub application: Application,
    /// The topics as they were found when the deployment was fitted.
    pub plan: TopicPlan,
    /// The partitioners by which each key group may lie, as far as is known.
    pub placement: Arc<Placement>,
    /// The revision of the routes that `placement` shows.
    learned: Mutex<u64>,
    pub(crate) retentions: Retentions,
    /// What queries have worked out or started for this deployment.
    pub for_queries: QueryCache,
    pub(crate) first_counts: FirstCounts,
    pub(crate) ledger: Arc<Ledger>,
    /// Where to begin each input that the deployment before this one did not have.
    pub(crate) starts: BTreeMap<Partition, InputStart>,
    /// The definition of the global tables, or nothing if there are none. Deployments with equal
    /// definitions share one copy of the tables.
    pub(crate) global_tables: String,
    /// The global tables once they are loaded, or why they cannot be. No task runs before.
    pub(crate) global: OnceLock<Result<Arc<dyn Store>, String>>,
    /// Why the global tables have stopped. No task runs meanwhile.
    pub(crate) global_halt: Mutex<Option<GlobalHalt>>,
    /// Guests that were started ahead of the switch, one for each worker.
    guests: Mutex<Vec<WasmGuest>>,
}

impl Deployment {
    pub(crate) fn new(loaded: LoadedDeployment, plan: TopicPlan) -> Self {
        let LoadedDeployment { number, application, first_counts, ledger, .. } = loaded;
        let topology = Arc::clone(&plan.pipeline.topology);
        let deployment = Self {
            number,
            application,
            first_counts,
            ledger,
            placement: Arc::new(Placement::unknown(&topology)),
            learned: Mutex::default(),
            retentions: Retentions::new(&topology, &plan),
            plan,
            for_queries: QueryCache::new(&topology),
            starts: BTreeMap::new(),
            global_tables: global_definition(&topology),
            global: OnceLock::new(),
            global_halt: Mutex::default(),
            guests: Mutex::default(),
        };
        deployment.learn(&deployment.plan.routes);
        deployment
    }

    /// Updates the placement from `routes`, and returns whether that changed it.
    pub(crate) fn learn(&self, routes: &Routes) -> bool {
        let mut learned = self.learned.lock();
        let mut has_news = false;
        if routes.revision() > *learned {
            *learned = routes.revision();
            for (id, group) in self.topology().key_groups.iter().enumerate() {
                let candidates = routes.in_force(self.pipeline(), group);
                has_news |= candidates.is_some_and(|it| self.placement.set(id, it));
            }
        }
        has_news
    }

    /// Returns the pipeline, with its sources rerouted as need be.
    pub fn pipeline(&self) -> &Pipeline {
        &self.plan.pipeline
    }

    /// Returns the topology that tasks run, which is that of [`Self::pipeline`].
    pub fn topology(&self) -> &Topology {
        &self.pipeline().topology
    }

    /// Starts a new instance of each plugin, for one thread.
    pub fn guest(&self) -> Result<WasmGuest, RuntimeError> {
        let plugins = self.application.plugins().start(&self.pipeline().topology);
        plugins.map_err(|error| RuntimeError::Fatal(error.to_string()))
    }

    pub(crate) fn start_guests(&self, count: usize) -> Result<(), RuntimeError> {
        *self.guests.lock() = (0..count).map(|_| self.guest()).collect::<Result<_, _>>()?;
        Ok(())
    }

    /// Returns a guest that was started ahead, or starts one if none is left.
    pub(crate) fn take_guest(&self) -> Result<WasmGuest, RuntimeError> {
        let started = self.guests.lock().pop();
        started.map_or_else(|| self.guest(), Ok)
    }

    /// Whether a store was computed from history for this deployment.
    pub(crate) fn has_rebuilt(&self, store: &StoreSpec) -> bool {
        self.ledger.rebuilt_in(&store.label) == self.number
    }

    /// Whether its tasks read `topic`.
    pub(crate) fn reads(&self, topic: &str) -> bool {
        let topology = self.topology();
        topology.readers(false).any(|(_, id)| topology.topics[id].name == topic)
    }

    /// Whether it has `reader` read its topic again from the beginning.
    pub(crate) fn reloads(&self, reader: OperatorId) -> bool {
        let op = &self.topology().operators[reader].op;
        matches!(op, Op::Source(source) if source.reload_in == self.number)
    }

    pub(crate) fn task_config(&self, partition: Option<u32>, budget: &Budget) -> TaskConfig {
        let topology = self.topology();
        let layout = &self.plan.layout;
        let ordered = topology.stages.iter().filter(|stage| stage.is_ordered);
        // A source holds more than a batch only to look past records without a time.
        let buffered = ordered.flat_map(|stage| topology.inputs(stage)).filter(|&(reader, _)| {
            !matches!(&topology.operators[reader].op, Op::Source(it) if it.timestamp.is_none())
        });
        let partitions = buffered.map(|(_, topic)| layout.topics[topic] as usize).sum();
        let merge_bytes = partition.map(|_| budget.merge_per_partition(partitions));
        #[cfg(test)]
        let merge_bytes = merge_bytes.filter(|_| tests::STAGES_WAIT.get());
        TaskConfig {
            topology: Arc::clone(&self.pipeline().topology),
            layout: Arc::clone(&self.plan.layout),
            codecs: self.application.schemas().online(),
            partition,
            coalesce: true,
            max_record_bytes: self.plan.max_record_bytes(),
            topic_limits: topology.topics.iter().map(|it| self.plan.limits(&it.name)).collect(),
            cache_bytes: budget.cache_per_task,
            merge_bytes,
            merge_pool: Arc::clone(&budget.merge_pool),
            placement: Some(Arc::clone(&self.placement)),
            batch_rows: BATCH_ROWS,
        }
    }

    /// The tables of `task` whose topics may not keep their tombstones for ever.
    pub(crate) fn compacted_tables(&self, task: u32) -> impl Iterator<Item = Mirror> {
        let topology = self.topology();
        let plan = &self.plan;
        topology.mirrors().filter(move |table| {
            task < plan.layout.stages[topology.stores[table.store].stage]
                && plan.may_lose_tombstones(&topology.topics[table.topic].name)
        })
    }

    /// The stores that `task` has, with their changelogs.
    pub(crate) fn changelogs(&self, task: u32) -> impl Iterator<Item = (StoreId, &str)> {
        let stores = self.topology().stores.iter().enumerate();
        stores
            .filter(move |(_, store)| task < self.plan.layout.stages[store.stage])
            .filter_map(|(id, store)| Some((id, store.changelog.as_deref()?)))
    }
}

/// What queries keep with each deployment, so that it is freed with it.
pub struct QueryCache {
    /// The topics that feed each store, by the store's id.
    pub feeds: Vec<Feeds>,
    /// What each plugin function says of itself, once a guest has run.
    pub functions: OnceLock<Vec<FunctionInfo>>,
    /// The guests that earlier queries have finished with.
    pub spare_guests: Mutex<Vec<WasmGuest>>,
}

impl QueryCache {
    pub(crate) fn new(topology: &Topology) -> Self {
        let feeds = (0..topology.stores.len()).map(|store| Feeds::of(topology, store)).collect();
        Self { feeds, functions: OnceLock::new(), spare_guests: Mutex::default() }
    }
}

/// Describes the global tables. One that is new, or read differently, needs the records that the
/// others have passed. A digest of this text names their directory, so it must stay as it is.
fn global_definition(topology: &Topology) -> String {
    let tables = topology.stores.iter().filter(|store| topology.stages[store.stage].global);
    let definitions = tables.flat_map(|StoreSpec { name, stage, kind, .. }| {
        topology.inputs(&topology.stages[*stage]).map(move |(reader, topic)| {
            let shape = topology.operators[reader].shape;
            let topic = &topology.topics[topic].name;
            let kind = match kind {
                StoreKind::Versioned { history } => format!("Versioned {{ history: {history} }}"),
                _ => "KeyValue".into(),
            };
            format!("{name} {topic} {} {} {kind}\n", shape.key.name(), shape.value.name())
        })
    });
    let mut definitions: Vec<_> = definitions.collect();
    definitions.sort();
    definitions.concat()
}

#[cfg(test)]
pub(crate) mod tests {
    use std::cell::Cell;

    thread_local! {
        /// Switched off by the simulation that shows that its checks notice.
        pub static STAGES_WAIT: Cell<bool> = const { Cell::new(true) };
    }
}
