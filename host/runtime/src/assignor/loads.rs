//! Decides when the tasks' measured load is a reason to move them.
//!
//! Measurements are noisy, so the assignment keeps the weights that it has until others, which have
//! lasted, would relieve the busiest worker by a good part.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::step::Facts;
use crate::assignment::{Assignment, Scales, Work};

const SAMPLE_INTERVAL: Duration = Duration::from_secs(20);
/// A load counts only as far as each of this many samples in a row has shown it.
const SAMPLES: usize = 3;
/// Loads are rounded to this many percent, since tasks of equal weight are cheaper to place.
const GRAIN: u8 = 5;
/// A worker that is less busy than this, in percent, needs no relief.
const BUSY: u32 = 50;

type Loads = BTreeMap<u32, u8>;

/// The last samples of each task's load.
#[derive(Default)]
pub struct LoadWatch {
    samples: VecDeque<(Instant, Loads)>,
}

impl LoadWatch {
    /// Returns the loads by which to weigh the tasks from now on.
    pub fn review(&mut self, facts: &Facts<'_>, last: &Assignment, now: Instant) -> Loads {
        let measured = || facts.roster.iter().flat_map(|it| it.loads.clone()).collect();
        let lasting = self.sample(now, measured, !last.moves.is_empty());
        let workers = || last.instances.values().flat_map(|it| it.members.values());
        let lasting = lasting.filter(|loads| {
            let work = facts.shape.work(loads);
            let bins = workers()
                .enumerate()
                .flat_map(|(bin, tasks)| tasks.range(..work.tasks()).map(move |&task| (task, bin)));
            would_relieve(&work, loads, bins.collect(), workers().count())
        });
        lasting.unwrap_or_else(|| last.loads.clone())
    }

    /// Takes a sample if one is due, and then returns the loads that have lasted.
    fn sample(
        &mut self,
        now: Instant,
        measure: impl FnOnce() -> Loads,
        is_moving: bool,
    ) -> Option<Loads> {
        let age = self.samples.back().map(|(at, _)| now - *at);
        if is_moving || age.is_some_and(|age| age > SAMPLE_INTERVAL * 2) {
            self.samples.clear();
        }
        if is_moving || age.is_some_and(|age| age < SAMPLE_INTERVAL) {
            return None;
        }
        self.samples.push_back((now, measure()));
        let (_, mut least) =
            (self.samples.len() == SAMPLES).then(|| self.samples.pop_front())??;
        least.retain(|task, load| {
            let later = self.samples.iter().map(|(_, it)| it.get(task).copied().unwrap_or(0));
            *load = later.fold(*load, u8::min) / GRAIN * GRAIN;
            *load > 0
        });
        Some(least)
    }
}

/// Whether levelling by `work` would take a quarter off the load of the workers that are busy.
fn would_relieve(
    work: &Work,
    loads: &Loads,
    mut bins: BTreeMap<u32, usize>,
    workers: usize,
) -> bool {
    let peak = |bins: &BTreeMap<u32, usize>| {
        let mut sums = vec![0; workers];
        bins.iter()
            .for_each(|(task, &bin)| sums[bin] += u32::from(loads.get(task).copied().unwrap_or(0)));
        sums.into_iter().max().unwrap_or(0)
    };
    let before = peak(&bins);
    let mut scales = Scales::new(work, vec![1; workers]);
    bins.iter().for_each(|(&task, &bin)| scales.add(task, bin));
    scales.level(&mut bins, |_| []);
    before >= BUSY && peak(&bins) * 4 <= before * 3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_load_that_lasts_counts() {
        let (mut watch, start) = (LoadWatch::default(), Instant::now());
        let mut sample = |round, loads: [u8; 2], is_moving| {
            watch.sample(start + SAMPLE_INTERVAL * round, || (0..).zip(loads).collect(), is_moving)
        };
        assert_eq!(
            [sample(0, [43, 90], false), sample(1, [48, 0], false), sample(1, [0, 0], false)],
            [None, None, None]
        );
        assert_eq!(sample(2, [60, 90], false), Some([(0, 40)].into()));
        assert_eq!([sample(3, [60, 90], true), sample(4, [60, 90], false)], [None, None]);
    }

    #[test]
    fn tasks_move_only_for_a_busy_worker_that_it_would_help() {
        let moves = |loads: [u8; 4]| {
            let loads = (0..).zip(loads).collect();
            would_relieve(&Work::new(4, &[], &loads), &loads, (0..).zip([0, 0, 1, 1]).collect(), 2)
        };
        assert!(moves([40, 40, 0, 0]) && moves([100, 100, 5, 0]));
        assert!(!moves([20, 20, 0, 0]), "it is not busy");
        assert!(!moves([90, 5, 0, 0]) && !moves([45, 40, 35, 30]), "it would hardly help");
    }
}
