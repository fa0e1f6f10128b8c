//! What a task runs, and on which stores.

use std::collections::BTreeSet;
use std::sync::Arc;

use weir_pipeline::topology::{Layout, Op, StageId, StoreSpec, TopicId, Topology};

use crate::format::codec::Codecs;
use crate::limits::TopicLimits;
use crate::merge_pool::MergePool;
use crate::placement::Placement;
use crate::progress::Progress;
use crate::state::Overlay;
use crate::store::{Store, StoreError};

/// The settings of one task under one deployment.
#[derive(Clone)]
pub struct TaskConfig {
    /// The operators, stores and topics that the task runs.
    pub topology: Arc<Topology>,
    /// The number of partitions of each topic and stage.
    pub layout: Arc<Layout>,
    /// The Schema Registry formats of the topology's sources and sinks.
    pub codecs: Arc<dyn Codecs>,
    /// The partition that the task runs, or `None` for the global stages. That task takes all
    /// partitions' records, so the caller keeps its offsets.
    pub partition: Option<u32>,
    /// Whether `emit: coalesced` may skip updates.
    pub coalesce: bool,
    /// The size limit of a record's key, value and headers together.
    pub max_record_bytes: usize,
    /// What each topic accepts, indexed by topic. A topic beyond the list's end accepts anything.
    pub topic_limits: Vec<TopicLimits>,
    /// How much committed state the task may cache, in all of its stores together.
    pub cache_bytes: usize,
    /// Each input's fair share of `merge_pool`. With `None` the caller decides
    /// the order of records, so no stage waits for a survey or merges a repartition's writers.
    pub merge_bytes: Option<usize>,
    /// The memory budget for records that wait for their turns, which tasks share.
    pub merge_pool: Arc<MergePool>,
    /// What is known of where keys belong. With `None` keys are placed as the file says, and the
    /// caller vouches that its sources' keys are too.
    pub placement: Option<Arc<Placement>>,
    /// The most input records in one step. It changes no result.
    pub batch_rows: usize,
}

/// The [`Store`]s that hold one task's committed state.
#[derive(Clone)]
pub struct Stores {
    /// The store for the state that should outlast the process.
    pub disk: Arc<dyn Store>,
    /// The store for the state that the pipeline keeps in memory.
    pub memory: Arc<dyn Store>,
    /// The store for all global tables, which the instance's tasks share.
    pub global: Arc<dyn Store>,
}

impl Stores {
    /// Returns the one of the three that holds the pipeline's store `spec`.
    pub fn holding(&self, spec: &StoreSpec) -> &Arc<dyn Store> {
        match spec {
            StoreSpec { changelog: None, .. } => &self.global,
            StoreSpec { in_memory: true, .. } => &self.memory,
            _ => &self.disk,
        }
    }
}

impl TaskConfig {
    pub(crate) fn limits_of(&self, topic: TopicId) -> TopicLimits {
        self.topic_limits.get(topic).copied().unwrap_or_default()
    }

    pub(crate) fn runs(&self, stage: StageId) -> bool {
        match self.partition {
            Some(partition) => partition < self.layout.stages[stage],
            None => self.topology.stages[stage].global,
        }
    }

    /// Whether the stage takes a record only once no earlier one can come.
    pub(crate) fn is_ordered(&self, stage: StageId) -> bool {
        self.merge_bytes.is_some() && self.topology.stages[stage].is_ordered
    }

    /// The topics by which the stage's rows or its time make a detour.
    pub(crate) fn detours(&self, stage: StageId) -> BTreeSet<TopicId> {
        let stage = &self.topology.stages[stage];
        let detours = stage.operators.iter().flat_map(|&id| &self.topology.delays[id].detours);
        detours.map(|&(_, topic)| topic).chain(stage.time_detour).collect()
    }

    /// The internal topics that the stage writes, and whose readers keep order.
    pub(crate) fn ordered_outputs(&self, stage: StageId) -> BTreeSet<TopicId> {
        let topology = &*self.topology;
        let mut topics = self.detours(stage);
        for &id in &topology.stages[stage].operators {
            if let Op::Send(send) = &topology.operators[id].op {
                topics.insert(send.topic);
            }
        }
        topics.retain(|&topic| topology.is_ordered(topic));
        topics
    }

    pub(crate) fn open(
        &self,
        spec: &StoreSpec,
        stores: &Stores,
        progress: &Progress,
    ) -> Result<Overlay, StoreError> {
        let trim = progress.trims.get(&spec.name).copied().unwrap_or_default();
        Overlay::open(stores.holding(spec).clone(), &spec.name, trim, !self.runs(spec.stage))
    }
}
