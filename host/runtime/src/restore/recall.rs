//! Finds the deletions that a table made before its source was rerouted.
//!
//! Only a rerouted table remembers its deletions, which older updates from other partitions must not
//! undo. So at its first opening after that, a task reads its own partition once more.

use std::collections::BTreeMap;

use weir_engine::Tombstones;
use weir_pipeline::topology::{Mirror, StoreId};

use super::Restore;
use super::read::{OpenTransactions, Read};
use crate::error::RuntimeError;
use crate::sys::wall_ms;
use crate::task_record::TaskMetadata;

impl Restore<'_> {
    /// `metadata` is that of the task's last commit, and `offsets` are where the task goes on.
    pub(super) fn recall(
        &self,
        metadata: &TaskMetadata,
        offsets: &BTreeMap<String, i64>,
    ) -> Result<Vec<Tombstones>, RuntimeError> {
        let topology = self.deployment.topology();
        let had = |store: StoreId| {
            topology.stores[store].changelog.iter().any(|it| metadata.topics.contains_key(it))
        };
        let is_newly_rerouted =
            |it: &Mirror| had(it.store) && topology.origins_of(it.store).is_some_and(|it| !had(it));
        let end = |table: Mirror| Some((table, *offsets.get(&topology.topics[table.topic].name)?));
        let tables = topology.mirrors().filter(is_newly_rerouted).filter_map(end);
        tables.map(|(table, end)| self.tombstones_before(table, end)).collect()
    }

    fn tombstones_before(&self, table: Mirror, end: i64) -> Result<Tombstones, RuntimeError> {
        let budget = &self.restorer.settings.budget;
        // The task's own fetcher may be reading this partition for another task.
        let fetcher = self.restorer.cluster.fetcher(budget.queue_per_partition)?;
        let reader = Restore { fetcher: &*fetcher, ..*self };
        let config = self.deployment.task_config(Some(self.task), budget);
        let mut guest = self.deployment.guest()?;
        let partition = self.partition(table.topic);
        let source = format!("the deletions in {partition}");
        let mut tombstones = Tombstones::new(table);
        // Retention may remove the next records meanwhile.
        loop {
            let offsets = self.watermarks(&partition)?.start..end;
            let read =
                reader.read(&partition, offsets, OpenTransactions::Stop, |input, next| {
                    let status = &self.restorer.telemetry.status;
                    status.restoring(self.task, &source, next.min(end) as u64, end as u64);
                    tombstones
                        .read(&config, (input, end), &mut guest, wall_ms(), || self.cancel.park())
                })?;
            if read != Read::OutOfRange {
                return Ok(tombstones);
            }
        }
    }
}
