//! What a deployment would change, and whether state survives it.
//!
//! A plan compares a proposed pipeline with the running one's shipped text and [`Ledger`].
//! Neither has resolved values, so a plan has none to show.

mod difference;
mod discards;
mod files;
mod ledger;
mod meaning;
mod migration;
mod naming;
mod rejoin;
mod renames;
mod stores;
mod text;
mod topics;

use std::collections::{BTreeMap, BTreeSet};

pub use difference::Aspect;
use files::Outline;
pub use ledger::{Ledger, LedgerError};
pub use rejoin::{JoinTerms, Rejoin};
use renames::{Renames, node_of};
use serde::Serialize;

use crate::Parsed;
pub use crate::digest::digest;
use crate::manifest::Manifest;
use crate::topology::Topology;

/// The current deployment.
#[derive(Clone, Copy)]
pub struct Running<'a> {
    /// What [`Parsed::shipped`] gave for it.
    pub file: &'a str,
    pub ledger: &'a Ledger,
}

#[derive(Clone, Copy)]
pub struct Proposal<'a> {
    /// With its plugins checked.
    pub parsed: &'a Parsed,
    /// These two follow [`crate::config::Pipeline::plugins`].
    pub manifests: &'a [Manifest],
    pub digests: &'a [String],
    /// What `--discard-state` named: nodes, or single stores.
    pub discard: &'a [String],
    /// Larger than the number of any deployment before it.
    pub deployment: u64,
}

/// Displays as a finished report. Lists other than `stores` have only what changes.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Plan {
    pub deployment: u64,
    /// The running deployment's number.
    pub replaces: Option<u64>,
    pub functions: Vec<FunctionChange>,
    pub settings: Vec<Edit>,
    /// The paths of the schema files whose text changes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub schemas: Vec<String>,
    pub nodes: Vec<NodeChange>,
    pub stores: Vec<StoreChange>,
    pub topics: Vec<TopicChange>,
    /// The changed settings for which each instance must hand its tasks over and join again.
    pub rejoin_for: Vec<String>,
    pub refusals: Vec<Refusal>,
    #[serde(skip)]
    ledger: Ledger,
    #[serde(skip)]
    drains: Vec<Drain>,
    #[serde(skip)]
    is_same: bool,
    /// It reads none of the topics that the running deployment does.
    #[serde(skip)]
    pub is_unrelated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Added,
    Changed,
    Removed,
}

/// A function counts as changed whenever its component does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FunctionChange {
    /// `PLUGIN.FUNCTION`.
    pub function: String,
    pub change: Change,
}

/// One key of the file, with its values as they are written there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Edit {
    pub key: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NodeChange {
    pub node: String,
    pub change: Change,
    /// Its name in the running deployment, if that differs.
    pub was: Option<String>,
    pub edits: Vec<Edit>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct StoreChange {
    pub store: String,
    pub fate: Fate,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Kept,
    /// Kept under another state version.
    Migrated,
    New,
    /// Its rows are lost. If the store itself stays, it starts empty.
    Discarded,
    /// See the plan's refusals.
    Refused,
}

/// A repartition topic. One that is changed or removed is drained first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TopicChange {
    pub topic: String,
    pub change: Change,
}

/// A repartition topic that must be empty at the switch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Drain {
    /// As the running topology names it, so it may hold a resolved value.
    pub topic: String,
    pub node: String,
    /// Its records may be dropped if they cannot be processed: all that they would reach is
    /// removed or discarded, and `--discard-state` names some of it.
    pub optional: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Refusal {
    /// Absent if a setting is at fault.
    pub node: Option<String>,
    pub reason: String,
    pub fix: String,
    /// What `--discard-state` would have to name, where that is a way out.
    pub discard: Option<String>,
}

impl Plan {
    /// What the deployment must carry, unless it is refused.
    pub fn ledger(&self) -> Option<&Ledger> {
        self.refusals.is_empty().then_some(&self.ledger)
    }

    pub fn drains(&self) -> &[Drain] {
        &self.drains
    }

    /// Takes the text of each schema file, by its path.
    pub fn compare_schemas(
        &mut self,
        old: &BTreeMap<String, String>,
        new: &BTreeMap<String, String>,
    ) {
        let changed =
            new.iter().filter(|(path, new)| old.get(*path).is_some_and(|old| old != *new));
        self.schemas = changed.map(|(path, _)| path.clone()).collect();
    }

    /// Whether the same files and components run already, and no state is discarded.
    pub fn changes_nothing(&self) -> bool {
        self.is_same && self.schemas.is_empty()
    }

    /// Whether the store keeps its values while `function`, or the node that calls it, changes.
    pub fn has_new_reader(&self, store: &str, function: &str) -> bool {
        let is_kept = |it: &StoreChange| matches!(it.fate, Fate::Kept | Fate::Migrated);
        self.stores.iter().any(|it| it.store == store && is_kept(it))
            && (self.functions.iter().any(|it| it.function == function)
                || self.nodes.iter().any(|it| it.node == node_of(store)))
    }

    /// Refuses the deployment, since its code failed on one of the store's values.
    pub fn refuse_unreadable(&mut self, store: &str, cause: &str) {
        let reason = format!("the new code cannot read a value that `{store}` holds: {cause}");
        let fix = "keep the value's form, convert it in `migrate` under a new `version`, or start \
                   it empty with";
        self.refuse_unless_discarded(node_of(store), reason, fix, store);
        for change in self.stores.iter_mut().filter(|it| it.store == store) {
            change.fate = Fate::Refused;
        }
    }

    fn refuse(&mut self, node: Option<&str>, reason: String, fix: impl Into<String>) {
        self.add(Refusal { node: node.map(str::to_owned), reason, fix: fix.into(), discard: None });
    }

    /// `fix` ends where the option follows.
    fn refuse_unless_discarded(&mut self, node: &str, reason: String, fix: &str, discard: &str) {
        let fix = format!("{fix} `--discard-state {discard}`");
        self.add(Refusal { node: Some(node.into()), reason, fix, discard: Some(discard.into()) });
    }

    fn add(&mut self, refusal: Refusal) {
        if !self.refusals.contains(&refusal) {
            self.refusals.push(refusal);
        }
    }
}

/// What each part of a plan starts from.
struct Planner<'a> {
    before: &'a Ledger,
    old_file: &'a Outline,
    new_file: &'a Outline,
    proposal: Proposal<'a>,
    topology: &'a Topology,
    renames: &'a Renames,
}

pub fn plan(running: Option<Running<'_>>, proposal: Proposal<'_>) -> Plan {
    let none = Ledger::default();
    let before = running.map_or(&none, |running| running.ledger);
    let old_file = running.map(|running| Outline::of(running.file)).unwrap_or_default();
    let new_file = Outline::of(proposal.parsed.shipped());
    let mut plan = Plan {
        deployment: proposal.deployment,
        replaces: running.map(|_| before.deployment),
        ledger: before.successor(proposal.deployment),
        ..Plan::default()
    };
    let renames = Renames::find(before, &old_file, &new_file, &mut plan);
    let planner = Planner {
        before,
        old_file: &old_file,
        new_file: &new_file,
        proposal,
        topology: proposal.parsed.lowered(),
        renames: &renames,
    };
    planner.compare_functions(&mut plan);
    planner.compare_nodes(&mut plan);
    let discards = planner.discards(&mut plan);
    planner.place_stores(&discards, &mut plan);
    planner.place_clocks(&mut plan);
    planner.place_topics(&discards, &mut plan);
    if let Some(running) = running {
        plan.is_unrelated = before.is_unrelated_to(&plan.ledger);
        plan.settings = files::edits(&old_file.settings, &new_file.settings);
        let [now, next] = [&old_file, &new_file]
            .map(|file| JoinTerms::written(|name| file.settings.get(name).cloned()));
        let settings = now.rejoin_for(&next).into_iter().filter_map(|reason| match reason {
            Rejoin::Setting(name) => Some(name.to_owned()),
            _ => None,
        });
        plan.rejoin_for = settings.collect();
        plan.is_same = running.file == proposal.parsed.shipped()
            && plan.functions.is_empty()
            && plan.topics.is_empty()
            && plan.refusals.is_empty()
            && plan.stores.iter().all(|store| store.fate == Fate::Kept);
    }
    plan
}

impl Planner<'_> {
    fn compare_functions(&self, plan: &mut Plan) {
        for function in &self.topology.functions {
            let digest = self.proposal.digests.get(function.plugin).cloned().unwrap_or_default();
            plan.ledger.functions.insert(function.label.clone(), digest);
        }
        let old = &self.before.functions;
        let new = &plan.ledger.functions;
        for function in BTreeSet::from_iter(old.keys().chain(new.keys())) {
            let change = match (old.get(function), new.get(function)) {
                (None, _) => Change::Added,
                (_, None) => Change::Removed,
                (old, new) if old != new => Change::Changed,
                _ => continue,
            };
            plan.functions.push(FunctionChange { function: function.clone(), change });
        }
    }

    fn compare_nodes(&self, plan: &mut Plan) {
        for (node, keys) in &self.new_file.nodes {
            let old = self.renames.old_name(node);
            let edits = (old.and_then(|old| self.old_file.node(old)))
                .map(|old_keys| files::edits(old_keys, keys))
                .unwrap_or_default();
            let was = old.filter(|old| old != node).map(str::to_owned);
            let change = if old.is_some() { Change::Changed } else { Change::Added };
            if change == Change::Added || was.is_some() || !edits.is_empty() {
                plan.nodes.push(NodeChange { node: node.clone(), change, was, edits });
            }
        }
        for (node, _) in &self.old_file.nodes {
            if self.renames.new_name(node).is_none() {
                let node = node.clone();
                let change = Change::Removed;
                plan.nodes.push(NodeChange { node, change, was: None, edits: Vec::new() });
            }
        }
    }
}
