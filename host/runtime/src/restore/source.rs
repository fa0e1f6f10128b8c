//! Chooses where a task's state comes from: what is here topped up from the changelogs, or a
//! peer's copy where that is quicker, and from which peer.
//!
//! Any instance's state is a committed prefix of the changelogs, with its own checkpoints. So a
//! copy from an owner, a standby or a former owner is topped up like state that was always here.
//!
//! A task that opens from its disk calls [`Restore::copy_if_quicker`] (in `worker/background.rs`).
//! `salvage` calls [`Restore::copy_whole`], and `changelog` empties a store that it cannot top up.

use std::time::Duration;

use anyhow::ensure;

use super::Restore;
use super::peer::ByStore;
use crate::error::RuntimeError;
use crate::roster::Member;
use crate::state::checkpoint::Checkpoint;
use crate::state::local::LocalState;
use crate::sys::{self, CancelToken};
use crate::task_record::TaskMetadata;

/// Below this many offsets, replaying them is quicker than asking a peer for a copy. The simulation has
/// only a few dozen records.
const WORTH_ASKING: i64 = if cfg!(test) { 4 } else { 1000 };
/// Takes the place of [`WORTH_ASKING`] for state that is here already, and may be answering
/// queries.
const WORTH_REPLACING: i64 = 100_000;
/// About this many bytes are copied in the time that one record is replayed.
const BYTES_PER_RECORD: u64 = 256;
const MOST_DONORS: usize = 3;
/// A restarted static member has its tasks before it has heard from its peers.
const ROSTER_WAIT: Duration = Duration::from_secs(1);

impl Restore<'_> {
    /// Returns `local` as it is, unless a whole and verified copy has taken its place. Once files
    /// are arriving, only `transfer` cancels them, since a standby that is promoted needs them.
    pub fn copy_if_quicker(
        &self,
        local: LocalState,
        transfer: &CancelToken,
    ) -> Result<LocalState, RuntimeError> {
        let restorer = self.restorer;
        let task = self.task;
        let Some(own_bytes) = local.disk.snapshot_bytes().filter(|_| restorer.pool.may_copy(task))
        else {
            return Ok(local);
        };
        if restorer.roster.is_settled() && self.donors().is_empty() {
            return Ok(local);
        }
        let own = Checkpoint::read_all(&*local.disk)?;
        let behind = self.distance(&own)?;
        let everything = self.distance(&ByStore::new())?;
        let as_slow_as_a_copy = (own_bytes / BYTES_PER_RECORD) as i64;
        let is_cold = behind > everything / 2;
        if behind < if is_cold { WORTH_ASKING } else { as_slow_as_a_copy.max(WORTH_REPLACING) } {
            return Ok(local);
        }
        self.await_donors()?;
        self.copy(|| self.donors(), local, transfer, &|offered| self.check_gain(&own, offered))
    }

    /// Fetches a whole copy for a task whose changelogs have lost records, or else returns `local`.
    pub fn copy_whole(
        &self,
        local: LocalState,
        metadata: &TaskMetadata,
    ) -> Result<LocalState, RuntimeError> {
        if local.disk.snapshot_bytes().is_none() || !self.restorer.pool.may_copy(self.task) {
            return Ok(local);
        }
        let targets = self.targets(|spec| !spec.in_memory, Some(metadata))?;
        self.await_donors()?;
        self.copy(|| self.donors(), local, self.cancel, &|offered| {
            for target in targets.iter().filter(|target| target.is_incomplete) {
                let completion = target.completion(offered.get(&target.spec.name), metadata);
                ensure!(completion.is_some(), "its `{}` is not whole either", target.spec.label);
            }
            Ok(())
        })
    }

    /// Lists the peers to ask for a copy. Standbys that have caught up come first, since they have
    /// no other work. Then come the owner, former owners, and standbys that are still loading.
    fn donors(&self) -> Vec<Member> {
        let roster = &self.restorer.roster;
        let task = &self.task;
        let members = roster.members();
        let mut donors: Vec<_> = (members.iter())
            .filter(|it| it.confirmed && it.instance != roster.id() && it.copies.contains(task))
            .collect();
        donors.sort_by_key(|member| match member.standbys.get(task) {
            Some(Some(lag)) => (0, *lag),
            None if member.active.contains(task) => (1, 0),
            None => (2, 0),
            Some(None) => (3, 0),
        });
        donors.into_iter().filter(|it| it.address.is_some()).take(MOST_DONORS).cloned().collect()
    }

    fn await_donors(&self) -> Result<(), RuntimeError> {
        let deadline = sys::now() + ROSTER_WAIT;
        let _changes = self.restorer.roster.changes().subscribe();
        while !self.restorer.roster.is_settled()
            && self.donors().is_empty()
            && sys::now() < deadline
        {
            self.cancel.park()?;
        }
        Ok(())
    }

    /// The offsets that a database with these checkpoints would still have to replay. One from
    /// another cluster or topic counts for nothing, and its store would be emptied before use.
    fn distance(&self, checkpoints: &ByStore) -> Result<i64, RuntimeError> {
        let targets = self.targets(|spec| !spec.in_memory, None)?;
        Ok(targets.iter().map(|it| it.distance_from(checkpoints.get(&it.spec.name))).sum())
    }

    fn check_gain(&self, own: &ByStore, offered: &ByStore) -> anyhow::Result<()> {
        for (store, changelog) in self.deployment.changelogs(self.task) {
            let checkpoint = offered.get(&self.deployment.topology().stores[store].name);
            ensure!(
                checkpoint.is_none_or(|it| it.log == self.deployment.plan.log_id(changelog)),
                "it was filled from another cluster, or another topic `{changelog}`"
            );
        }
        let distance =
            |checkpoints| self.distance(checkpoints).map_err(|it| anyhow::anyhow!("{it}"));
        let theirs = distance(offered)?;
        let ours = distance(own)?;
        ensure!(theirs <= ours / 2, "it is {theirs} offsets behind, and this instance {ours}");
        Ok(())
    }
}
