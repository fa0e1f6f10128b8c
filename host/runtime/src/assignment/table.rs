//! The assignment, as `APP.assignment` holds it. Each record has the whole of it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// Who runs each task, and who stands by for it.
///
/// A task belongs to a member of the group, and passes to another only once that member has closed it
/// or the group has evicted that member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Assignment {
    /// Rises with each record.
    pub revision: u64,
    /// The revision at which it began from nothing, while some member may still run tasks by an
    /// assignment that was lost. Until all have followed that revision, no task is given out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub begun_in: Option<u64>,
    /// Each instance's share, by its id.
    pub instances: BTreeMap<String, Share>,
    /// The tasks that are on their way to another worker.
    pub moves: BTreeMap<u32, Move>,
    /// The percent of a core by which each busy task is weighed.
    pub loads: BTreeMap<u32, u8>,
}

/// What one instance is to do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Share {
    /// The tasks of each of its workers, by the group's id for that member.
    pub members: BTreeMap<String, BTreeSet<u32>>,
    /// The tasks of which it keeps a standby.
    pub standbys: BTreeSet<u32>,
}

/// A task's way to another worker. Its owner runs it until the [`Release`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    /// The instance that takes the task, once that is warm.
    pub to: String,
    /// Why it moves.
    pub reason: Reason,
    /// Set once the owner must close the task. From then on the move cannot be taken back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
}

/// The order to close a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    /// The first revision that had it. The task is free when its owner has followed that.
    pub revision: u64,
    /// The member that gets the task then.
    pub member: String,
}

/// Why a task moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// Its owner has more than its share of the work.
    Balance,
    /// Its owner is stopping.
    Stopping,
}

impl Share {
    /// Lists the tasks of all of its workers.
    pub fn tasks(&self) -> impl Iterator<Item = u32> {
        self.members.values().flatten().copied()
    }
}

impl Assignment {
    /// Lists each task that has an owner, with that owner's instance and member.
    pub fn owners(&self) -> impl Iterator<Item = (u32, &str, &str)> {
        self.instances.iter().flat_map(|(instance, share)| {
            let members = share.members.iter();
            members.flat_map(move |(member, tasks)| {
                tasks.iter().map(move |&task| (task, &**instance, &**member))
            })
        })
    }

    /// Returns a member's tasks, or `None` if it has no place here.
    pub(crate) fn tasks_of(&self, instance: &str, member: &str) -> Option<&BTreeSet<u32>> {
        self.instances.get(instance)?.members.get(member)
    }

    /// Returns the revision from which the task's owner must close it, if it must.
    pub(crate) fn released_in(&self, task: u32) -> Option<u64> {
        Some(self.moves.get(&task)?.release.as_ref()?.revision)
    }

    /// Lists the tasks that are on their way to `instance`.
    pub(crate) fn moves_to(&self, instance: &str) -> impl Iterator<Item = u32> {
        self.moves.iter().filter(move |(_, it)| it.to == instance).map(|(&task, _)| task)
    }
}
