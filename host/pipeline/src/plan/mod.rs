//! Works out what a deployment would change, and whether state survives it.
//!
//! A plan compares a proposed pipeline with the running one's shipped text and [`Ledger`].
//! Neither has resolved values, so a plan has none to show.

mod difference;
mod discards;
mod files;
mod ledger;
mod meaning;
mod members;
mod migration;
mod naming;
mod rebuild;
mod rejoin;
mod renames;
mod stores;
mod text;
mod topics;

use std::collections::{BTreeMap, BTreeSet};

pub use difference::Aspect;
use files::Outline;
pub use ledger::{Ledger, LedgerError};
pub use rebuild::Rebuild;
pub use rejoin::{JoinTerms, Rejoin};
use renames::{Renames, node_of};
use serde::Serialize;

use crate::Parsed;
pub use crate::digest::digest;
use crate::manifest::Manifest;
use crate::topology::Topology;

/// The deployment that runs now, which a proposal is compared with.
#[derive(Clone, Copy)]
pub struct Running<'a> {
    /// Its pipeline file, as [`Parsed::shipped`] gave it.
    pub file: &'a str,
    /// The ledger that its own plan made.
    pub ledger: &'a Ledger,
}

/// A pipeline that is to be deployed, with its plugins.
#[derive(Clone, Copy)]
pub struct Proposal<'a> {
    /// The pipeline, which must have passed [`Parsed::check_plugins`].
    pub parsed: &'a Parsed,
    /// Each plugin's manifest, in the order of [`crate::config::Pipeline::plugins`].
    pub manifests: &'a [Manifest],
    /// The digest of each plugin's component, in the same order.
    pub digests: &'a [String],
    /// The nodes or single stores that `--discard-state` named.
    pub discard: &'a [String],
    /// What `--rebuild` asks for.
    pub rebuild: Option<&'a Rebuild>,
    /// The ledger of the export whose rows a first deployment starts with.
    pub imported: Option<&'a Ledger>,
    /// The new deployment's number, which is larger than that of any before it.
    pub deployment: u64,
}

/// What a deployment would change, and any reasons to refuse it. It displays as a finished report.
///
/// Lists other than `stores` have only what changes.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Plan {
    /// The proposed deployment's number.
    pub deployment: u64,
    /// The running deployment's number, unless this is the first.
    pub replaces: Option<u64>,
    /// The guest functions that come, go or get new code.
    pub functions: Vec<FunctionChange>,
    /// The edits to everything in the file but its nodes.
    pub settings: Vec<Edit>,
    /// The paths of the schema files whose text changes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub schemas: Vec<String>,
    /// The nodes that are added, edited, renamed or removed.
    pub nodes: Vec<NodeChange>,
    /// What becomes of every store: first the proposed ones, then those that go.
    pub stores: Vec<StoreChange>,
    /// The repartition topics that are added, drained or removed.
    pub topics: Vec<TopicChange>,
    /// The changed settings for which each instance must hand its tasks over and join again.
    pub rejoin_for: Vec<String>,
    /// What the user may want to do otherwise, for people to read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub advice: Vec<String>,
    /// The reasons why the deployment cannot go ahead. It can if there are none.
    pub refusals: Vec<Refusal>,
    #[serde(skip)]
    ledger: Ledger,
    #[serde(skip)]
    drains: Vec<Drain>,
    #[serde(skip)]
    is_same: bool,
    /// Whether the proposal reads none of the topics that the running deployment does.
    #[serde(skip)]
    pub is_unrelated: bool,
}

/// How a function, node or topic differs between the two deployments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// Only the proposal has it.
    Added,
    /// Both have it, in different forms.
    Changed,
    /// Only the running deployment has it.
    Removed,
}

/// A guest function that differs. It counts as changed whenever its component does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FunctionChange {
    /// The function's name, as `PLUGIN.FUNCTION`.
    pub function: String,
    /// Whether it comes, goes or gets new code.
    pub change: Change,
}

/// One key of the file that differs, with its values as they are written there and secrets masked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Edit {
    /// The key's path, such as `window.grace`.
    pub key: String,
    /// The running value, unless the key is new.
    pub from: Option<String>,
    /// The proposed value, unless the key is removed.
    pub to: Option<String>,
}

/// A node that differs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NodeChange {
    /// The node's proposed name, or its running name if it is removed.
    pub node: String,
    /// Whether it comes, goes or is edited. A rename counts as an edit.
    pub change: Change,
    /// Its name in the running deployment, if that differs.
    pub was: Option<String>,
    /// The keys that differ, in a node that both deployments have.
    pub edits: Vec<Edit>,
}

/// What a deployment does to one store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct StoreChange {
    /// The store's label, as in [`crate::topology::StoreSpec::label`].
    pub store: String,
    /// What becomes of its rows.
    pub fate: Fate,
    /// Remarks for people to read, such as how a new store is filled.
    pub notes: Vec<String>,
}

/// What becomes of a store's rows in a deployment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    /// The rows stay as they are.
    Kept,
    /// The rows stay, and are converted to another state version as each is read.
    Migrated,
    /// The store has no earlier rows to continue from.
    New,
    /// The rows are lost. If the store itself stays, it starts empty.
    Discarded,
    /// The rows are computed again from the sources' history.
    Rebuilt,
    /// The rows would be misread or orphaned, as [`Plan::refusals`] explains.
    Refused,
}

/// A repartition topic that differs. If it is changed or removed, it is drained first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TopicChange {
    /// The topic's name, with `${..}` unresolved.
    pub topic: String,
    /// Whether it comes, goes, or stays and is drained.
    pub change: Change,
}

/// A repartition topic that must be empty at the switch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Drain {
    /// The topic's name in the running topology, so it may hold a resolved value.
    pub topic: String,
    /// The running node that the topic belongs to.
    pub node: String,
    /// Whether its records may be dropped if they cannot be processed. They may if all that they
    /// would reach is removed or discarded, and `--discard-state` names some of it.
    pub optional: bool,
}

/// One reason why a deployment cannot go ahead, with a way out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Refusal {
    /// The node at fault. It is absent if a setting is at fault.
    pub node: Option<String>,
    /// What would go wrong, for people to read.
    pub reason: String,
    /// What to do about it, for people to read.
    pub fix: String,
    /// What `--discard-state` would have to name, where that is a way out.
    pub discard: Option<String>,
}

impl Plan {
    /// Returns the ledger that the deployment must carry, unless it is refused.
    pub fn ledger(&self) -> Option<&Ledger> {
        self.refusals.is_empty().then_some(&self.ledger)
    }

    /// Lists the repartition topics that must be empty at the switch.
    pub fn drains(&self) -> &[Drain] {
        &self.drains
    }

    /// Fills in [`Self::schemas`]. Each map has the text of each schema file, by its path.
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

    /// Adds a refusal that discarding would lift. `--discard-state` is appended to the words of
    /// `fix`.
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

/// The running deployment and the proposal, from which each step of planning starts.
struct Planner<'a> {
    before: &'a Ledger,
    old_file: &'a Outline,
    new_file: &'a Outline,
    proposal: Proposal<'a>,
    topology: &'a Topology,
    renames: &'a Renames,
    /// Whether each operator's state is rebuilt.
    rebuilt: Vec<bool>,
}

/// Compares a proposal with the running deployment, or plans the first if none runs.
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
    plan.ledger.matches = proposal.parsed.matches().clone();
    let renames = Renames::find(before, &old_file, &new_file, &mut plan);
    let planner = Planner {
        before,
        old_file: &old_file,
        new_file: &new_file,
        proposal,
        topology: proposal.parsed.lowered(),
        renames: &renames,
        rebuilt: proposal.rebuild.cloned().unwrap_or_default().operators(proposal.parsed.lowered()),
    };
    planner.compare_functions(&mut plan);
    planner.compare_nodes(&mut plan);
    let discards = planner.discards(&mut plan);
    planner.place_stores(&discards, &mut plan);
    planner.place_clocks(&mut plan);
    planner.place_topics(&discards, &mut plan);
    planner.check_rebuild(&mut plan);
    planner.advise(&mut plan);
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
            // An expression shows as an edit of its node.
            let Some(plugin) = function.plugin() else { continue };
            let digest = self.proposal.digests.get(plugin).cloned().unwrap_or_default();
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
