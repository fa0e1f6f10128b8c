//! When an open task commits, and what goes into that.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_engine::Commit;
use weir_kafka::{Offsets, Partition};
use weir_pipeline::topology::TopicRole;

use super::ActiveTask;
use super::commit::TaskCommit;
use crate::deployment_log::errands;

/// A quiet task still commits, so that its offsets do not expire and its state counts as fresh.
const REFRESH_INTERVAL: Duration = Duration::from_secs(10 * 60);

impl ActiveTask {
    /// Whether the task has something to commit. It has as soon as it opens, which pins `start:
    /// latest` and names its producer.
    pub fn wants_commit(&self, now: Instant) -> bool {
        self.lifecycle.is_leaving()
            || self.has_uncommitted()
            || self.quiet().is_some_and(|quiet| self.metadata.quiet != Some(quiet))
            || self.refresh_at.is_none_or(|at| at <= now)
    }

    pub fn prepare_commit(&mut self, now: Instant) -> TaskCommit {
        (self.metadata.quiet, self.prepared_under) = (self.quiet(), self.deployment.number);
        self.lifecycle.commit_prepared();
        self.hurry_until.take_if(|until| *until <= now);
        if self.lifecycle.has_left() {
            self.metadata.producer = None;
        }
        let changelogs = self.deployment.changelogs(self.number);
        let stale_after_ms =
            changelogs.map(|(_, topic)| self.deployment.plan.stale_after_ms(topic));
        let refresh = stale_after_ms.map(|ms| Duration::from_millis(ms.max(4000) as u64 / 4));
        self.refresh_at = Some(now + refresh.fold(REFRESH_INTERVAL, Duration::min));
        self.restless = true;

        if !self.lifecycle.is_reopening() {
            self.metadata.must_reconcile &= self.task.has_deletions();
        }
        self.metadata.commit = Some(uuid::Uuid::new_v4().simple().to_string());
        let mut expired = self.raise_floors();
        if std::mem::take(&mut self.has_done_errands) {
            let partition = errands::partition_of(&self.context.settings.application, self.number);
            expired.insert(partition, self.metadata.errands.offset);
        }

        let mut commit = self.task.prepare_commit();
        commit.stores.extend(self.refills.ready.take());
        self.nudge_changelogs(&mut commit);
        self.metadata.logs = self.place_in_changelogs(&commit);
        let before = std::mem::replace(&mut self.offsets, commit.progress.offsets.clone());
        if before != self.offsets && !self.has_failed {
            self.metadata.clear_halt();
        }
        let read = self.offsets.iter().filter(|&(topic, offset)| before.get(topic) != Some(offset));
        let offsets = self.inputs.iter().filter_map(|input| {
            let offset = *self.offsets.get(&input.partition.topic)?;
            // In a topic of weir's own, a 0 is left to the person who accepts a gap.
            let is_own = self.deployment.topology().topics[input.topic].role != TopicRole::External;
            (offset > 0 || !is_own).then(|| (input.partition.clone(), offset))
        });
        TaskCommit {
            number: self.number,
            deployment: Arc::clone(&self.deployment),
            id: self.metadata.commit.clone(),
            offsets: offsets.collect(),
            read: read.map(|(topic, _)| topic.clone()).collect(),
            expired,
            commit,
            headers: self.metadata.to_headers(),
            local: Arc::clone(&self.local),
            logs: Arc::clone(&self.logs),
        }
    }

    /// See [`TaskMetadata::logs`](crate::task_record::TaskMetadata::logs). No other commit is under way.
    fn place_in_changelogs(&self, commit: &Commit) -> BTreeMap<String, (i64, usize)> {
        let logs = self.logs.lock();
        let place = |(store, _): (usize, &str)| {
            let name = &self.deployment.topology().stores[store].name;
            let own = commit.stores.iter().filter(|changes| changes.store == store);
            let from = logs.get(name).map_or(0, |log| log.checkpoint.offset);
            (name.clone(), (from, own.map(|changes| changes.keys().len()).sum()))
        };
        self.deployment.changelogs(self.number).map(place).collect()
    }

    /// A changelog's expired beginning may go only once a commit has said that it is not needed.
    fn raise_floors(&mut self) -> Offsets {
        let mut logs = self.logs.lock();
        let mut expired = Offsets::new();
        for (store, changelog) in self.deployment.changelogs(self.number) {
            let log = logs.get_mut(&self.deployment.topology().stores[store].name);
            if let Some(offset) = log.and_then(|log| log.expired_before.take()) {
                self.metadata.set_floor(changelog, offset);
                expired.insert(Partition::new(changelog, self.number), offset);
            }
        }
        expired
    }

    /// Whether its next commit should not wait for the interval.
    pub fn is_urgent(&self) -> bool {
        !self.lifecycle.is_running()
            || self.draining.is_some()
            || !self.refills.are_done()
            || self.hurry_until.is_some()
    }

    pub fn committed(&mut self) {
        self.lifecycle.commit_ended();
        self.task.committed();
        self.committed_under = self.prepared_under;
        self.restless = true;
    }
}
