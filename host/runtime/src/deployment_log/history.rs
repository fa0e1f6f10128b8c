//! What the deployment log amounts to. It depends on the records and their order alone, so every
//! reader comes to the same conclusions, whenever it reads.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::batch::ErrandBatch;
use super::intervention::{Controls, Intervention};
use super::message::{Blob, Build, FirstCounts, Message, Origin, Proposal, Readiness, Summary};
use crate::error::RuntimeError;
use crate::topics::routes::{Forms, Routes};

/// How many deployments keep their components, the current one included.
pub(crate) const KEPT: usize = 10;
/// How many of the latest interventions are listed.
const LISTED: usize = 100;
/// How many of the latest deployments have their packages named in a [`Summary`], and how many of
/// the latest skipped records are in it.
const SUMMARIZED: usize = 1000;

/// The state of an application's deployments, folded from the messages of the log.
#[derive(Default)]
pub struct History {
    /// The last ten deployments that were activated, oldest first. One that only followed topics is
    /// here only while it is current, so that those never push out what a rollback needs.
    pub deployments: VecDeque<Arc<Proposal>>,
    pub(crate) pending: Option<Pending>,
    /// The last deployment of each package that the application has had, by the package's digest.
    /// It is 0 for a package that an instance of 0.1.0 only started with.
    pub(crate) packages: BTreeMap<String, u64>,
    pub(crate) first_counts: FirstCounts,
    /// What is known of where keys lie.
    pub routes: Routes,
    /// Whether the application is paused, and which records are skipped.
    pub controls: Controls,
    /// The latest interventions, oldest first, each with the deployment that was current.
    pub(crate) interventions: VecDeque<(u64, Intervention)>,
    /// The ids of all interventions, so that one which is written twice counts once.
    intervention_ids: BTreeSet<String>,
    /// How many rebuilds have begun.
    pub(crate) rebuilds: u64,
    /// The id of the import that has begun, until the first deployment.
    pub(crate) import: Option<i64>,
    /// The uploads that are not swept yet, by id.
    uploads: BTreeMap<String, Upload>,
    /// What became of each proposal, by id. This also keeps a repeated proposal from counting
    /// again.
    outcomes: BTreeMap<String, ProposalOutcome>,
}

/// The proposal that awaits a verdict.
pub(crate) struct Pending {
    pub proposal: Arc<Proposal>,
    /// The latest report of each instance.
    pub reports: BTreeMap<String, Readiness>,
    pub draining: bool,
    pub build: Option<Build>,
}

/// What became of a proposal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ProposalOutcome {
    Activated,
    Refused {
        instance: String,
        reason: String,
    },
    Abandoned(String),
    /// Another proposal with the same parent came first.
    Outrun,
}

/// The chunks of one blob, as the log knows them.
struct Upload {
    chunks: u32,
    state: UploadState,
}

/// Whether an upload's chunks are still needed.
#[derive(PartialEq, Eq)]
enum UploadState {
    /// The upload's writer may still be at work.
    Open {
        expires_at: i64,
    },
    Proposed,
    /// No proposal can use the upload again.
    Garbage,
}

impl History {
    /// Returns the deployment that was activated last.
    pub fn current(&self) -> Option<&Arc<Proposal>> {
        self.deployments.back()
    }

    /// Returns the number of the current deployment, or 0 if there is none.
    pub fn number(&self) -> u64 {
        self.current().map_or(0, |current| current.number)
    }

    /// Returns the deployment with this number, if its files are still kept.
    pub(crate) fn numbered(&self, number: u64) -> Result<&Arc<Proposal>, RuntimeError> {
        self.deployments.iter().find(|it| it.number == number).ok_or_else(|| {
            RuntimeError::FixPipeline(format!(
                "there is no deployment {number} among the last {KEPT}; see `weir deployments`"
            ))
        })
    }

    /// Returns the deployment that a rollback goes to by default: the one before the last that a
    /// person made.
    pub(crate) fn previous(&self) -> Option<u64> {
        let mut made = self.deployments.iter().rev().filter(|it| !it.only_follows_topics());
        made.nth(1).map(|previous| previous.number)
    }

    /// Whether a proposal is pending, or someone is uploading the files for one.
    pub(crate) fn is_busy(&self, now_ms: i64) -> bool {
        let is_open = |it: &Upload| matches!(it.state, UploadState::Open { expires_at } if expires_at >= now_ms);
        self.pending.is_some() || self.uploads.values().any(is_open)
    }

    /// Whether all that has come after deployment `number` only follows topics.
    pub(crate) fn has_only_followed_topics_since(&self, number: u64) -> bool {
        let pending = self.pending.iter().map(|pending| &pending.proposal);
        let mut since =
            self.deployments.iter().chain(pending).filter(|it| it.number > number).peekable();
        since.peek().is_some() && since.all(|it| it.only_follows_topics())
    }

    pub(crate) fn outcome(&self, proposal: &str) -> Option<&ProposalOutcome> {
        self.outcomes.get(proposal)
    }

    /// Lists the uploads to delete, each with its number of chunks.
    pub fn garbage(&self) -> impl Iterator<Item = (&str, u32)> {
        let garbage = self.uploads.iter().filter(|(_, it)| it.state == UploadState::Garbage);
        garbage.map(|(id, upload)| (&**id, upload.chunks))
    }

    /// The uploads whose writers have given up by now, if they are alive at all.
    pub(crate) fn overdue_uploads(&self, now_ms: i64) -> impl Iterator<Item = &str> {
        self.uploads.iter().filter_map(move |(id, upload)| match upload.state {
            UploadState::Open { expires_at } if expires_at < now_ms => Some(&**id),
            _ => None,
        })
    }

    /// Takes in the log's next message. One that comes too late, or twice, changes nothing.
    pub fn apply(&mut self, message: Message) {
        match message {
            Message::Started { package } => drop(self.packages.entry(package).or_default()),
            Message::Restored(summary) if self.number() == 0 => self.restore(*summary),
            Message::Restored(_) => {}
            Message::Uploading { upload, chunks, expires_at } => {
                let state = UploadState::Open { expires_at };
                self.uploads.entry(upload).or_insert(Upload { chunks, state });
            }
            Message::Expired { upload } => {
                if let Some(Upload { state: state @ UploadState::Open { .. }, .. }) =
                    self.uploads.get_mut(&upload)
                {
                    *state = UploadState::Garbage;
                }
            }
            Message::Swept { upload } => {
                self.uploads.retain(|id, it| *id != upload || it.state != UploadState::Garbage);
            }
            Message::Proposed(proposal) => {
                self.propose(*proposal);
                self.require_drains();
                self.forbid_drain_in_pause();
            }
            Message::Routed(finding) if finding.deployment == self.number() => {
                self.routes.add(finding);
                self.require_drains();
            }
            Message::Routed(_) => {}
            Message::Reported { proposal, instance, report: Readiness::Refused { reason } } => {
                self.decide(&proposal, ProposalOutcome::Refused { instance, reason });
            }
            Message::Reported { proposal, instance, report } => {
                if let Some(pending) = self.pending_named(&proposal) {
                    pending.reports.insert(instance, report);
                }
            }
            Message::Draining { proposal } => {
                if let Some(pending) = self.pending_named(&proposal) {
                    pending.draining = true;
                }
                self.forbid_drain_in_pause();
            }
            Message::Intervened(intervention) => self.intervene(*intervention),
            Message::Building { proposal, build } => {
                if let Some(pending) = self.pending_named(&proposal)
                    && pending.build.as_ref().is_none_or(|it| {
                        it.instance == build.instance && it.percent < build.percent
                    })
                {
                    pending.build = Some(build);
                }
            }
            Message::Rebuilt { proposal, errands } => {
                if self.pending_named(&proposal).is_some() {
                    self.controls.revision += 1;
                    self.controls.add_errands(errands);
                    self.decide(&proposal, ProposalOutcome::Activated);
                }
            }
            Message::Importing { at } if self.number() == 0 && self.pending.is_none() => {
                self.import = self.import.max(Some(at));
            }
            Message::Importing { .. } => {}
            Message::Activated { proposal } => self.decide(&proposal, ProposalOutcome::Activated),
            Message::Abandoned { proposal, reason } => {
                self.decide(&proposal, ProposalOutcome::Abandoned(reason));
            }
        }
    }

    pub(crate) fn summary(&self) -> Option<Summary> {
        // It must fit one record.
        let oldest = self.number().saturating_sub(SUMMARIZED as u64);
        let recent = self.packages.iter().filter(|&(_, &number)| number >= oldest);
        Some(Summary {
            current: Proposal::clone(self.current()?),
            routes: self.routes.clone(),
            packages: recent.map(|(digest, &number)| (digest.clone(), number)).collect(),
            first_counts: self.first_counts.clone(),
            controls: self.controls.latest(SUMMARIZED),
        })
    }

    fn restore(&mut self, summary: Summary) {
        let Summary { current, routes, packages, first_counts, controls } = summary;
        for Blob { upload, chunks, .. } in current.blobs() {
            self.uploads
                .insert(upload.clone(), Upload { chunks: *chunks, state: UploadState::Proposed });
        }
        if let Some(pending) = self.pending.take() {
            self.outcomes.insert(pending.proposal.id.clone(), ProposalOutcome::Outrun);
        }
        self.deployments.push_back(Arc::new(current));
        self.routes = routes;
        self.packages = packages;
        self.first_counts = first_counts;
        self.controls = controls;
    }

    fn intervene(&mut self, intervention: Intervention) {
        // A drain or a rebuild counts on tasks having no errands that it does not know of.
        let is_in_the_way = self.pending.as_ref().is_some_and(|it| it.proposal.needs_drain());
        let is_stale = |batch: &ErrandBatch| is_in_the_way || batch.deployment != self.number();
        let is_void = intervention.errands.as_ref().is_some_and(is_stale)
            || self.controls.is_outrun(&intervention);
        if self.intervention_ids.insert(intervention.id.clone()) && !is_void {
            self.controls.apply(&intervention.action);
            intervention.errands.iter().for_each(|batch| self.controls.add_errands(batch.clone()));
            self.interventions.push_back((self.number(), intervention));
            self.interventions.drain(..self.interventions.len().saturating_sub(LISTED));
            self.forbid_drain_in_pause();
        }
    }

    /// A drain processes records, which a pause has promised will not happen.
    fn forbid_drain_in_pause(&mut self) {
        let Some(pending) = self.pending.as_ref().filter(|_| self.controls.is_paused) else {
            return;
        };
        let reason = match pending.proposal.rebuild {
            Some(_) => "a rebuild needs an application that is not paused",
            None if pending.draining => {
                "it must drain repartition topics, which takes a `weir resume` first"
            }
            None => return,
        };
        self.decide(&pending.proposal.id.clone(), ProposalOutcome::Abandoned(reason.into()));
    }

    /// The reroute topics that must be empty before sources take these forms. A rebuild needs all.
    pub(crate) fn reroutes_to_drain<'a>(
        &'a self,
        next: &'a Forms,
        is_rebuild: bool,
    ) -> impl Iterator<Item = &'a String> {
        let before = self.current().and_then(|it| it.sources.as_ref());
        self.routes.to_drain(before.filter(|_| !is_rebuild), next)
    }

    /// Abandons the pending proposal if it lacks a drain, as it does when it was drafted before a
    /// source was rerouted.
    fn require_drains(&mut self) {
        let Some(Pending { proposal, .. }) = &self.pending else { return };
        let id = proposal.id.clone();
        let forms = proposal.sources.clone().unwrap_or_default();
        let is_drained = |topic: &String| proposal.drains.iter().any(|it| it.topic == *topic);
        if !self.reroutes_to_drain(&forms, proposal.rebuild.is_some()).all(is_drained) {
            let reason = "a source that it changes was rerouted meanwhile; deploy it again";
            self.decide(&id, ProposalOutcome::Abandoned(reason.into()));
        }
    }

    fn pending_named(&mut self, id: &str) -> Option<&mut Pending> {
        self.pending.as_mut().filter(|pending| pending.proposal.id == id)
    }

    fn propose(&mut self, proposal: Proposal) {
        if self.outcomes.contains_key(&proposal.id) || self.pending_named(&proposal.id).is_some() {
            return;
        }
        let mut is_whole = true;
        for blob in proposal.blobs() {
            match self.uploads.get_mut(&blob.upload) {
                None | Some(Upload { state: UploadState::Garbage, .. }) => is_whole = false,
                Some(upload) => upload.state = UploadState::Proposed,
            }
        }
        let is_attempt_taken =
            proposal.rebuild.as_ref().is_some_and(|it| it.attempt <= self.rebuilds);
        if self.pending.is_some() || proposal.number != self.number() + 1 || is_attempt_taken {
            self.outcomes.insert(proposal.id, ProposalOutcome::Outrun);
        } else if let Some(reason) = self.obstacle_to(proposal.origin) {
            self.outcomes.insert(proposal.id, ProposalOutcome::Abandoned(reason.into()));
        } else if !is_whole {
            let reason = "its upload took longer than its timeout, and was deleted";
            self.outcomes.insert(proposal.id, ProposalOutcome::Abandoned(reason.into()));
        } else {
            self.rebuilds = proposal.rebuild.as_ref().map_or(self.rebuilds, |it| it.attempt);
            let proposal = Arc::new(proposal);
            self.pending =
                Some(Pending { proposal, reports: BTreeMap::new(), draining: false, build: None });
        }
        self.condemn_unused();
    }

    /// Says why no deployment of this origin can be made now, if none can.
    pub(crate) fn obstacle_to(&self, origin: Origin) -> Option<&'static str> {
        let began = self.import.filter(|_| self.number() == 0)?;
        (origin != Origin::Import { began }).then_some(
            "an import is under way or was cut short, so the state is not whole. Wait for it, run \
             `weir state import` again, or start without its state after `weir reset`",
        )
    }

    fn decide(&mut self, id: &str, outcome: ProposalOutcome) {
        let Some(pending) = self.pending.take_if(|pending| pending.proposal.id == id) else {
            return;
        };
        if outcome == ProposalOutcome::Activated {
            self.packages.insert(pending.proposal.package.clone(), pending.proposal.number);
            self.first_counts.note(&pending.proposal);
            self.deployments.retain(|earlier| !earlier.only_follows_topics());
            self.deployments.push_back(pending.proposal);
            self.deployments.drain(..self.deployments.len().saturating_sub(KEPT));
        }
        self.outcomes.insert(id.to_owned(), outcome);
        self.condemn_unused();
    }

    fn condemn_unused(&mut self) {
        let pending = self.pending.as_ref().map(|pending| &pending.proposal);
        let used = || self.deployments.iter().chain(pending).flat_map(|proposal| proposal.blobs());
        for (id, upload) in &mut self.uploads {
            if upload.state == UploadState::Proposed && !used().any(|blob| blob.upload == *id) {
                upload.state = UploadState::Garbage;
            }
        }
    }
}
