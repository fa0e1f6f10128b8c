//! Gives a task the clocks of state that a rebuild has computed for it, and frees what that replaces.

use weir_engine::errand::Errand;
use weir_kafka::Offsets;

use super::Restore;
use super::read::OpenTransactions;
use crate::deployment_log::errands;
use crate::deployment_log::intervention::Controls;
use crate::error::RuntimeError;
use crate::state::checkpoint::{self, Checkpoint};
use crate::state::local::LocalState;
use crate::task_record::TaskRecord;

impl Restore<'_> {
    /// Adds to the task's record what each rebuild since its commit has left for it.
    pub(super) fn adopt_rebuilds(
        &self,
        controls: &Controls,
        record: &mut TaskRecord,
        group_offsets: &mut Offsets,
    ) -> Result<(), RuntimeError> {
        let since = record.progress.deployment + 1..=self.deployment.number;
        let partition = errands::partition_of(&self.restorer.settings.application, self.task);
        for batch in
            controls.batches.iter().filter(|it| it.is_handover && since.contains(&it.deployment))
        {
            let Some(range) = batch.range_of(self.task) else { continue };
            let mut last = None;
            self.read(
                &partition,
                range.end - 1..range.end,
                OpenTransactions::WaitFor,
                |input, _| {
                    let record = input.records().get(0);
                    let is_own = record.key == Some(batch.id.as_bytes());
                    last = record
                        .value
                        .filter(|_| is_own)
                        .and_then(|value| Errand::decode(value).ok());
                    Ok(())
                },
            )?;
            let stores = &self.deployment.topology().stores;
            match (
                last,
                stores
                    .iter()
                    .find(|it| self.deployment.ledger.rebuilt_in(&it.label) == batch.deployment),
            ) {
                (Some(Errand::Adopt(progress)), _) => {
                    // Where a source was once read, or someone has set its offsets, no longer counts.
                    let is_new = |topic: &String| {
                        progress.offsets.contains_key(topic)
                            && !record.progress.offsets.contains_key(topic)
                    };
                    record.metadata.left.retain(|topic, _| !is_new(topic));
                    group_offsets.retain(|partition, _| !is_new(&partition.topic));
                    record.progress.adopt(*progress);
                }
                (_, Some(store)) => {
                    return Err(RuntimeError::BlockTask(format!(
                        "{partition} has lost the times of the rebuilt `{0}`. Deploy with \
                         `--discard-state {0}`, and then rebuild it again",
                        store.label
                    )));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Empties the local stores that the deployment does not have.
    pub(super) fn clear_leftovers(&self, local: &LocalState) -> Result<(), RuntimeError> {
        let stores = &self.deployment.topology().stores;
        for store in [&*local.disk, &*local.memory] {
            let mut names = Checkpoint::read_all(store)?
                .into_keys()
                .filter(|name| stores.iter().all(|it| it.name != *name));
            names.try_for_each(|name| checkpoint::clear(store, &name))?;
        }
        Ok(())
    }
}
