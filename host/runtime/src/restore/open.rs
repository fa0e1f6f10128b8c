//! Brings a task to where its last commit left it, whoever made that commit and however it ended.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_engine::{Progress, Tombstones};
use weir_kafka::{KafkaError, Offsets, Partition};
use weir_pipeline::topology::{OperatorId, StoreId, TopicId};

use super::Restore;
use super::read::OpenTransactions;
use crate::deployment::Deployment;
use crate::deployment_log::intervention::Controls;
use crate::error::RuntimeError;
use crate::state::checkpoint::Checkpoint;
use crate::state::local::LocalState;
use crate::task_record::TaskMetadata;

/// A restored task that is ready to run.
pub struct Opened {
    pub deployment: Arc<Deployment>,
    pub local: Arc<LocalState>,
    pub progress: Progress,
    pub metadata: TaskMetadata,
    /// The checkpoint of each store, by its name.
    pub checkpoints: BTreeMap<String, Checkpoint>,
    /// The keys of the rows that must go, for each table that has missed tombstones.
    pub deletions: Vec<(StoreId, Vec<Vec<u8>>)>,
    /// What each table that has just been rerouted had deleted before.
    pub tombstones: Vec<Tombstones>,
}

impl Restore<'_> {
    /// Restores the task. The order matters. A transaction can commit only after sending its
    /// offsets under a live generation. So once the offsets are stable, no former owner can commit
    /// any more, and the high watermarks read after that lie beyond everything committed.
    pub fn open(&self, local: LocalState, controls: &Controls) -> Result<Opened, RuntimeError> {
        let (mut record, whole_until) = self.read_task_records(OpenTransactions::StopAtStuck)?;
        if let Some(producer) = record.as_ref().and_then(|record| record.metadata.producer.as_ref())
        {
            self.restorer.fence(producer, self.task);
        }
        let topology = self.deployment.topology();
        let plan = &self.deployment.plan;
        let inputs = topology.task_inputs(&plan.layout, self.task);
        let mut group_offsets = self.stable_offsets(&inputs)?;
        if whole_until != Some(self.watermarks(&self.task_records())?.end) {
            record = self.last_task_record(OpenTransactions::WaitFor)?;
        }

        let committed_under = record.as_ref().map_or(0, |record| record.progress.deployment);
        if committed_under > self.deployment.number {
            return Err(RuntimeError::CatchUp(committed_under));
        }
        if let Some(record) = &mut record {
            self.adopt_rebuilds(controls, record, &mut group_offsets)?;
        }
        let mut metadata =
            record.as_ref().map(|record| record.metadata.clone()).unwrap_or_default();
        let (local, checkpoints) = self.restore_all(local, &mut metadata)?;
        self.clear_leftovers(&local)?;
        let offsets = self.resume(&inputs, &group_offsets, record.as_ref(), &local)?;
        let deletions = self.reconcile(&mut metadata, record.as_ref(), &offsets, &local)?;
        let tombstones = self.recall(&metadata, &offsets)?;

        let replaced = offsets.keys().filter(|topic| metadata.was_replaced(topic, plan));
        let replaced: Vec<_> = replaced.cloned().collect();
        let mut progress = record.map(|record| record.progress).unwrap_or_default();
        metadata.follow(&progress.offsets, &offsets, self.deployment, self.task);
        // With the same code and input it will fail again, so its record must not say otherwise meanwhile.
        let has_same_input = offsets == progress.offsets && replaced.is_empty();
        if committed_under != self.deployment.number || !has_same_input {
            metadata.clear_halt();
        }
        progress.resume_at(offsets, &replaced);
        let deployment = Arc::clone(self.deployment);
        let local = Arc::new(local);
        Ok(Opened { deployment, local, progress, metadata, checkpoints, deletions, tombstones })
    }

    pub(super) fn partition(&self, topic: TopicId) -> Partition {
        Partition::new(&self.deployment.topology().topics[topic].name, self.task)
    }

    fn stable_offsets(&self, inputs: &[(OperatorId, TopicId)]) -> Result<Offsets, RuntimeError> {
        let token = Partition::new(&self.restorer.settings.tokens, self.task);
        let inputs = inputs.iter().map(|&(_, topic)| self.partition(topic));
        let partitions: Vec<_> = inputs.chain([token]).collect();
        let waiting =
            || format!("task {} waits for its last owner's transaction to end", self.task);
        self.cancel.retry(|| {
            let offsets = self.restorer.cluster.stable_offsets(&partitions)?;
            offsets.ok_or_else(|| KafkaError::Retriable(waiting()))
        })
    }
}
