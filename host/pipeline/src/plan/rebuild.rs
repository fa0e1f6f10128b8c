//! Works out what `--rebuild` computes again, and where a plan should suggest it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::files::FlatKeys;
use super::renames::node_of;
use super::stores::{FILLED, STARTS_EMPTY};
use super::{Fate, Plan, Planner};
use crate::digest::digest;
use crate::suggest;
use crate::topology::{Op, OperatorId, Topology};

/// A request to compute state from its sources' history.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rebuild {
    /// The nodes that were named.
    pub nodes: Vec<String>,
    /// The time at which the history of streams begins, in epoch milliseconds.
    pub since: Option<i64>,
    /// The number of this rebuild among all that the application has begun. Its changelogs' names
    /// have it, so that none holds what an attempt that failed has written.
    pub attempt: u64,
}

impl Rebuild {
    /// Tells for each operator whether its state is replaced.
    pub fn operators(&self, topology: &Topology) -> Vec<bool> {
        let is_global = |id: OperatorId| {
            topology.stages.iter().any(|it| it.global && it.operators.contains(&id))
        };
        topology.dependents(|id| {
            let operator = &topology.operators[id];
            // Nodes that read one topic share a source, which has the name of the first.
            self.nodes.contains(&operator.node)
                && !matches!(operator.op, Op::Source(_))
                && !is_global(id)
        })
    }

    /// Tells for each operator whether it must run over the history.
    pub fn needed(&self, topology: &Topology) -> Vec<bool> {
        let rebuilt = self.operators(topology);
        topology.prerequisites(|id| rebuilt[id] && topology.stores.iter().any(|it| it.owner == id))
    }
}

impl Planner<'_> {
    /// Refuses a rebuild that would do nothing, or would keep records from other nodes.
    pub(super) fn check_rebuild(&self, plan: &mut Plan) {
        let Some(rebuild) = self.proposal.rebuild else { return };
        let topology = self.topology;
        let owners =
            || topology.stores.iter().filter(|it| it.changelog.is_some()).map(|it| it.owner);
        for node in &rebuild.nodes {
            let alone =
                Rebuild { nodes: vec![node.clone()], ..Rebuild::default() }.operators(topology);
            if !owners().any(|owner| alone[owner]) {
                let nodes = BTreeSet::from_iter(owners().map(|it| &*topology.operators[it].node));
                let reason =
                    format!("`--rebuild {node}` names nothing that has state or leads to any");
                plan.refuse(None, reason, suggest::instead_of(node, &Vec::from_iter(nodes)));
            }
        }
        let needed = rebuild.needed(topology);
        for (source, topic) in topology.readers(false).filter(|&(id, _)| needed[id]) {
            let is_new = !self.before.sources.contains(&digest(&topology.topics[topic].name));
            if !is_new || topology.sender(topic).is_some() {
                continue;
            }
            let fed = topology.dependents(|id| id == source);
            let is_end = |id: OperatorId| {
                matches!(topology.operators[id].op, Op::Sink(_)) || owners().any(|it| it == id)
            };
            if let Some(id) = (0..fed.len()).find(|&id| fed[id] && !self.rebuilt[id] && is_end(id))
            {
                let node = &topology.operators[id].node;
                let reason =
                    "it reads a new topic, whose history would go only to the rebuild".into();
                plan.refuse(
                    Some(node),
                    reason,
                    "deploy without `--rebuild` first, and rebuild once that topic is read",
                );
            }
        }
    }

    /// Says what the user may not expect of the history that new nodes will not see.
    pub(super) fn advise(&self, plan: &mut Plan) {
        if plan.replaces.is_none() {
            return;
        }
        let topology = self.topology;
        let is_known =
            |topic: usize| self.before.sources.contains(&digest(&topology.topics[topic].name));
        let has_history =
            topology.dependents(|id| topology.operators[id].op.topic_read().is_some_and(is_known));
        let empty = topology.stores.iter().zip(&plan.stores).filter(|(spec, store)| {
            matches!(store.fate, Fate::New | Fate::Discarded)
                && store.notes.iter().any(|note| note == STARTS_EMPTY)
                && has_history[spec.owner]
        });
        let empty: BTreeSet<_> = empty.map(|(spec, _)| spec.owner).collect();
        let is_first = |&&owner: &&OperatorId| {
            let before = topology.prerequisites(|id| id == owner);
            empty.iter().all(|&other| other == owner || !before[other])
        };
        let firsts = empty.iter().filter(is_first).map(|&id| &*topology.operators[id].node);
        let members =
            plan.stores.iter().skip(topology.stores.len()).filter(|it| it.fate == Fate::New);
        let nodes: BTreeSet<_> =
            firsts.chain(members.map(|it| node_of(&it.store))).map(str::to_owned).collect();
        for node in nodes {
            plan.advice.push(format!(
                "`{node}` has state that starts empty. `--rebuild {node}` computes it from its sources' history"
            ));
        }
        for (node, keys) in &self.new_file.nodes {
            let had_it = self.renames.old_name(node).and_then(|old| self.old_file.node(old));
            let asks = |keys: &FlatKeys| keys.get("start").is_some_and(|it| it == "earliest");
            let is_rebuilt = self.proposal.rebuild.is_some_and(|it| it.nodes.contains(node));
            let topic = keys.get("stream").or(keys.get("table"));
            let was_read = self
                .old_file
                .nodes
                .iter()
                .any(|(_, old)| old.get("stream").or(old.get("table")) == topic);
            let is_filled = plan
                .stores
                .iter()
                .any(|it| it.store == *node && it.notes.iter().any(|it| it == FILLED));
            if asks(keys)
                && !had_it.is_some_and(asks)
                && topic.is_some()
                && was_read
                && !is_rebuilt
                && !is_filled
            {
                plan.advice.push(format!(
                    "`{node}` has `start: earliest`, but the application reads its topic already, so it \
                     gets only the records that follow the switch. `--rebuild` gives state the earlier ones"
                ));
            }
        }
    }
}
