//! How an open task reads and does its errands.

use std::collections::VecDeque;
use std::ops::Range;

use weir_engine::Commit;
use weir_engine::column::Column;
use weir_engine::errand::Errand;
use weir_engine::guest::Guest;
use weir_engine::placement::stored;
use weir_kafka::{Feed, KafkaError};

use super::ActiveTask;
use super::context::WorkerHandle;
use crate::deployment_log::batch::{ErrandBatch, ErrandPosition};
use crate::deployment_log::errands;
use crate::deployment_log::intervention::Controls;
use crate::error::RuntimeError;
use crate::sys::wall_ms;

const HOUR_MS: i64 = 60 * 60 * 1000;
/// For this long after an erasure, a task keeps its changelogs moving.
const NUDGE_FOR_MS: i64 = 30 * 24 * HOUR_MS;
/// A key that no store has, and that has the layout of any store's.
const NUDGE_KEY: &[u8] = b"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0weir/compact/5c0e9a41d7b3";

/// The batch that a task is at.
pub(super) struct OpenBatch {
    batch: ErrandBatch,
    /// The offsets that it has yet to read.
    unread: Range<i64>,
    feed: Option<Box<dyn Feed>>,
    /// The errands that are read and not done, each with its offset.
    waiting: VecDeque<(i64, Errand)>,
}

impl OpenBatch {
    fn read(&mut self) -> Result<(), KafkaError> {
        let Some(feed) = self.feed.as_mut().filter(|_| self.waiting.is_empty()) else {
            return Ok(());
        };
        if let Some(input) = feed.read()? {
            for (row, offset) in input.offsets().iter().enumerate() {
                let record = input.records().get(row);
                if self.unread.contains(offset) && record.key == Some(self.batch.id.as_bytes()) {
                    let errand = Errand::decode(record.value.unwrap_or_default());
                    let errand = errand.map_err(|error| {
                        KafkaError::Rejected(format!("cannot read an errand: {error}"))
                    })?;
                    self.waiting.push_back((*offset, errand));
                }
            }
        }
        self.unread.start = feed.position().max(self.unread.start);
        Ok(())
    }
}

impl ActiveTask {
    /// Takes up the next batch, if the task has none and runs a deployment that can do it.
    pub(super) fn look_for_errands(&mut self, controls: &Controls) {
        if self.errands.is_none()
            && let Some((batch, unread)) = controls.errands_for(self.number, self.metadata.errands)
            && batch.deployment <= self.deployment.number
        {
            self.errands = Some(OpenBatch {
                batch: batch.clone(),
                unread,
                feed: None,
                waiting: VecDeque::new(),
            });
        }
        self.has_errands = controls.errands_for(self.number, self.metadata.errands).is_some();
    }

    /// Whether the task must take no input now.
    pub(super) fn is_on_errand(&self) -> bool {
        self.has_errands && self.errands.as_ref().is_none_or(|open| !open.batch.is_handover)
    }

    /// Does a little of the open batch. Returns whether there may be more to do at once.
    pub(super) fn run_errands(
        &mut self,
        guest: &mut dyn Guest,
        worker: &WorkerHandle,
    ) -> Result<bool, RuntimeError> {
        let Some(open) = &mut self.errands else { return Ok(false) };
        let partition = errands::partition_of(&self.context.settings.application, self.number);
        if open.feed.is_none() {
            open.feed =
                Some(worker.fetcher.open(&partition, open.unread.start, worker.waker.clone())?);
        }
        match open.read() {
            Err(KafkaError::OutOfRange) => {
                tracing::error!(
                    "{partition} has lost errands, so an erasure, a replay or a rebuild's corrections are not complete"
                );
                open.unread.start = open.unread.end;
            }
            outcome => outcome?,
        }
        let offset = match open.waiting.front() {
            Some((offset, errand)) => {
                if !self.task.run_errand(errand, guest, wall_ms())? {
                    return Ok(!self.task.awaits_schema());
                }
                if let Errand::Erase(_) = errand {
                    self.metadata.erased_at = Some(wall_ms());
                }
                offset + 1
            }
            None if open.unread.is_empty() => open.unread.end,
            None => return Ok(false),
        };
        open.waiting.pop_front();
        self.metadata.errands = ErrandPosition { batch: open.batch.number, offset };
        self.errands.take_if(|open| offset >= open.unread.end);
        self.has_done_errands = true;
        self.refresh_at = None;
        self.restless = true;
        Ok(true)
    }

    /// Adds a tombstone to each changelog now and then, after an erasure. Brokers compact only closed
    /// segments, and close one only when a record comes.
    pub(super) fn nudge_changelogs(&mut self, commit: &mut Commit) {
        let now_ms = wall_ms();
        self.metadata.erased_at.take_if(|erased_at| now_ms - *erased_at > NUDGE_FOR_MS);
        if self.metadata.erased_at.is_some_and(|at| now_ms - at.max(self.nudged_at) >= HOUR_MS) {
            self.nudged_at = now_ms;
            let tombstone = |(store, _)| {
                stored::changes(store, Column::from_iter([Some(NUDGE_KEY)]), Column::nulls(1))
            };
            commit.stores.extend(self.deployment.changelogs(self.number).map(tombstone));
        }
    }
}
