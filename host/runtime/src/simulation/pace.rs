//! How fast a partition can be fetched, so that some fall far behind the others.

use std::ops::Range;
use std::time::Duration;

use super::world::STORM_MS;
use crate::sys::simulated::{elapsed, one_in, random, random_millis};

/// A backlog can outlast the mishaps, but must leave the instances time to finish.
const SLOW_UNTIL: Duration = Duration::from_millis(STORM_MS as u64 + 1000);

#[derive(Clone, Debug, Default)]
pub struct Pace {
    /// The most records in a fetch, and the pause after it.
    trickle: Option<(usize, Duration)>,
    /// No fetch is answered meanwhile, and a reader that had caught up still seems to have.
    stall: Range<Duration>,
}

impl Pace {
    pub fn random() -> Self {
        let trickle = one_in(4).then(|| (random(1..4), random_millis(20..600)));
        Self { trickle, ..Self::random_stall() }
    }

    /// Full speed, except perhaps for a stall.
    pub fn random_stall() -> Self {
        let start = random_millis(0..STORM_MS - 1000);
        let length = if one_in(7) { random_millis(300..3500) } else { Duration::ZERO };
        Self { trickle: None, stall: start..start + length }
    }

    /// From now on.
    pub fn stalled_for(&self) -> Duration {
        let now = elapsed();
        if self.stall.contains(&now) { self.stall.end - now } else { Duration::ZERO }
    }

    /// The most records that a fetch gets now, and the pause after it.
    pub fn limit(&self) -> (usize, Duration) {
        self.trickle.filter(|_| elapsed() < SLOW_UNTIL).unwrap_or((usize::MAX, Duration::ZERO))
    }
}
