//! Works out which node of the running deployment each proposed node continues.

use std::collections::BTreeMap;

use super::files::Outline;
use super::{Ledger, Plan};

/// The old name of every node that continues a running one, by its new name.
#[derive(Default)]
pub(super) struct Renames(BTreeMap<String, String>);

impl Renames {
    /// Pairs the nodes, and notes each node's former names in the plan's ledger.
    pub fn find(before: &Ledger, old: &Outline, new: &Outline, plan: &mut Plan) -> Self {
        let mut renames = Self::default();
        let was_once = |node: &str, name: &str| {
            before.former_names.get(node).is_some_and(|names| names.contains(name))
        };
        // A `was` that stays in the file has done its work, even if its name is in use again.
        for (node, was) in new.was.iter().filter(|(node, was)| !was_once(node, was)) {
            if let Some(other) = renames.new_name(was) {
                let reason = format!("it says `was: {was}`, and so does `{other}`");
                plan.refuse(Some(node), reason, "only one node can take the state: remove one");
            } else if old.node(was).is_some() {
                renames.0.insert(node.clone(), was.clone());
            }
        }
        renames.pair(old, new, |old, new| old == new);
        // A rollback brings back a file from before the rename, which cannot say `was`.
        renames.pair(old, new, was_once);

        for (node, _) in &new.nodes {
            let old = renames.0.get(node);
            let earlier = old.and_then(|old| before.former_names.get(old)).into_iter().flatten();
            for name in earlier.chain(old).chain(new.was.get(node)).filter(|&name| name != node) {
                plan.ledger.former_names.entry(node.clone()).or_default().insert(name.clone());
            }
        }
        renames
    }

    /// Pairs the old and new nodes that have no partner yet, and for which `is_same` holds.
    fn pair(&mut self, old: &Outline, new: &Outline, is_same: impl Fn(&str, &str) -> bool) {
        for (node, _) in &new.nodes {
            let mut candidates = old.nodes.iter().map(|(old, _)| old);
            if !self.0.contains_key(node)
                && let Some(old) =
                    candidates.find(|old| is_same(old, node) && self.new_name(old).is_none())
            {
                self.0.insert(node.clone(), old.clone());
            }
        }
    }

    pub fn old_name(&self, node: &str) -> Option<&str> {
        self.0.get(node).map(String::as_str)
    }

    pub fn new_name(&self, old: &str) -> Option<&str> {
        self.0.iter().find(|pair| pair.1 == old).map(|pair| pair.0.as_str())
    }

    /// Translates the label of a store, topic or operator, which starts with its node's name, to
    /// what the running deployment calls it.
    pub fn old_label(&self, label: &str) -> Option<String> {
        let node = node_of(label);
        Some(format!("{}{}", self.old_name(node)?, &label[node.len()..]))
    }
}

pub(super) fn node_of(label: &str) -> &str {
    label.split(['.', '/']).next().unwrap_or(label)
}
