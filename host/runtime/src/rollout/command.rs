//! A command's part in a deployment: it proposes, and follows each instance until all have switched.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::Serialize;
use weir_kafka::Cluster;
use weir_pipeline::config::Pipeline;

use super::arbiter::{Arbiter, Verdict};
use super::draft::{Checked, Draft};
use super::drain;
use crate::deployment_log::DeploymentLog;
use crate::deployment_log::blobs::Blobs;
use crate::deployment_log::history::{History, ProposalOutcome};
use crate::deployment_log::message::{Message, Readiness};
use crate::error::RuntimeError;
use crate::roster::{Heartbeat, Roster};
use crate::sys::{self, CancelToken, Subscription, wall_ms};

/// The time allowed for the upload, again for the instances to get ready, and again for them to
/// switch.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const SILENT_AFTER: Duration = Duration::from_secs(1);

/// How far one instance has followed a deployment, as a command shows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum InstanceProgress {
    /// The instance has not answered the proposal yet.
    Silent,
    /// It is loading the deployment.
    Preparing,
    /// It is computing state from history.
    Rebuilding {
        /// How much of the history it has taken.
        percent: u8,
    },
    /// It can switch, and waits for the verdict.
    Ready,
    /// It cannot run the deployment.
    Refused {
        /// Why it cannot.
        reason: String,
    },
    /// Its tasks are emptying repartition topics.
    Draining,
    /// The deployment is active, but not all of the instance's tasks have committed under it.
    Switching,
    /// All of its tasks run the deployment.
    Running,
    /// It has switched, but some of its tasks have halted.
    Halted {
        /// Those tasks, each as `task N`.
        tasks: Vec<String>,
    },
    /// It has stopped, or gone silent.
    Gone,
}

/// How a deployment ended.
#[derive(Debug, Serialize)]
pub struct Ending {
    /// Whether the proposal became the current deployment.
    pub activated: bool,
    /// Whether it only lost a race with a change of topics, and so should be planned again.
    #[serde(skip)]
    pub should_repeat: bool,
    /// What went wrong. It is absent only if every instance runs the deployment.
    pub error: Option<String>,
    /// How far each instance came, by its id.
    pub instances: BTreeMap<String, InstanceProgress>,
}

/// A command's connection to the deployment log and the roster.
pub struct Command<'a> {
    pub(super) application: String,
    pub(crate) cluster: &'a dyn Cluster,
    pub(crate) cancel: &'a CancelToken,
    pub(crate) log: DeploymentLog,
    pub(super) roster: Arc<Roster>,
    /// Set this to give up the command's proposal, if that is still pending.
    pub interrupted: Arc<AtomicBool>,
    heartbeat: Heartbeat,
    /// Wakes the command when an instance has moved on.
    _roster_changes: Subscription,
    arbiter: Arbiter,
    instances: BTreeMap<String, InstanceProgress>,
}

impl<'a> Command<'a> {
    /// Opens the log and the roster. It cancels `cancel` if the roster cannot be followed.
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
            interrupted: Arc::default(),
            arbiter: Arbiter::default(),
            instances: BTreeMap::new(),
        })
    }

    /// Waits until no proposal is pending, and returns the history. It calls `on_wait` if it must
    /// wait.
    pub fn history(&mut self, on_wait: impl FnOnce()) -> Result<&History, RuntimeError> {
        if self.log.history.pending.is_some() {
            on_wait();
        }
        while self.log.history.pending.is_some() {
            self.arbitrate()?;
        }
        // The next proposal is this command's own, and is timed from when it appears.
        self.arbiter.judge(None, None, sys::now(), wall_ms());
        Ok(&self.log.history)
    }

    /// Proposes `draft`, and follows it to its end. It calls `report` each time that an instance
    /// moves on.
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
            if self.interrupted.swap(false, Ordering::Relaxed) {
                let reason = "its command was interrupted".into();
                self.log
                    .append(&Message::Abandoned { proposal: id.clone(), reason }, self.cancel)?;
                continue;
            }
            let mut instances = self.preparing();
            instances.retain(|_, it| {
                *it != InstanceProgress::Silent || sys::now() - since >= SILENT_AFTER
            });
            self.note(instances, report);
            self.arbitrate().map_err(|error| {
                let advice = "The deployment may still go ahead: see `weir deployments`";
                RuntimeError::Fatal(format!("{error}. {advice}"))
            })?;
        };
        let activated = outcome == ProposalOutcome::Activated;
        let should_repeat = outcome == ProposalOutcome::Outrun
            && self.log.history.has_only_followed_topics_since(draft.plan.deployment - 1);
        if let Some(ledger) = draft.plan.ledger().filter(|_| activated)
            && let Err(error) = self.log.back_up(&self.application, ledger)
        {
            tracing::warn!("the backup of this deployment is left to the instances: {error}");
        }
        let error = match outcome {
            ProposalOutcome::Activated => {
                match self.await_switch(draft.plan.deployment, timeout, report)? {
                    None if checked.is_rebuild => {
                        self.await_errands(timeout).err().map(|it| it.to_string())
                    }
                    problem => problem,
                }
            }
            ProposalOutcome::Outrun => {
                Some("another deployment came first; nothing of this one took effect".into())
            }
            ProposalOutcome::Abandoned(reason) => Some(format!("{reason}; nothing has changed")),
            ProposalOutcome::Refused { instance, reason } => {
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
        Ok(Ending {
            activated,
            should_repeat,
            error,
            instances: std::mem::take(&mut self.instances),
        })
    }

    /// Leaves the roster. Fails with the error that ended the roster's thread, if one did.
    pub fn finish(self) -> Result<(), RuntimeError> {
        self.heartbeat.stop()
    }

    fn arbitrate(&mut self) -> Result<(), RuntimeError> {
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
                _ => return self.await_news(),
            };
        self.log.append(&message, self.cancel)
    }

    pub(super) fn await_news(&mut self) -> Result<(), RuntimeError> {
        self.cancel.park().and_then(|()| self.log.poll())
    }

    fn preparing(&self) -> BTreeMap<String, InstanceProgress> {
        let Some(pending) = &self.log.history.pending else { return BTreeMap::new() };
        let reported = pending.reports.iter().map(|(instance, report)| {
            let progress = match report {
                Readiness::Preparing => match &pending.build {
                    Some(build) if build.instance == *instance => {
                        InstanceProgress::Rebuilding { percent: build.percent }
                    }
                    _ => InstanceProgress::Preparing,
                },
                Readiness::Ready { .. } if pending.draining => InstanceProgress::Draining,
                Readiness::Ready { .. } => InstanceProgress::Ready,
                Readiness::Refused { reason } => {
                    InstanceProgress::Refused { reason: reason.clone() }
                }
                Readiness::Left => InstanceProgress::Gone,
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
                    Some(progress) if progress.halted.is_empty() => InstanceProgress::Running,
                    Some(progress) => InstanceProgress::Halted { tasks: progress.halted.clone() },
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
                    self.await_news()?;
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
            Self::Rebuilding { percent } => write!(formatter, "rebuilding, {percent}%"),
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
