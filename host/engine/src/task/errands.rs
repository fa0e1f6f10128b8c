//! Carries out an [`Errand`], a bounded piece at a time.

use std::sync::Arc;

use weir_pipeline::topology::{Op, OperatorId, StoreId, StoreKind, Topology};

use super::Task;
use crate::aggregates;
use crate::errand::{Erasure, Errand, fingerprint};
use crate::failure::TaskError;
use crate::guest::Guest;
use crate::input::Tombstones;
use crate::lineage::Place;
use crate::pack::{packed, successor};
use crate::state::entry_key::key_of_entry;
use crate::state::origins;
use crate::step::{Intrusion, WORK_LIMIT};
use crate::store::{KeyRange, StoreError};

type StoreKey = Vec<u8>;

/// How far an erasure has come. It is not stored: one that is cut short begins again.
#[derive(Default)]
pub(super) struct ErasureCursor {
    /// The index among the task's stores, in the order of their owners.
    store: usize,
    /// Whether that store's table has had its tombstone.
    has_deleted: bool,
    /// The store key at which the search goes on.
    from: Vec<u8>,
}

impl Task {
    /// Does some of an errand, and returns whether it is done. Until then, call it again with the
    /// same errand, and take no step unless [`Errand::lets_input_pass`]. A commit may come between
    /// any two calls, and the errand can begin again from there.
    pub fn run_errand(
        &mut self,
        errand: &Errand,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<bool, TaskError> {
        let topology = Arc::clone(&self.config.topology);
        let is_done = match errand {
            Errand::Erase(erasure) => self.erase(&topology, erasure, guest, now)?,
            Errand::Replay(letter) => match letter.destination(&topology, &self.config.layout) {
                Ok((operator, _)) => {
                    self.admit(operator, &Intrusion::Replay { operator, letter }, guest, now)?
                }
                // A deployment came between the order and its task.
                Err(why) => {
                    let node = &letter.node;
                    return Err(TaskError::Fatal(format!(
                        "a dead letter of `{node}` is to be replayed, but {why}; roll back until it has been"
                    )));
                }
            },
            Errand::Correct { store, rows } => {
                match topology.stores.iter().position(|spec| spec.name == *store) {
                    Some(store) => self.correct(&topology, store, rows, guest, now)?,
                    None => true,
                }
            }
            Errand::Adopt(_) => true,
        };
        self.state.has_uncommitted |= is_done;
        Ok(is_done)
    }

    /// Has a table remember the deletions that it made before its source was rerouted. Call it
    /// before the first step.
    pub fn recall(&mut self, tombstones: Tombstones) -> Result<(), StoreError> {
        let table = tombstones.table.store;
        let Some((store, own)) = self.config.topology.origins_of(table).zip(self.config.partition)
        else {
            return Ok(());
        };
        for some in tombstones.found.chunks(WORK_LIMIT) {
            let outcome = origins::recall(&mut self.state.stores, (store, table), own, some);
            self.end_writes(outcome)?;
        }
        Ok(())
    }

    /// Has the stage of `operator` run an intrusion. Returns false if other work came first.
    fn admit(
        &mut self,
        operator: OperatorId,
        intrusion: &Intrusion<'_>,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<bool, TaskError> {
        let stages = &self.config.topology.stages;
        let stage = self.stages.iter_mut().find(|it| stages[it.id].operators.contains(&operator));
        stage.map_or(Ok(true), |it| it.admit(&self.config, &mut self.state, guest, now, intrusion))
    }

    /// Does a piece of the work that a store's stage has due. Returns whether none is left.
    fn settle(
        &mut self,
        store: StoreId,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<bool, TaskError> {
        let id = self.config.topology.stores[store].stage;
        let stage = self.stages.iter_mut().find(|stage| stage.id == id);
        stage.map_or(Ok(true), |stage| stage.settle(&self.config, &mut self.state, guest, now))
    }

    fn correct(
        &mut self,
        topology: &Topology,
        store: StoreId,
        rows: &[(Vec<u8>, u64)],
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<bool, TaskError> {
        // The muted operators must miss no work of their own.
        if !self.settle(store, guest, now)? {
            return Ok(false);
        }
        let overlay = &mut self.state.stores[store];
        let expired_before = overlay.trim().expired_before.to_be_bytes();
        let is_windowed = matches!(topology.stores[store].kind, StoreKind::Windowed(_));
        overlay.prefetch(rows.iter().map(|(key, _)| &key[..]))?;
        let mut keys = Vec::new();
        for (key, wanted) in
            rows.iter().filter(|(key, _)| !is_windowed || key[..] >= expired_before[..])
        {
            let stored = overlay.get(key)?.map(|stored| packed(|out| stored.write(out)));
            keys.extend((fingerprint(stored.as_deref()) == *wanted).then(|| key.clone()));
        }
        let owner = topology.stores[store].owner;
        let unmuted =
            std::mem::replace(&mut self.state.muted, deaf_to_corrections(topology, owner));
        let outcome = self.admit(owner, &Intrusion::Correction { store, keys: &keys }, guest, now);
        self.state.muted = unmuted;
        outcome
    }

    fn erase(
        &mut self,
        topology: &Topology,
        erasure: &Erasure,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<bool, TaskError> {
        let mut stores: Vec<_> = (0..topology.stores.len())
            .filter(|&store| self.config.runs(topology.stores[store].stage))
            .filter_map(|store| Some((store, erasure.key_in(topology, store)?)))
            .collect();
        // A tombstone must not reach a store that is done, and a table comes before its bookkeeping.
        stores.sort_by_key(|&(it, _)| (topology.stores[it].owner, topology.is_bookkeeping(it)));
        let Some(&(store, key)) = stores.get(self.erasure.store) else {
            self.erasure = ErasureCursor::default();
            return Ok(true);
        };
        if self.settle(store, guest, now)? && self.erase_in(topology, store, key, guest, now)? {
            self.erasure = ErasureCursor { store: self.erasure.store + 1, ..Default::default() };
        }
        Ok(false)
    }

    /// Erases some of a key's entries in one store. Returns whether none is left.
    fn erase_in(
        &mut self,
        topology: &Topology,
        store: StoreId,
        key: &[u8],
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<bool, TaskError> {
        let spec = &topology.stores[store];
        let op = &topology.operators[spec.owner].op;
        let is_table = topology.is_table_store(store);
        if matches!(op, Op::Aggregate(aggregate) if aggregate.spill == Some(store)) {
            let overlay = &mut self.state.stores[store];
            let collected = aggregates::collect_garbage(overlay, 0, WORK_LIMIT, Place::default());
            return Ok(!self.end_writes(collected)?);
        }
        // A join of tables looks for the row that an update has replaced, so this takes a tombstone.
        let takes_tombstone =
            is_table && matches!(op, Op::Materialize(_)) && !spec.kind.is_trimmed();
        if takes_tombstone && !self.erasure.has_deleted {
            let row_key = crate::state::table::row_key(spec, key);
            let deletion = Intrusion::Deletion { table: spec.owner, key };
            self.erasure.has_deleted = self.state.stores[store].get(&row_key)?.is_none()
                || self.admit(spec.owner, &deletion, guest, now)?;
            return Ok(false);
        }
        let (keys, next) = self.find_entries(topology, store, key)?;
        if is_table && !takes_tombstone && !keys.is_empty() {
            if !self.admit(spec.owner, &Intrusion::Erasure { store, keys: &keys }, guest, now)? {
                return Ok(false);
            }
        } else {
            keys.iter().for_each(|it| self.state.stores[store].put(it, None, Place::default()));
            self.end_writes(Ok(()))?;
        }
        Ok(next.map(|next| self.erasure.from = next).is_none())
    }

    /// Searches on for the store keys of a key's entries. Returns them, and where to go on.
    fn find_entries(
        &mut self,
        topology: &Topology,
        store: StoreId,
        key: &[u8],
    ) -> Result<(Vec<StoreKey>, Option<StoreKey>), StoreError> {
        let spec = &topology.stores[store];
        let overlay = &mut self.state.stores[store];
        let op = &topology.operators[spec.owner].op;
        let is_by_key = spec.kind == StoreKind::KeyValue
            || spec.kind == StoreKind::Private
                && matches!(op, Op::Materialize(_) | Op::Deduplicate(_));
        if is_by_key {
            return Ok((Vec::from_iter(overlay.get(key)?.map(|_| key.to_vec())), None));
        }
        let range = KeyRange { start: &self.erasure.from, ..KeyRange::default() };
        let entries = overlay.scan(range, WORK_LIMIT, None)?;
        let mut keys = Vec::new();
        for entry in entries.iter() {
            let (store_key, _) = entry?;
            if key_of_entry(topology, store, store_key)?.as_deref() == Some(key) {
                keys.push(store_key.to_vec());
            }
        }
        Ok((keys, entries.last_key().filter(|_| entries.more).map(successor)))
    }

    /// Keeps the writes that were made outside a step, unless it failed. Returns whether there were any.
    fn end_writes(&mut self, outcome: Result<(), StoreError>) -> Result<bool, StoreError> {
        let has_written = self.state.end_step(outcome.is_ok(), self.config.cache_bytes);
        self.state.has_uncommitted |= has_written;
        outcome.map(|()| has_written)
    }
}

/// Tells which operators must not get a table's corrections: those whose state was rebuilt with it,
/// and the repartitions that lead to them. A throttle and a foreign-key join can take a row again.
fn deaf_to_corrections(topology: &Topology, table: OperatorId) -> Arc<[bool]> {
    let has_state = |id: OperatorId| {
        let op = &topology.operators[id].op;
        id != table
            && topology.stores.iter().any(|store| store.owner == id)
            && !matches!(op, Op::Throttle { .. } | Op::Subscribe(_) | Op::Answer(_))
    };
    let leads_to_state = topology.prerequisites(has_state);
    let is_send = |id: OperatorId| matches!(topology.operators[id].op, Op::Send(_));
    (0..topology.operators.len())
        .map(|id| has_state(id) || is_send(id) && leads_to_state[id])
        .collect()
}
