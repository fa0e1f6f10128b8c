//! The engine's shadow tasks for one edition, with their plugins.

use std::sync::Arc;

use weir_engine::record::Input;
use weir_engine::shadow::Shadow;
use weir_engine::store::Store;
use weir_engine::view::StoreView;
use weir_engine::{Failure, Progress, SourcePosition, Stores, TaskConfig, TaskError};
use weir_kafka::{Cluster, Offsets, Partition};
use weir_pipeline::topology::{Candidates, StoreId, TopicId};
use weir_wasm::WasmGuest;

use super::cut::Cut;
use super::edition::Edition;
use crate::deployment::skips::positions_of;
use crate::deployment_log::intervention::Controls;
use crate::error::RuntimeError;
use crate::sys::{CancelToken, this_thread, wall_ms};
use crate::topics::reading::{self, StallWatch};

/// One edition's shadow, with its plugins.
pub struct Run {
    pub edition: Edition,
    pub shadow: Shadow,
    pub guest: WasmGuest,
    skips: Vec<SourcePosition>,
    /// The failures that would have halted a task, and were skipped. It is `None` if one ends the run.
    pub halts: Option<Vec<Failure>>,
}

/// A run gives up after skipping this many records.
const MOST_HALTS: usize = 1000;

impl Run {
    /// Opens each task on its store, at its record. Until a limit says otherwise, every source
    /// ends where it stands.
    pub fn open(
        edition: Edition,
        config: TaskConfig,
        tasks: Vec<(Arc<dyn Store>, Progress)>,
        global: Arc<dyn Store>,
        controls: &Controls,
    ) -> Result<Self, RuntimeError> {
        let stores = |own: Arc<dyn Store>| Stores {
            disk: Arc::clone(&own),
            memory: own,
            global: Arc::clone(&global),
        };
        let guest = edition.application.plugins().start(&config.topology);
        let guest = guest.map_err(|error| RuntimeError::FixPipeline(error.to_string()))?;
        let skips = positions_of(&controls.skips, &config.topology, &edition.topics);
        let tasks = tasks.into_iter().map(|(own, progress)| (stores(own), progress)).collect();
        let mut shadow = Shadow::open(config, tasks, stores(Arc::clone(&global)))?;
        shadow.skip(&skips);
        let mut run = Self { edition, shadow, guest, skips: skips.to_vec(), halts: None };
        run.offsets()
            .into_iter()
            .for_each(|(partition, offset)| run.set_end(&partition, Some(offset)));
        Ok(run)
    }

    /// Gives it the records that were in flight at a cut of `edition`.
    pub fn add_in_flight(&mut self, cut: &Cut, edition: &Edition) {
        for (topic, task, records) in &cut.in_flight {
            if let Some(topic) = self.topic(&edition.pipeline.topology.topics[*topic].name) {
                (0..records.len())
                    .for_each(|row| self.shadow.add_in_flight(topic, *task, records.get(row)));
            }
        }
    }

    /// Fills its global tables with what their topics hold now.
    pub fn load_global_tables(
        &mut self,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<(), RuntimeError> {
        let topology = Arc::clone(&self.edition.pipeline.topology);
        let topics = std::collections::BTreeSet::from_iter(topology.readers(true).map(|it| it.1));
        for topic in topics {
            let fetcher = cluster.fetcher(reading::QUEUE_BYTES)?;
            for partition in Vec::from_iter(self.edition.partitions(topic)) {
                let held = cancel.retry(|| cluster.watermarks(&partition))?;
                let mut feed = fetcher.open(&partition, held.start, this_thread())?;
                let mut waiting = StallWatch::default();
                while feed.position() < held.end {
                    let mut input = feed.read()?;
                    if input.is_some() {
                        waiting = StallWatch::default();
                    } else if feed.position() < held.end {
                        waiting.park(false, &partition, cancel)?;
                    }
                    loop {
                        match self.shadow.load_global(
                            topic,
                            input.take(),
                            &mut self.guest,
                            wall_ms(),
                        ) {
                            Ok(true) => break,
                            Ok(false) => cancel.park()?,
                            Err(error) => self.survive(error)?,
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns how far its tasks have committed their sources.
    pub fn offsets(&self) -> Offsets {
        let partitions =
            self.edition.sources().flat_map(|(_, topic)| self.edition.partitions(topic));
        let offset =
            |it: &Partition| self.shadow.tasks()[it.number as usize].progress.offsets[&it.topic];
        partitions
            .map(|partition| (offset(&partition), partition))
            .map(|(offset, it)| (it, offset))
            .collect()
    }

    /// Returns each task's part of a store, and the functions that present its rows.
    pub fn views(&mut self, id: StoreId) -> (Vec<StoreView<'_>>, &mut WasmGuest) {
        let topology = &*self.edition.pipeline.topology;
        let spec = &topology.stores[id];
        let tasks =
            self.shadow.tasks().iter().take(self.edition.layout.stages[spec.stage].max(1) as usize);
        let views = tasks.map(|it| StoreView {
            topology,
            id,
            store: &**it.stores.holding(spec),
            progress: &it.progress,
        });
        (views.collect(), &mut self.guest)
    }

    /// Returns the partitioners that fit a store's keys so far.
    pub fn candidates(&self, store: StoreId) -> Option<Candidates> {
        let config = self.shadow.config();
        let group = config.topology.key_groups.iter().position(|it| it.stores.contains(&store))?;
        config.placement.as_ref()?.get(group)
    }

    fn topic(&self, name: &str) -> Option<TopicId> {
        self.edition.pipeline.topology.topics.iter().position(|topic| topic.name == name)
    }

    /// Whether it wants more of a partition, if it reads that at all.
    pub(super) fn wants(&self, partition: &Partition) -> Option<bool> {
        self.shadow.wants(self.topic(&partition.topic)?, partition.number)
    }

    pub(super) fn append(&mut self, partition: &Partition, input: &Input, next_offset: i64) {
        if let Some(topic) = self.topic(&partition.topic) {
            self.shadow.append(topic, partition.number, input, next_offset);
        }
    }

    pub(super) fn set_end(&mut self, partition: &Partition, end: Option<i64>) {
        if let Some(topic) = self.topic(&partition.topic) {
            self.shadow.set_end(topic, partition.number, end);
        }
    }

    /// Skips the record that has halted a task, if the run notes those. Otherwise it returns the error.
    pub(super) fn survive(&mut self, error: TaskError) -> Result<(), RuntimeError> {
        if let (TaskError::Halted(failure), Some(halts)) = (&error, &mut self.halts)
            && let Some(source) =
                failure.source.clone().filter(|_| failure.can_skip && halts.len() < MOST_HALTS)
        {
            halts.push(Failure::clone(failure));
            self.skips.push(source);
            self.shadow.skip(&self.skips[..].into());
            return Ok(());
        }
        Err(match error {
            // Whoever may read a deployment's verdict would see it.
            TaskError::Halted(mut failure)
                if self.edition.pipeline.topology.shows_secret(&failure.node) =>
            {
                failure.message = "the cause may quote a hidden row".into();
                RuntimeError::HaltTask(failure)
            }
            error => error.into(),
        })
    }
}
