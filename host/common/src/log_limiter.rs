//! Keeps a lasting problem from flooding the log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const QUIET_FOR: Duration = Duration::from_secs(10);

/// Decides how often one recurring warning may be logged.
#[derive(Default)]
pub struct LogLimiter {
    last: Mutex<Option<Instant>>,
}

impl LogLimiter {
    /// Makes a limiter that allows its first warning at once.
    pub const fn new() -> Self {
        Self { last: Mutex::new(None) }
    }

    /// Whether to log now, which is so the first time and then at most once in ten seconds.
    pub fn allows(&self) -> bool {
        let mut last = self.last.lock();
        let allowed = last.is_none_or(|last| last.elapsed() >= QUIET_FOR);
        if allowed {
            *last = Some(Instant::now());
        }
        allowed
    }
}
