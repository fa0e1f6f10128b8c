//! Restores a task's stores, also where a changelog has lost records.
//!
//! Such a changelog can no longer give its store, but a copy of the store may still be whole:
//! the task's own, or a peer's. The task then refills the changelog from it.

use std::collections::BTreeMap;

use weir_pipeline::topology::StoreSpec;

use super::Restore;
use super::changelog::RestoreTarget;
use super::read::OpenTransactions;
use crate::error::RuntimeError;
use crate::state::checkpoint::{Checkpoint, Checkpoints};
use crate::state::local::LocalState;
use crate::sys::wall_ms;
use crate::task_record::{LOST, TaskMetadata};

impl RestoreTarget<'_> {
    /// Whether the changelog lacks records that the commits up to `metadata`'s rest on.
    pub fn is_lost(&self, metadata: &TaskMetadata, own: Option<&Checkpoint>) -> bool {
        let is_beyond_end = |it: &Checkpoint| {
            it.is_of(metadata) && it.log == self.log.id && it.offset > self.log.offsets.end
        };
        self.is_incomplete || own.is_some_and(is_beyond_end)
    }

    /// Returns the checkpoint from which the changelog completes a store that has `checkpoint`, if
    /// it can.
    pub fn completion(
        &self,
        checkpoint: Option<&Checkpoint>,
        metadata: &TaskMetadata,
    ) -> Option<Checkpoint> {
        let checkpoint = checkpoint?;
        let now_ms = wall_ms();
        if checkpoint.flaw(&self.log, now_ms).is_none() {
            return Some(checkpoint.clone());
        }
        let offset = self.log.offsets.end;
        let commit = checkpoint.commit.clone();
        checkpoint.is_of(metadata).then(|| Checkpoint {
            offset,
            commit,
            ..Checkpoint::start_of(&self.log, now_ms)
        })
    }
}

impl Checkpoint {
    fn is_of(&self, metadata: &TaskMetadata) -> bool {
        self.commit.is_some() && self.commit == metadata.commit
    }
}

impl Restore<'_> {
    /// Sets the floor of each changelog in `metadata`, to [`LOST`] if it must be refilled.
    /// Returns the checkpoints, by store.
    pub(super) fn restore_all(
        &self,
        mut local: LocalState,
        metadata: &mut TaskMetadata,
    ) -> Result<(LocalState, BTreeMap<String, Checkpoint>), RuntimeError> {
        let mut checkpoints = BTreeMap::new();
        let mut has_asked = false;
        let mut changelogs: Vec<_> = self.deployment.changelogs(self.task).collect();
        changelogs.reverse();
        let mut left = changelogs.clone();
        while let Some(&(store, changelog)) = left.last() {
            let spec = &self.deployment.topology().stores[store];
            let target = self.target(spec, changelog, Some(metadata))?;
            let own = Checkpoint::read(local.store(spec), &spec.name)?;
            let mut floor = target.log.offsets.start;
            if target.is_lost(metadata, own.as_ref()) {
                self.require_last(metadata)?;
                let Some(completion) = target.completion(own.as_ref(), metadata) else {
                    if spec.in_memory || std::mem::replace(&mut has_asked, true) {
                        return Err(self.beyond_salvage(spec, changelog));
                    }
                    // A peer's database replaces every store, so each is looked at again.
                    local = self.copy_whole(local, metadata)?;
                    left = changelogs.clone();
                    continue;
                };
                let mut adopted = Checkpoints::default();
                adopted.push(&spec.name, &completion);
                adopted.write_with(Vec::new(), local.store(spec))?;
                floor = LOST;
            }
            if let Some(checkpoint) = self.replay(&target, &local)? {
                metadata.set_floor(changelog, floor);
                checkpoints.insert(spec.name.clone(), checkpoint);
                left.pop();
            }
        }
        Ok((local, checkpoints))
    }

    /// Fails if the task has committed since `metadata`. A restore that was frozen and has lost its task
    /// finds a changelog trimmed by the next owner, and must not take its old state for whole.
    fn require_last(&self, metadata: &TaskMetadata) -> Result<(), RuntimeError> {
        let last = self.last_task_record(OpenTransactions::WaitFor)?;
        if last.and_then(|record| record.metadata.commit) == metadata.commit {
            return Ok(());
        }
        Err(RuntimeError::Retry(format!("another instance has run task {} meanwhile", self.task)))
    }

    pub(super) fn beyond_salvage(&self, spec: &StoreSpec, changelog: &str) -> RuntimeError {
        let label = &spec.label;
        RuntimeError::BlockTask(format!(
            "partition {} of topic `{changelog}` has lost records, to retention or because it was \
             deleted, and no instance that runs has a whole copy of `{label}`. Start the one that \
             last ran the task, with its state directory, and weir writes the topic again. To go on \
             without that state, use `weir deploy --discard-state {label}`",
            self.task
        ))
    }
}
