//! One stay in the group: makes what its threads share, starts them, and stops them.

use std::sync::Arc;
use std::time::Duration;

use super::handover::Handover;
use super::maintenance::Maintenance;
use super::setup::{Instance, StoreBudget};
use crate::assignor::Assignor;
use crate::budget::Budget;
use crate::deployment::Deployment;
use crate::deployment::current::CurrentDeployment;
use crate::error::RuntimeError;
use crate::global::context::GlobalContext;
use crate::query::View;
use crate::restore::Restorer;
use crate::rollout::follower::LogFollower;
use crate::rollout::joined::Joined;
use crate::routing::RoutingThread;
use crate::settings::Settings;
use crate::state::pool::StorePool;
use crate::survey::SurveyThread;
use crate::sys::{self, CancelToken, Job, Mutex};
use crate::task::context::TaskContext;
use crate::topics::plan::TopicPlan;
use crate::topics::{InternalTopic, Role};
use crate::worker::WorkerSetup;
use crate::{global, standby};

/// How long threads have to stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(20);

/// The parts from which each thread is given those that it uses.
struct Membership<'a> {
    instance: &'a Instance,
    settings: Arc<Settings>,
    current: Arc<CurrentDeployment>,
    view: Arc<View>,
    pool: Arc<StorePool>,
    jobs: Vec<Job<()>>,
}

/// Runs `deployment` and those after it, until `stop` is cancelled or the instance must rejoin.
pub fn run(
    instance: &Instance,
    deployment: Deployment,
    follower: &LogFollower,
    stop: &CancelToken,
) -> Result<(), RuntimeError> {
    let roster = instance.handle.roster();
    roster.update(|own| own.stopping = false);
    let mut membership = Membership::new(instance, deployment)?;
    let Membership { settings, current, view, pool, .. } = &membership;
    let number = current.get().number;
    tracing::info!(
        deployment = number,
        tasks = settings.tasks,
        workers = settings.workers,
        "starting application `{}`",
        settings.application
    );
    instance.handle.show(Some((Arc::clone(view), Arc::clone(pool))));
    follower.attach(Some(Arc::new(Joined {
        settings: Arc::clone(settings),
        current: Arc::clone(current),
        view: Arc::clone(view),
        pool: Arc::clone(pool),
    })));

    let ended = membership.supervise(stop);

    membership.view.set_stopping();
    roster.update(|own| own.stopping = stop.is_cancelled() || ended.is_err());
    let is_asked = stop.is_cancelled_itself() && !roster.is_static();
    let ended = ended.and_then(|()| if is_asked { membership.hand_over() } else { Ok(()) });
    let stopped = membership.stop();
    follower.attach(None);
    instance.handle.show(None);
    membership.pool.close();
    ended.and(stopped)
}

impl<'a> Membership<'a> {
    fn new(instance: &'a Instance, deployment: Deployment) -> Result<Self, RuntimeError> {
        let TopicPlan { pipeline, layout, tokens, task_records, .. } = &deployment.plan;
        let topology = &*pipeline.topology;
        let stores = layout.tasks() as usize + topology.readers(true).count().min(1);
        let inputs = topology.readers(false).chain(topology.readers(true));
        let partitions = inputs.map(|(_, topic)| layout.topics[topic] as usize).sum();
        let budget = Budget::new(pipeline.cache_memory_bytes, instance.workers, stores, partitions);
        let factory = (instance.stores)(StoreBudget {
            cache_bytes: budget.block_cache,
            write_bytes: budget.write_buffers,
            stores,
        })?;
        let pool = StorePool::new(factory, Arc::clone(&instance.state), budget.block_cache);
        let settings = Settings {
            application: pipeline.application.clone(),
            guarantee: pipeline.guarantee,
            failover_timeout: pipeline.failover_timeout,
            tasks: layout.tasks(),
            assignment: InternalTopic::single(&pipeline.application, Role::Assignment).name,
            tokens: tokens.clone(),
            task_records: task_records.clone(),
            instance: instance.handle.roster().id().to_owned(),
            static_membership: instance.handle.roster().is_static(),
            workers: instance.workers,
            budget,
        };
        let current = Arc::new(CurrentDeployment::new(Arc::new(deployment)));
        Ok(Self {
            instance,
            settings: Arc::new(settings),
            view: Arc::new(View::new(Arc::clone(&current), instance.workers)),
            current,
            pool: Arc::new(pool),
            jobs: Vec::new(),
        })
    }

    /// Starts the threads, and returns when the instance is told to stop or must rejoin.
    fn supervise(&mut self, stop: &CancelToken) -> Result<(), RuntimeError> {
        let current = Arc::clone(&self.current);
        let _changes = current.changes().subscribe();
        let mut workers = Some(self.start_services()?);
        while !stop.is_cancelled() {
            if let Some(reason) = current.rejoin_reason() {
                tracing::warn!("{reason}; handing over all tasks and starting again");
                return Ok(());
            }
            Job::reap(&mut self.jobs)?;
            // No task may run before the global tables are loaded.
            if let Some(setup) = workers.take_if(|_| current.get().global.get().is_some()) {
                for index in 0..self.settings.workers {
                    let setup = setup.clone();
                    self.spawn("weir-worker", move |cancel| setup.run(index, cancel))?;
                }
            }
            drop(stop.park());
        }
        tracing::info!("stopping");
        Ok(())
    }

    /// Goes on running until other instances have taken the tasks, for as long as that is worth it.
    fn hand_over(&mut self) -> Result<(), RuntimeError> {
        let roster = self.instance.handle.roster();
        let _changes = roster.changes().subscribe();
        let timeout = self.instance.handover_timeout;
        let handover = Handover {
            began: sys::now(),
            timeout,
            patience: self.settings.failover_timeout * 3 / 2,
        };
        while !handover.is_over(roster, sys::now()) && self.current.rejoin_reason().is_none() {
            Job::reap(&mut self.jobs)?;
            CancelToken::default().park()?;
        }
        Ok(())
    }

    /// Starts all threads but the workers, and returns what those need.
    fn start_services(&mut self) -> Result<WorkerSetup, RuntimeError> {
        let Instance { cluster, peers, handle, .. } = self.instance;
        let roster = handle.roster();
        let telemetry = handle.telemetry();
        let Self { settings, current, view, pool, .. } = &*self;
        let tasks = Arc::new(TaskContext {
            settings: settings.clone(),
            pool: pool.clone(),
            view: view.clone(),
            telemetry: telemetry.clone(),
            surveys: Arc::default(),
            doubts: Arc::default(),
            trims: Arc::default(),
        });
        let restorer = Arc::new(Restorer {
            settings: settings.clone(),
            cluster: cluster.clone(),
            pool: pool.clone(),
            view: view.clone(),
            telemetry: telemetry.clone(),
            roster: roster.clone(),
            peers: peers.clone(),
            fenced: Mutex::default(),
        });
        let maintenance = Maintenance {
            cluster: cluster.clone(),
            current: current.clone(),
            telemetry: telemetry.clone(),
            trims: tasks.trims.clone(),
        };
        let routing = RoutingThread {
            settings: settings.clone(),
            cluster: cluster.clone(),
            current: current.clone(),
            roster: roster.clone(),
            doubts: tasks.doubts.clone(),
        };
        let surveys = SurveyThread {
            settings: settings.clone(),
            cluster: cluster.clone(),
            current: current.clone(),
            surveys: tasks.surveys.clone(),
            telemetry: telemetry.clone(),
        };
        let global = GlobalContext {
            settings: settings.clone(),
            cluster: cluster.clone(),
            current: current.clone(),
            pool: pool.clone(),
            view: view.clone(),
            telemetry: telemetry.clone(),
        };
        let assignor = Assignor {
            settings: settings.clone(),
            cluster: cluster.clone(),
            current: current.clone(),
            roster: roster.clone(),
            leadership: Arc::default(),
        };
        let leadership = assignor.leadership.clone();
        let workers = WorkerSetup {
            cluster: cluster.clone(),
            current: current.clone(),
            tasks,
            restorer,
            leadership,
        };
        let restorer = workers.restorer.clone();
        let current = current.clone();

        self.spawn("weir-assignor", move |cancel| assignor.run(cancel))?;
        self.spawn("weir-topics", move |cancel| maintenance.run(cancel))?;
        self.spawn("weir-standbys", move |cancel| standby::run(&restorer, &current, cancel))?;
        self.spawn("weir-routing", move |cancel| routing.run(cancel))?;
        self.spawn("weir-survey", move |cancel| surveys.run(cancel))?;
        self.spawn("weir-global", move |cancel| global::run(&global, cancel))?;
        Ok(workers)
    }

    fn spawn(
        &mut self,
        name: &'static str,
        work: impl FnOnce(&CancelToken) -> Result<(), RuntimeError> + Send + 'static,
    ) -> Result<(), RuntimeError> {
        Job::spawn(name, work).map(|job| self.jobs.push(job))
    }

    /// Lets each worker commit and leave the group, and waits for all threads.
    fn stop(&mut self) -> Result<(), RuntimeError> {
        self.jobs.iter().for_each(|job| job.token().cancel());
        let deadline = sys::now() + STOP_TIMEOUT;
        let mut outcome = Ok(());
        for job in self.jobs.drain(..) {
            let stopped = job.stop(deadline.saturating_duration_since(sys::now()));
            outcome = outcome.and(stopped.unwrap_or_else(|| {
                let message = "gave up waiting for the workers to stop; nothing is lost, as what \
                               they did not commit will be processed again";
                Err(RuntimeError::Fatal(message.into()))
            }));
        }
        outcome
    }
}
