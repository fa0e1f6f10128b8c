//! A member of the group, and the tasks that the assignment gives it.
//!
//! [`Worker::tick`] decides and never waits. It hears of the world through a [`Group`] and its
//! [`Background`] threads, and is told the time. Two rules keep results exactly once:
//!
//! - The leader hears that a task is closed only when no commit of it can be under way.
//! - A task whose commit may have failed is dropped, and opened again from what Kafka holds.

mod background;
mod commit_size;
mod demand;
mod lifecycle;
mod orders;
mod rebalance;
mod slots;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_kafka::{Cluster, Group, KafkaError, ProducerSpec};
use weir_wasm::WasmGuest;

use self::background::{Background, BackgroundEvent, Opener};
use self::commit_size::CommitSize;
use self::demand::Demand;
use self::lifecycle::{Phase, ProducerState};
use self::slots::Slots;
use crate::assignor::Leadership;
use crate::deployment::Deployment;
use crate::deployment::current::{CurrentDeployment, SwitchProgress};
use crate::deployment_log::intervention::Controls;
use crate::error::RuntimeError;
use crate::query::lease::Renewal;
use crate::restore::Restorer;
use crate::restore::open::Opened;
use crate::roster::{Roster, Seat};
use crate::sys::{self, CancelToken, this_thread, thread, wall_ms};
use crate::task::ActiveTask;
use crate::task::commit::{CommitOutcome, Committer, Transaction};
use crate::task::context::{TaskContext, WorkerHandle};

const CHORE_INTERVAL: Duration = Duration::from_millis(500);
/// How long a handover waits for a producer to make its last commit with.
const HANDOVER_WAIT: Duration = Duration::from_secs(3);

/// What each of an instance's workers starts from.
#[derive(Clone)]
pub struct WorkerSetup {
    pub cluster: Arc<dyn Cluster>,
    pub current: Arc<CurrentDeployment>,
    pub tasks: Arc<TaskContext>,
    pub restorer: Arc<Restorer>,
    pub leadership: Arc<Leadership>,
}

impl WorkerSetup {
    /// Runs a worker on this thread, until it is cancelled and has handed its tasks over.
    pub fn run(self, index: usize, cancel: &CancelToken) -> Result<(), RuntimeError> {
        let _wakers = [
            self.current.changes().subscribe(),
            self.tasks.surveys.news.subscribe(),
            self.restorer.roster.reassignments().subscribe(),
        ];
        let mut worker = Worker::join(self, index)?;
        loop {
            if cancel.is_cancelled() {
                worker.phase = Phase::Stopping;
            }
            match worker.tick(sys::now(), wall_ms())? {
                Next::Now => {}
                Next::At(time) => thread::park_timeout(time.saturating_duration_since(sys::now())),
                Next::Finished => return Ok(()),
            }
        }
    }
}

/// When a worker's next tick is due.
enum Next {
    Now,
    /// At this time, or sooner if the worker is woken.
    At(Instant),
    Finished,
}

/// One member of the group.
///
/// Its fields drop in order: the group is left only when nothing can commit any more.
struct Worker {
    slots: Slots,
    background: Background,
    group: Box<dyn Group>,
    guest: WasmGuest,
    /// The deployment that `guest` belongs to.
    deployment: Arc<Deployment>,
    /// Whether a newer deployment waits for the next commit to be prepared.
    must_switch: bool,
    /// The controls that it last gave its tasks.
    controls: Controls,
    /// What it last reported to the current deployment.
    progress: SwitchProgress,
    handle: WorkerHandle,
    current: Arc<CurrentDeployment>,
    context: Arc<TaskContext>,
    roster: Arc<Roster>,
    leadership: Arc<Leadership>,
    /// Its place in the group, and what it has last announced of that.
    seat: Seat,
    announced: Seat,
    /// The revision of the assignment that its tasks agree with.
    followed: u64,
    /// Whether it must drop its tasks without a last commit, since others may have them.
    is_evicted: bool,
    demand: Demand,
    phase: Phase,
    renewal: Renewal,
    producer: ProducerState,
    /// The task at which the last round broke off.
    turn: u32,
    commit_size: CommitSize,
    commit_due: Instant,
    chores_due: Instant,
    /// Tasks that failed while they may have had a commit under way.
    broken: Vec<(u32, RuntimeError)>,
    /// Tasks that were in a commit that a broker refused. Each commits alone until it has
    /// succeeded.
    suspects: BTreeSet<u32>,
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.context.telemetry.status.set_tasks(self.handle.index, std::iter::empty());
        self.leadership.set(self.handle.index, None);
        self.roster.update(|own| _ = own.seats.remove(&self.handle.index));
    }
}

impl Worker {
    fn join(setup: WorkerSetup, index: usize) -> Result<Self, RuntimeError> {
        let WorkerSetup { cluster, current, tasks: context, restorer, leadership } = setup;
        let roster = Arc::clone(&restorer.roster);
        let settings = &*context.settings;
        // From here on the instance does not call itself paused without this worker's word.
        current.report(index, SwitchProgress::default());
        let deployment = current.get();
        let guest = deployment.take_guest()?;
        let static_id = settings.static_membership.then(|| settings.member_name(index));
        let group = cluster.join(
            &settings.assignment,
            static_id.as_deref(),
            settings.failover_timeout,
            this_thread(),
        )?;
        let fetcher = cluster.fetcher(settings.budget.queue_per_partition)?;
        let producer = group.producer(ProducerSpec {
            transactional_id: settings.transactional_id(index),
            max_message_bytes: deployment.plan.max_message_bytes,
        });
        let committer = Committer {
            context: Arc::clone(&context),
            cluster,
            current: Arc::clone(&current),
            roster: Arc::clone(&roster),
            producer,
            checked_at: sys::now(),
        };
        let opener =
            Opener { restorer, current: Arc::clone(&current), fetcher: Arc::clone(&fetcher) };
        let now = sys::now();
        Ok(Self {
            slots: Slots::default(),
            background: Background::start(committer, opener)?,
            group,
            guest,
            deployment,
            must_switch: false,
            controls: Controls::default(),
            progress: SwitchProgress::default(),
            handle: WorkerHandle { index, fetcher, waker: this_thread() },
            roster,
            leadership,
            seat: Seat::default(),
            announced: Seat::default(),
            followed: 0,
            is_evicted: false,
            demand: Demand::new(now),
            phase: Phase::Joining,
            renewal: Renewal::new(settings.failover_timeout, now),
            producer: ProducerState::Connecting { since: now },
            turn: 0,
            commit_size: CommitSize::new(settings.budget.pending_per_worker),
            commit_due: now,
            chores_due: now,
            broken: Vec::new(),
            suspects: BTreeSet::new(),
            current,
            context,
        })
    }

    fn tick(&mut self, now: Instant, now_ms: i64) -> Result<Next, RuntimeError> {
        while let Some(report) = self.background.report()? {
            self.hear(report, now)?;
        }
        if !self.is_committing() {
            for (task, error) in std::mem::take(&mut self.broken) {
                self.recover(task, error, now)?;
            }
            self.slots.reopen_lost();
        }
        if matches!(self.producer, ProducerState::Connecting { since } if now - since > HANDOVER_WAIT)
        {
            self.slots.abandon_leaving();
        }
        self.follow_group(now)?;
        self.follow_assignment(now);
        if self.phase == Phase::Stopping {
            self.slots.hand_over(|_| true);
            if self.slots.is_empty() {
                return Ok(Next::Finished);
            }
        }
        self.renew_lease(now);
        self.do_chores(now, now_ms);
        if self.is_losing_tasks() {
            return Ok(Next::At(self.chores_due));
        }
        // Opening fences the task's last owner, which an evicted worker has no right to do.
        if !matches!(self.producer, ProducerState::Connecting { .. })
            && self.renewal.lease().holds_at(now)
        {
            self.slots.open_waiting(&mut self.background, now)?;
        }
        self.follow_orders()?;
        self.follow_controls();
        self.show_readiness();
        self.announce_seat();
        let worked = self.broken.is_empty() && self.process(now)? || !self.broken.is_empty();
        self.report_progress();
        let commit_at = self.commit(now);
        if worked {
            return Ok(Next::Now);
        }
        Ok(Next::At(commit_at.into_iter().fold(self.next_duty(now, now_ms), Instant::min)))
    }

    fn is_committing(&self) -> bool {
        matches!(self.producer, ProducerState::Committing(_))
    }

    /// Whether the worker waits for a commit to end, in order to drop its tasks.
    fn is_losing_tasks(&self) -> bool {
        !self.broken.is_empty() || self.is_evicted
    }

    fn hear(&mut self, report: BackgroundEvent, now: Instant) -> Result<(), RuntimeError> {
        match report {
            BackgroundEvent::Connected => self.producer = ProducerState::Ready,
            BackgroundEvent::Ended(outcome) => self.end_commit(outcome, now)?,
            BackgroundEvent::Opened { task, attempt, result }
                if self.slots.awaits(task, attempt) =>
            {
                if let Err(error) = result.and_then(|opened| self.activate(task, opened)) {
                    self.recover(task, error, now)?;
                }
            }
            BackgroundEvent::Opened { .. } => {}
        }
        Ok(())
    }

    /// Deals with a task's error, or returns it if it concerns more than that task. No commit of
    /// the task may be under way.
    fn recover(
        &mut self,
        task: u32,
        error: RuntimeError,
        now: Instant,
    ) -> Result<(), RuntimeError> {
        match error {
            RuntimeError::DiscardState(error) => return self.slots.discard(task, &error, now),
            RuntimeError::BlockTask(report) | RuntimeError::Retry(report) => {
                let Deployment { application, number, .. } = &*self.deployment;
                self.slots.block(task, application.redact(&report), *number, now);
            }
            error => return Err(error),
        }
        Ok(())
    }

    fn activate(&mut self, number: u32, opened: Opened) -> Result<(), RuntimeError> {
        let offsets = opened.progress.offsets.clone();
        let lease = self.renewal.lease();
        let task = ActiveTask::start(&self.context, number, opened, &self.handle, lease)?;
        self.slots.activate(number, task);
        tracing::info!(task = number, ?offsets, "running");
        Ok(())
    }

    fn end_commit(&mut self, outcome: CommitOutcome, now: Instant) -> Result<(), RuntimeError> {
        let ProducerState::Committing(tasks) =
            std::mem::replace(&mut self.producer, ProducerState::Connecting { since: now })
        else {
            return Ok(());
        };
        match outcome {
            CommitOutcome::Committed { broken } => {
                self.commit_size.succeeded();
                self.suspects.retain(|task| !tasks.contains(task));
                tasks.iter().for_each(|&task| self.slots.committed(task));
                self.broken.retain(|(task, _)| broken.iter().all(|(other, _)| other != task));
                self.broken.extend(broken.into_iter().map(|(task, error)| (task, error.into())));
            }
            CommitOutcome::Unknown(KafkaError::Retriable(reason)) => {
                self.commit_size.failed();
                tracing::warn!(?tasks, "a commit failed, so its tasks open again: {reason}");
                self.slots.reopen(|task| tasks.contains(&task));
            }
            CommitOutcome::Unknown(KafkaError::Rejected(reason)) if tasks.len() == 1 => {
                self.recover(tasks[0], RuntimeError::BlockTask(reason), now)?;
            }
            // The broker does not say whose record it was.
            CommitOutcome::Unknown(KafkaError::Rejected(_)) => {
                self.suspects.extend(&tasks);
                self.slots.reopen(|task| tasks.contains(&task));
            }
            CommitOutcome::MissedPause => {
                tracing::warn!("this instance was out of touch, so its tasks open again");
                self.slots.reopen(|_| true);
            }
            CommitOutcome::Unknown(lasting) => return Err(lasting.into()),
        }
        Ok(())
    }

    fn do_chores(&mut self, now: Instant, now_ms: i64) {
        if self.chores_due <= now {
            self.handle.fetcher.serve();
            self.context.telemetry.taps.close_unread(now);
            for (_, task) in self.slots.active() {
                task.report_counts();
                task.report_waits(now_ms);
                task.watch(now_ms);
            }
            if let Some(loads) = self.demand.take(now) {
                self.roster.update(|own| {
                    own.loads.extend(loads);
                    own.loads.retain(|task, load| *load > 0 && own.active.contains(task));
                });
            }
            self.chores_due = now + CHORE_INTERVAL;
        }
    }

    fn show_readiness(&self) {
        let ready = self.phase == Phase::Settled && self.slots.are_settled();
        let lease = ready.then(|| Arc::clone(self.renewal.lease()));
        self.context.view.set_ready(self.handle.index, lease);
        self.context.telemetry.status.set_tasks(self.handle.index, self.slots.phases());
    }

    /// Gives each task one turn. The round breaks off while too much waits to be committed.
    fn process(&mut self, now: Instant) -> Result<bool, RuntimeError> {
        let limit = self.commit_size.limit();
        let mut pending = self.slots.pending_bytes();
        let first = std::mem::take(&mut self.turn);
        let mut worked = first > 0 && pending < limit;
        let mut clock = sys::now();
        let tasks = self.slots.active().filter(|&(number, _)| number >= first);
        for (number, task) in
            tasks.filter(|(_, task)| Arc::ptr_eq(task.deployment(), &self.deployment))
        {
            if pending >= limit {
                self.turn = number;
                break;
            }
            pending -= task.pending_bytes();
            let outcome = task.advance(&mut self.guest, &self.handle, now);
            let started = std::mem::replace(&mut clock, sys::now());
            self.demand.note_turn(number, started, clock, matches!(outcome, Ok(true)));
            match outcome {
                Ok(has_more) => worked |= has_more,
                Err(error) => self.broken.push((number, error)),
            }
            pending += task.pending_bytes();
        }
        Ok(worked)
    }

    fn is_full(&mut self) -> bool {
        self.slots.pending_bytes() >= self.commit_size.limit()
    }

    /// Starts a commit if one is due, or returns when one will be.
    fn commit(&mut self, now: Instant) -> Option<Instant> {
        if self.producer != ProducerState::Ready || !self.broken.is_empty() {
            return None;
        }
        let mut wanted = false;
        let mut urgent = self.must_switch || self.is_full();
        for (number, task) in self.slots.active() {
            if task.wants_commit(now) {
                wanted = true;
                urgent |= task.is_urgent();
            } else if let Some(report) = task.lifecycle.take_unlogged_halt() {
                let report = self.deployment.application.redact(report);
                tracing::error!(
                    task = number,
                    "halted until a rollback or a fix, or a skip: {report}"
                );
            }
        }
        if !wanted || (now < self.commit_due && !urgent) {
            return wanted.then_some(self.commit_due);
        }
        let mut tasks: Vec<_> =
            self.slots.active().filter(|(_, task)| task.wants_commit(now)).collect();
        if let Some(suspect) = tasks.iter().map(|it| it.0).find(|it| self.suspects.contains(it)) {
            tasks.retain(|&(number, _)| number == suspect);
        }
        let tasks: Vec<_> = tasks.into_iter().map(|(_, task)| task.prepare_commit(now)).collect();
        self.producer = ProducerState::Committing(tasks.iter().map(|task| task.number).collect());
        self.background.commit(Transaction { member: self.seat.member.clone(), tasks });
        self.commit_due = now + self.deployment.pipeline().commit_interval;
        Some(now)
    }

    fn next_duty(&mut self, now: Instant, now_ms: i64) -> Instant {
        let can_step = !self.is_full();
        let deadline = self.slots.active().filter_map(|(_, task)| task.deadline()).min();
        let wait_ms =
            deadline.filter(|_| can_step).map(|at| at.saturating_sub(now_ms).clamp(1, 60_000));
        let timer = wait_ms.map(|ms| now + Duration::from_millis(ms as u64));
        timer
            .into_iter()
            .chain(self.renewal.due().filter(|&due| due > now))
            .fold(self.chores_due, Instant::min)
    }
}
