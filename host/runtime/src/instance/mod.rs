//! The life of one instance: it announces itself, settles on a deployment, and joins its group.
//!
//! A *membership* is one stay in the group. A change that tasks cannot sit through ends it, and
//! the next begins with a new look at the cluster.

mod handle;
mod handover;
mod maintenance;
mod membership;
mod setup;

pub use self::handle::InstanceHandle;
pub use self::setup::{Instance, MakeStores, StoreBudget};

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use crate::deployment::Deployment;
use crate::deployment_log::DeploymentLog;
use crate::error::RuntimeError;
use crate::rollout::follower::LogFollower;
use crate::rollout::load::Loader;
use crate::rollout::start;
use crate::roster::Heartbeat;
use crate::routing;
use crate::sys::CancelToken;
use crate::topics::plan::TopicPlan;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

impl Instance {
    /// Runs until `stop` is set, or something fails that a person must look at.
    pub fn run(&self, stop: Arc<AtomicBool>) -> Result<(), RuntimeError> {
        let roster = self.handle.roster();
        let kept = self.state.tasks().unwrap_or_default();
        roster.update(|own| (own.workers, own.kept) = (self.workers, kept));
        let unannounced = CancelToken::default();
        let heartbeat =
            Heartbeat::start(roster, self.file.pipeline(), &self.cluster, &unannounced)?;
        let stop = CancelToken::watching(stop).or(&unannounced);
        let ended = roster.outlast_older(&stop).and_then(|()| self.run_announced(&stop));
        match heartbeat.stop().and(ended) {
            Err(RuntimeError::Cancelled) => Ok(()),
            ended => ended,
        }
    }

    fn run_announced(&self, stop: &CancelToken) -> Result<(), RuntimeError> {
        let mut has_settled = false;
        loop {
            match self.run_deployed(&mut has_settled, stop) {
                Err(RuntimeError::Retry(problem)) => tracing::warn!("{problem}; starting again"),
                ended => return ended,
            }
            stop.sleep(PAUSE_AFTER_FAILURE)?;
        }
    }

    /// Follows the deployment log, and runs what it says. `has_settled` sees to it that the
    /// instance decides only once whether to deploy its own file.
    fn run_deployed(&self, has_settled: &mut bool, stop: &CancelToken) -> Result<(), RuntimeError> {
        let loader = Loader {
            file: Arc::new(self.file.clone()),
            cluster: Arc::clone(&self.cluster),
            state: Arc::clone(&self.state),
        };
        let roster = self.handle.roster();
        let telemetry = Arc::clone(self.handle.telemetry());
        let log = DeploymentLog::provide(self.file.pipeline(), &*self.cluster, stop)?;
        let unfollowed = CancelToken::default();
        let follower =
            LogFollower::start(loader.clone(), Arc::clone(roster), telemetry, &unfollowed)?;
        let stop = &stop.or(&unfollowed);
        let unsettled = Some(log).filter(|log| !*has_settled || log.history.number() == 0);
        let settled = unsettled
            .map_or(Ok(()), |log| start::settle(&loader, roster, self.may_deploy, log, stop));
        *has_settled = settled.is_ok();
        let ended = settled.and_then(|()| self.run_memberships(&follower, stop));
        follower.stop().and(ended)
    }

    fn run_memberships(
        &self,
        follower: &LogFollower,
        stop: &CancelToken,
    ) -> Result<(), RuntimeError> {
        while !stop.is_cancelled() {
            let (loaded, superseded) = follower.await_loaded(stop)?;
            // A later deployment may no longer need a topic that this one waits for.
            let cancel = &stop.or(&superseded);
            let cluster = &*self.cluster;
            let plan = routing::settle(&loaded, cluster, self.handle.roster(), cancel).and_then(
                |routes| TopicPlan::make(loaded.application.pipeline(), &routes, cluster, cancel),
            );
            match plan {
                // A topic has grown meanwhile.
                Ok(plan) if !plan.routes.cover(&plan.pipeline) => {}
                Err(RuntimeError::Cancelled) => {}
                plan => membership::run(self, Deployment::new(loaded, plan?), follower, stop)?,
            }
        }
        Ok(())
    }
}
