//! Keeps facts that come true as the reading of a partition reaches certain offsets.

use std::collections::VecDeque;

/// The most milestones that are kept, which is enough for the surveys of a few commits.
const MOST: usize = 32;

/// The facts about one partition, each with the offset from which it holds.
pub(crate) struct Milestones<T> {
    /// The milestones, in ascending order of offset.
    entries: VecDeque<Milestone<T>>,
}

struct Milestone<T> {
    offset: i64,
    /// The first round that found the partition to end there.
    round: u64,
    fact: T,
}

impl<T> Default for Milestones<T> {
    fn default() -> Self {
        Self { entries: VecDeque::new() }
    }
}

impl<T> Milestones<T> {
    /// `fact` holds once the partition is read to `offset`, where it ended in `round`.
    /// No one will ask about an offset before `position`.
    pub fn add(&mut self, offset: i64, round: u64, fact: T, position: i64) {
        let mut first_round = round;
        while let Some(replaced) = self.entries.pop_back_if(|last| last.offset >= offset) {
            if replaced.offset == offset {
                first_round = replaced.round;
            }
        }
        self.entries.push_back(Milestone { offset, round: first_round, fact });
        let reached = self.count_reached(position);
        self.entries.drain(..reached.saturating_sub(1));
        if self.entries.len() > MOST {
            // A slow reader needs the oldest, and one at the partition's end the newest.
            self.entries.remove(MOST / 2);
        }
    }

    fn count_reached(&self, position: i64) -> usize {
        self.entries.partition_point(|entry| entry.offset <= position)
    }

    /// The latest fact that holds for one who has read all before `position`.
    pub fn at(&self, position: i64) -> Option<&T> {
        Some(&self.entries[self.count_reached(position).checked_sub(1)?].fact)
    }

    pub fn latest(&self) -> Option<&T> {
        self.entries.back().map(|entry| &entry.fact)
    }

    /// The first round known to have begun after the record at `offset` was written.
    pub fn round_after(&self, offset: i64) -> Option<u64> {
        self.entries.get(self.count_reached(offset)).map(|entry| entry.round + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fact_holds_from_its_offset_and_an_end_dates_the_records_before_it() {
        let mut milestones = Milestones::default();
        for (round, offset) in [(1, 10), (2, 10), (3, 20)] {
            milestones.add(offset, round, round, 0);
        }
        assert_eq!(
            [9, 10, 19, 20].map(|at| milestones.at(at)),
            [None, Some(&2), Some(&2), Some(&3)]
        );
        assert_eq!([9, 10, 20].map(|at| milestones.round_after(at)), [Some(2), Some(4), None]);
    }

    #[test]
    fn a_reader_far_behind_keeps_its_next_milestone_and_the_last() {
        let mut milestones = Milestones::default();
        (1..1000).for_each(|round| milestones.add(10 * round as i64, round, round, 0));
        assert_eq!(milestones.entries.len(), MOST);
        assert_eq!((milestones.at(15), milestones.at(10_000)), (Some(&1), Some(&999)));
    }
}
