//! Makes the next assignment from the last: it carries out what [`place`] decides, as far as is safe yet.
//!
//! ```text
//! owned -> moving, while the next owner warms up -> released -> owned by the next
//! ```

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::assignment::{
    Assignment, Candidate, Freshness, Move, Place, Presence, Reason, Release, Scales, Share, Work,
    place,
};
use crate::deployment::Deployment;
use crate::roster::{Announcement, Member};

/// What the assignment needs to know of the deployment.
pub struct Shape {
    pub tasks: u32,
    /// Tasks with lower numbers than this have stores.
    pub stateful: u32,
    pub standbys: usize,
    /// Those of the topics that tasks read.
    pub partition_counts: Vec<u32>,
}

impl Shape {
    pub fn of(deployment: &Deployment) -> Self {
        let layout = &deployment.plan.layout;
        let topology = deployment.topology();
        let stores = topology.stores.iter().filter(|store| store.changelog.is_some());
        Self {
            tasks: layout.tasks(),
            stateful: stores.map(|store| layout.stages[store.stage]).max().unwrap_or(0),
            standbys: deployment.pipeline().standbys as usize,
            partition_counts: topology
                .readers(false)
                .map(|(_, topic)| layout.topics[topic])
                .collect(),
        }
    }

    pub fn work(&self, loads: &BTreeMap<u32, u8>) -> Work {
        Work::new(self.tasks, &self.partition_counts, loads)
    }
}

/// What the leader knows besides the last assignment.
pub struct Facts<'a> {
    pub application: &'a str,
    pub roster: &'a [Member],
    /// The members of the group, as of some time after each in the last assignment had joined.
    pub group: &'a BTreeSet<String>,
    pub shape: &'a Shape,
}

/// An instance that has members in the group.
struct Instance<'a> {
    id: &'a str,
    said: Option<&'a Announcement>,
    /// The members that can take tasks.
    workers: Vec<&'a str>,
    share: Share,
}

/// The next assignment in the making.
struct Draft<'a> {
    instances: Vec<Instance<'a>>,
    candidates: Vec<Candidate>,
    places: Vec<Place>,
    moves: BTreeMap<u32, Move>,
    revision: u64,
}

impl<'a> Facts<'a> {
    fn announcement(&self, instance: &str) -> Option<&'a Announcement> {
        let index = self.roster.binary_search_by_key(&instance, |it| &it.instance).ok()?;
        Some(&self.roster[index])
    }

    /// The revision up to which each member says that it has closed what it had to.
    fn followed(&self) -> BTreeMap<&'a str, u64> {
        self.roster
            .iter()
            .flat_map(|it| it.seats.values())
            .map(|it| (&*it.member, it.followed))
            .collect()
    }

    /// Lists the group's members that are workers of this application.
    fn workers(&self) -> impl Iterator<Item = &'a String> {
        self.group.iter().filter(|it| {
            it.strip_prefix(self.application).is_some_and(|rest| rest.starts_with('.'))
        })
    }

    /// Whether tasks lack an owner, and an instance that may suit them better is about to be known.
    pub fn expects_better_owner(&self, last: &Assignment) -> bool {
        let owned = last.owners().filter(|(.., member)| self.group.contains(*member));
        let owned: BTreeSet<_> = owned.map(|(task, ..)| task).collect();
        let orphans: Vec<_> = (0..self.shape.tasks).filter(|task| !owned.contains(task)).collect();
        if orphans.is_empty() || last.begun_in.is_some() {
            return false;
        }
        let followed = self.followed();
        let is_seated =
            |member: &String| last.instances.values().any(|it| it.members.contains_key(member));
        let is_unheard = |member: &String| !followed.contains_key(&**member) && !is_seated(member);
        let is_joining =
            |it: &&Member| it.confirmed && !it.stopping && it.seats.len() < it.workers.max(1);
        let has_standby =
            |task| self.roster.iter().any(|it| it.standbys.get(task).is_some_and(Option::is_some));
        let suits = |it: &Member| {
            !it.seats.is_empty()
                || orphans.iter().any(|task| it.kept.contains(task) && !has_standby(task))
        };
        self.workers().any(is_unheard) || self.roster.iter().filter(is_joining).any(suits)
    }

    /// Returns the successor of `last`, under the same revision. Tasks are weighed by `loads`.
    pub fn step(&self, last: &Assignment, loads: BTreeMap<u32, u8>) -> Assignment {
        let followed = self.followed();
        if let Some(begun_in) = last.begun_in
            && self.workers().any(|member| followed.get(&**member).is_none_or(|&it| it < begun_in))
        {
            return last.clone();
        }
        let work = self.shape.work(&loads);
        let mut draft = self.draft(last, &followed);
        place(&draft.candidates, &work, &mut draft.places);
        draft.carry_out(self.shape, &work);
        draft.balance_workers(&work);
        let instances =
            draft.instances.into_iter().map(|it| (it.id.to_owned(), it.share)).collect();
        Assignment { revision: last.revision, begun_in: None, instances, moves: draft.moves, loads }
    }

    /// Lists the instances that have members in the group, each with what stays of its share.
    fn instances(&self, last: &'a Assignment) -> Vec<Instance<'a>> {
        let ids = last.instances.keys().chain(self.roster.iter().map(|it| &it.instance));
        let instance = |id: &'a String| {
            let said = self.announcement(id);
            let seats = said.into_iter().flat_map(|it| it.seats.values());
            let workers: Vec<_> =
                seats.map(|it| &*it.member).filter(|&it| self.group.contains(it)).collect();
            let mut members =
                last.instances.get(id).map(|it| it.members.clone()).unwrap_or_default();
            members.retain(|member, _| self.group.contains(member));
            workers.iter().for_each(|&member| _ = members.entry(member.into()).or_default());
            (!members.is_empty()).then(|| Instance {
                id,
                said,
                workers,
                share: Share { members, ..Share::default() },
            })
        };
        BTreeSet::from_iter(ids).into_iter().filter_map(instance).collect()
    }

    /// Evicts the members that have left the group, and passes on the tasks that were released.
    fn draft(&self, last: &'a Assignment, followed: &BTreeMap<&str, u64>) -> Draft<'a> {
        let mut instances = self.instances(last);
        let candidates: Vec<_> = instances.iter().map(Instance::candidate).collect();
        let ids: Vec<_> = instances.iter().map(|it| it.id).collect();
        let index_of = |id: &str| ids.binary_search(&id).ok();
        let wanted = |task| if task < self.shape.stateful { self.shape.standbys } else { 0 };
        let mut places: Vec<_> = (0..self.shape.tasks)
            .map(|task| Place { wanted_standbys: wanted(task), ..Place::default() })
            .collect();
        for (index, share) in
            last.instances.iter().filter_map(|(id, share)| Some((index_of(id)?, share)))
        {
            share
                .standbys
                .range(..self.shape.tasks)
                .for_each(|&task| places[task as usize].standbys.push(index));
        }
        let mut moves = BTreeMap::new();
        for (task, instance, member) in last.owners() {
            let moving = last.moves.get(&task);
            let next = moving.and_then(|it| index_of(&it.to));
            let release = moving.and_then(|it| it.release.as_ref());
            let is_closed =
                release.is_some_and(|it| followed.get(member).is_some_and(|&at| at >= it.revision));
            let holder = index_of(instance).filter(|_| self.group.contains(member));
            let mut unused = Place::default();
            // A leader that is about to rejoin may know of fewer tasks than the others.
            let place = places.get_mut(task as usize).unwrap_or(&mut unused);
            match (holder, release) {
                (Some(holder), None) => (place.owner, place.next) = (Some(holder), next),
                (Some(holder), Some(_)) if !is_closed => {
                    place.owner = next.or(Some(holder));
                    moves.extend(moving.map(|it| (task, it.clone())));
                }
                _ => {
                    holder
                        .and_then(|it| instances[it].share.members.get_mut(member))
                        .map(|it| it.remove(&task));
                    place.former = index_of(instance);
                    let heir = release.zip(next).filter(|(it, next)| {
                        candidates[*next].is_available()
                            && instances[*next].workers.contains(&&*it.member)
                    });
                    if let Some((release, next)) = heir {
                        instances[next].give(task, &release.member);
                        place.owner = Some(next);
                    }
                }
            }
        }
        Draft { instances, candidates, places, moves, revision: last.revision + 1 }
    }
}

impl Instance<'_> {
    fn candidate(&self) -> Candidate {
        let Some(said) = self.said.filter(|_| !self.workers.is_empty()) else {
            return Candidate::default();
        };
        let presence = match (said.stopping, said.is_static) {
            (false, _) => Presence::Available,
            (true, false) => Presence::Leaving,
            (true, true) => Presence::Absent,
        };
        let stale = said.kept.iter().map(|&task| (task, Freshness::Stale));
        let following = said
            .standbys
            .iter()
            .filter_map(|(&task, lag)| Some((task, Freshness::Following(Reverse((*lag)?)))));
        let running = self.share.tasks().filter(|task| said.running.contains(task));
        let running = running.map(|task| (task, Freshness::Following(Reverse(0))));
        Candidate {
            presence,
            workers: said.workers,
            zone: said.zone.clone(),
            copies: stale.chain(following).chain(running).collect(),
        }
    }

    fn give(&mut self, task: u32, member: &str) {
        self.share.members.entry(member.into()).or_default().insert(task);
    }

    /// Weighs its workers, with the tasks that are being released to them and without those that they release.
    fn scales<'w>(&self, work: &'w Work, moves: &BTreeMap<u32, Move>) -> Scales<'w> {
        let mut scales = Scales::new(work, vec![1; self.workers.len()]);
        for (bin, &member) in self.workers.iter().enumerate() {
            let heir = |task: &u32| moves.get(task)?.release.as_ref().map(|it| &*it.member);
            let staying = self.share.members[member].iter().filter(|task| heir(task).is_none());
            let coming = moves.keys().filter(|task| heir(task) == Some(member));
            staying
                .chain(coming)
                .filter(|&&task| task < work.tasks())
                .for_each(|&task| scales.add(task, bin));
        }
        scales
    }
}

impl Draft<'_> {
    /// Gives out the tasks that are free, and starts or advances the moves of the others.
    fn carry_out(&mut self, shape: &Shape, work: &Work) {
        let held: BTreeSet<_> = self.instances.iter().flat_map(|it| it.share.tasks()).collect();
        let mut scales: Vec<_> =
            self.instances.iter().map(|it| it.scales(work, &self.moves)).collect();
        for (task, place) in (0..).zip(&self.places) {
            place
                .standbys
                .iter()
                .for_each(|&it| _ = self.instances[it].share.standbys.insert(task));
            let Some(owner) = place.owner.filter(|_| !self.moves.contains_key(&task)) else {
                continue;
            };
            let mut choose = |instances: &[Instance<'_>], index: usize| {
                scales[index].put(task, |_| ()).map(|bin| instances[index].workers[bin].to_owned())
            };
            let is_held = held.contains(&task);
            if !is_held && let Some(member) = choose(&self.instances, owner) {
                self.instances[owner].give(task, &member);
            }
            let Some(next) = place.next else { continue };
            let copy = |index: usize| self.candidates[index].copies.get(&task);
            let is_running = copy(owner).is_some_and(|it| *it > Freshness::Stale);
            let is_warm = self.instances[next].said.is_some_and(|it| it.warm.contains(&task));
            // An owner that is still restoring need not finish, if the next has as good a start.
            let is_ready =
                task >= shape.stateful || is_warm || !is_running && copy(next) >= copy(owner);
            let member = (is_held && is_ready).then(|| choose(&self.instances, next)).flatten();
            let reason = if self.candidates[owner].is_available() {
                Reason::Balance
            } else {
                Reason::Stopping
            };
            let release = member.map(|member| Release { revision: self.revision, member });
            self.moves.insert(task, Move { to: self.instances[next].id.into(), reason, release });
        }
    }

    /// Evens out the workers of each instance that has no move under way. They share their state.
    fn balance_workers(&mut self, work: &Work) {
        for (instance, _) in
            self.instances.iter().zip(&self.candidates).filter(|(_, it)| it.is_available())
        {
            let is_moving = |(task, it): (&u32, &Move)| {
                it.to == instance.id || instance.share.members.values().any(|it| it.contains(task))
            };
            if instance.workers.len() < 2 || self.moves.iter().any(is_moving) {
                continue;
            }
            let tasks = |(bin, &member): (usize, &&str)| {
                instance.share.members[member].range(..work.tasks()).map(move |&task| (task, bin))
            };
            let before: BTreeMap<_, _> =
                instance.workers.iter().enumerate().flat_map(tasks).collect();
            let mut after = before.clone();
            instance.scales(work, &self.moves).level(&mut after, |task| [(before[&task], 1)]);
            for (task, bin) in after.into_iter().filter(|(task, bin)| before[task] != *bin) {
                let release =
                    Some(Release { revision: self.revision, member: instance.workers[bin].into() });
                self.moves.insert(
                    task,
                    Move { to: instance.id.into(), reason: Reason::Balance, release },
                );
            }
        }
    }
}
