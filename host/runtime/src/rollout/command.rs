//! A command's part in a deployment: it proposes, and follows each instance until all have switched.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use weir_kafka::Cluster;
use weir_pipeline::config::Pipeline;

use super::arbiter::{Arbiter, Verdict};
use super::draft::{Checked, Draft};
use super::drain;
use crate::deployment_log::DeploymentLog;
use crate::deployment_log::blobs::Blobs;
use crate::deployment_log::history::{History, Outcome};
use crate::deployment_log::message::Report;
use crate::error::RuntimeError;
use crate::roster::{Heartbeat, Roster};
use crate::sys::{self, CancelToken, Subscription, wall_ms};

/// For the upload, again for the instances to get ready, and again for them to switch.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const SILENT_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum InstanceProgress {
    Silent,
    Preparing,
    Ready,
    Refused { reason: String },
    Draining,
    Switching,
    Running,
    Halted { tasks: Vec<String> },
    Gone,
}

/// How a deployment ended.
#[derive(Debug, Serialize)]
pub struct Ending {
    pub activated: bool,
    /// Absent only if every instance runs the deployment.
    pub error: Option<String>,
    pub instances: BTreeMap<String, InstanceProgress>,
}

pub struct Command<'a> {
    application: String,
    cluster: &'a dyn Cluster,
    cancel: &'a CancelToken,
    log: DeploymentLog,
    roster: Arc<Roster>,
    heartbeat: Heartbeat,
    /// Wakes the command when an instance has moved on.
    _roster_changes: Subscription,
    arbiter: Arbiter,
    instances: BTreeMap<String, InstanceProgress>,
}

impl<'a> Command<'a> {
    /// `cancel` is called off if the roster cannot be followed.
    pub fn start(
        pipeline: &Pipeline,
        cluster: &'a Arc<dyn Cluster>,
        cancel: &'a CancelToken,
    ) -> Result<Self, RuntimeError> {
        let roster = Arc::new(Roster::visitor());
        let log = DeploymentLog::provide(pipeline, &**cluster, cancel)?;
        Ok(Self {
            application: pipeline.application.clone(),
            heartbeat: Heartbeat::start(&roster, pipeline, cluster, cancel)?,
            _roster_changes: roster.changes().subscribe(),
            cluster: &**cluster,
            cancel,
            log,
            roster,
            arbiter: Arbiter::default(),
            instances: BTreeMap::new(),
        })
    }

    /// As of a moment at which no proposal is pending. `on_wait` is told if one is.
    pub fn history(&mut self, on_wait: impl FnOnce()) -> Result<&History, RuntimeError> {
        if self.log.history.pending.is_some() {
            on_wait();
        }
        while self.log.history.pending.is_some() {
            self.officiate()?;
        }
        // The next proposal is this command's own, and is timed from when it appears.
        self.arbiter.judge(None, None, sys::now(), wall_ms());
        Ok(&self.log.history)
    }

    /// `report` is told each time that an instance moves on.
    pub fn deploy(
        &mut self,
        draft: &Draft,
        checked: &Checked,
        timeout: Duration,
        report: &mut dyn FnMut(&str, &InstanceProgress),
    ) -> Result<Ending, RuntimeError> {
        let id = draft.propose(checked, timeout, &mut self.log, self.cluster, self.cancel)?;
        let since = sys::now();
        let outcome = loop {
            if let Some(outcome) = self.log.history.outcome(&id) {
                break outcome.clone();
            }
            let mut instances = self.preparing();
            instances.retain(|_, it| {
                *it != InstanceProgress::Silent || sys::now() - since >= SILENT_AFTER
            });
            self.note(instances, report);
            self.officiate().map_err(|error| {
                let advice = "The deployment may still go ahead: see `weir deployments`";
                RuntimeError::Fatal(format!("{error}. {advice}"))
            })?;
        };
        let activated = outcome == Outcome::Activated;
        if let Some(ledger) = draft.plan.ledger().filter(|_| activated)
            && let Err(fault) = self.log.back_up(&self.application, ledger)
        {
            tracing::warn!("the backup of this deployment is left to the instances: {fault}");
        }
        let error = match outcome {
            Outcome::Activated => self.await_switch(draft.plan.deployment, timeout, report)?,
            Outcome::Outrun => {
                Some("another deployment came first; nothing of this one took effect".into())
            }
            Outcome::Abandoned(reason) => Some(format!("{reason}; nothing has changed")),
            Outcome::Refused { instance, reason } => {
                let error =
                    format!("instance `{instance}` refused, so nothing has changed: {reason}");
                self.note([(instance, InstanceProgress::Refused { reason })].into(), report);
                Some(error)
            }
        };
        // An instance will do it otherwise.
        if let Err(error) =
            Blobs::new(&self.application, self.cluster, self.cancel).sweep(&mut self.log)
        {
            tracing::warn!("cannot delete unused chunks: {error}");
        }
        Ok(Ending { activated, error, instances: std::mem::take(&mut self.instances) })
    }

    /// Fails with what ended the roster, if something did.
    pub fn finish(self) -> Result<(), RuntimeError> {
        self.heartbeat.stop()
    }

    fn officiate(&mut self) -> Result<(), RuntimeError> {
        let live = self.roster.live_instances();
        let pending = self.log.history.pending.as_ref();
        let message =
            match (self.arbiter.judge(pending, live.as_ref(), sys::now(), wall_ms()), pending) {
                (Verdict::Write(message), _) => message,
                (Verdict::LookForBacklog, Some(pending)) => {
                    let has_instances = live.is_some_and(|live| !live.is_empty());
                    drain::look_for_backlog(
                        &pending.proposal,
                        has_instances,
                        self.cluster,
                        self.cancel,
                    )?
                }
                _ => return self.pause(),
            };
        self.log.append(&message, self.cancel)
    }

    fn pause(&mut self) -> Result<(), RuntimeError> {
        self.cancel.park().and_then(|()| self.log.poll())
    }

    fn preparing(&self) -> BTreeMap<String, InstanceProgress> {
        let Some(pending) = &self.log.history.pending else { return BTreeMap::new() };
        let reported = pending.reports.iter().map(|(instance, report)| {
            let progress = match report {
                Report::Preparing => InstanceProgress::Preparing,
                Report::Ready { .. } if pending.draining => InstanceProgress::Draining,
                Report::Ready { .. } => InstanceProgress::Ready,
                Report::Refused { reason } => InstanceProgress::Refused { reason: reason.clone() },
                Report::Left => InstanceProgress::Gone,
            };
            (instance.clone(), progress)
        });
        let live = self.roster.live_instances().into_iter().flatten();
        live.map(|instance| (instance, InstanceProgress::Silent)).chain(reported).collect()
    }

    /// Returns what went wrong, if not every instance runs `number` in time.
    fn await_switch(
        &mut self,
        number: u64,
        timeout: Duration,
        report: &mut dyn FnMut(&str, &InstanceProgress),
    ) -> Result<Option<String>, RuntimeError> {
        let since = sys::now();
        loop {
            let is_loaded = self.roster.is_loaded();
            let members = self.roster.members();
            let gone =
                self.instances.keys().map(|instance| (instance.clone(), InstanceProgress::Gone));
            let live = members.iter().map(|member| {
                let progress = match member.deployment.as_ref().filter(|it| it.number >= number) {
                    None => InstanceProgress::Switching,
                    Some(standing) if standing.halted.is_empty() => InstanceProgress::Running,
                    Some(standing) => InstanceProgress::Halted { tasks: standing.halted.clone() },
                };
                (member.instance.clone(), progress)
            });
            if is_loaded {
                self.note(gone.chain(live).collect(), report);
            }
            let find = |wanted: fn(&InstanceProgress) -> bool| {
                self.instances.iter().find(|(_, progress)| wanted(progress)).map(|(id, _)| id)
            };
            let problem = match find(|progress| *progress == InstanceProgress::Switching) {
                None if is_loaded => {
                    find(|it| matches!(it, InstanceProgress::Halted { .. })).map(|id| {
                        format!(
                            "a task of instance `{id}` has halted; `weir status` says why, and \
                         `weir rollback` or a fix resumes there"
                        )
                    })
                }
                _ if sys::now() - since < timeout => {
                    self.pause()?;
                    continue;
                }
                _ => Some(format!("not every instance has switched within {timeout:?}")),
            };
            return Ok(problem.map(|it| format!("deployment {number} is active, but {it}")));
        }
    }

    fn note(
        &mut self,
        now: BTreeMap<String, InstanceProgress>,
        report: &mut dyn FnMut(&str, &InstanceProgress),
    ) {
        for (instance, progress) in now {
            if self.instances.get(&instance) != Some(&progress) {
                report(&instance, &progress);
                self.instances.insert(instance, progress);
            }
        }
    }
}

impl std::fmt::Display for InstanceProgress {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Silent => formatter.write_str("has not answered yet"),
            Self::Preparing => formatter.write_str("preparing"),
            Self::Ready => formatter.write_str("ready"),
            Self::Refused { .. } => formatter.write_str("refused"),
            Self::Draining => formatter.write_str("draining"),
            Self::Switching => formatter.write_str("switching"),
            Self::Running => formatter.write_str("running"),
            Self::Halted { tasks } => write!(formatter, "halted: {}", tasks.join(", ")),
            Self::Gone => formatter.write_str("gone"),
        }
    }
}
