//! Finds the partitioners that fit state of which the routes know nothing: what 0.1.0 has left.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use weir_engine::column::Column;
use weir_engine::guest::Guest;
use weir_engine::placement::stored::{self, Keys};
use weir_engine::placement::{canonical_or_same, fitting};
use weir_engine::record::Record;
use weir_kafka::{Fetcher, Partition};
use weir_pipeline::topology::{Candidates, KeyGroup, StoreId};

use super::inquiry::{Conclusions, Inquiry};
use crate::deployment_log::DeploymentLog;
use crate::error::RuntimeError;
use crate::topics::reading;

/// How many of a processor's keys must fit a partitioner for that not to be chance.
const ENOUGH_KEYS: usize = 16;
const BATCH_KEYS: usize = 1024;

/// What one changelog shows. A deleted row still tells where its key was put.
pub(super) struct Census {
    pub store: StoreId,
    pub bytes: u64,
    /// The partitioners that fit every key, as it is spelled.
    fits: Candidates,
    /// Whether each key fits at least one partitioner.
    is_explained: bool,
    is_canonical: bool,
    some_keys: BTreeSet<Vec<u8>>,
}

impl Census {
    /// The partitioners under which all of its rows can stay as they are.
    fn home(&self) -> Candidates {
        if self.is_canonical { self.fits } else { Candidates::NONE }
    }
}

impl Inquiry<'_> {
    /// Moves rows if only that makes one partitioner fit them all. Gives no candidates if the
    /// state must stay as it ran.
    pub(super) fn candidates_of_state(
        &self,
        group: &KeyGroup,
        log: &mut DeploymentLog,
        outcome: &mut Conclusions,
    ) -> Result<Candidates, RuntimeError> {
        let topology = &self.pipeline.topology;
        let mut all = Vec::new();
        for &store in &group.stores {
            all.extend(self.census(group, store)?);
        }
        let mut of_all = group.allowed();
        let mut of_fixed = group.allowed();
        for census in &all {
            let fits = match stored::keys_of(topology, census.store) {
                Keys::Movable if census.is_explained => {
                    of_all = of_all.and(census.home());
                    continue;
                }
                // They lie beside rows that tell, or where weir has sent them, and cannot follow.
                Keys::Derived => None,
                Keys::Chosen if group.sources.is_empty() => None,
                Keys::Chosen if census.some_keys.len() < ENOUGH_KEYS => Some(Candidates::NONE),
                _ => Some(census.home()),
            };
            of_all = of_all.and(fits.unwrap_or(of_all));
            of_fixed = of_fixed.and(fits.unwrap_or(Candidates::NONE));
        }
        if !of_all.is_empty() {
            return Ok(of_all);
        }
        let labels = all.iter().map(|census| format!("`{}`", topology.stores[census.store].label));
        let labels = Vec::from_iter(labels).join(", ");
        let target = group.choose(of_fixed);
        if target.is_empty() {
            outcome.news.push(format!(
                "no one partitioner is known to fit the keys in {labels}, so that state stays as \
                 it ran, with `partitioner: none`"
            ));
        } else if self.await_turn(log)? {
            all.retain(|census| census.home().and(target).is_empty());
            self.move_rows(group, target, &all)?;
            let changelogs =
                all.iter().filter_map(|it| topology.stores[it.store].changelog.clone());
            outcome.finding.moved.extend(changelogs);
        }
        Ok(target)
    }

    /// Waits for this instance's turn, since one moves rows at a time. Returns false if the routes
    /// have changed meanwhile, after which this inquiry's finding cannot count.
    fn await_turn(&self, log: &mut DeploymentLog) -> Result<bool, RuntimeError> {
        let before = (log.history.number(), log.history.routes.revision());
        loop {
            log.poll()?;
            if (log.history.number(), log.history.routes.revision()) != before {
                return Ok(false);
            }
            if self.roster.members().first().is_none_or(|it| it.instance == self.roster.id()) {
                return Ok(true);
            }
            self.cancel.park()?;
        }
    }

    /// Reads a store's whole changelog. Returns `None` if that is missing or empty.
    fn census(&self, group: &KeyGroup, store: StoreId) -> Result<Option<Census>, RuntimeError> {
        let topology = &self.pipeline.topology;
        let name = topology.stores[store].changelog.as_deref().unwrap_or_default();
        let found = self.cancel.retry(|| self.cluster.describe(&[name]))?;
        let count = found.get(name).map_or(0, |topic| topic.partitions);
        let all: Vec<_> = (0..count).map(|number| Partition::new(name, number)).collect();
        let ends = self.cancel.retry(|| self.cluster.ends(&all))?;
        if all.iter().all(|partition| ends.get(partition) == Some(&0)) {
            return Ok(None);
        }
        tracing::info!("reading topic `{name}`, to find out where its keys lie");
        let fetcher = self.cluster.fetcher(reading::QUEUE_BYTES)?;
        let mut guest = self.guest()?;
        let fits = group.allowed();
        let some_keys = BTreeSet::new();
        let mut census =
            Census { store, bytes: 0, fits, is_explained: true, is_canonical: true, some_keys };
        for partition in &all {
            let mut keys = Column::default();
            let place = (partition.number, count);
            self.read_changelog(&*fetcher, partition, |record| {
                let key = record.key.unwrap_or_default();
                let value = record.value.unwrap_or_default();
                census.bytes += 1 + (key.len() + value.len()) as u64;
                if let Some(key) = stored::record_key(topology, store, key) {
                    keys.push(Some(&key));
                }
                match keys.len() {
                    BATCH_KEYS => {
                        self.count(group, std::mem::take(&mut keys), place, &mut census, &mut guest)
                    }
                    _ => Ok(()),
                }
            })?;
            self.count(group, keys, place, &mut census, &mut guest)?;
        }
        Ok(Some(census).filter(|census| census.bytes > 0))
    }

    fn count(
        &self,
        group: &KeyGroup,
        keys: Column,
        place: (u32, u32),
        census: &mut Census,
        guest: &mut dyn Guest,
    ) -> Result<(), RuntimeError> {
        let keys = Arc::new(keys);
        for fits in fitting(&self.pipeline.topology, group, &keys, place, guest)? {
            census.fits = census.fits.and(fits);
            census.is_explained &= !fits.is_empty();
        }
        census.is_canonical &= canonical_or_same(group.key_format, &keys).iter().eq(keys.iter());
        if census.some_keys.len() < ENOUGH_KEYS {
            census.some_keys.extend(keys.iter().flatten().map(<[u8]>::to_vec));
        }
        Ok(())
    }

    pub(super) fn read_changelog(
        &self,
        fetcher: &dyn Fetcher,
        partition: &Partition,
        mut take: impl FnMut(Record<'_>) -> Result<(), RuntimeError>,
    ) -> Result<(), RuntimeError> {
        let held = self.cancel.retry(|| self.cluster.watermarks(partition))?;
        let mut outcome = Ok(());
        reading::read(fetcher, partition, held, self.cancel, |record| {
            outcome = take(record).and_then(|()| self.cancel.check());
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        outcome
    }
}
