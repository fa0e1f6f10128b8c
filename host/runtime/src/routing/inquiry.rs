//! Works out which partitioners fit a group's state and input, and which sources fit none of them.

use std::time::Duration;

use weir_application::Application;
use weir_engine::placement::Doubt;
use weir_kafka::Cluster;
use weir_pipeline::config::Pipeline;
use weir_pipeline::topology::{Candidates, KeyGroup, KeyGroupId, Layout, TopicId};
use weir_wasm::WasmGuest;

use crate::deployment_log::DeploymentLog;
use crate::deployment_log::message::Message;
use crate::error::RuntimeError;
use crate::roster::Roster;
use crate::sys::{self, CancelToken};
use crate::topics::routes::{Finding, Routes, reroute_topics};
use crate::topics::{self, InternalTopic, Role};

const READ_BACK: Duration = Duration::from_secs(1);

/// One look at where the keys of a pipeline lie.
#[derive(Clone, Copy)]
pub struct Inquiry<'a> {
    pub application: &'a Application,
    /// The pipeline, fitted to the cluster.
    pub pipeline: &'a Pipeline,
    pub layout: &'a Layout,
    pub cluster: &'a dyn Cluster,
    pub roster: &'a Roster,
    pub cancel: &'a CancelToken,
}

/// What an inquiry has come to so far.
pub(super) struct Conclusions {
    pub finding: Finding,
    /// Warnings, which only the instance whose finding counts will log.
    pub news: Vec<String>,
    obstacle: Option<String>,
}

impl Inquiry<'_> {
    /// Appends what it finds, which counts unless another instance was quicker.
    /// Returns why a source cannot be rerouted, if one cannot.
    pub fn hold(
        &self,
        log: &mut DeploymentLog,
        groups: impl Iterator<Item = KeyGroupId>,
        doubts: &[Doubt],
    ) -> Result<Option<String>, RuntimeError> {
        let routes = log.history.routes.clone();
        let finding = Finding {
            deployment: log.history.number(),
            revision: routes.revision(),
            instance: self.roster.id().into(),
            ..Finding::default()
        };
        let mut outcome = Conclusions { finding, news: Vec::new(), obstacle: None };
        for id in groups {
            let doubts: Vec<_> = doubts.iter().filter(|it| it.group == id).copied().collect();
            let group = &self.pipeline.topology.key_groups[id];
            self.examine(group, &doubts, (&routes, log), &mut outcome)?;
        }
        let Conclusions { finding, news, obstacle } = outcome;
        if !finding.candidates.is_empty() || !finding.rerouted.is_empty() {
            let appended = log.append(&Message::Routed(finding.clone()), self.cancel);
            // A reroute makes the instance rejoin, which may cancel the append before it is read back.
            let deadline = sys::now() + READ_BACK;
            while appended.is_err()
                && !finding.rerouted.is_empty()
                && log.history.routes.revision() == finding.revision
                && sys::now() < deadline
                && log.poll().is_ok()
            {
                sys::thread::sleep(READ_BACK / 100);
            }
            if log.history.routes.include(&finding) {
                news.iter().for_each(|it| tracing::warn!("{}", self.application.redact(it)));
            }
            appended?;
        }
        Ok(obstacle)
    }

    fn examine(
        &self,
        group: &KeyGroup,
        doubts: &[Doubt],
        (routes, log): (&Routes, &mut DeploymentLog),
        outcome: &mut Conclusions,
    ) -> Result<(), RuntimeError> {
        let topology = &self.pipeline.topology;
        let mut candidates =
            match routes.shared(self.pipeline, group).map_err(RuntimeError::FixPipeline)? {
                Some(shared) => shared,
                None => self.candidates_of_state(group, log, outcome)?,
            };
        if candidates.is_empty() && !group.allowed().is_empty() && !group.stores.is_empty() {
            // Its sources cannot be rerouted, whatever their partition counts.
            outcome.finding.candidates.extend(routes.changes(self.pipeline, group, candidates));
            return Ok(());
        }
        for (topic, name) in reroute_topics(self.pipeline) {
            if group.repartitions.contains(&topic) && !routes.rerouted().contains(name) {
                let why = "a source has another number of partitions than its state";
                let name = name.to_owned();
                let partitions = self.layout.topics[topic];
                self.reroute(
                    &[InternalTopic { name, partitions, role: Role::Reroute }],
                    why,
                    outcome,
                )?;
            }
        }

        let is_new = routes.in_force(self.pipeline, group).is_none();
        let mut sources: Vec<(TopicId, Candidates)> = Vec::new();
        for &source in group.sources.iter().filter(|_| !candidates.is_empty()) {
            let doubted = doubts.iter().filter_map(|it| it.found).filter(|it| it.0 == source);
            let sampled = self.sample(group, source, is_new)?;
            sources.push((source, doubted.fold(sampled, |fits, it| fits.and(it.1))));
        }
        // Where sources disagree, those that are as the file says stay as they are.
        sources.sort_by_key(|&(_, fits)| fits.and(group.choose(candidates)).is_empty());
        for (source, fits) in sources {
            if fits.and(candidates).is_empty() {
                let name = &topology.topics[source].name;
                let why =
                    format!("keys of topic `{name}` are not in the partitions of their state");
                self.reroute(
                    &topics::to_reroute(self.pipeline, self.layout, source),
                    &why,
                    outcome,
                )?;
            } else {
                candidates = candidates.and(fits);
            }
        }
        // With no source to go by, nothing else will tell the candidates apart.
        if group.sources.is_empty() || doubts.iter().any(|doubt| doubt.found.is_none()) {
            candidates = group.choose(candidates);
        }
        outcome.finding.candidates.extend(routes.changes(self.pipeline, group, candidates));
        Ok(())
    }

    /// Adds a reroute to the finding. Its `topics` are made first, since no instance could join
    /// without them.
    fn reroute(
        &self,
        topics: &[InternalTopic],
        why: &str,
        outcome: &mut Conclusions,
    ) -> Result<(), RuntimeError> {
        let name = topics[0].name.clone();
        let brief = match self.pipeline.topics.create {
            true => CancelToken::for_command(),
            false => CancelToken::without_retries(),
        };
        match topics::provide(topics, self.pipeline, self.cluster, &brief.or(self.cancel)) {
            Ok(_) => {
                outcome.news.push(format!("{why}, so its records now go by topic `{name}`"));
                outcome.finding.rerouted.insert(name);
            }
            Err(RuntimeError::Cancelled) => return Err(RuntimeError::Cancelled),
            Err(error) => {
                outcome.obstacle = Some(format!(
                    "{why}, and cannot be brought there without topic `{name}`, which \
                     `weir topics` describes: {error}"
                ));
            }
        }
        Ok(())
    }

    pub(super) fn guest(&self) -> Result<WasmGuest, RuntimeError> {
        self.application.guest().map_err(|error| RuntimeError::Fatal(error.to_string()))
    }
}
