//! One version of the application, fitted to the cluster without changing anything there.

use std::collections::BTreeMap;
use std::sync::Arc;

use tempfile::TempDir;
use weir_application::{Application, LocalFile};
use weir_engine::placement::Placement;
use weir_engine::{MergePool, Progress, TaskConfig};
use weir_kafka::{Cluster, Partition};
use weir_pipeline::config::Pipeline;
use weir_pipeline::plan::Ledger;
use weir_pipeline::topology::{Candidates, Layout, Op, StoreId, TopicId};

use crate::deployment::BATCH_ROWS;
use crate::deployment_log::blobs::Blobs;
use crate::deployment_log::history::History;
use crate::deployment_log::intervention::topic_digest;
use crate::deployment_log::manifest::Manifest;
use crate::error::RuntimeError;
use crate::sys::CancelToken;
use crate::topics::plan::FRAMING_BYTES;
use crate::topics::routes::Routes;
use crate::topics::{self, Fitted, Found, InternalTopic, Role};

/// An application under its stored names, with the partition counts that it has or would have.
#[derive(Clone)]
pub struct Edition {
    pub application: Application,
    pub ledger: Arc<Ledger>,
    /// The pipeline, with its sources rerouted as need be.
    pub pipeline: Pipeline,
    pub layout: Arc<Layout>,
    pub routes: Routes,
    /// The user's topics, and that of the task records if it exists.
    pub topics: Found,
    pub max_record_bytes: usize,
}

impl Edition {
    /// Downloads and compiles the current deployment.
    pub fn current(
        file: &LocalFile,
        history: &History,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        let name = &file.pipeline().application;
        let missing =
            || RuntimeError::FixPipeline(format!("application `{name}` has no deployment"));
        let proposal = history.current().ok_or_else(missing)?;
        let mut blobs = Blobs::new(name, cluster, cancel);
        let manifest = Manifest::download(proposal, &mut blobs)?;
        let application = manifest.load(proposal, file, &mut blobs, TempDir::new)?;
        let application =
            application.with_ledger(&manifest.ledger).map_err(RuntimeError::FixPipeline)?;
        Self::fit(application, Arc::new(manifest.ledger), history.routes.clone(), cluster, cancel)
    }

    /// Fits an application that has the names in `ledger`.
    pub fn fit(
        application: Application,
        ledger: Arc<Ledger>,
        routes: Routes,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        let own = application.pipeline();
        let task_records = InternalTopic::single(&own.application, Role::TaskRecords).name;
        let mut names = topics::external(own);
        names.push(&task_records);
        let topics = cancel.retry(|| cluster.describe(&names))?;
        if let Some(name) = topics::required(own).iter().find(|name| !topics.contains_key(**name)) {
            return Err(RuntimeError::FixPipeline(format!("topic `{name}` does not exist")));
        }
        let Fitted { pipeline, layout, .. } = topics::fit(own, &routes, cluster, cancel)?;
        let max_record_bytes = cluster.max_message_bytes().saturating_sub(FRAMING_BYTES);
        Ok(Self {
            application,
            ledger,
            pipeline,
            layout: Arc::new(layout),
            routes,
            topics,
            max_record_bytes,
        })
    }

    /// Returns it with one more source rerouted, for history whose keys are not where their state is.
    pub fn rerouting(
        &self,
        source: TopicId,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        let routes = self.routes.rerouting(self.pipeline.reroute_topic(source));
        let edition =
            Self::fit(self.application.clone(), Arc::clone(&self.ledger), routes, cluster, cancel)?;
        Ok(Self { max_record_bytes: self.max_record_bytes, ..edition })
    }

    pub fn task_records(&self) -> String {
        InternalTopic::single(&self.pipeline.application, Role::TaskRecords).name
    }

    pub fn topic_id(&self, name: &str) -> &str {
        self.topics.get(name).map_or("", |topic| &topic.id)
    }

    pub fn topic_digest(&self, name: &str) -> String {
        topic_digest(name, self.topic_id(name))
    }

    pub fn partitions(&self, topic: TopicId) -> impl Iterator<Item = Partition> {
        let name = &self.pipeline.topology.topics[topic].name;
        (0..self.layout.topics[topic]).map(|number| Partition::new(name, number))
    }

    /// Lists the user's topics that tasks read, each with its source.
    pub fn sources(&self) -> impl Iterator<Item = (usize, TopicId)> {
        let topology = &self.pipeline.topology;
        topology.readers(false).filter(|&(_, topic)| topology.sender(topic).is_none())
    }

    /// Returns the partitioners that have placed a store's keys, if that is known.
    pub fn candidates(&self, store: StoreId) -> Option<Candidates> {
        let group =
            self.pipeline.topology.key_groups.iter().find(|it| it.stores.contains(&store))?;
        self.routes.shared(&self.pipeline, group).ok()?
    }

    /// Gives each task's record an offset in the sources that it has yet to begin.
    pub fn begin_sources(
        &self,
        tasks: &mut [Progress],
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<(), RuntimeError> {
        for (reader, topic) in self.sources() {
            let Op::Source(source) = &self.pipeline.topology.operators[reader].op else { continue };
            for (partition, task) in self.partitions(topic).zip(&mut *tasks) {
                let reloads = task.deployment < source.reload_in;
                if reloads || !task.offsets.contains_key(&partition.topic) {
                    let held = cancel.retry(|| cluster.watermarks(&partition))?;
                    let mut offsets: BTreeMap<_, _> = task.offsets.clone();
                    offsets.insert(
                        partition.topic,
                        if source.start_at_latest && !reloads { held.end } else { held.start },
                    );
                    task.resume_at(offsets, &[]);
                }
            }
        }
        Ok(())
    }

    /// Returns the settings of its shadow tasks, whose caches and buffers take about `memory` bytes.
    pub fn task_config(&self, memory: usize) -> TaskConfig {
        let topology = &self.pipeline.topology;
        let placement = Placement::unknown(topology);
        for (id, group) in topology.key_groups.iter().enumerate() {
            let known = self.routes.shared(&self.pipeline, group).ok().flatten();
            placement.set(id, known.unwrap_or(group.allowed()));
        }
        let partitions: u32 = topology.readers(false).map(|(_, it)| self.layout.topics[it]).sum();
        TaskConfig {
            topology: Arc::clone(topology),
            layout: Arc::clone(&self.layout),
            codecs: self.application.schemas().online(),
            partition: None,
            coalesce: true,
            max_record_bytes: self.max_record_bytes,
            topic_limits: Vec::new(),
            cache_bytes: memory / 2 / self.layout.tasks().max(1) as usize,
            merge_bytes: Some((memory / 2 / partitions.max(1) as usize).max(64 << 10)),
            merge_pool: MergePool::new(memory / 2),
            placement: Some(Arc::new(placement)),
            batch_rows: BATCH_ROWS,
        }
    }
}
