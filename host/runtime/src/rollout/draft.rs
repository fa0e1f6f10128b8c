//! A deployment that is planned, and not yet proposed.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use tempfile::TempDir;
use weir_application::{Application, LocalFile};
use weir_common::sha256;
use weir_kafka::Cluster;
use weir_pipeline::Matches;
use weir_pipeline::plan::{self, Fate, JoinTerms, Ledger, Rebuild, Running};
use weir_pipeline::topology::TopicPattern;

use super::trial;
use crate::deployment_log::DeploymentLog;
use crate::deployment_log::blobs::Blobs;
use crate::deployment_log::history::History;
use crate::deployment_log::intervention::Attribution;
use crate::deployment_log::manifest::Manifest;
use crate::deployment_log::message::{Blob, Drain, Message, Origin, Proposal, new_id};
use crate::error::RuntimeError;
use crate::rebuild;
use crate::sys::{CancelToken, wall_ms};
use crate::task_record::reader::last_of_each;
use crate::topics::plan::{Preview, TopicPlan};
use crate::topics::{self, Role, matching, routes};

/// A deployment that is planned, and not yet proposed.
pub struct Draft {
    /// What the deployment would change, and why it is refused if it is.
    pub plan: plan::Plan,
    /// Who deploys it, and why.
    pub attribution: Attribution,
    origin: Origin,
    rebuild: Option<Rebuild>,
    /// The application, under the plan's stored names unless the plan is refused.
    application: Application,
}

/// What a command asks for the state, where the plan would not decide so by itself.
#[derive(Clone, Default)]
pub struct StateOptions {
    /// What `--discard-state` names.
    pub discard: Vec<String>,
    /// What `--rebuild` and `--since` ask for.
    pub rebuild: Option<Rebuild>,
    /// The ledger of the export that a first deployment starts from.
    pub imported: Option<Ledger>,
}

/// A draft that suits the topics as they are.
pub struct Checked {
    /// What makes each instance hand its tasks over and join again, besides the plan's settings.
    pub rejoin_for: Vec<String>,
    pub(super) is_rebuild: bool,
    preview: Preview,
    manifest: Manifest,
}

impl Draft {
    /// Plans the deployment and tries it on stored values, but changes nothing.
    pub fn new(
        application: &Application,
        origin: Origin,
        state: &StateOptions,
        history: &History,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        let mut draft = Self::untried(application, origin, state, history, cluster, cancel)?;
        if let Some(current) = history.current().filter(|_| draft.plan.refusals.is_empty()) {
            trial::run(&mut draft.plan, &draft.application, current, cluster, cancel)?;
        }
        Ok(draft)
    }

    /// Plans the deployment without reading stored values, so the draft is not fit to propose.
    /// Patterns get the topics that match now, unless `application` has its matches already.
    pub fn untried(
        application: &Application,
        origin: Origin,
        state: &StateOptions,
        history: &History,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        let mut blobs = Blobs::new(&application.pipeline().application, cluster, cancel);
        let current =
            history.current().map(|it| Manifest::download_or(it, application, &mut blobs));
        let mut current = current.transpose()?;
        if let Some(Manifest { package, ledger }) = &mut current
            && !application.pipeline().topology.codecs.is_empty()
            && let Some(parsed) = application.outline(package)
        {
            ledger.add_key_schemas(&parsed);
        }
        let matched;
        let application = if application.parsed().matches().is_unknown() {
            let none = Matches::default();
            let before = current.as_ref().map_or(&none, |current| current.ledger.matches());
            let now = matching::matches(application.parsed(), before, cluster, cancel)?;
            matched = application.with_matches(&now).map_err(RuntimeError::FixPipeline)?;
            &matched
        } else {
            application
        };
        let running = (current.as_ref())
            .map(|current| Running { file: &current.package.file, ledger: &current.ledger });
        let rebuild =
            state.rebuild.clone().map(|it| Rebuild { attempt: history.rebuilds + 1, ..it });
        let proposal = plan::Proposal {
            parsed: application.parsed(),
            manifests: &application.plugins().manifests(),
            digests: &application.plugins().digests(),
            discard: &state.discard,
            rebuild: rebuild.as_ref(),
            imported: state.imported.as_ref(),
            deployment: history.number() + 1,
        };
        let mut plan = plan::plan(running, proposal);
        if let Some(current) = &current {
            plan.compare_schemas(&current.package.schemas, &application.package().schemas);
        }
        let application = match plan.ledger() {
            Some(ledger) => application.with_ledger(ledger).map_err(RuntimeError::FixPipeline)?,
            None => application.clone(),
        };
        Ok(Self { plan, attribution: Attribution::default(), origin, rebuild, application })
    }

    /// Drafts a return to deployment `to`, or to the one before the current one.
    pub fn rollback(
        file: &LocalFile,
        to: Option<u64>,
        state: &StateOptions,
        history: &History,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        let number = to.or(history.previous()).ok_or_else(|| {
            RuntimeError::FixPipeline("there is no earlier deployment to roll back to".into())
        })?;
        let target = history.numbered(number)?;
        let mut blobs = Blobs::new(&file.pipeline().application, cluster, cancel);
        let manifest = Manifest::download(target, &mut blobs)?;
        let application = manifest.load(target, file, &mut blobs, TempDir::new)?;
        Self::new(&application, Origin::Rollback { to: number }, state, history, cluster, cancel)
    }

    /// Returns the application, under the plan's stored names unless the plan is refused.
    pub fn application(&self) -> &Application {
        &self.application
    }

    /// Finds a pattern that has no topic, while the draft has new state. The topics decide over how
    /// many partitions that state is split, and it cannot be split again.
    pub(super) fn awaited_pattern(&self) -> Option<&TopicPattern> {
        let topology = &self.application.pipeline().topology;
        let is_new = |fate| matches!(fate, Fate::New | Fate::Discarded);
        self.plan.stores.iter().find(|store| is_new(store.fate))?;
        topology.patterns.iter().find(|pattern| {
            let mut readers = topology.readers(false);
            readers.any(|(id, topic)| pattern.stand_in == Some(topic) && topology.feeds_state(id))
        })
    }

    /// Checks the draft against the topics, and changes nothing. It fails if the plan is refused.
    pub fn check(
        &self,
        history: &History,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Checked, RuntimeError> {
        let Some(ledger) = self.plan.ledger() else {
            let refusals = self.plan.refusals.iter().map(|refusal| format!("\n  {refusal}"));
            let refusals: String = refusals.collect();
            return Err(RuntimeError::FixPipeline(format!("the deployment is refused:{refusals}")));
        };
        if let Some(reason) = history.obstacle_to(self.origin) {
            return Err(RuntimeError::Fatal(reason.into()));
        }
        if history.number() == 0 {
            check_is_new(&self.application.pipeline().application, cluster, cancel)?;
        }
        let pipeline = self.application.pipeline();
        let routes = &history.routes;
        let preview = TopicPlan::preview(pipeline, routes, cluster, cancel)?;
        // `weir dev` makes the stand-in, and so says how many partitions it wants.
        if let Some(pattern) = self.awaited_pattern()
            && pattern.stand_in.is_some_and(|topic| preview.layout.topics[topic] == 0)
        {
            return Err(RuntimeError::FixPipeline(format!(
                "{}, so new state has no partition count to go by. Create one of its topics first",
                matching::unmatched(pattern)
            )));
        }
        for group in &preview.pipeline.topology.key_groups {
            let refused =
                |why| RuntimeError::FixPipeline(format!("the deployment is refused:\n  {why}"));
            routes.shared(&preview.pipeline, group).map_err(refused)?;
        }
        let next = preview.join_terms();
        // The plan has compared the settings, and instances follow topics that grow by themselves.
        let now = history.current().map(|current| JoinTerms {
            tasks: current.tasks.max(next.tasks),
            max_message_bytes: current.max_message_bytes,
            ..next.clone()
        });
        let rejoin_for = now.iter().flat_map(|now| now.rejoin_for(&next));
        let rejoin_for: Vec<_> = rejoin_for.map(|reason| reason.to_string()).collect();
        if let Some(rebuild) = &self.rebuild {
            let rejoin = rejoin_for.iter().chain(&self.plan.rejoin_for).next();
            rebuild::check(rebuild, &preview, rejoin, history, cluster, cancel)?;
        }
        let manifest = Manifest { package: self.application.package(), ledger: ledger.clone() };
        Ok(Checked { rejoin_for, is_rebuild: self.rebuild.is_some(), preview, manifest })
    }

    /// Uploads what Kafka lacks, and returns the proposal's id once that is in the log.
    pub(crate) fn propose(
        &self,
        checked: &Checked,
        timeout: Duration,
        log: &mut DeploymentLog,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<String, RuntimeError> {
        let Checked { preview, manifest, .. } = checked;
        let pipeline = self.application.pipeline();
        let timeout_ms = timeout.as_millis() as u64;
        let mut blobs = Blobs::new(&pipeline.application, cluster, cancel);
        let expires_at = wall_ms().saturating_add_unsigned(timeout_ms);
        let mut components = BTreeMap::<String, Blob>::new();
        for (plugin, wanted) in pipeline.plugins.iter().zip(self.application.plugins().digests()) {
            let kept = log.history.deployments.iter().flat_map(|it| it.components.values());
            let known =
                kept.chain(components.values()).rfind(|blob| blob.digest == wanted).cloned();
            let blob = match known {
                Some(blob) if blobs.has(&blob)? => blob,
                _ => {
                    let bytes = fs::read(&plugin.path).ok().filter(|it| sha256(it) == wanted);
                    let path = plugin.path.display();
                    let changed = || RuntimeError::Fatal(format!("{path} has changed; try again"));
                    blobs.upload(&bytes.ok_or_else(changed)?, expires_at, log)?
                }
            };
            components.insert(plugin.name.clone(), blob);
        }
        let drains = self.plan.drains().iter().cloned();
        let drains =
            drains.map(|it| Drain { topic: it.topic, node: it.node, optional: it.optional });
        let sources = routes::forms(pipeline);
        let drains =
            drains.chain(
                log.history.reroutes_to_drain(&sources, self.rebuild.is_some()).map(|topic| {
                    Drain { topic: topic.clone(), node: topic.clone(), optional: false }
                }),
            );
        let drains = drains.collect();
        let fitted = &preview.pipeline.topology;
        let partitions = fitted
            .readers(false)
            .filter(|&(_, topic)| {
                fitted.sender(topic).is_none() && preview.layout.topics[topic] > 0
            })
            .map(|(_, topic)| {
                (plan::digest(&fitted.topics[topic].name), preview.layout.topics[topic])
            });
        let aligned =
            self.rebuild.iter().flat_map(|it| fitted.sources_to_align(&it.needed(fitted)));
        let proposal = Proposal {
            rebuild: self.rebuild.clone(),
            aligned: aligned.map(|topic| plan::digest(&fitted.topics[topic].name)).collect(),
            id: new_id(),
            number: self.plan.deployment,
            origin: self.origin,
            attribution: self.attribution.clone(),
            package: manifest.package.digest(),
            manifest: blobs.upload(&manifest.encode(), expires_at, log)?,
            at: wall_ms(),
            timeout_ms,
            components,
            drains,
            sources: Some(sources),
            partitions: Some(partitions.collect()),
            tasks: preview.layout.tasks(),
            max_message_bytes: preview.max_message_bytes,
        };
        let id = proposal.id.clone();
        log.append(&Message::Proposed(Box::new(proposal)), cancel).map(|()| id)
    }
}

/// Fails if the tasks have run deployments of which the log knows nothing. After a first
/// deployment, only the log knows under which names state is stored.
fn check_is_new(
    application: &str,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<(), RuntimeError> {
    let records = last_of_each(application, cluster, cancel)?;
    // Others may have deployed since the log was read, and then this proposal only loses the race.
    if records.values().all(|record| record.progress.deployment <= 1)
        || DeploymentLog::open(application, cluster, cancel)?.history.number() > 0
    {
        return Ok(());
    }
    Err(RuntimeError::Fatal(format!(
        "topic `{}` was lost, and there is no backup, so it no longer tells which deployment is \
         current. Restore it, or start again with `weir reset`",
        topics::first_partition(application, Role::Deployments).topic
    )))
}
