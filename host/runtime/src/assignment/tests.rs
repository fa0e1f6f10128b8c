//! Properties of [`place`].

use std::cmp::Reverse;
use std::collections::BTreeMap;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;

use super::*;

const WARM: Freshness = Freshness::Following(Reverse(0));

#[derive(Clone, Debug)]
struct Cluster {
    candidates: Vec<Candidate>,
    work: Work,
    places: Vec<Place>,
}

impl Cluster {
    fn new(instances: usize, tasks: u32, standbys: usize) -> Self {
        let places = vec![Place { wanted_standbys: standbys, ..Place::default() }; tasks as usize];
        let mut cluster =
            Self { candidates: Vec::new(), work: Work::new(tasks, &[], &BTreeMap::new()), places };
        (0..instances).for_each(|_| cluster.join());
        cluster
    }

    fn join(&mut self) {
        self.candidates.push(Candidate {
            presence: Presence::Available,
            workers: 1,
            ..Candidate::default()
        });
    }

    fn kill(&mut self, instance: usize) {
        self.candidates[instance] = Candidate::default();
        for place in &mut self.places {
            place.owner.take_if(|it| *it == instance);
            place.standbys.retain(|&it| it != instance);
        }
    }

    fn plan(&mut self) {
        place(&self.candidates, &self.work, &mut self.places);
    }

    /// Warms all who should be, and makes the moves that `is_done` picks. Returns how many.
    fn advance(&mut self, is_done: impl Fn(u32) -> bool) -> usize {
        let mut moves = 0;
        for (task, place) in (0..).zip(&mut self.places) {
            for (index, candidate) in self.candidates.iter_mut().enumerate() {
                candidate.copies.entry(task).and_modify(|it| *it = Freshness::Stale);
                if [place.owner, place.next].contains(&Some(index))
                    || place.standbys.contains(&index)
                {
                    candidate.copies.insert(task, WARM);
                }
            }
            if let Some(next) = place.next.take_if(|_| is_done(task)) {
                place.owner = Some(next);
                moves += 1;
            }
        }
        moves
    }

    fn settle(&mut self) -> usize {
        self.plan();
        let moves = self.advance(|_| true);
        let settled = self.places.clone();
        self.plan();
        assert_eq!(self.places, settled);
        moves
    }

    fn counts(&self, tasks: usize) -> Vec<usize> {
        let available = (0..self.candidates.len()).filter(|&it| self.candidates[it].is_available());
        available
            .map(|it| self.places[..tasks].iter().filter(|place| place.owner == Some(it)).count())
            .collect()
    }
}

fn spread(counts: &[usize]) -> usize {
    counts.iter().max().unwrap() - counts.iter().min().unwrap()
}

fn any_cluster() -> impl Strategy<Value = Cluster> {
    (1..8_usize, 1..30_u32, 0..3_usize).prop_flat_map(|(instances, tasks, wanted_standbys)| {
        let presence = prop_oneof![4 => Just(Presence::Available), 1 => Just(Presence::Leaving), 1 => Just(Presence::Absent)];
        let freshness = prop_oneof![Just(Freshness::Stale), (0..50_000_u64).prop_map(|lag| Freshness::Following(Reverse(lag)))];
        let candidate = (presence, 1..4_usize, proptest::option::of("[abc]"), btree_map(0..tasks + 2, freshness, 0..12))
            .prop_map(|(presence, workers, zone, copies)| Candidate { presence, workers, zone, copies });
        let someone = move || proptest::option::of(0..instances);
        let place = (someone(), someone(), someone(), proptest::collection::btree_set(0..instances, 0..3)).prop_map(
            move |(owner, next, former, standbys)| Place { owner, next, former, standbys: Vec::from_iter(standbys), wanted_standbys },
        );
        (vec(candidate, instances), vec(place, tasks as usize), vec(0..=tasks, 0..4), btree_map(0..tasks, 0..=100_u8, 0..6))
            .prop_map(move |(candidates, places, counts, loads)| Cluster { candidates, places, work: Work::new(tasks, &counts, &loads) })
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn every_task_has_one_owner_and_no_running_task_changes_hands(mut cluster in any_cluster()) {
        let before = cluster.places.clone();
        cluster.plan();
        let is_available = |index: usize| cluster.candidates[index].is_available();
        let available = || (0..cluster.candidates.len()).filter(|&it| is_available(it));
        for (task, (before, after)) in (0..).zip(before.iter().zip(&cluster.places)) {
            prop_assert!(after.next.is_none_or(|next| is_available(next) && after.owner != Some(next)));
            if before.owner.is_some() || available().count() == 0 {
                prop_assert_eq!(after.owner, before.owner);
            } else {
                let freshness = |index: usize| cluster.candidates[index].freshness(task);
                let owner = after.owner.unwrap();
                prop_assert!(is_available(owner));
                prop_assert!(freshness(owner) == available().map(freshness).max().unwrap() || before.former == Some(owner));
            }
            let is_leaving = after.target().is_some_and(|it| cluster.candidates[it].presence == Presence::Leaving);
            prop_assert!(!is_leaving || available().count() == 0);
        }
    }

    #[test]
    fn standbys_are_complete_and_leave_the_owners_zone_if_they_can(mut cluster in any_cluster()) {
        cluster.plan();
        for place in cluster.places.iter().filter(|it| it.owner.is_some()) {
            let owner = place.target().unwrap();
            let others = || (0..cluster.candidates.len()).filter(|&it| it != owner && cluster.candidates[it].is_available());
            let distinct = std::collections::BTreeSet::from_iter(&place.standbys);
            prop_assert!(distinct.len() == place.standbys.len() && !distinct.contains(&owner));
            prop_assert!((others().count().min(place.wanted_standbys)..=place.wanted_standbys).contains(&distinct.len()));
            let zone = &cluster.candidates[owner].zone;
            let is_away = |index: &usize| zone.is_none() || cluster.candidates[*index].zone != *zone;
            let away = place.standbys.iter().filter(|it| is_away(it)).count();
            prop_assert!(away >= others().filter(is_away).count().min(place.wanted_standbys));
        }
    }

    #[test]
    fn it_settles_whatever_the_order_of_the_moves(mut cluster in any_cluster(), order in vec(any::<u32>(), 4)) {
        cluster.plan();
        let outcome = |it: &Cluster| it.places.iter().map(|it| (it.target(), it.standbys.clone())).collect::<Vec<_>>();
        let planned = outcome(&cluster);
        for done in order {
            cluster.advance(|task| done >> task & 1 == 1);
            cluster.plan();
            prop_assert_eq!(&outcome(&cluster), &planned);
        }
    }

    #[test]
    fn a_newcomer_takes_its_share_and_nothing_else_moves(instances in 1..9_usize, tasks in 1..60_u32, standbys in 0..3_usize) {
        let mut cluster = Cluster::new(instances, tasks, standbys);
        prop_assert_eq!(cluster.settle(), 0);
        cluster.join();
        prop_assert_eq!(cluster.settle(), tasks as usize / (instances + 1));
        prop_assert!(spread(&cluster.counts(tasks as usize)) <= 1);
    }

    #[test]
    fn a_dead_owners_tasks_go_to_their_standbys_and_are_then_balanced(instances in 2..9_usize, tasks in 1..60_u32, victim in 0..8_usize) {
        let mut cluster = Cluster::new(instances, tasks, 1);
        cluster.settle();
        let before = cluster.places.clone();
        let victim = victim % instances;
        cluster.kill(victim);
        cluster.plan();
        let lost = before.iter().zip(&cluster.places).filter(|(before, _)| before.owner == Some(victim));
        prop_assert!(lost.clone().all(|(before, after)| after.owner == Some(before.standbys[0])));
        let lost = lost.count();
        prop_assert!(cluster.settle() <= lost);
        prop_assert!(spread(&cluster.counts(tasks as usize)) <= 1);
    }

    #[test]
    fn the_readers_of_a_small_topic_are_spread_as_instances_come(instances in 2..7_usize, tasks in 3..40_u32, small in 2..8_u32) {
        let small = small.min(tasks - 1);
        let mut cluster = Cluster { work: Work::new(tasks, &[small, tasks], &BTreeMap::new()), ..Cluster::new(0, tasks, 0) };
        for _ in 0..instances {
            cluster.join();
            cluster.settle();
            prop_assert!(spread(&cluster.counts(small as usize)) <= 1, "{:?}", cluster.counts(small as usize));
            prop_assert!(spread(&cluster.counts(tasks as usize)) <= 1, "{:?}", cluster.counts(tasks as usize));
        }
    }
}

#[test]
fn busy_tasks_part_and_a_larger_instance_takes_more() {
    let mut cluster = Cluster::new(2, 12, 0);
    cluster.settle();
    let busy: Vec<_> =
        (0..12).filter(|&task| cluster.places[task].owner == Some(0)).take(2).collect();
    cluster.work = Work::new(12, &[], &busy.iter().map(|&task| (task as u32, 50)).collect());
    assert_eq!(cluster.settle(), 2);
    assert_ne!(cluster.places[busy[0]].owner, cluster.places[busy[1]].owner);

    let mut cluster = Cluster::new(2, 12, 0);
    cluster.candidates[1].workers = 3;
    cluster.settle();
    assert_eq!(cluster.counts(12), [3, 9]);
}

#[test]
fn an_instance_that_comes_back_gets_the_tasks_that_it_has_on_disk() {
    let mut cluster = Cluster::new(4, 24, 0);
    cluster.settle();
    let before = cluster.places.clone();
    cluster.candidates[2].presence = Presence::Leaving;
    assert_eq!(cluster.settle(), 6);
    cluster.advance(|_| true);
    cluster.candidates[2].presence = Presence::Available;
    assert_eq!((cluster.settle(), cluster.places), (6, before));
}
