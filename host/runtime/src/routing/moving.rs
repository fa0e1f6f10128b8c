//! Moves rows to the partitions of their keys, before any task runs.
//!
//! It writes only to changelogs, and each key's move is within one transaction. Stores follow when
//! they are next restored, and a move that was cut short is finished by the next start.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use weir_engine::changelog;
use weir_engine::column::Column;
use weir_engine::guest::Guest;
use weir_engine::placement::{canonical_or_same, stored};
use weir_kafka::{KafkaError, Outgoing, Partition, Producer, ProducerSpec};
use weir_pipeline::topology::{Candidates, KeyGroup, Partitioner, StoreId};

use super::inquiry::Inquiry;
use super::stored::Census;
use crate::error::RuntimeError;
use crate::topics::reading;

/// Small enough for any transaction timeout.
const TRANSACTION_BYTES: usize = 4 << 20;
/// What a row takes in memory for each of its bytes, generously.
const OVERHEAD: u64 = 4;

/// Moved rows carry their timestamps in a header, since they may be older than their topic now
/// accepts.
const NO_TIMESTAMPS: RangeInclusive<i64> = 0..=0;

/// The stored values of a changelog, by canonical key and then by partition and spelling.
type Rows = BTreeMap<Vec<u8>, BTreeMap<(u32, Vec<u8>), Vec<u8>>>;

/// Changelog records that go together.
#[derive(Default)]
struct Writes {
    partitions: Vec<u32>,
    keys: Column,
    values: Column,
}

impl Writes {
    fn push(&mut self, partition: u32, key: &[u8], value: Option<&[u8]>) {
        self.partitions.push(partition);
        self.keys.push(Some(key));
        self.values.push(value);
    }
}

impl Inquiry<'_> {
    pub(super) fn move_rows(
        &self,
        group: &KeyGroup,
        target: Candidates,
        stores: &[Census],
    ) -> Result<(), RuntimeError> {
        let Some(partitioner) = group.partitioners(target).next() else { return Ok(()) };
        let mut producer = self.cluster.lone_producer(ProducerSpec {
            transactional_id: Some(format!("{}.move", self.pipeline.application)),
            max_message_bytes: self.cluster.max_message_bytes(),
        })?;
        // This ends any earlier attempt, so that what is read from here on stays true.
        self.cancel.retry(|| producer.connect())?;
        let mut guest = self.guest()?;
        // The first pass writes nothing, so that a refusal leaves all as it was.
        for is_trial in [true, false] {
            for &Census { store, bytes, .. } in stores {
                let slices = 1 + bytes * OVERHEAD / self.pipeline.cache_memory_bytes.max(1);
                for slice in 0..slices {
                    let is_wanted = |key: &[u8]| u64::from(crc32fast::hash(key)) % slices == slice;
                    let rows = self.rows(group, store, is_wanted)?;
                    for writes in self.plan((group, partitioner), store, rows, &mut guest)? {
                        if !is_trial {
                            self.commit(store, writes, &mut *producer)?;
                        }
                    }
                }
            }
        }
        let labels = stores.iter().map(|it| &*self.pipeline.topology.stores[it.store].label);
        tracing::warn!(stores = ?Vec::from_iter(labels), "moved rows to where their keys now go");
        Ok(())
    }

    fn changelog(&self, store: StoreId) -> &str {
        self.pipeline.topology.stores[store].changelog.as_deref().unwrap_or_default()
    }

    fn rows(
        &self,
        group: &KeyGroup,
        store: StoreId,
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> Result<Rows, RuntimeError> {
        let fetcher = self.cluster.fetcher(reading::QUEUE_BYTES)?;
        let mut rows = Rows::new();
        for number in 0..self.layout.stages[group.stage] {
            self.read_changelog(
                &*fetcher,
                &Partition::new(self.changelog(store), number),
                |record| {
                    let mut keys = Column::default();
                    let mut values = Column::default();
                    changelog::restore(record, &mut keys, &mut values)?;
                    let canonical = canonical_or_same(group.key_format, &Arc::new(keys));
                    // The key `null` has no other spelling to go to.
                    let Some(canonical) = canonical.get(0).filter(|key| is_wanted(key)) else {
                        return Ok(());
                    };
                    let spellings = rows.entry(canonical.into()).or_default();
                    let key = record.key;
                    let place = (number, key.unwrap_or_default().to_vec());
                    match values.get(0) {
                        Some(value) => spellings.insert(place, value.into()),
                        None => spellings.remove(&place),
                    };
                    Ok(())
                },
            )?;
        }
        Ok(rows)
    }

    /// Returns the writes that bring `rows` home, in one batch for each transaction.
    fn plan(
        &self,
        placed_by: (&KeyGroup, Partitioner),
        store: StoreId,
        rows: Rows,
        guest: &mut dyn Guest,
    ) -> Result<Vec<Writes>, RuntimeError> {
        let topology = &self.pipeline.topology;
        let count = self.layout.stages[placed_by.0.stage];
        let keys = rows.keys().map(|key| Some(&key[..])).collect();
        let homes = stored::partitions(topology, placed_by, &keys, count, guest)?;
        let mut all = Vec::new();
        let mut writes = Writes::default();
        for ((key, spellings), home) in rows.into_iter().zip(homes) {
            let is_astray =
                |(partition, spelling): &&(u32, Vec<u8>)| *partition != home || *spelling != key;
            let astray: Vec<_> = spellings.keys().filter(is_astray).collect();
            let mut values = spellings.values();
            let Some(first) = values.next().filter(|_| !astray.is_empty()) else { continue };
            let merged = values.try_fold(first.clone(), |merged, value| {
                stored::merge(topology, store, &key, [&merged, value], guest)
            });
            let merged = merged.map_err(|cause| {
                RuntimeError::FixPipeline(format!(
                    "`{}` has several rows for the key {}, which must become one, but {cause}. \
                     Give its aggregator a `merge`, or keep the state as it is with \
                     `partitioner: none` on its source",
                    topology.stores[store].label,
                    String::from_utf8_lossy(&key),
                ))
            })?;
            astray.iter().for_each(|(partition, spelling)| writes.push(*partition, spelling, None));
            writes.push(home, &key, Some(&merged));
            if writes.keys.bytes() + writes.values.bytes() >= TRANSACTION_BYTES {
                all.push(std::mem::take(&mut writes));
            }
        }
        all.extend((!writes.partitions.is_empty()).then_some(writes));
        Ok(all)
    }

    fn commit(
        &self,
        store: StoreId,
        Writes { partitions, keys, values }: Writes,
        producer: &mut dyn Producer,
    ) -> Result<(), RuntimeError> {
        let topic = self.changelog(store);
        let changes = stored::changes(store, keys, values);
        let mut records = (changes.changelog_within(NO_TIMESTAMPS).zip(partitions))
            .map(|(record, partition)| Outgoing { topic, partition, record, receipt: None });
        let mut commit = || -> Result<(), KafkaError> {
            producer.begin()?;
            producer.send(&mut records)?;
            producer.commit()
        };
        // Connecting again could fence another instance that has taken over, so it is not done here.
        commit().map_err(|error| {
            RuntimeError::Fatal(format!(
                "cannot move rows in topic `{topic}`: {error}. Nothing is lost: start again"
            ))
        })
    }
}
