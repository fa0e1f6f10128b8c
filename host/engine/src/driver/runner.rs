//! One of the driver's tasks, with the stores and task record that it has committed.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_pipeline::topology::StoreId;

use crate::changelog::{self, StoreChanges};
use crate::column::Column;
use crate::config::{Stores, TaskConfig};
use crate::counters::Counters;
use crate::input::Position;
use crate::progress::Progress;
use crate::record::Records;
use crate::store::{MemoryStore, Store, StoreError, Write};
use crate::task::Task;

/// Does for one task what the runtime would: commits it, and reopens it from its last commit.
pub(super) struct TaskRunner {
    config: TaskConfig,
    pub task: Task,
    pub stores: Stores,
    pub progress: Progress,
    /// Each store's changelog. They are kept only on request, since they are never compacted.
    changelogs: Option<BTreeMap<StoreId, Records>>,
    /// What the task had committed before it was last reopened. The next field has the rest.
    earlier_counters: Counters,
    committed_counters: Counters,
}

impl TaskRunner {
    pub fn new(
        config: TaskConfig,
        global: Arc<dyn Store>,
        keep_changelogs: bool,
    ) -> Result<Self, StoreError> {
        let stores = empty_stores(global);
        let progress = Progress::default();
        let task = open(&config, &stores, &progress)?;
        let changelogs = keep_changelogs.then(BTreeMap::new);
        Ok(Self {
            config,
            task,
            stores,
            progress,
            changelogs,
            earlier_counters: Counters::new(),
            committed_counters: Counters::new(),
        })
    }

    pub fn commit(&mut self) -> Result<(), StoreError> {
        if !self.task.has_uncommitted() {
            return Ok(());
        }
        let commit = self.task.prepare_commit();
        commit.stores.iter().try_for_each(|changes| self.apply(changes))?;
        self.task.committed();
        self.progress = commit.progress;
        self.committed_counters = self.task.counters();
        Ok(())
    }

    pub fn apply(&mut self, changes: &StoreChanges) -> Result<(), StoreError> {
        let spec = &self.config.topology.stores[changes.store];
        self.stores.holding(spec).write(&changes.writes(&spec.name))?;
        if let Some(changelogs) = self.changelogs.as_mut().filter(|_| spec.changelog.is_some()) {
            changes
                .changelog()
                .for_each(|record| changelogs.entry(changes.store).or_default().push(record));
        }
        Ok(())
    }

    /// Forgets all since the last commit.
    pub fn reopen(&mut self) -> Result<(), StoreError> {
        add_counters(&mut self.earlier_counters, &std::mem::take(&mut self.committed_counters));
        self.task = open(&self.config, &self.stores, &Progress::decode(&self.progress.encode())?)?;
        Ok(())
    }

    /// Rebuilds the stores from the changelogs, if those were kept.
    pub fn restore(&mut self) -> Result<(), StoreError> {
        let Some(changelogs) = &self.changelogs else { return Ok(()) };
        self.stores = empty_stores(self.stores.global.clone());
        for (&store, records) in changelogs {
            let spec = &self.config.topology.stores[store];
            let mut keys = Column::default();
            let mut values = Column::default();
            (0..records.len())
                .try_for_each(|row| changelog::restore(records.get(row), &mut keys, &mut values))?;
            self.stores.holding(spec).write(&[Write::Put {
                space: &spec.name,
                keys: &keys,
                values: &values,
            }])?;
        }
        Ok(())
    }

    pub fn add_counters_to(&self, total: &mut Counters) {
        add_counters(total, &self.earlier_counters);
        add_counters(total, &self.committed_counters);
    }
}

fn empty_stores(global: Arc<dyn Store>) -> Stores {
    Stores {
        disk: Arc::new(MemoryStore::default()),
        memory: Arc::new(MemoryStore::default()),
        global,
    }
}

fn open(config: &TaskConfig, stores: &Stores, progress: &Progress) -> Result<Task, StoreError> {
    let mut task = Task::open(config.clone(), stores.clone(), progress.clone())?;
    for topic in task.inputs() {
        // The driver decides the order, so a stage never waits.
        task.set_position(topic, Position { caught_up: true, ..Position::default() });
    }
    Ok(task)
}

fn add_counters(total: &mut Counters, more: &Counters) {
    for (node, &counts) in more {
        *total.entry(node.clone()).or_default() += counts;
    }
}
