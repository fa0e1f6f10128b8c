//! Works out which state `--discard-state` names.

use std::collections::BTreeSet;

use super::renames::node_of;
use super::{Plan, Planner};
use crate::suggest;
use crate::topology::Op;

/// The nodes, single stores and members of aggregates to discard, under their names in the running deployment.
pub(super) struct Discards(BTreeSet<String>);

impl Discards {
    pub fn cover(&self, label: &str) -> bool {
        self.0.contains(label) || self.0.contains(node_of(label))
    }
}

impl Planner<'_> {
    pub(super) fn discards(&self, plan: &mut Plan) -> Discards {
        // Records that wait for a node in a repartition topic are its state too.
        let fed = self.before.topics.values().flat_map(|topic| &topic.feeds);
        let nodes: BTreeSet<_> =
            self.before.stores.keys().chain(fed).map(|label| node_of(label)).collect();
        let is_member = |(node, member): (&str, &str)| {
            self.before.stores.get(node).is_some_and(|it| it.members.present.contains_key(member))
        };
        let is_known = |name: &String| {
            nodes.contains(&**name)
                || self.before.stores.contains_key(name)
                || name.split_once('.').is_some_and(is_member)
        };
        let mut names = BTreeSet::new();
        for given in self.proposal.discard {
            let mut meanings =
                [Some(given.clone()), self.renames.old_label(given)].into_iter().flatten();
            let Some(name) = meanings.find(is_known) else {
                let reason = format!("`--discard-state {given}` names nothing that has state");
                let nodes = Vec::from_iter(nodes.iter().copied());
                plan.refuse(None, reason, suggest::instead_of(given, &nodes));
                continue;
            };
            let node = node_of(&name);
            if name != node && !self.stands_alone(&name) {
                let reason = format!("its other state would be wrong without `{name}`");
                plan.refuse(Some(node), reason, format!("use `--discard-state {node}`"));
            }
            names.insert(name);
        }
        Discards(names)
    }

    /// Whether the store is one that a processor declares, or one that is going away.
    pub(super) fn stands_alone(&self, old_label: &str) -> bool {
        let mut stores = self.topology.stores.iter().enumerate();
        stores
            .find(|(_, spec)| self.renames.old_label(&spec.label).as_deref() == Some(old_label))
            .is_none_or(|(id, spec)| {
                matches!(&self.topology.operators[spec.owner].op, Op::Process(p) if p.timers != id)
            })
    }
}
