//! Decides what becomes of each member of a built-in aggregate.
//!
//! A member's state is stored under a number that no other member of its store ever gets. So one
//! that is added starts empty, and what one that is removed has left behind is never read again.

use super::discards::Discards;
use super::ledger::{MemberRecord, Members};
use super::{Fate, Plan, StoreChange};
use crate::digest::digest;
use crate::topology::{AggregateKind, Inline, Member};

impl MemberRecord {
    fn of(member: &Member, function: &Inline) -> Self {
        let text =
            |index: Option<usize>| index.map_or("", |it| function.expressions[it].canonical());
        Self {
            number: 0,
            kind: member.kind.name().into(),
            length: if let AggregateKind::Top(length) = member.kind { Some(length) } else { None },
            inputs: digest(&[member.input, member.condition, member.rank].map(text).join("\n")),
        }
    }

    fn has_state_like(&self, other: &Self) -> bool {
        (&self.kind, self.length) == (&other.kind, other.length)
    }

    fn words(&self) -> String {
        self.length.map_or(format!("`{}`", self.kind), |length| format!("the top {length}"))
    }
}

/// One aggregate, under its name in the proposal and in the running deployment.
pub(super) struct AggregateChange<'a> {
    pub node: &'a str,
    pub old_node: &'a str,
    pub function: &'a Inline,
}

impl Members {
    /// Numbers the proposed members, and returns a change for each that does not simply stay.
    pub fn update(
        &mut self,
        aggregate: &AggregateChange<'_>,
        discards: &Discards,
        plan: &mut Plan,
    ) -> Vec<StoreChange> {
        let &AggregateChange { node, old_node, function } = aggregate;
        let is_new_store = self.is_empty();
        let members = function.members();
        let mut left = std::mem::take(&mut self.present);
        let mut changes = Vec::new();
        let mut change = |name: &str, fate, note: Option<String>| {
            let notes = Vec::from_iter(note);
            changes.push(StoreChange { store: format!("{node}.{name}"), fate, notes });
        };
        let is_discarded = |name: &str| discards.cover(&format!("{old_node}.{name}"));
        let from_when =
            if function.of_table { "as rows are next written" } else { "from the switch on" };
        for member in members {
            let name = &member.name;
            let mut record = MemberRecord::of(member, function);
            // The same definition under another name is a member that was renamed.
            let former = left.iter().find(|(old_name, old)| {
                old.has_state_like(&record)
                    && old.inputs == record.inputs
                    && members.iter().all(|other| other.name != **old_name)
            });
            let old_name = left.get_key_value(name).or(former).map(|(name, _)| name.clone());
            let mut number = None;
            match old_name.and_then(|name| left.remove_entry(&name)) {
                None if is_new_store => {}
                None => {
                    change(name, Fate::New, Some(format!("starts empty, and counts {from_when}")))
                }
                Some((old_name, _)) if is_discarded(&old_name) => {
                    change(
                        name,
                        Fate::Discarded,
                        Some(format!("starts empty, and counts {from_when}")),
                    );
                }
                Some((_, old)) if !old.has_state_like(&record) => {
                    let reason = format!(
                        "its member `{name}` changes from {} to {}, so its state would be misread",
                        old.words(),
                        record.words()
                    );
                    let fix = "undo that, or start that member empty with";
                    plan.refuse_unless_discarded(node, reason, fix, &format!("{old_node}.{name}"));
                    change(name, Fate::Refused, None);
                }
                Some((old_name, old)) => {
                    number = Some(old.number);
                    if old_name != *name {
                        change(name, Fate::Kept, Some(format!("was `{old_node}.{old_name}`")));
                    } else if old.inputs != record.inputs {
                        change(
                            name,
                            Fate::Kept,
                            Some(format!("its new expression applies {from_when}")),
                        );
                    }
                }
            }
            record.number = number.unwrap_or(self.next_number);
            self.next_number += u32::from(number.is_none());
            self.present.insert(name.clone(), record);
        }
        for name in left.keys() {
            if !is_discarded(name) {
                let reason =
                    format!("it no longer has the member `{name}`, whose state would be lost");
                let fix = "undo that, or drop it with";
                plan.refuse_unless_discarded(node, reason, fix, &format!("{old_node}.{name}"));
            }
            change(name, if is_discarded(name) { Fate::Discarded } else { Fate::Refused }, None);
        }
        changes
    }
}
