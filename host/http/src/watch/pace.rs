//! Shares out a fixed number of reads a second among all subscriptions, in turn. With more
//! subscriptions, each skips more values, and processing loses no more time.

use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

/// The reads a second for each core, while the application has a backlog and otherwise.
const WHEN_BUSY: u32 = 250;
const OTHERWISE: u32 = 10_000;
const AT_PEERS: usize = 16;
/// Those whose turn comes within one step wake together, since waking costs more than reading.
const STEP: Duration = Duration::from_millis(20);

/// The queue of subscriptions that want to read.
pub struct Pace {
    cores: u32,
    /// Bounds the reads under way at peers, which leaves connections to them for queries.
    pub at_peers: Semaphore,
    /// Held by the first in line, so that a change of pace applies to all who wait.
    line: tokio::sync::Mutex<()>,
    /// When the reads that have been granted are paid for, and the step in which that lies.
    granted: Mutex<(Instant, Instant)>,
}

impl Default for Pace {
    fn default() -> Self {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let now = Instant::now();
        Self {
            cores: cores.min(crate::MOST_THREADS) as u32,
            at_peers: Semaphore::new(AT_PEERS),
            line: tokio::sync::Mutex::default(),
            granted: Mutex::new((now, now)),
        }
    }
}

impl Pace {
    /// Counts `reads` against the pace, and returns when they may begin.
    pub fn charge(&self, reads: usize, is_busy: bool) -> Instant {
        let rate = self.cores * if is_busy { WHEN_BUSY } else { OTHERWISE };
        let (paid_at, step) = &mut *self.granted.lock();
        let turn = Instant::now().max(*paid_at);
        if turn >= *step + STEP {
            *step = turn;
        }
        *paid_at = turn + Duration::from_secs_f64(reads as f64 / f64::from(rate));
        *step
    }

    /// Waits for the turn of one read.
    pub async fn turn(&self, is_busy: impl FnOnce() -> bool) {
        let _first = self.line.lock().await;
        let turn = self.charge(1, is_busy());
        if turn > Instant::now() {
            sleep_until(turn).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whoever_comes_after_a_minute_s_reads_waits_for_that_minute() {
        let start = Instant::now();
        let pace = Pace { cores: 2, ..Pace::default() };
        assert!(pace.charge(60 * 2 * WHEN_BUSY as usize, true) <= Instant::now());
        assert!(pace.charge(1, true) >= start + Duration::from_secs(60));
    }
}
