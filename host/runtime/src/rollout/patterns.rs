//! Proposes the current deployment again when its patterns match other topics.
//!
//! Every instance does so. A proposal counts only as the successor of the deployment that it was
//! made from, so one of several wins, and none can undo a deployment that came meanwhile.

use std::time::Duration;

use weir_application::Application;
use weir_kafka::{Cluster, Operation};
use weir_pipeline::Matches;

use super::command::DEFAULT_TIMEOUT;
use super::draft::Draft;
use crate::deployment::LoadedDeployment;
use crate::deployment_log::DeploymentLog;
use crate::deployment_log::history::ProposalOutcome;
use crate::deployment_log::message::Origin;
use crate::error::RuntimeError;
use crate::sys::{CancelToken, wall_ms};
use crate::topics::matching;

const INTERVAL: Duration = Duration::from_secs(5);
/// Pauses grow to this while proposals fail, since each adds to the log and holds up others.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// Watches the topics for as long as `current` is the current deployment, and is then cancelled.
pub(super) fn watch(
    current: &LoadedDeployment,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<(), RuntimeError> {
    let application = &current.application;
    let patterns = application.pipeline().topology.patterns.iter();
    for pattern in patterns.filter(|pattern| pattern.stand_in.is_some()) {
        tracing::warn!("{}; waiting for one", matching::unmatched(pattern));
    }
    let mut watch = Watch { current, cluster, cancel, unreadable: Vec::new() };
    let mut pause = INTERVAL;
    loop {
        pause = match watch.look() {
            Ok(()) => INTERVAL,
            Err(RuntimeError::Cancelled) => return Ok(()),
            Err(error) => {
                let error = application.redact(&error.to_string());
                tracing::warn!("cannot follow the topics that match: {error}; still trying");
                (pause * 2).min(LONGEST_PAUSE)
            }
        };
        cancel.sleep(pause)?;
    }
}

/// One instance's watch over one deployment's patterns.
struct Watch<'a> {
    current: &'a LoadedDeployment,
    cluster: &'a dyn Cluster,
    cancel: &'a CancelToken,
    /// The topics that were last left out for want of an ACL.
    unreadable: Vec<String>,
}

impl Watch<'_> {
    fn look(&mut self) -> Result<(), RuntimeError> {
        let application = &self.current.application;
        let before = application.parsed().matches();
        let mut now = matching::matches(application.parsed(), before, self.cluster, self.cancel)?;
        self.drop_unreadable(&mut now, before)?;
        if now == *before {
            return Ok(());
        }
        self.propose(&application.with_matches(&now).map_err(RuntimeError::FixPipeline)?)
    }

    /// An instance ends if it may not read a source, and no one's new topic should cause that.
    fn drop_unreadable(&mut self, now: &mut Matches, before: &Matches) -> Result<(), RuntimeError> {
        let added = now.beyond(before);
        if added.is_empty() {
            return Ok(());
        }
        let allowed = self.cancel.retry(|| self.cluster.health(&added))?.allowed.into_iter();
        let denied = allowed.filter(|(_, operations)| !operations.contains(&Operation::Read));
        let denied: Vec<_> = denied.map(|(name, _)| name).collect();
        for name in &denied {
            now.remove(name);
            if !self.unreadable.contains(name) {
                tracing::warn!("topic `{name}` matches, but is left out until an ACL allows Read");
            }
        }
        self.unreadable = denied;
        Ok(())
    }

    fn propose(&self, next: &Application) -> Result<(), RuntimeError> {
        let Self { current, cluster, cancel, .. } = *self;
        let mut log = DeploymentLog::open(&next.pipeline().application, cluster, cancel)?;
        // Whoever is at work goes first, and brings the new topics along.
        if log.history.number() != current.number || log.history.is_busy(wall_ms()) {
            return Ok(());
        }
        let [before, now] = [&current.application, next].map(|it| it.parsed().matches());
        let added = now.beyond(before);
        let removed = before.beyond(now);
        let origin = Origin::Topics { added: added.len(), removed: removed.len() };
        let draft = Draft::new(next, origin, &Default::default(), &log.history, cluster, cancel)?;
        let checked = draft.check(&log.history, cluster, cancel)?;
        let number = draft.plan.deployment;
        tracing::info!(?added, ?removed, "other topics match; proposing deployment {number}");
        let id = draft.propose(&checked, DEFAULT_TIMEOUT, &mut log, cluster, cancel)?;
        loop {
            match log.history.outcome(&id) {
                None => cancel.park().and_then(|()| log.poll())?,
                Some(ProposalOutcome::Activated | ProposalOutcome::Outrun) => return Ok(()),
                Some(ProposalOutcome::Abandoned(reason)) => {
                    return Err(RuntimeError::Fatal(reason.clone()));
                }
                Some(ProposalOutcome::Refused { instance, reason }) => {
                    let refusal = format!("instance `{instance}` refused: {reason}");
                    return Err(RuntimeError::Fatal(refusal));
                }
            }
        }
    }
}
