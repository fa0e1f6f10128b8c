//! Decides whether an instance that starts deploys its own file.

use std::time::Duration;

use weir_application::Application;
use weir_common::{Error, LogLimiter};

use super::command::DEFAULT_TIMEOUT;
use super::draft::Draft;
use super::load::Loader;
use crate::deployment_log::DeploymentLog;
use crate::deployment_log::history::{History, ProposalOutcome};
use crate::deployment_log::message::Origin;
use crate::error::RuntimeError;
use crate::roster::Roster;
use crate::sys::CancelToken;
use crate::task_record::reader::last_of_each;
use crate::topics::{self, matching};

/// The pause between two looks for a pattern's first topic.
const MATCH_INTERVAL: Duration = Duration::from_secs(2);

/// Deploys the file if the application has never had it. The instance's log follower must be running.
pub fn settle(
    loader: &Loader,
    roster: &Roster,
    may_deploy: bool,
    mut log: DeploymentLog,
    cancel: &CancelToken,
) -> Result<(), RuntimeError> {
    let application = match loader.file.application() {
        Ok(application) => application,
        Err(missing) => return without_plugins(&missing, may_deploy, &mut log, cancel),
    };
    let package = application.package().digest();
    if !may_deploy && log.history.number() == 0 {
        tracing::info!("waiting for a first `weir deploy`");
    }
    while may_deploy && is_due(loader, roster, &package, &log.history, cancel)? {
        match log.history.pending.as_ref().map(|it| (it.draining, it.proposal.package == package)) {
            None if deploy(loader, application, &mut log, cancel)? => break,
            None => {}
            // A drain may need this instance's tasks.
            Some((true, true)) => break,
            Some((true, false)) if is_alone(roster, cancel)? => {
                tracing::warn!("the file was not deployed, since another deployment is draining");
                break;
            }
            Some(_) => cancel.park().and_then(|()| log.poll())?,
        }
    }
    Ok(())
}

/// A file that the application has had is deployed only as the way out of a halt, so that an old
/// pod that restarts undoes nothing.
fn is_due(
    loader: &Loader,
    roster: &Roster,
    package: &str,
    history: &History,
    cancel: &CancelToken,
) -> Result<bool, RuntimeError> {
    let (Some(&last), current @ 1..) = (history.packages.get(package), history.number()) else {
        return Ok(true);
    };
    if last == current {
        return Ok(false);
    }
    if is_alone(roster, cancel)? {
        let application = &loader.file.pipeline().application;
        let records = last_of_each(application, &*loader.cluster, cancel)?;
        if records.values().any(|it| it.metadata.halted && it.progress.deployment == current) {
            return Ok(true);
        }
    }
    let command = match history.deployments.iter().any(|it| it.number == last) {
        true => format!("weir rollback --to {last}"),
        false => "weir deploy".into(),
    };
    tracing::warn!(
        "the application has had this instance's file before, so it runs the current deployment, \
         {current}; `{command}` goes back to the file"
    );
    Ok(false)
}

fn without_plugins(
    missing: &Error,
    may_deploy: bool,
    log: &mut DeploymentLog,
    cancel: &CancelToken,
) -> Result<(), RuntimeError> {
    while log.history.number() == 0 && log.history.pending.is_some() {
        cancel.park().and_then(|()| log.poll())?;
    }
    if log.history.number() > 0 {
        return Ok(());
    }
    if may_deploy {
        let report = missing.to_string();
        return Err(RuntimeError::FixPipeline(report.trim_start_matches("error: ").to_owned()));
    }
    tracing::info!("waiting for a first `weir deploy`");
    Ok(())
}

/// Whether no other instance runs a deployment. Instances that are only starting do not count, or
/// none of several would deploy.
fn is_alone(roster: &Roster, cancel: &CancelToken) -> Result<bool, RuntimeError> {
    cancel.wait_for(roster.changes(), || {
        let is_loaded = roster.is_loaded();
        let members = roster.members();
        let runs =
            members.iter().filter(|it| it.instance != roster.id() && it.deployment.is_some());
        let confirmed: Vec<_> = runs.map(|it| it.confirmed && !it.stopping).collect();
        let is_known = confirmed.contains(&true) || is_loaded && confirmed.is_empty();
        is_known.then_some(confirmed.is_empty())
    })
}

/// Returns whether the instance should go on to run whichever deployment is current.
fn deploy(
    loader: &Loader,
    application: &Application,
    log: &mut DeploymentLog,
    cancel: &CancelToken,
) -> Result<bool, RuntimeError> {
    let cluster = &*loader.cluster;
    let mut draft =
        Draft::new(application, Origin::Run, &Default::default(), &log.history, cluster, cancel)?;
    if draft.plan.is_unrelated {
        return Err(RuntimeError::FixPipeline(format!(
            "application `{}` reads none of this file's sources, so it may be another pipeline, \
             whose state this one would take over. Give the file another `application`, or replace \
             that one with `weir deploy`",
            application.pipeline().application
        )));
    }
    if !draft.plan.refusals.is_empty() {
        return Err(RuntimeError::FixPipeline(format!(
            "the file cannot replace the current deployment. Edit it, deploy it with \
             `weir deploy --discard-state`, or pass --no-deploy.\n\n{}",
            draft.plan.to_string().trim_end()
        )));
    }
    // Unlike a command, an instance waits for its topics, unless a deployment comes first.
    let warnings = LogLimiter::new();
    while let Some(pattern) = draft.awaited_pattern() {
        if warnings.allows() {
            tracing::warn!("{}; waiting for one", matching::unmatched(pattern));
        }
        cancel.sleep(MATCH_INTERVAL)?;
        // What appears during the wait has appeared later, and is read from its start.
        let before = draft.application().parsed().matches();
        let now = matching::matches(application.parsed(), before, cluster, cancel)?;
        log.poll()?;
        if log.history.number() >= draft.plan.deployment {
            return Ok(false);
        }
        if now != *before {
            let matched = application.with_matches(&now).map_err(RuntimeError::FixPipeline)?;
            draft = Draft::new(
                &matched,
                Origin::Run,
                &Default::default(),
                &log.history,
                cluster,
                cancel,
            )?;
        }
    }
    let pipeline = draft.application().pipeline();
    let is_outrun = cancel.retry(|| match log.poll() {
        Ok(()) if log.history.number() < draft.plan.deployment => {
            topics::users_topics(pipeline, cluster).map(|_| Ok(false))
        }
        polled => Ok(polled.map(|()| true)),
    })??;
    if is_outrun {
        return Ok(false);
    }
    let history = &log.history;
    if !pipeline.topics.create {
        let fitted = topics::fit(pipeline, &history.routes, cluster, cancel)?;
        let wanted = topics::of_tasks(&fitted.pipeline, &fitted.layout);
        topics::provide(&wanted, pipeline, cluster, cancel)?;
    }
    let checked = draft.check(history, cluster, cancel)?;
    tracing::info!("deploying this instance's file as deployment {}", draft.plan.deployment);
    draft.plan.advice.iter().for_each(|advice| tracing::warn!("{advice}"));
    let id = draft.propose(&checked, DEFAULT_TIMEOUT, log, cluster, cancel)?;
    loop {
        match log.history.outcome(&id) {
            Some(ProposalOutcome::Activated) => return Ok(true),
            Some(ProposalOutcome::Outrun) => return Ok(false),
            Some(ProposalOutcome::Refused { instance, reason }) => {
                return Err(RuntimeError::Fatal(format!(
                    "instance `{instance}` refused: {reason}"
                )));
            }
            Some(ProposalOutcome::Abandoned(reason)) => {
                tracing::warn!("the file was not deployed: {reason}");
                return Ok(log.history.number() > 0);
            }
            None if log.history.pending.as_ref().is_some_and(|it| it.draining) => return Ok(true),
            None => cancel.park().and_then(|()| log.poll())?,
        }
    }
}
