//! Starts, watches and stops the threads of one instance.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::budget::Budget;
use super::deploy::course::Course;
use super::deploy::keeper::{Keeper, Premises};
use super::deploy::log::Log;
use super::deploy::{globals, start};
use super::deployment::Deployment;
use super::idle::{PROBE_INTERVAL, Probes};
use super::orphans::Orphans;
use super::patience::{Patience, Setback};
use super::peers::Peers;
use super::plan::Plan;
use super::ports::{Cluster, Offsets};
use super::roster::Herald;
use super::session::Session;
use super::shelf::{Backend, Shelf};
use super::state_dir::StateDirectory;
use super::view::{Showcase, View};
use super::{standby, topics, worker};
use crate::Error;
use crate::application::package::LocalFile;
use crate::os::mpsc::{self, Receiver, Sender};
use crate::os::thread::{self, Thread};
use crate::os::{self, Mutex};
use crate::rocksdb::RocksDb;
use crate::store::StoreFactory;
use crate::throttle::Throttle;

const TEND_INTERVAL: Duration = Duration::from_secs(5);
const SIGNAL_GLANCE: Duration = Duration::from_millis(100);
/// Within the 30 seconds that most supervisors allow.
const STOP_TIMEOUT: Duration = Duration::from_secs(20);
/// With this much, calls into a guest need no stack of their own.
const STACK_BYTES: usize = 4 << 20;

pub struct Instance {
    pub file: LocalFile,
    /// Whether it may deploy that file.
    pub may_deploy: bool,
    pub cluster: Arc<dyn Cluster>,
    pub state: Arc<StateDirectory>,
    /// RocksDB if absent.
    pub stores: Option<Arc<dyn StoreFactory>>,
    /// Whether the group knows the instance by its id in the roster.
    pub static_membership: bool,
    pub workers: usize,
    pub showcase: Arc<Showcase>,
    pub peers: Arc<dyn Peers>,
}

enum Notice {
    GlobalsLoaded,
    /// A record failed under `on_error: fail`, and all before it is committed.
    Halted(String),
    /// The plan must be made again.
    Outdated(String),
    Ended(Result<(), Setback>),
}

impl Instance {
    /// Returns when `stop` is set, or something fails that a person must look at.
    pub fn run(&self, stop: Arc<AtomicBool>) -> Result<(), Error> {
        match self.run_announced(stop) {
            Ok(()) | Err(Setback::Cancelled) => Ok(()),
            Err(setback) => Err(setback.into()),
        }
    }

    fn run_announced(&self, stop: Arc<AtomicBool>) -> Result<(), Setback> {
        let (roster, pipeline) = (&self.showcase.roster, self.file.pipeline());
        let herald = Herald::start(roster, pipeline, &self.cluster, Arc::clone(&stop))?;
        let ended = self.run_deployed(&Patience::until(stop));
        herald.stop().and(ended)
    }

    fn run_deployed(&self, stop: &Patience) -> Result<(), Setback> {
        let premises = Premises {
            file: Arc::new(self.file.clone()),
            cluster: Arc::clone(&self.cluster),
            state: Arc::clone(&self.state),
            showcase: Arc::clone(&self.showcase),
        };
        let log = Log::provide(self.file.pipeline(), &*self.cluster, stop)?;
        let keeper = Keeper::start(&premises, stop.flag())?;
        let ended = start::settle(&premises, self.may_deploy, log, stop)
            .and_then(|()| self.run_sessions(&keeper, stop));
        keeper.stop().and(ended)
    }

    fn run_sessions(&self, keeper: &Keeper, stop: &Patience) -> Result<(), Setback> {
        let mut first_partitions: Option<BTreeMap<String, u32>> = None;
        while !stop.is_cancelled() {
            let current = keeper.current(stop)?;
            // A later deployment may no longer need a topic that this one waits for.
            let patience = stop.or(keeper.superseded(current.number));
            let plan = match Plan::make(current.application.pipeline(), &*self.cluster, &patience) {
                Err(Setback::Cancelled) => continue,
                plan => plan?,
            };
            let first = first_partitions.get_or_insert_with(|| {
                plan.topics.iter().map(|(name, topic)| (name.clone(), topic.partitions)).collect()
            });
            let deployment = Arc::new(Deployment::new(current, plan));
            let session = Arc::new(self.session(deployment, first.clone())?);
            tracing::info!(
                deployment = session.deployment().number,
                tasks = session.tasks,
                workers = self.workers,
                "starting application `{}`",
                session.name
            );
            *self.showcase.view.write() = Some(Arc::clone(&session.view));
            *self.showcase.shelf.write() = Some(Arc::clone(&session.shelf));
            keeper.attach(Some(Arc::clone(&session)));
            let mut team = Team::new(session);
            let ended = team.supervise(stop);
            team.session.view.set_stopping();
            self.showcase.roster.update(|own| own.stopping = stop.is_cancelled() || ended.is_err());
            let stopped = team.stop();
            keeper.attach(None);
            *self.showcase.view.write() = None;
            let shelf = self.showcase.shelf.write().take();
            shelf.iter().for_each(|shelf| shelf.close());
            ended.and(stopped)?;
        }
        Ok(())
    }

    fn session(
        &self,
        deployment: Arc<Deployment>,
        first_partitions: BTreeMap<String, u32>,
    ) -> Result<Session, Setback> {
        let (pipeline, plan) = (deployment.pipeline(), &deployment.plan);
        let (topology, layout) = (&*pipeline.topology, &plan.layout);
        let global_inputs = topics::readers(topology, true).count();
        let tasks = layout.tasks() as usize + global_inputs.min(1);
        let inputs = topics::readers(topology, false).chain(topics::readers(topology, true));
        let partitions = inputs.map(|(_, topic)| layout.topics[topic] as usize).sum();
        let budget = Budget::new(pipeline.cache_memory_bytes, self.workers, tasks, partitions);
        let backend = match &self.stores {
            Some(stores) => Backend::Custom(Arc::clone(stores)),
            None => {
                let rocksdb = RocksDb::new(budget.block_cache, budget.write_buffers, tasks)?;
                Backend::RocksDb(Arc::new(rocksdb))
            }
        };
        Ok(Session {
            name: pipeline.application.clone(),
            guarantee: pipeline.guarantee,
            failover_timeout: pipeline.failover_timeout,
            tasks: layout.tasks(),
            tokens: plan.tokens.clone(),
            task_records: plan.task_records.clone(),
            cluster: Arc::clone(&self.cluster),
            budget,
            shelf: Arc::new(Shelf::new(backend, Arc::clone(&self.state), budget.block_cache)),
            instance: self.showcase.roster.id().to_owned(),
            static_membership: self.static_membership,
            workers: self.workers,
            first_partitions,
            course: Course::new(Arc::clone(&deployment)),
            view: Arc::new(View::new(Arc::clone(&deployment), self.workers)),
            meters: Arc::clone(&self.showcase.meters),
            taps: Arc::clone(&self.showcase.taps),
            roster: Arc::clone(&self.showcase.roster),
            status: Arc::clone(&self.showcase.status),
            peers: Arc::clone(&self.peers),
            probes: Probes::default(),
            obsolete: Mutex::default(),
            fenced: Mutex::default(),
        })
    }
}

/// The threads of one session.
struct Team {
    session: Arc<Session>,
    patience: Patience,
    threads: Vec<Thread>,
    running: usize,
    sender: Sender<Notice>,
    notices: Receiver<Notice>,
}

impl Team {
    fn new(session: Arc<Session>) -> Self {
        let (sender, notices) = mpsc::channel();
        Self {
            session,
            patience: Patience::default(),
            threads: Vec::new(),
            running: 0,
            sender,
            notices,
        }
    }

    /// `Ok` means that the instance was told to stop, or needs a new plan.
    fn supervise(&mut self, stop: &Patience) -> Result<(), Setback> {
        self.spawn("weir-tend", tend)?;
        self.spawn("weir-standbys", |session, patience, _| standby::run(session, patience))?;
        self.spawn("weir-idle", |session, patience, _| {
            loop {
                patience.sleep(PROBE_INTERVAL)?;
                session.probes.ask(&*session.cluster);
            }
        })?;
        self.spawn("weir-global", |session, patience, notify| {
            let reason = globals::run(session, patience, &|| notify(Notice::GlobalsLoaded))?;
            notify(Notice::Outdated(reason));
            Ok(())
        })?;
        while !stop.is_cancelled() {
            let rejoin = self.session.course.rejoin_reason().map(Notice::Outdated);
            match rejoin.map_or_else(|| self.notices.recv_timeout(SIGNAL_GLANCE), Ok) {
                Ok(Notice::GlobalsLoaded) => self.start_workers()?,
                Ok(Notice::Halted(report)) => return Err(Setback::Fatal(report)),
                Ok(Notice::Outdated(reason)) => {
                    tracing::warn!("{reason}; handing over all tasks and starting again");
                    return Ok(());
                }
                Ok(Notice::Ended(result)) => self.note_end(result)?,
                Err(_) => {}
            }
        }
        tracing::info!("stopping");
        Ok(())
    }

    fn start_workers(&mut self) -> Result<(), Setback> {
        (0..self.session.workers).try_for_each(|index| {
            self.spawn("weir-worker", move |session, patience, notify| {
                worker::run(session, index, patience, &|report| notify(Notice::Halted(report)))
            })
        })
    }

    fn spawn(
        &mut self,
        name: &'static str,
        work: impl FnOnce(&Arc<Session>, &Patience, &dyn Fn(Notice)) -> Result<(), Setback>
        + Send
        + 'static,
    ) -> Result<(), Setback> {
        let (session, patience) = (Arc::clone(&self.session), self.patience.clone());
        let sender = self.sender.clone();
        let thread =
            thread::Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(move || {
                let notify = |notice| drop(sender.send(notice));
                let result =
                    panic::catch_unwind(AssertUnwindSafe(|| work(&session, &patience, &notify)));
                drop(session);
                let panicked = |_| Err(Setback::Fatal(format!("thread {name} panicked")));
                notify(Notice::Ended(result.unwrap_or_else(panicked)));
            });
        let thread =
            thread.map_err(|error| Setback::Fatal(format!("cannot start a thread: {error}")))?;
        self.threads.push(thread.thread().clone());
        self.running += 1;
        Ok(())
    }

    fn note_end(&mut self, result: Result<(), Setback>) -> Result<(), Setback> {
        self.running -= 1;
        result.or_else(
            |setback| if matches!(setback, Setback::Cancelled) { Ok(()) } else { Err(setback) },
        )
    }

    /// Lets each worker commit and leave the group.
    fn stop(mut self) -> Result<(), Setback> {
        self.patience.cancel();
        self.threads.iter().for_each(Thread::unpark);
        let (deadline, mut outcome) = (os::now() + STOP_TIMEOUT, Ok(()));
        while self.running > 0 {
            match self.notices.recv_timeout(deadline.saturating_duration_since(os::now())) {
                Ok(Notice::Ended(result)) => outcome = outcome.and(self.note_end(result)),
                Ok(Notice::Halted(report)) => tracing::error!("{report}"),
                Ok(_) => {}
                Err(_) => {
                    let message = "gave up waiting for the workers to stop; nothing is lost, as \
                                   what they did not commit will be processed again";
                    return outcome.and(Err(Setback::Fatal(message.into())));
                }
            }
        }
        outcome
    }
}

/// Watches the topics for changes, and deletes what internal topics no longer need.
fn tend(
    session: &Arc<Session>,
    patience: &Patience,
    notify: &dyn Fn(Notice),
) -> Result<(), Setback> {
    let (warnings, mut deleted) = (Throttle::new(), Offsets::new());
    let mut orphans = Orphans::default();
    loop {
        patience.sleep(TEND_INTERVAL)?;
        orphans.tend(session, patience)?;
        let tended = session.deployment().plan.change(&*session.cluster).and_then(|change| {
            let mut obsolete = std::mem::take(&mut *session.obsolete.lock());
            obsolete.retain(|partition, offset| deleted.get(partition) != Some(offset));
            if change.is_none() && !obsolete.is_empty() {
                session.cluster.delete_before(&obsolete)?;
                deleted.extend(obsolete);
            }
            Ok(change)
        });
        match tended {
            Ok(Some(change)) => notify(Notice::Outdated(change)),
            Err(fault) if warnings.allows() => tracing::warn!("{fault}; still trying"),
            _ => {}
        }
    }
}
