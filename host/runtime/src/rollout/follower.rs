//! The thread that follows the deployment log for one instance, for as long as the process lives.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use weir_kafka::KafkaError;

use super::arbiter::{Arbiter, Verdict};
use super::fit::Fit;
use super::joined::Joined;
use super::load::Loader;
use super::preparation::Preparation;
use super::rebuilding::Next;
use super::{drain, patterns};
use crate::deployment::LoadedDeployment;
use crate::deployment::current::Orders;
use crate::deployment_log::DeploymentLog;
use crate::deployment_log::blobs::Blobs;
use crate::deployment_log::listing::Listing;
use crate::deployment_log::message::{Message, Proposal, Readiness};
use crate::error::RuntimeError;
use crate::roster::{DeploymentProgress, Roster};
use crate::routing;
use crate::sys::{self, CancelToken, Job, Mutex, Signal, Subscription, wall_ms};
use crate::telemetry::Telemetry;
use crate::telemetry::status::{DeploymentStatus, Status};

const SWEEP_INTERVAL: Duration = Duration::from_secs(2);
const STOP_WAIT: Duration = Duration::from_secs(2);

/// An instance's handle on the thread that follows the deployment log.
pub struct LogFollower {
    exchange: Arc<Exchange>,
    job: Job<()>,
}

/// Where the instance and the thread leave things for each other.
#[derive(Default)]
struct Exchange {
    state: Mutex<ExchangeState>,
    changes: Signal,
}

/// What the instance and the thread have left for each other.
#[derive(Default)]
struct ExchangeState {
    wants_to_run: bool,
    joined: Option<Arc<Joined>>,
    /// The deployment with which the instance would join.
    loaded: Option<LoadedDeployment>,
    /// Cancelled when `loaded` is replaced.
    superseded: CancelToken,
}

impl LogFollower {
    /// Starts the thread. It cancels `dependents` if it meets an error that waiting does not cure.
    pub fn start(
        loader: Loader,
        roster: Arc<Roster>,
        telemetry: Arc<Telemetry>,
        dependents: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        let exchange = Arc::<Exchange>::default();
        let shared = Arc::clone(&exchange);
        let job = Job::spawn_vital("weir-deploy", dependents, move |cancel| {
            let _wakers = [shared.changes.subscribe(), roster.changes().subscribe()];
            FollowerThread::new(&loader, &roster, &telemetry.status, &shared, cancel)?.run()
        })?;
        Ok(Self { exchange, job })
    }

    /// Waits until the current deployment is loaded. The token is cancelled once another is.
    pub fn await_loaded(
        &self,
        cancel: &CancelToken,
    ) -> Result<(LoadedDeployment, CancelToken), RuntimeError> {
        self.tell(|state| state.wants_to_run = true);
        cancel.wait_for(&self.exchange.changes, || {
            let state = self.exchange.state.lock();
            Some((state.loaded.clone()?, state.superseded.clone()))
        })
    }

    /// Tells the thread that the instance has joined its group, or has left it.
    pub fn attach(&self, joined: Option<Arc<Joined>>) {
        self.tell(|state| state.joined = joined);
    }

    fn tell(&self, change: impl FnOnce(&mut ExchangeState)) {
        change(&mut self.exchange.state.lock());
        self.exchange.changes.notify();
    }

    /// Ends the thread. Fails with the error that ended it earlier, if one did.
    pub fn stop(self) -> Result<(), RuntimeError> {
        self.job.stop(STOP_WAIT).unwrap_or(Ok(()))
    }
}

/// The thread's own state.
struct FollowerThread<'a> {
    loader: &'a Loader,
    roster: &'a Roster,
    status: &'a Status,
    exchange: &'a Exchange,
    cancel: &'a CancelToken,
    /// Wakes the thread when the instance's tasks have switched or halted.
    tasks: Option<Subscription>,
    log: DeploymentLog,
    arbiter: Arbiter,
    /// Whether the instance may have tasks. Once set, it stays so.
    running: bool,
    current: Option<Preparation>,
    candidate: Option<Preparation>,
    /// The job that finds the verdict on a proposal with drains. Beside it are the proposal's id,
    /// and whether that was draining when the job began.
    drain_check: Option<((String, bool), Job<Message>)>,
    /// The membership under which `drain_check` began.
    drain_membership: Weak<Joined>,
    /// The job that watches for topics that match, with the number of its deployment.
    pattern_watch: Option<(u64, Job<()>)>,
    shown: Option<(DeploymentProgress, u64)>,
    /// The log's position when its deployments were last listed.
    listed_at: Option<i64>,
    /// The deployment, and the revisions of the routes and the controls, that it has last backed up.
    backed_up: Option<(u64, u64, u64)>,
    sweep_due: Instant,
}

impl<'a> FollowerThread<'a> {
    fn new(
        loader: &'a Loader,
        roster: &'a Roster,
        status: &'a Status,
        exchange: &'a Exchange,
        cancel: &'a CancelToken,
    ) -> Result<Self, RuntimeError> {
        Ok(Self {
            log: DeploymentLog::open(
                &loader.file.pipeline().application,
                &*loader.cluster,
                cancel,
            )?,
            loader,
            roster,
            status,
            exchange,
            tasks: None,
            cancel,
            arbiter: Arbiter::default(),
            running: false,
            current: None,
            candidate: None,
            drain_check: None,
            drain_membership: Weak::new(),
            pattern_watch: None,
            shown: None,
            listed_at: None,
            backed_up: None,
            sweep_due: sys::now() + SWEEP_INTERVAL,
        })
    }

    fn run(mut self) -> Result<(), RuntimeError> {
        let error = loop {
            let ticked = self.cancel.check().and_then(|()| self.tick());
            if let Err(error) =
                ticked.and_then(|has_news| if has_news { Ok(()) } else { self.cancel.park() })
            {
                break error;
            }
        };
        if let Some(pending) = &self.log.history.pending {
            let farewell = self.reported(&pending.proposal, Readiness::Left);
            // Without it, the proposal is abandoned, which is safe too.
            drop(self.log.post(&farewell));
        }
        Err(error)
    }

    /// Returns whether more of the log was read meanwhile, as it is after each append.
    fn tick(&mut self) -> Result<bool, RuntimeError> {
        self.log.poll()?;
        let position = self.log.position();
        let state = self.exchange.state.lock();
        let wants_to_run = state.wants_to_run;
        let joined = state.joined.clone();
        drop(state);
        self.tasks = joined.as_ref().map(|joined| joined.current.changes().subscribe());
        joined.iter().for_each(|joined| joined.current.set_controls(&self.log.history.controls));
        self.running |= wants_to_run && !self.has_promised_to_wait();
        if self.running {
            self.follow_current(joined.as_ref())?;
        }
        self.show(joined.as_deref());
        self.follow_pending(joined.as_ref())?;
        self.decide(joined.as_ref())?;
        self.back_up();
        self.watch_patterns()?;
        self.sweep()?;
        Ok(self.log.position() != position)
    }

    fn id(&self) -> &'a str {
        self.roster.id()
    }

    /// Whether this instance has told a proposal that needs a drain that it runs no tasks. The
    /// drain may then begin without it, so it must start none meanwhile.
    fn has_promised_to_wait(&self) -> bool {
        self.log.history.pending.as_ref().is_some_and(|pending| {
            let is_idle =
                pending.reports.get(self.id()) == Some(&Readiness::Ready { running: false });
            is_idle && !pending.draining && pending.proposal.needs_drain()
        })
    }

    fn follow_current(&mut self, joined: Option<&Arc<Joined>>) -> Result<(), RuntimeError> {
        let history = &self.log.history;
        let Some(proposal) = history.current() else { return Ok(()) };
        let is_it = |preparation: &mut Preparation| preparation.proposal.id == proposal.id;
        let known = self.current.take().filter(|it| it.proposal.id == proposal.id);
        let current = self.current.insert(match known.or_else(|| self.candidate.take_if(is_it)) {
            Some(preparation) => preparation,
            None => Preparation::start(proposal, history, self.loader)?,
        });
        current.rebuilding = Default::default();
        let number = proposal.number;
        let cannot =
            |reason| RuntimeError::FixPipeline(format!("cannot run deployment {number}: {reason}"));
        let loaded = current.loaded().transpose().map_err(cannot)?;
        let mut state = self.exchange.state.lock();
        if state.loaded.as_ref().map(|it| it.number) != loaded.map(|it| it.number) {
            state.loaded = loaded.cloned();
            std::mem::take(&mut state.superseded).cancel();
            self.exchange.changes.notify();
        }
        drop(state);

        let Some(joined) = joined else {
            current.forget_fit();
            return Ok(());
        };
        let mut deployment = joined.current.get();
        let is_new = deployment.number != number;
        if is_new {
            let live = match current.fitted(joined, &self.loader.cluster)? {
                None => return Ok(()),
                Some(Ok(Fit::Live(offer))) => Ok(Arc::clone(&offer.deployment)),
                Some(Ok(Fit::Rejoin(reason))) => Err(reason.as_str()),
                // An instance that joins again waits for what is missing, or says why it cannot.
                Some(Err(reason)) => Err(reason),
            };
            let Ok(live) = live.inspect_err(|reason| joined.current.rejoin(reason)) else {
                return Ok(());
            };
            deployment = live;
        }
        if !routing::follow(&joined.current, &deployment, &history.routes) {
            return Ok(());
        }
        if is_new {
            tracing::info!("deployment {number} is active");
        }
        let draining = history.pending.as_ref().filter(|pending| pending.draining);
        let draining = draining.map(|pending| Arc::clone(&pending.proposal));
        joined.current.set(Orders { deployment, draining }, self.log.position());
        current.forget_fit();
        Ok(())
    }

    /// Tells the roster and the status how this instance stands.
    fn show(&mut self, joined: Option<&Joined>) {
        let position = Some(self.log.position());
        if std::mem::replace(&mut self.listed_at, position) != position {
            *self.status.deployments.lock() = Some(Listing::of(&self.log.history));
        }
        let loaded = self.current.as_mut().and_then(Preparation::loaded).and_then(Result::ok);
        let Some(&LoadedDeployment { number: current, drift, .. }) = loaded else { return };
        let tasks = joined.map(|joined| joined.current.progress()).unwrap_or_default();
        let before = self.shown.as_ref().map_or(0, |(shown, _)| shown.number);
        let newest = joined.map_or(before, |joined| joined.current.get().number);
        let number = tasks.oldest.map_or(newest, |oldest| oldest.min(newest));
        // A guest's message may quote anything, so it stays out of Kafka.
        let halted = tasks.halted.iter().map(|&task| DeploymentProgress::label(task)).collect();
        // An instance that has not joined learns of all interventions before it opens a task.
        let interventions =
            joined.map_or(self.log.history.controls.revision, |_| tasks.interventions);
        let now = (DeploymentProgress { number, drift, halted, interventions }, current);
        if self.shown.as_ref() != Some(&now) {
            if drift && self.shown.as_ref().is_none_or(|(_, before)| *before != current) {
                tracing::warn!(
                    "drift: deployment {current} differs from this instance's file, and is what \
                     runs; `weir deploy --dry-run` shows how"
                );
            }
            let status = DeploymentStatus { number, current, drift };
            self.status.update_notes(|notes| notes.deployment = Some(status));
            self.roster.update(|own| own.deployment = Some(now.0.clone()));
            self.shown = Some(now);
        }
    }

    /// Prepares the pending proposal, and reports how far that has come.
    fn follow_pending(&mut self, joined: Option<&Arc<Joined>>) -> Result<(), RuntimeError> {
        let history = &self.log.history;
        let id = self.id();
        // A preparation that has become current is kept, for `follow_current` to take.
        let is_over = |candidate: &mut Preparation| {
            let is_it = |proposal: &Proposal| proposal.id == candidate.proposal.id;
            !history.pending.as_ref().is_some_and(|pending| is_it(&pending.proposal))
                && !history.current().is_some_and(|current| is_it(current))
        };
        self.candidate.take_if(is_over);
        let Some(pending) = &history.pending else { return Ok(()) };
        let proposal = Arc::clone(&pending.proposal);
        let said = pending.reports.get(id).cloned();
        let known = self.candidate.take().filter(|it| it.proposal.id == proposal.id);
        let candidate = self.candidate.insert(match known {
            Some(candidate) => candidate,
            None => Preparation::start(&proposal, history, self.loader)?,
        });
        let next = match joined {
            Some(joined) if joined.current.get().number != history.number() => Ok(Next::Wait),
            _ => candidate.advance(pending, id, joined, &self.loader.cluster)?,
        };
        let report = match next {
            Ok(Next::Write(message)) => return self.log.append(&message, self.cancel),
            Ok(Next::Wait) if matches!(said, Some(Readiness::Ready { .. })) => return Ok(()),
            Ok(Next::Wait) => Readiness::Preparing,
            Ok(Next::Ready) => Readiness::Ready { running: self.running },
            Err(reason) => {
                let reason = self.loader.file.redact(&reason);
                tracing::warn!("refusing deployment {}: {reason}", proposal.number);
                Readiness::Refused { reason }
            }
        };
        if said.as_ref() == Some(&report) {
            return Ok(());
        }
        self.log.append(&self.reported(&proposal, report), self.cancel)
    }

    fn reported(&self, proposal: &Proposal, report: Readiness) -> Message {
        Message::Reported { proposal: proposal.id.clone(), instance: self.id().into(), report }
    }

    fn decide(&mut self, joined: Option<&Arc<Joined>>) -> Result<(), RuntimeError> {
        let live = self.roster.live_instances();
        let pending = self.log.history.pending.as_ref();
        let verdict = self.arbiter.judge(pending, live.as_ref(), sys::now(), wall_ms());
        let matter = pending.map(|pending| (pending.proposal.id.clone(), pending.draining));
        self.drain_check.take_if(|(about, _)| Some(&*about) != matter.as_ref());
        // Another membership may have other tasks, and those that are gone would never be quiet.
        let membership = joined.map_or_else(Weak::new, Arc::downgrade);
        if !std::mem::replace(&mut self.drain_membership, membership).ptr_eq(&self.drain_membership)
        {
            self.drain_check.take_if(|((_, is_draining), _)| *is_draining);
        }
        let Some((pending, matter)) = pending.zip(matter) else { return Ok(()) };
        let proposal = Arc::clone(&pending.proposal);
        let message = match (verdict, &self.drain_check, joined) {
            (Verdict::Write(message), ..) => message,
            (_, Some((_, drain_check)), _) => match drain_check.poll() {
                None => return Ok(()),
                Some(Ok(message)) => message,
                Some(Err(error)) => Message::Abandoned {
                    proposal: proposal.id.clone(),
                    reason: self.loader.file.redact(&error.to_string()),
                },
            },
            (Verdict::LookForBacklog, None, _) => {
                let cluster = Arc::clone(&self.loader.cluster);
                let look = move |cancel: &CancelToken| {
                    drain::look_for_backlog(&proposal, true, &*cluster, cancel)
                };
                self.drain_check = Some((matter, Job::spawn("weir-drain", look)?));
                return Ok(());
            }
            // A rebuild's builder watches its drain.
            (Verdict::Wait, None, Some(joined))
                if pending.draining && proposal.rebuild.is_none() =>
            {
                let deployment = joined.current.get();
                let cluster = Arc::clone(&self.loader.cluster);
                let watch = move |cancel: &CancelToken| {
                    drain::watch(&deployment, &*cluster, &proposal, cancel)
                };
                self.drain_check = Some((matter, Job::spawn("weir-drain", watch)?));
                return Ok(());
            }
            (Verdict::Wait, ..) => return Ok(()),
        };
        self.log.append(&message, self.cancel)
    }

    fn watch_patterns(&mut self) -> Result<(), RuntimeError> {
        let number = self.log.history.number();
        self.pattern_watch.take_if(|(watched, _)| *watched != number);
        if let Some((_, job)) = &self.pattern_watch {
            return job.poll().unwrap_or(Ok(()));
        }
        if let Some(Ok(current)) = self.current.as_mut().and_then(Preparation::loaded)
            && current.number == number
            && !current.application.pipeline().topology.patterns.is_empty()
        {
            let current = current.clone();
            let cluster = Arc::clone(&self.loader.cluster);
            let watch = move |cancel: &CancelToken| patterns::watch(&current, &*cluster, cancel);
            self.pattern_watch = Some((number, Job::spawn("weir-patterns", watch)?));
        }
        Ok(())
    }

    /// Backs up the current deployment. Every instance does, so one that lands an older backup late
    /// soon follows it with this one.
    fn back_up(&mut self) {
        let Some(Ok(current)) = self.current.as_mut().and_then(Preparation::loaded) else { return };
        let history = &self.log.history;
        let version = Some((current.number, history.routes.revision(), history.controls.revision));
        if self.backed_up == version {
            return;
        }
        match self.log.back_up(&self.loader.file.pipeline().application, &current.ledger) {
            Ok(()) => self.backed_up = version,
            Err(KafkaError::Retriable(_)) => {}
            Err(error) => {
                tracing::warn!("cannot back up deployment {}: {error}", current.number);
                self.backed_up = version;
            }
        }
    }

    /// Finishes what a killed command left. More than one sweeper would do no harm.
    fn sweep(&mut self) -> Result<(), RuntimeError> {
        let Loader { file, cluster, .. } = self.loader;
        if sys::now() < self.sweep_due {
            return Ok(());
        }
        self.log.check_topic(&**cluster)?;
        self.sweep_due = sys::now() + SWEEP_INTERVAL;
        let is_first = self.roster.members().first().is_some_and(|it| it.instance == self.id());
        if !is_first || self.log.history.pending.is_some() {
            return Ok(());
        }
        Blobs::new(&file.pipeline().application, &**cluster, self.cancel).sweep(&mut self.log)
    }
}
