//! Finds the rows of a table whose tombstones were compacted away before the task could read them.
//!
//! Compaction keeps each key's last record unless that is a tombstone. So if a topic has lost
//! nothing in any other way, a row whose key it lacks has been deleted.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use weir_engine::SourceKeys;
use weir_engine::column::Column;
use weir_engine::placement::stored;
use weir_engine::store::{KeyRange, Store, Write};
use weir_kafka::Partition;
use weir_pipeline::topology::{Mirror, StoreId};

use super::Restore;
use super::read::{OpenTransactions, Read};
use crate::error::RuntimeError;
use crate::state::checkpoint;
use crate::state::local::LocalState;
use crate::sys::wall_ms;
use crate::task_record::{TaskMetadata, TaskRecord};

/// The space that holds the topic's keys meanwhile, since memory might not. No store can have this
/// name.
const SPACE: &str = "weir/keys";
const BATCH_ROWS: usize = 1024;

/// The keys of the rows that must go, for each table.
type Deletions = Vec<(StoreId, Vec<Vec<u8>>)>;

impl Restore<'_> {
    /// Returns the rows to delete from the task's tables. `offsets` are where the task goes on.
    pub(super) fn reconcile(
        &self,
        metadata: &mut TaskMetadata,
        record: Option<&TaskRecord>,
        offsets: &BTreeMap<String, i64>,
        local: &LocalState,
    ) -> Result<Deletions, RuntimeError> {
        let topology = self.deployment.topology();
        let plan = &self.deployment.plan;
        let mut deletions = Vec::new();
        let mut read_at = BTreeMap::new();
        for table in self.deployment.compacted_tables(self.task) {
            let topic = &topology.topics[table.topic].name;
            let now_ms = wall_ms();
            let last = metadata.read_at.get(topic).copied().or(record.map(|it| it.timestamp));
            let mut last = last.unwrap_or(now_ms);
            if metadata.must_reconcile || now_ms - last > plan.stale_after_ms(topic) {
                let partitions = self.origins(table);
                let unread = match &partitions[..] {
                    [own] => offsets.get(topic).copied() != Some(self.watermarks(own)?.end),
                    _ => true,
                };
                if unread || metadata.must_reconcile {
                    deletions.push((table.store, self.deleted_rows(table, &partitions, local)?));
                }
                // Otherwise more tombstones may go while it catches up, so it looks again then.
                if !unread || metadata.must_reconcile {
                    last = wall_ms();
                }
            }
            read_at.insert(topic.clone(), last);
        }
        metadata.read_at = read_at;
        Ok(deletions)
    }

    /// The partitions that the task's rows may have come from.
    fn origins(&self, table: Mirror) -> Vec<Partition> {
        let topology = self.deployment.topology();
        let plan = &self.deployment.plan;
        let was_moved =
            topology.stores[table.store].changelog.iter().any(|it| plan.routes.moved.contains(it));
        let numbers = (0..plan.layout.topics[table.topic])
            .filter(|&number| number == self.task || table.is_gathered || was_moved);
        numbers.map(|number| Partition::new(&topology.topics[table.topic].name, number)).collect()
    }

    fn deleted_rows(
        &self,
        table: Mirror,
        partitions: &[Partition],
        local: &LocalState,
    ) -> Result<Vec<Vec<u8>>, RuntimeError> {
        let spec = &self.deployment.topology().stores[table.store];
        let store = local.store(spec);
        checkpoint::clear(store, SPACE)?;
        let mut is_whole = !partitions.is_empty();
        for partition in partitions {
            is_whole = is_whole && self.note_keys(table, partition, store)?;
        }
        let keys = if is_whole { self.rows_without_keys(table.store, store)? } else { Vec::new() };
        checkpoint::clear(store, SPACE)?;
        if !keys.is_empty() {
            let task = self.task;
            let label = &spec.label;
            let rows = keys.len();
            tracing::warn!(
                task,
                rows,
                "`{label}` has missed tombstones, so it deletes the rows that its topic lacks"
            );
        }
        Ok(keys)
    }

    /// Returns false if the partition has lost its beginning, and so says nothing of a key that it lacks.
    fn note_keys(
        &self,
        table: Mirror,
        partition: &Partition,
        store: &dyn Store,
    ) -> Result<bool, RuntimeError> {
        // The task's own fetcher may be reading this partition for another task.
        let fetcher =
            self.restorer.cluster.fetcher(self.restorer.settings.budget.queue_per_partition)?;
        let reader = Restore { fetcher: &*fetcher, ..*self };
        let config = self.deployment.task_config(Some(self.task), &self.restorer.settings.budget);
        let mut from = 0;
        // A key's record may give way to a later one during the first round.
        for _ in 0..2 {
            let held = self.watermarks(partition)?;
            let source = format!("the keys in {partition}");
            if held.start > 0 {
                return Ok(false);
            }
            let read =
                reader.read(partition, from..held.end, OpenTransactions::Stop, |input, next| {
                    self.restorer.telemetry.status.restoring(
                        self.task,
                        &source,
                        next as u64,
                        held.end as u64,
                    );
                    let keys = SourceKeys::of(&config, table.source, table.topic, input);
                    while !keys.is_ready() {
                        self.cancel.park()?;
                    }
                    let keys = keys.into_spellings();
                    let values: Column = keys.iter().map(|_| Some(&[][..])).collect();
                    from = next;
                    Ok(store.write(&[Write::Put { space: SPACE, keys: &keys, values: &values }])?)
                })?;
            if read == Read::OutOfRange {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn rows_without_keys(
        &self,
        table: StoreId,
        store: &dyn Store,
    ) -> Result<Vec<Vec<u8>>, RuntimeError> {
        let topology = self.deployment.topology();
        let mut missing = Vec::new();
        let mut from = Some(Vec::new());
        while let Some(start) = from.take() {
            self.cancel.check()?;
            let range = KeyRange { start: &start, ..KeyRange::default() };
            let mut keys = Column::default();
            store.scan(&topology.stores[table].name, range, &mut |entry, _| {
                if keys.len() == BATCH_ROWS {
                    from = Some(entry.to_vec());
                    return ControlFlow::Break(());
                }
                stored::record_key(topology, table, entry)
                    .iter()
                    .for_each(|key| keys.push(Some(key)));
                ControlFlow::Continue(())
            })?;
            let found = store.get(SPACE, &keys)?;
            let absent = keys.iter().zip(found.iter()).filter(|(_, found)| found.is_none());
            missing.extend(absent.filter_map(|(key, _)| Some(key?.to_vec())));
        }
        // A versioned table has several entries for a key.
        missing.sort_unstable();
        missing.dedup();
        Ok(missing)
    }
}
