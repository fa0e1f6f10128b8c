//! Decides where to read next when records have been dropped.
//!
//! A seek costs a round trip, and each lane may have been cut at another offset. So reading sweeps
//! forward over all the lanes that will soon be needed, before it goes back for the first of them.

use super::lane::Lane;
use crate::bundle::{first_row, record_of};
use crate::input::feed::Demand;

/// Reading over this much is quicker than starting a new fetch.
const SHORT_GAP_BYTES: usize = 2 << 20;

/// The position of a merge's reading, which goes back for records that were dropped.
#[derive(Default)]
pub(super) struct Refetch {
    /// Where the next pushed record lies.
    pub cursor: i64,
    /// Every record before this has been seen at least once.
    pub scanned: i64,
    /// Whether a record was dropped just after it was fetched, so that more from here would be too.
    pub is_full: bool,
    /// The mean size of a Kafka record in the last fetch.
    pub record_bytes: usize,
    /// The first dropped turn when reading last went back.
    went_back_at: Option<i64>,
    /// The buffer is not expected to reach records with later turns.
    horizon: Option<i64>,
}

impl Refetch {
    pub fn new(start: i64) -> Self {
        Self { cursor: start, scanned: start, ..Self::default() }
    }

    /// Where the lanes that will soon be needed were cut.
    fn stops(&self, lanes: &[Lane]) -> impl Iterator<Item = i64> {
        let is_near = |turn| self.horizon.is_none_or(|horizon| turn <= horizon);
        let cut = lanes.iter().filter(move |lane| lane.dropped_turn.is_some_and(is_near));
        cut.map(|lane| lane.known_until)
    }

    /// Returns what to fetch next. `wanted` is where a lane that holds the merge up goes on, and
    /// `is_at_end` tells that the feed has no more for now. The caller must make any seek that this
    /// asks for.
    pub fn demand(&mut self, wanted: i64, lanes: &[Lane], is_at_end: bool) -> Demand {
        let has_more = !is_at_end || self.cursor < self.scanned;
        if has_more && !self.is_full && lanes.iter().any(|lane| lane.known_until == self.cursor) {
            return Demand::More;
        }
        let ahead = self.stops(lanes).chain([wanted]).filter(|&stop| stop >= self.cursor).min();
        let short_gap = first_row((SHORT_GAP_BYTES / self.record_bytes.max(1)) as i64);
        let offset = match ahead {
            Some(stop) if stop - self.cursor <= short_gap => return Demand::More,
            Some(stop) => stop,
            None => {
                // The next sweep will cover about as much time as the last.
                let turn = lanes.iter().filter_map(|lane| lane.dropped_turn).min();
                let times = turn.zip(std::mem::replace(&mut self.went_back_at, turn));
                self.horizon =
                    times.map(|(now, then)| now.saturating_add(now.saturating_sub(then).max(0)));
                self.stops(lanes).fold(wanted, i64::min)
            }
        };
        self.cursor = offset;
        self.is_full = false;
        Demand::From(record_of(offset))
    }
}
