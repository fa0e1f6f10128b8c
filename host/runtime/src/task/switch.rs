//! How an open task drains for a proposal, and moves to the deployment that follows its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_engine::{Leftovers, Position};
use weir_kafka::Partition;
use weir_pipeline::topology::StoreSpec;

use super::ActiveTask;
use super::context::WorkerHandle;
use super::input::TaskInput;
use crate::deployment::Deployment;
use crate::deployment::drain::drained_topics;
use crate::deployment_log::message::Proposal;
use crate::error::RuntimeError;
use crate::state::local::LocalState;
use crate::task_record::Quiet;

impl ActiveTask {
    pub fn deployment(&self) -> &Arc<Deployment> {
        &self.deployment
    }

    /// The deployment of its last commit here, or the one that it opened under.
    pub fn committed_under(&self) -> u64 {
        self.committed_under
    }

    pub fn has_uncommitted(&self) -> bool {
        self.task.has_uncommitted() || self.refills.ready.is_some()
    }

    /// Starts or ends a drain. With a proposal, the task empties that proposal's topics, and takes
    /// only the input needed for that.
    pub fn drain_for(&mut self, proposal: Option<&Arc<Proposal>>) {
        self.lifecycle.has_orders = true;
        if self.draining.as_deref() == proposal.map(|proposal| &*proposal.id) {
            return;
        }
        let drained = proposal.map(|proposal| drained_topics(proposal, self.deployment.topology()));
        self.task.drain(drained.as_deref());
        self.draining = proposal.map(|proposal| proposal.id.clone());
        self.resume();
    }

    /// Returns the task's word that it is quiet, once it drains and has committed all that it can
    /// do with its records.
    pub(super) fn quiet(&self) -> Option<Quiet> {
        let halted = self.lifecycle.is_halted();
        let is_still = halted || self.lifecycle.is_running() && !self.restless && !self.has_errands;
        let proposal = self.draining.as_ref().filter(|_| is_still && !self.has_uncommitted())?;
        Some(Quiet { proposal: proposal.clone(), halted, until: self.task.drained_until() })
    }

    /// Whether the task can switch while it runs. If `next` needs records that it has passed, it
    /// must open again instead.
    pub fn can_switch_to(&self, next: &Deployment) -> bool {
        let old = self.deployment.topology();
        let new = next.topology();
        let can_feed = |(reader, topic): (usize, usize)| {
            let name = &new.topics[topic].name;
            if self.inputs.iter().any(|input| input.partition.topic == *name) {
                return !next.reloads(reader);
            }
            let start = next.starts.get(&Partition::new(name, self.number));
            start.is_some_and(|it| {
                !it.is_doubtful || self.metadata.left_at(name, &next.plan).is_some()
            })
        };
        let stays_put = |spec: &StoreSpec| {
            old.stores.iter().all(|old| old.name != spec.name || old.in_memory == spec.in_memory)
        };
        next.number == self.deployment.number + 1
            && self.refills.are_done()
            && !new.stores.iter().any(|store| next.has_rebuilt(store))
            && !self.task.has_deletions()
            && !self.lifecycle.is_reopening()
            && new.task_inputs(&next.plan.layout, self.number).into_iter().all(can_feed)
            && new.stores.iter().all(stays_put)
    }

    /// Moves the task to `next`, without waiting. It must have nothing uncommitted, though a commit
    /// may be under way.
    pub fn switch_to(
        &mut self,
        next: &Arc<Deployment>,
        worker: &WorkerHandle,
    ) -> Result<Leftovers, RuntimeError> {
        let context = Arc::clone(&self.context);
        let topology = next.topology();
        self.report_counts();
        let local =
            Arc::new(LocalState::open(self.local.claim(), &context.pool, next, self.number)?);
        let config = next.task_config(Some(self.number), &context.settings.budget);
        let leftovers = self.task.switch(config, local.stores(next))?;

        let mut before = std::mem::take(&mut self.inputs);
        let mut offsets = BTreeMap::new();
        for (reader, topic) in topology.task_inputs(&next.plan.layout, self.number) {
            let partition = Partition::new(&topology.topics[topic].name, self.number);
            let name = partition.topic.clone();
            let input = match before.iter().position(|input| input.partition == partition) {
                Some(kept) => {
                    offsets.extend(self.offsets.remove_entry(&name));
                    before.swap_remove(kept).renamed(topic, next)
                }
                None => {
                    let start = next.starts[&partition];
                    let reloads = next.reloads(reader);
                    let left_at = self.metadata.left_at(&name, &next.plan).filter(|_| !reloads);
                    let offset = left_at.map_or(start.offset, |offset| offset.max(start.first));
                    let position = Position { next_offset: Some(offset), ..Position::default() };
                    self.task.set_position(topic, position);
                    offsets.insert(name, offset);
                    TaskInput::open(topic, partition, offset, next, worker)?
                }
            };
            self.inputs.push(input);
        }
        let removed = std::mem::replace(&mut self.offsets, offsets);
        self.metadata.follow(&removed, &self.offsets, next, self.number);
        self.metadata.clear_halt();
        self.local = local;
        self.deployment = Arc::clone(next);
        self.draining = None;
        self.survey = None;
        self.lifecycle.held_at = None;
        self.resume();
        Ok(leftovers)
    }
}
