//! Notices when Kafka has lost, or may have lost, something that an open task rests on.
//! Opening the task again then puts that right, or says why it cannot.

use std::collections::BTreeMap;

use weir_kafka::Partition;

use super::ActiveTask;

/// The least absence after which a table is reconciled. Under load a task may be behind for this
/// long at any time, and must not keep opening again.
const SHORTEST_ABSENCE_MS: i64 = 60_000;

/// A time at which each table's feed had everything, and its position then, by topic.
pub(super) type Sightings = BTreeMap<String, (i64, i64)>;

impl ActiveTask {
    /// Looks for lost changelog records and missed tombstones. Call it now and then.
    pub fn watch(&mut self, now_ms: i64) {
        if self.refills.are_done() && self.has_lost_changelog() {
            self.reopen_after_commit();
        }
        if self.lifecycle.is_running()
            && self.lifecycle.held_at.is_none()
            && !self.task.has_deletions()
        {
            self.watch_tables(now_ms);
        }
    }

    fn has_lost_changelog(&self) -> bool {
        let starts = self.context.trims.changelog_starts.lock();
        self.deployment.changelogs(self.number).any(|(_, changelog)| {
            let start = starts.get(&Partition::new(changelog, self.number));
            start.is_some_and(|&start| start > self.metadata.floor(changelog))
        })
    }

    fn watch_tables(&mut self, now_ms: i64) {
        let deployment = std::sync::Arc::clone(&self.deployment);
        for table in deployment.compacted_tables(self.number) {
            let topic = &deployment.topology().topics[table.topic].name;
            let processed = self.offsets.get(topic).copied().unwrap_or(0);
            let last = *self.metadata.read_at.entry(topic.clone()).or_insert(now_ms);
            match self.sightings.get(topic) {
                Some(&(_, position)) if processed < position => continue,
                Some(&(at, _)) => {
                    if at - last > deployment.plan.stale_after_ms(topic).max(SHORTEST_ABSENCE_MS) {
                        self.metadata.must_reconcile = true;
                        self.reopen_after_commit();
                    }
                    self.metadata.read_at.insert(topic.clone(), at);
                    self.sightings.remove(topic);
                }
                None => {}
            }
            let input = self.inputs.iter().find(|input| input.topic == table.topic);
            if let Some(end) = input.map_or(Some(0), |input| input.end()) {
                self.sightings.insert(topic.clone(), (now_ms, end));
            }
        }
    }

    /// Has the task open again, since the feed of `input` has met an offset that its partition
    /// lacks.
    pub(super) fn lose_place(&mut self, input: usize) {
        let input = &self.inputs[input];
        tracing::warn!("{}, so its task opens again", input.describe_gap());
        let topic = &input.partition.topic;
        match input.truncated_at().filter(|end| self.offsets.get(topic).is_some_and(|it| it > end))
        {
            // By the time that it opens, other records may have filled the gap.
            Some(end) => {
                self.metadata.truncated.insert(topic.clone(), end);
                self.reopen_after_commit();
            }
            None => self.lifecycle.reopen_now(),
        }
    }

    fn reopen_after_commit(&mut self) {
        if !self.lifecycle.is_reopening() {
            self.lifecycle.reopen_after_commit();
            self.refresh_at = None;
        }
    }
}
