//! Follows `APP.assignment` on the broker's side, so that checks know each task's owner.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::coordinator::Coordinator;
use crate::assignment::{Assignment, Reason};
use crate::simulation::coverage::{Event, note};

#[derive(Default)]
pub struct Owners {
    pub last: Assignment,
    /// The member that was last given each task.
    pub members: BTreeMap<u32, String>,
    /// How often a task has gone from one live member to another.
    pub moves: usize,
}

#[derive(Deserialize)]
struct Stored {
    offset: i64,
    assignment: Assignment,
}

impl Owners {
    pub fn take(&mut self, offset: i64, value: &[u8]) {
        let Stored { offset: named, assignment } = serde_json::from_slice(value).unwrap();
        if named != offset {
            return note(Event::AssignmentVoid);
        }
        tracing::debug!("{}", String::from_utf8_lossy(value));
        let mut members = BTreeMap::new();
        for (task, instance, member) in assignment.owners() {
            assert!(
                members.insert(task, member.to_owned()).is_none(),
                "task {task} has two owners"
            );
            let moving = self.last.moves.get(&task);
            let has_stayed = self.members.get(&task).is_some_and(|it| it == member);
            let was_standby =
                self.last.instances.get(instance).is_some_and(|it| it.standbys.contains(&task));
            self.moves += usize::from(moving.is_some() && !has_stayed);
            match moving.map(|it| it.reason) {
                Some(_) if has_stayed && !assignment.moves.contains_key(&task) => {
                    note(Event::MoveGivenUp)
                }
                _ if has_stayed => {}
                Some(Reason::Balance) => note(Event::MovedWhenWarm),
                Some(Reason::Stopping) => note(Event::MovedFromStopping),
                None if was_standby => note(Event::FailedOverToStandby),
                None => {}
            }
        }
        self.members.extend(members);
        self.last = assignment;
    }

    /// A member that the group would let commit must own every task that it commits.
    pub fn check_commit(
        &self,
        member: &str,
        tasks: &[u32],
        group: &Coordinator,
    ) -> Result<(), String> {
        let foreign =
            tasks.iter().find(|task| self.members.get(task).is_none_or(|owner| owner != member));
        let foreign = foreign.filter(|_| group.members().contains(member));
        foreign.map_or(Ok(()), |task| {
            Err(format!("{member} commits task {task}, which is {:?}'s", self.members.get(task)))
        })
    }
}
