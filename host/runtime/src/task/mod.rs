//! An open task: the engine's [`Task`], the feeds of its inputs, and its place in the commit cycle.

pub(crate) mod commit;
pub(crate) mod context;

mod errands;
mod halt;
mod idle;
mod input;
mod lifecycle;
mod prepare;
mod refill;
mod switch;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_engine::Task;
use weir_engine::guest::Guest;
use weir_kafka::{KafkaError, Partition};

use self::commit::StoreLog;
use self::context::{TaskContext, WorkerHandle};
use self::errands::OpenBatch;
use self::input::TaskInput;
use self::lifecycle::{Lifecycle, Standstill};
use self::refill::Refills;
use self::watch::Sightings;
use crate::deployment::Deployment;
use crate::error::RuntimeError;
use crate::query::Served;
use crate::query::lease::Lease;
use crate::restore::open::Opened;
use crate::state::local::LocalState;
use crate::survey::Published;
use crate::sys::{self, Mutex, wall_ms};
use crate::task_record::{LOST, TaskMetadata};
use crate::telemetry::counts::CountReporter;
use crate::telemetry::status::OrderWait;

/// The most reads of one input in one turn, since a search for one writer's records may pass
/// millions.
const MOST_READS: usize = 64;
/// Long enough for each of a task's inputs to have begun.
const HURRY: Duration = Duration::from_millis(300);
/// Shorter waits are part of every commit, and not worth showing.
const NOTABLE_WAIT_MS: i64 = 1000;
/// A task that is open on a worker.
///
/// Its fields drop in order: the feeds must stop before the claim in `local` is given up.
pub struct ActiveTask {
    number: u32,
    context: Arc<TaskContext>,
    deployment: Arc<Deployment>,
    task: Task,
    inputs: Vec<TaskInput>,
    local: Arc<LocalState>,
    logs: Arc<Mutex<BTreeMap<String, StoreLog>>>,
    metadata: TaskMetadata,
    /// The offset in each input, as of the last prepared commit.
    offsets: BTreeMap<String, i64>,
    /// The deployments of its last prepared commit, and of the last that has ended.
    prepared_under: u64,
    committed_under: u64,
    /// The id of the proposal that it drains for.
    draining: Option<String>,
    /// The deployment, and the number of skipped records, that the engine's skips are from.
    attempt: (u64, usize),
    /// Whether it has halted since it opened or last resumed. Unlike its phase, this outlasts a handover's start.
    has_failed: bool,
    errands: Option<OpenBatch>,
    /// Whether it had errands left when it last looked. It may not have begun those.
    has_errands: bool,
    /// Whether it has done any since its last commit.
    has_done_errands: bool,
    nudged_at: i64,
    refills: Refills,
    sightings: Sightings,
    /// The last survey that the task has heard.
    survey: Option<Arc<Published>>,
    counts: CountReporter,
    /// The version of the taps that the task fills.
    taps_version: u64,
    /// Whether a step might do something, though nothing new has come.
    restless: bool,
    /// Until when it commits without waiting, after taking over from a standby. Its results are late already.
    hurry_until: Option<Instant>,
    refresh_at: Option<Instant>,
    pub lifecycle: Lifecycle,
}

impl ActiveTask {
    pub fn start(
        context: &Arc<TaskContext>,
        number: u32,
        opened: Opened,
        worker: &WorkerHandle,
        lease: &Arc<Lease>,
    ) -> Result<Self, RuntimeError> {
        let Opened {
            deployment,
            local,
            progress,
            mut metadata,
            checkpoints,
            deletions,
            tombstones,
        } = opened;
        let stores = local.stores(&deployment);
        let offsets = progress.offsets.clone();
        let served = Served {
            deployment: Arc::clone(&deployment),
            stores: stores.clone(),
            progress: progress.clone(),
            lease: Arc::clone(lease),
            claim: Arc::downgrade(&local.claim()),
            current_at: wall_ms(),
        };
        let mut task = Task::open(
            deployment.task_config(Some(number), &context.settings.budget),
            stores,
            progress,
        )?;
        deletions.into_iter().for_each(|(store, keys)| task.delete_rows(store, keys));
        tombstones.into_iter().try_for_each(|it| task.recall(it))?;
        let mut refills = Refills::default();
        for (store, changelog) in
            deployment.changelogs(number).filter(|it| metadata.floor(it.1) == LOST)
        {
            let spec = &deployment.topology().stores[store];
            tracing::warn!(
                task = number,
                "topic `{changelog}` has lost records, so it is written again from the whole copy \
                 of `{}` that is here. See that it has no retention",
                spec.label
            );
            refills.add(store, checkpoints[&spec.name].offset);
        }

        let mut inputs = Vec::new();
        for (topic, spec) in deployment.topology().topics.iter().enumerate() {
            let Some(&offset) = offsets.get(&spec.name) else { continue };
            let partition = Partition::new(&spec.name, number);
            inputs.push(TaskInput::open(topic, partition, offset, &deployment, worker)?);
        }
        let logs =
            checkpoints.into_iter().map(|(store, checkpoint)| (store, StoreLog::new(checkpoint)));
        metadata.producer = context.settings.transactional_id(worker.index);

        let mut hurry_until = None;
        context.view.update_standby(number, |standby| {
            hurry_until = standby.lag.map(|_| sys::now() + HURRY)
        });
        *context.view.gate(number) = Some(served);
        context.view.serve_standby(number, None);
        Ok(Self {
            number,
            context: Arc::clone(context),
            prepared_under: deployment.number,
            committed_under: deployment.number,
            deployment,
            task,
            inputs,
            local,
            logs: Arc::new(Mutex::new(logs.collect())),
            metadata,
            offsets,
            draining: None,
            attempt: (0, 0),
            has_failed: false,
            errands: None,
            has_errands: false,
            has_done_errands: false,
            nudged_at: 0,
            refills,
            sightings: Sightings::new(),
            survey: None,
            counts: CountReporter::default(),
            taps_version: 0,
            restless: true,
            hurry_until,
            refresh_at: None,
            lifecycle: Lifecycle::default(),
        })
    }

    /// Reads and processes a little. Returns whether there may be more to do at once.
    pub fn advance(
        &mut self,
        guest: &mut dyn Guest,
        worker: &WorkerHandle,
        now: Instant,
    ) -> Result<bool, RuntimeError> {
        let placement = self.deployment.placement.version();
        if self.lifecycle.held_at.take_if(|&mut version| version != placement).is_some() {
            self.resume();
        }
        self.follow_global();
        match self.standstill() {
            None => {}
            Some(Standstill::Stopped | Standstill::GlobalTable | Standstill::Paused) => {
                return Ok(false);
            }
            Some(Standstill::Refill) => return self.refill().map(|()| false),
            Some(Standstill::KeyPlacement) => {
                if let Some(report) = self.context.doubts.obstacle() {
                    self.lifecycle.halt(report, true);
                }
                return Ok(false);
            }
        }
        self.context.telemetry.taps.attach(&mut self.task, &mut self.taps_version);
        match self.read_and_step(guest, worker, now) {
            Err(RuntimeError::HaltTask(mut failure)) => {
                // Whoever may read the status sees the report.
                if self.deployment.topology().shows_secret(&failure.node) {
                    let report = self.deployment.application.redact(&failure.to_string());
                    tracing::error!(task = self.number, "{report}");
                    failure.message =
                        "only the log says why, since that may quote a hidden row".into();
                }
                self.halt(failure.to_string(), self.deployment.skippable(&failure));
                Ok(false)
            }
            Err(RuntimeError::HoldTask(doubt)) => {
                self.lifecycle.held_at = Some(placement);
                self.restless = true;
                let doubts = &self.context.doubts;
                let number = self.deployment.number;
                doubt.into_iter().for_each(|doubt| doubts.raise(number, doubt));
                Ok(false)
            }
            Ok(false) => {
                self.end_halt_if_drained();
                Ok(false)
            }
            outcome => outcome,
        }
    }

    fn read_and_step(
        &mut self,
        guest: &mut dyn Guest,
        worker: &WorkerHandle,
        now: Instant,
    ) -> Result<bool, RuntimeError> {
        let heard = self.survey.as_ref().map_or(0, |it| it.survey.round);
        if let Some(newer) = self.context.surveys.newer_than(heard) {
            self.task.hear(&newer.survey);
            self.survey = Some(newer);
            self.restless = true;
        }
        let mut has_unread = self.run_errands(guest, worker)?;
        if self.is_on_errand() {
            return Ok(has_unread);
        }
        for input in 0..self.inputs.len() {
            has_unread |= self.read(input, guest, worker, now)?;
            if self.lifecycle.is_reopening() {
                return Ok(false);
            }
        }
        // Read after the fetch, or a record that was just written would seem to be from the future.
        let now_ms = wall_ms();
        if self.restless || self.deadline().is_some_and(|deadline| deadline <= now_ms) {
            self.restless = self.task.step(guest, now_ms)? || has_unread;
        }
        if let Some(round) = self.task.wanted_survey() {
            self.context.surveys.want(round);
        }
        Ok(self.restless)
    }

    /// Gives the task what it wants of one input. Returns whether it may want more at once.
    fn read(
        &mut self,
        index: usize,
        guest: &mut dyn Guest,
        worker: &WorkerHandle,
        now: Instant,
    ) -> Result<bool, RuntimeError> {
        let input = &mut self.inputs[index];
        for _ in 0..MOST_READS {
            let records = match input.read(self.task.demand(input.topic), worker) {
                Err(KafkaError::OutOfRange) => {
                    self.lose_place(index);
                    return Ok(false);
                }
                outcome => outcome?,
            };
            if let Some(records) = records {
                self.task.set_next_round(self.context.surveys.next_round());
                self.task.push(input.topic, records, guest, wall_ms())?;
            } else if let Some(position) = input.new_position(self.survey.as_deref(), now) {
                self.task.set_position(input.topic, position);
            } else {
                return Ok(false);
            }
            self.restless = true;
        }
        Ok(true)
    }

    /// When a step is due though no record comes, in epoch milliseconds.
    pub fn deadline(&self) -> Option<i64> {
        self.task.next_deadline().filter(|_| self.standstill().is_none() && !self.is_on_errand())
    }

    fn standstill(&self) -> Option<Standstill> {
        self.lifecycle.standstill(!self.refills.are_done())
    }

    pub fn pending_bytes(&self) -> usize {
        self.task.pending_bytes()
    }

    pub fn report_counts(&mut self) {
        self.counts.report(&mut self.task, &self.context.telemetry.metrics);
    }

    pub fn report_waits(&self, now_ms: i64) {
        let waits = self
            .task
            .waits()
            .into_iter()
            .filter(|_| self.lifecycle.is_running() && !self.lifecycle.is_paused);
        let waits =
            waits.filter(|wait| now_ms - wait.since >= NOTABLE_WAIT_MS).map(|wait| OrderWait {
                task: self.number,
                node: wait.node,
                topic: self.deployment.topology().topics[wait.topic].name.clone(),
                held_by: wait.held_by,
                seconds: (now_ms - wait.since) as u64 / 1000,
            });
        self.context.telemetry.status.set_waiting(self.number, waits.collect());
    }

    /// Forgets all that is uncommitted. The stores hold none of it.
    pub fn into_local(self) -> Arc<LocalState> {
        Arc::clone(&self.local)
    }
}

impl Drop for ActiveTask {
    fn drop(&mut self) {
        self.report_counts();
        self.context.view.retire(self.number);
    }
}
