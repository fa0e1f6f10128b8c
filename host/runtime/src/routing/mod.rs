//! Finds out where keys lie, and brings those that are elsewhere to their state.
//!
//! A task holds at a key that it cannot be sure of, and raises a [`Doubt`]. An [`inquiry`] then
//! rules candidates out, or reroutes a source. It writes that to the deployment log, which every
//! instance folds into the same [`Routes`]. Rerouting changes the stages, so the instance rejoins.

mod inquiry;
mod moving;
mod sample;
mod stored;

use std::sync::Arc;
use std::time::Duration;

use weir_common::LogLimiter;
use weir_engine::placement::Doubt;
use weir_kafka::Cluster;
use weir_pipeline::plan::JoinTerms;

use self::inquiry::Inquiry;
use crate::deployment::current::CurrentDeployment;
use crate::deployment::{Deployment, LoadedDeployment};
use crate::deployment_log::DeploymentLog;
use crate::error::RuntimeError;
use crate::roster::Roster;
use crate::settings::Settings;
use crate::sys::{CancelToken, Mutex, Signal};
use crate::topics;
use crate::topics::routes::Routes;

/// The pause between attempts to make a topic.
const RETRY: Duration = Duration::from_secs(1);

/// What tasks share with the thread that answers them.
#[derive(Default)]
pub struct Doubts {
    /// The doubts that await an answer, each with the number of its deployment.
    raised: Mutex<Vec<(u64, Doubt)>>,
    /// Why a doubt cannot be answered, if one cannot.
    obstacle: Mutex<Option<String>>,
    /// Notified for each doubt.
    news: Signal,
}

impl Doubts {
    pub fn raise(&self, deployment: u64, doubt: Doubt) {
        self.raised.lock().push((deployment, doubt));
        self.news.notify();
    }

    pub fn obstacle(&self) -> Option<String> {
        self.obstacle.lock().clone()
    }
}

/// Before the instance joins: returns routes that cover all of the deployment's state, and that suit the
/// input which is there already.
pub fn settle(
    current: &LoadedDeployment,
    cluster: &dyn Cluster,
    roster: &Roster,
    cancel: &CancelToken,
) -> Result<Routes, RuntimeError> {
    let application = &current.application;
    let mut log = DeploymentLog::open(&application.pipeline().application, cluster, cancel)?;
    let warnings = LogLimiter::new();
    while log.history.number() == current.number {
        let routes = log.history.routes.clone();
        let fitted = topics::fit(application.pipeline(), &routes, cluster, cancel)?;
        let inquiry = Inquiry {
            application,
            pipeline: &fitted.pipeline,
            layout: &fitted.layout,
            cluster,
            roster,
            cancel,
        };
        let groups = 0..fitted.pipeline.topology.key_groups.len();
        let obstacle = inquiry.hold(&mut log, groups, &[])?;
        let found = &log.history.routes;
        if found.cover(&fitted.pipeline) {
            return Ok(found.clone());
        }
        if let Some(obstacle) = obstacle {
            if warnings.allows() {
                tracing::warn!("{obstacle}; still trying");
            }
            cancel.sleep(RETRY)?;
            log.poll()?;
        }
    }
    cancel.park().and(Err(RuntimeError::Cancelled))
}

/// Shows the deployment's tasks what `routes` say. Returns false if that takes a rejoin.
pub fn follow(current: &CurrentDeployment, deployment: &Deployment, routes: &Routes) -> bool {
    let [now, next] = [&deployment.plan.routes, routes]
        .map(|routes| JoinTerms { reroutes: routes.rerouted().clone(), ..JoinTerms::default() });
    if let Some(reason) = now.rejoin_for(&next).first() {
        current.rejoin(&reason.to_string());
        return false;
    }
    if deployment.learn(routes) {
        current.changes().notify();
    }
    true
}

/// The thread that answers doubts, and places the state that a deployment adds.
pub struct RoutingThread {
    pub settings: Arc<Settings>,
    pub cluster: Arc<dyn Cluster>,
    pub current: Arc<CurrentDeployment>,
    pub roster: Arc<Roster>,
    pub doubts: Arc<Doubts>,
}

impl RoutingThread {
    /// Runs until it is cancelled.
    pub fn run(&self, cancel: &CancelToken) -> Result<(), RuntimeError> {
        let _wakers = [self.doubts.news.subscribe(), self.current.changes().subscribe()];
        let mut open_log = None;
        let mut raised = Vec::new();
        let warnings = LogLimiter::new();
        loop {
            // A task raises a doubt only under orders that have been given.
            raised.append(&mut self.doubts.raised.lock());
            let deployment = self.current.get();
            raised.retain(|&(number, _)| number == deployment.number);
            let doubts: Vec<_> = raised.iter().map(|&(_, doubt)| doubt).collect();
            let is_open = |&group: &usize| {
                deployment.placement.get(group).is_none()
                    || doubts.iter().any(|it| it.group == group)
            };
            let groups: Vec<_> =
                (0..deployment.topology().key_groups.len()).filter(is_open).collect();
            if groups.is_empty() || self.current.rejoin_reason().is_some() {
                open_log = None;
                *self.doubts.obstacle.lock() = None;
                // Doubts and orders wake it, so it must not keep the last deployment alive meanwhile.
                drop(deployment);
                cancel.park()?;
                continue;
            }
            let log = match &mut open_log {
                Some(log) => log,
                None => open_log.insert(DeploymentLog::open(
                    &self.settings.application,
                    &*self.cluster,
                    cancel,
                )?),
            };
            log.poll()?;
            if log.history.number() != deployment.number {
                cancel.park()?;
                continue;
            }
            let inquiry = Inquiry {
                application: &deployment.application,
                pipeline: deployment.pipeline(),
                layout: &deployment.plan.layout,
                cluster: &*self.cluster,
                roster: &self.roster,
                cancel,
            };
            let obstacle = match inquiry.hold(log, groups.into_iter(), &doubts) {
                Err(RuntimeError::FixPipeline(conflict)) => Some(conflict),
                outcome => outcome?,
            };
            follow(&self.current, &deployment, &log.history.routes);
            raised.retain(|(_, doubt)| !deployment.placement.has_answered(doubt));
            let obstacle = obstacle.map(|it| deployment.application.redact(&it));
            self.doubts.obstacle.lock().clone_from(&obstacle);
            if let Some(obstacle) = obstacle {
                if warnings.allows() {
                    tracing::warn!("{obstacle}; still trying");
                }
                cancel.sleep(RETRY)?;
            }
        }
    }
}
