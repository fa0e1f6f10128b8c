//! Finds the records of internal topics that are no longer needed.

use std::collections::VecDeque;

use weir_kafka::Offsets;

use crate::sys::Mutex;

const MOST_MARKS: usize = 1024;

/// What tasks share with the thread that deletes records.
#[derive(Default)]
pub struct Trims {
    /// Before these offsets, internal topics hold nothing that is still needed.
    pub obsolete: Mutex<Offsets>,
    /// The first offsets that the changelogs of this instance's tasks held a moment ago.
    pub changelog_starts: Mutex<Offsets>,
}

/// Tells how much of a windowed store's changelog has expired.
#[derive(Default)]
pub struct TrimMarks {
    /// The changelog before each offset holds nothing later than the time beside it. Both ascend.
    marks: VecDeque<(i64, i64)>,
    written_until: Option<i64>,
}

impl TrimMarks {
    /// Notes a commit that ended the changelog at `offset`, and returns the offset before which
    /// all has expired, if that has moved.
    pub fn commit(&mut self, offset: i64, written_until: i64, expired_before: i64) -> Option<i64> {
        let written_until =
            self.written_until.map_or(written_until, |last| last.max(written_until));
        self.written_until = Some(written_until);
        self.marks.pop_back_if(|&mut (_, until)| until == written_until);
        self.marks.push_back((offset, written_until));
        if self.marks.len() > MOST_MARKS {
            self.thin();
        }
        let expired = self.marks.partition_point(|&(_, until)| until < expired_before);
        self.marks.drain(..expired).next_back().map(|(offset, _)| offset)
    }

    /// Keeps marks evenly spread in time. Losing one only delays a trim.
    fn thin(&mut self) {
        let (Some(&(_, first)), Some(&(_, last))) = (self.marks.front(), self.marks.back()) else {
            return;
        };
        let spacing = last.saturating_sub(first) / (MOST_MARKS / 2) as i64 + 1;
        let mut next = first;
        self.marks.retain(|&(_, until)| {
            let keep = until >= next || until == last;
            if keep {
                next = until.saturating_add(spacing);
            }
            keep
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_goes_only_when_its_latest_entry_has_expired() {
        let mut marks = TrimMarks::default();
        assert_eq!(marks.commit(10, 100, 0), None);
        assert_eq!(marks.commit(20, 300, 100), None);
        assert_eq!(marks.commit(30, 200, 250), Some(10));
        assert_eq!(marks.commit(40, 400, 300), None);
        assert_eq!(marks.commit(50, 500, 301), Some(30));
    }

    #[test]
    fn a_long_retention_needs_few_marks_and_trims_nearly_on_time() {
        let mut marks = TrimMarks::default();
        let mut trimmed = 0;
        for time in 0..300_000 {
            trimmed = marks.commit(time, time, time - 100_000).unwrap_or(trimmed);
            assert!(marks.marks.len() <= MOST_MARKS);
            assert!(trimmed == 0 || trimmed < time - 100_000);
        }
        assert!(trimmed > 198_000, "{trimmed}");
    }
}
