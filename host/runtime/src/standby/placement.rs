//! Which instances keep a task's standbys. Each works that out alone, by rendezvous hashing, so
//! an instance that comes or goes moves only the standbys that it takes or had.

use sha2::{Digest, Sha256};

use crate::roster::Announcement;

/// A standby this many offsets behind takes over in a fraction of a second.
const WARM_WITHIN: u64 = 50_000;

/// What an instance is to do about one task's standby.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// Keep a standby, and fetch the state if need be.
    Follow,
    /// Go on if the state is here already, but fetch none.
    KeepWarm,
    None,
}

/// What `instance` owes `task`, among the live `members`.
pub fn duty(members: &[&Announcement], instance: &str, task: u32, standbys: usize) -> Duty {
    let (owners, mut others): (Vec<&Announcement>, Vec<_>) =
        members.iter().partition(|member| member.active.contains(&task));
    if standbys == 0 {
        return Duty::None;
    }
    // It is moving, perhaps to here, and every copy that exists may soon be needed.
    if owners.iter().all(|owner| owner.instance == instance) {
        return Duty::KeepWarm;
    }
    others.retain(|member| !member.stopping);
    others.sort_by_cached_key(|member| rank(&member.instance, task));
    others.truncate(standbys);
    let is_warm = |member: &&Announcement| {
        member.standbys.get(&task).copied().flatten().is_some_and(|lag| lag <= WARM_WITHIN)
    };
    if others.iter().any(|member| member.instance == instance) {
        Duty::Follow
    } else if others.iter().all(is_warm) {
        Duty::None
    } else {
        Duty::KeepWarm
    }
}

/// Returns an instance's rank for a task. Instances of different versions must agree on it.
fn rank(instance: &str, task: u32) -> [u8; 32] {
    Sha256::new().chain_update(task.to_be_bytes()).chain_update(instance).finalize().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TASKS: u32 = 600;

    /// The first of them owns every task.
    fn cluster(size: usize) -> Vec<Announcement> {
        let member = |index| Announcement {
            instance: format!("instance-{index}"),
            active: if index == 0 { (0..TASKS).collect() } else { [].into() },
            ..Announcement::default()
        };
        (0..size).map(member).collect()
    }

    fn with(members: &[Announcement], task: u32, standbys: usize, wanted: Duty) -> Vec<usize> {
        let all: Vec<_> = members.iter().collect();
        let has = |&index: &usize| duty(&all, &members[index].instance, task, standbys) == wanted;
        (1..members.len()).filter(has).collect()
    }

    #[test]
    fn standbys_spread_evenly_and_never_sit_with_the_owner() {
        let members = cluster(5);
        let mut load = [0; 5];
        let all: Vec<_> = members.iter().collect();
        for task in 0..TASKS {
            let followers = with(&members, task, 2, Duty::Follow);
            assert_eq!(followers.len(), 2);
            followers.iter().for_each(|&index| load[index] += 1);
            assert_ne!(duty(&all, "instance-0", task, 9), Duty::Follow);
        }
        assert!(load[1..].iter().all(|tasks| (250..350).contains(tasks)), "{load:?}");
    }

    #[test]
    fn a_newcomer_moves_only_the_standbys_that_it_takes() {
        let before = cluster(4);
        let after = cluster(5);
        for task in 0..TASKS {
            let now = with(&after, task, 1, Duty::Follow);
            assert!(now == [4] || now == with(&before, task, 1, Duty::Follow));
        }
    }

    #[test]
    fn a_copy_is_kept_until_its_successor_is_warm_and_while_the_task_has_no_owner() {
        let mut members = cluster(3);
        let placed = with(&members, 7, 1, Duty::Follow)[0];
        assert_eq!(with(&members, 7, 1, Duty::KeepWarm), [3 - placed]);
        members[placed].standbys.insert(7, Some(0));
        assert_eq!(with(&members, 7, 1, Duty::None), [3 - placed]);
        members[0].active.clear();
        assert_eq!(with(&members, 7, 1, Duty::KeepWarm), [1, 2]);
        assert_eq!(with(&members, 7, 0, Duty::None), [1, 2]);
    }
}
