//! Spreads work over bins, which are instances or the workers of one.
//!
//! Work has several measures, and the *imbalance* is the sum of each bin's squared load in each. A task
//! moves only if that lowers the imbalance, so with the same weights no placement ever comes back.

use std::collections::BTreeMap;

/// The weight of a task in the measure that only counts tasks. Ten percent of a core weigh as much.
const UNIT: i64 = 10;
/// The most that reading a small topic adds, so that a measured load can outweigh it.
const MOST_FOR_A_TOPIC: i64 = 4 * UNIT;
/// Divides by every capacity up to 16, and is large enough to round the others.
const SCALE: i64 = 720_720;

/// What each task weighs.
#[derive(Clone, Debug)]
pub struct Work {
    /// The different weights, each with a number for each measure.
    weights: Vec<Vec<i64>>,
    /// Each task's index among those.
    classes: Vec<usize>,
}

impl Work {
    /// `partition_counts` are those of the topics that tasks read, and `loads` percents of a core.
    pub fn new(tasks: u32, partition_counts: &[u32], loads: &BTreeMap<u32, u8>) -> Self {
        let mut small: Vec<_> =
            partition_counts.iter().copied().filter(|count| (1..tasks).contains(count)).collect();
        small.sort_unstable();
        small.dedup();
        let mut classes = BTreeMap::new();
        let class_of = |task| {
            // With nothing measured, each topic is taken to bring as much work as any other.
            let share = |count: u32| {
                (UNIT * i64::from(tasks) / i64::from(count)).clamp(UNIT + 1, MOST_FOR_A_TOPIC)
            };
            let topics = small.iter().map(|&count| if task < count { share(count) } else { 0 });
            let weight: Vec<_> =
                topics.chain([UNIT, loads.get(&task).map_or(0, |&it| it.into())]).collect();
            let next = classes.len();
            *classes.entry(weight).or_insert(next)
        };
        let of_tasks = (0..tasks).map(class_of).collect();
        let mut weights: Vec<_> = classes.into_iter().collect();
        weights.sort_by_key(|&(_, class)| class);
        Self { weights: weights.into_iter().map(|(weight, _)| weight).collect(), classes: of_tasks }
    }

    pub fn tasks(&self) -> u32 {
        self.classes.len() as u32
    }
}

/// The load of each bin.
pub struct Scales<'a> {
    work: &'a Work,
    capacities: Vec<usize>,
    loads: Vec<Vec<i64>>,
}

impl<'a> Scales<'a> {
    /// Starts with empty bins. One with no capacity is never chosen.
    pub fn new(work: &'a Work, capacities: Vec<usize>) -> Self {
        let measures = work.weights.first().map_or(0, Vec::len);
        Self { work, loads: vec![vec![0; measures]; capacities.len()], capacities }
    }

    pub fn add(&mut self, task: u32, bin: usize) {
        self.shift(task, bin, 1);
    }

    fn shift(&mut self, task: u32, bin: usize, sign: i64) {
        let weight = &self.work.weights[self.work.classes[task as usize]];
        self.loads[bin].iter_mut().zip(weight).for_each(|(load, weight)| *load += sign * weight);
    }

    /// By how much the imbalance changes if a task of this class comes to a bin, or leaves it.
    fn change(&self, class: usize, bin: usize, sign: i64) -> i64 {
        let squares = self.loads[bin].iter().zip(&self.work.weights[class]);
        let squares: i64 = squares.map(|(load, weight)| weight * (weight + 2 * sign * load)).sum();
        squares * (SCALE / self.capacities[bin].max(1) as i64).max(1)
    }

    fn open_bins(&self) -> impl Iterator<Item = usize> {
        (0..self.capacities.len()).filter(|&bin| self.capacities[bin] > 0)
    }

    /// Adds a task to the lightest of the bins that `prefer` ranks highest, and returns that.
    pub fn put<K: Ord>(&mut self, task: u32, prefer: impl Fn(usize) -> K) -> Option<usize> {
        let class = self.work.classes[task as usize];
        let bin = self
            .open_bins()
            .min_by_key(|&bin| (std::cmp::Reverse(prefer(bin)), self.change(class, bin, 1)))?;
        self.add(task, bin);
        Some(bin)
    }

    /// Moves tasks until no single move helps. `bins` has each task that may move, with its bin.
    ///
    /// Of equally good moves it takes the easiest. `ease` lists the bins to which a task goes more
    /// easily than to the rest, each with a rank above 0.
    pub fn level<I>(&mut self, bins: &mut BTreeMap<u32, usize>, ease: impl Fn(u32) -> I)
    where
        I: IntoIterator<Item = (usize, u8)>,
    {
        let mut has_moved = vec![false; self.work.classes.len()];
        loop {
            let lightest =
                |class| self.open_bins().map(|bin| (self.change(class, bin, 1), bin)).min();
            let lightest: Vec<_> = (0..self.work.weights.len()).map(lightest).collect();
            let mut best = None;
            for (&task, &from) in &*bins {
                let class = self.work.classes[task as usize];
                let Some((cost, any)) = lightest[class] else { return };
                let gain = -self.change(class, from, -1) - cost;
                if gain <= 0 || best.is_some_and(|((most, _, _), _, _)| gain < most) {
                    continue;
                }
                let is_as_light = |&(bin, _): &(usize, u8)| {
                    self.capacities[bin] > 0 && self.change(class, bin, 1) == cost
                };
                let (to, rank) = ease(task)
                    .into_iter()
                    .filter(is_as_light)
                    .max_by_key(|it| it.1)
                    .unwrap_or((any, 0));
                best = best.max(Some(((gain, has_moved[task as usize], rank), task, to)));
            }
            let Some((_, task, to)) = best else { return };
            if let Some(from) = bins.insert(task, to) {
                self.shift(task, from, -1);
            }
            self.add(task, to);
            has_moved[task as usize] = true;
        }
    }
}
