//! What the assignment asks of this instance for each task that it does not run.

use std::collections::BTreeSet;

use crate::assignment::Assignment;
use crate::roster::Member;

/// What an instance is to do about one task's standby.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// Keep a standby, and fetch the state if need be.
    Follow,
    /// Go on if the state is here already, but fetch none.
    KeepWarm,
    None,
}

/// One instance's duties under one assignment.
pub struct Duties {
    pub follow: BTreeSet<u32>,
    /// The tasks that another instance owns.
    pub elsewhere: BTreeSet<u32>,
    /// The tasks whose standbys are not all warm yet.
    exposed: BTreeSet<u32>,
}

impl Duties {
    pub fn of(instance: &str, assignment: &Assignment, roster: &[Member]) -> Self {
        let own = assignment.instances.get(instance).into_iter().flat_map(|it| &it.standbys);
        let elsewhere = assignment.owners().filter(|&(_, owner, _)| owner != instance);
        let cold = assignment.instances.iter().flat_map(|(id, share)| {
            let said = roster.iter().find(|it| it.instance == *id);
            share.standbys.iter().filter(move |task| said.is_none_or(|it| !it.warm.contains(task)))
        });
        Self {
            follow: own.copied().chain(assignment.moves_to(instance)).collect(),
            elsewhere: elsewhere.map(|(task, ..)| task).collect(),
            exposed: cold.copied().collect(),
        }
    }

    pub fn for_task(&self, task: u32) -> Duty {
        match self.elsewhere.contains(&task) {
            true if self.follow.contains(&task) => Duty::Follow,
            true if !self.exposed.contains(&task) => Duty::None,
            // It may be about to come here, and every copy that exists may soon be needed.
            _ => Duty::KeepWarm,
        }
    }
}
