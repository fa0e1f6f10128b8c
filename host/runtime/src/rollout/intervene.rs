//! A command's part in a pause, a resumption or a skip: it writes the order, and sees it followed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::command::Command;
use crate::deployment_log::batch::ErrandBatch;
use crate::deployment_log::intervention::{Action, Attribution, FailedRecord, Intervention};
use crate::deployment_log::message::{Message, new_id};
use crate::error::RuntimeError;
use crate::roster::DeploymentProgress;
use crate::sys::{self, wall_ms};
use crate::task_record::reader::{TaskRecords, await_open_commits, last_of_each};

/// How long a halt that an instance has announced may take to reach its task record.
const HALT_COMMIT_WAIT: Duration = Duration::from_secs(2);
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

/// The tasks that have halted, each with its record if a skip can pass that.
pub type Halts = BTreeMap<u32, Option<FailedRecord>>;

impl Command<'_> {
    /// Writes the order, and waits until every live instance has followed it. Returns how many those
    /// are.
    pub fn intervene(
        &mut self,
        action: Action,
        attribution: Attribution,
        timeout: Duration,
    ) -> Result<usize, RuntimeError> {
        let is_pause = action == Action::Pause;
        let intervention =
            Intervention { id: new_id(), at: wall_ms(), attribution, action, errands: None };
        self.log.append(&Message::Intervened(Box::new(intervention)), self.cancel)?;
        let revision = self.log.history.controls.revision;
        let has_followed = |progress: &DeploymentProgress| progress.interventions >= revision;
        let since = sys::now();
        loop {
            let is_loaded = self.roster.is_loaded();
            let members = self.roster.members();
            let behind =
                members.iter().find(|it| !it.deployment.as_ref().is_some_and(has_followed));
            if is_loaded && behind.is_none() {
                // A commit that failed, or whose instance has died, may still take effect.
                if is_pause {
                    await_open_commits(&self.application, self.cluster, self.cancel)?;
                }
                return Ok(members.len());
            }
            if sys::now() - since >= timeout {
                let who =
                    behind.map_or("an instance".into(), |it| format!("instance `{}`", it.instance));
                return Err(RuntimeError::Fatal(format!(
                    "the order stands, but {who} has not followed it within {timeout:?}"
                )));
            }
            self.await_news()?;
        }
    }

    /// Writes an order that has errands. Returns false if it does not count, since something else came
    /// between.
    pub(super) fn send_on_errands(
        &mut self,
        action: Action,
        errands: ErrandBatch,
        attribution: Attribution,
    ) -> Result<bool, RuntimeError> {
        let id = errands.id.clone();
        let intervention = Intervention {
            id: new_id(),
            at: wall_ms(),
            attribution,
            action,
            errands: Some(errands),
        };
        self.log.append(&Message::Intervened(Box::new(intervention)), self.cancel)?;
        Ok(self.log.history.controls.batches.iter().any(|batch| batch.id == id))
    }

    /// Waits until the tasks have committed all errands so far. Returns false at once if none runs, or
    /// all are paused. The timeout begins again whenever one has come further.
    pub fn await_errands(&mut self, timeout: Duration) -> Result<bool, RuntimeError> {
        let controls = self.log.history.controls.clone();
        self.cancel.wait_for(self.roster.changes(), || self.roster.is_loaded().then_some(()))?;
        if controls.is_paused || self.roster.members().is_empty() {
            return Ok(false);
        }
        let tasks =
            controls.batches.last().and_then(|it| it.ranges.last()).map_or(0, |(task, _)| task + 1);
        let mut records = TaskRecords::open(&self.application, tasks, self.cluster, self.cancel)?;
        let mut seen = (Vec::new(), sys::now());
        loop {
            records.follow()?;
            let positions: Vec<_> = records
                .last()
                .map(|it| it.map(|it| it.metadata.errands).unwrap_or_default())
                .collect();
            let Some(task) =
                (0..tasks).find(|&it| controls.errands_for(it, positions[it as usize]).is_some())
            else {
                return Ok(true);
            };
            if positions != seen.0 {
                seen = (positions, sys::now());
            } else if sys::now() - seen.1 >= timeout {
                return Err(RuntimeError::Fatal(format!(
                    "the order stands, but task {task} has not carried it out within {timeout:?}; `weir status` may say why"
                )));
            }
            self.cancel.park()?;
        }
    }

    /// Finds the tasks that have halted, whether or not an instance runs them now. Those at a record
    /// that is skipped already are left out.
    pub fn halts(&mut self) -> Result<Halts, RuntimeError> {
        self.cancel.wait_for(self.roster.changes(), || self.roster.is_loaded().then_some(()))?;
        let members = self.roster.members();
        let announced = members.iter().flat_map(|member| {
            let has_halted = |task: &&u32| member.deployment.iter().any(|it| it.has_halted(**task));
            member.active.iter().filter(has_halted)
        });
        let announced: BTreeSet<u32> = announced.copied().collect();
        let deadline = sys::now() + HALT_COMMIT_WAIT;
        let is_whole = |halts: &Halts| announced.iter().all(|task| halts.contains_key(task));
        let mut halts = self.await_task_records(deadline, is_whole)?;
        // A task that cannot open has halted too, and commits nothing.
        for task in announced {
            halts.entry(task).or_default();
        }
        let skips = &self.log.history.controls.skips;
        halts.retain(|_, record| record.as_ref().is_none_or(|it| !skips.contains(it)));
        Ok(halts)
    }

    /// Waits until no task's last commit says that it has halted at one of these records.
    pub fn await_passing(
        &mut self,
        records: &[FailedRecord],
        timeout: Duration,
    ) -> Result<(), RuntimeError> {
        let have_passed = |halts: &Halts| !halts.values().flatten().any(|it| records.contains(it));
        if have_passed(&self.await_task_records(sys::now() + timeout, have_passed)?) {
            return Ok(());
        }
        Err(RuntimeError::Fatal(format!(
            "the order stands, but not every task has gone on within {timeout:?}"
        )))
    }

    /// Returns the halts in the task records, once `is_final` holds for them or at the deadline.
    fn await_task_records(
        &self,
        deadline: Instant,
        is_final: impl Fn(&Halts) -> bool,
    ) -> Result<Halts, RuntimeError> {
        loop {
            let records = last_of_each(&self.application, self.cluster, self.cancel)?.into_iter();
            let halted = records.filter(|(_, record)| record.metadata.halted);
            let halts = halted.map(|(task, record)| (task, record.metadata.halted_at)).collect();
            if is_final(&halts) || sys::now() >= deadline {
                return Ok(halts);
            }
            self.cancel.sleep(LOOK_INTERVAL)?;
        }
    }
}
