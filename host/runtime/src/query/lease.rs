//! How long a worker may answer queries for its tasks.
//!
//! A paused process still believes that it owns them. So it answers only while the coordinator
//! has heard from it more recently than the group could have evicted it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::sys::Mutex;

const RETRY_AFTER: Duration = Duration::from_millis(100);

/// The time until which one worker may answer as its tasks' owner.
#[derive(Default)]
pub struct Lease {
    until: Mutex<Option<Instant>>,
}

impl Lease {
    pub fn holds_at(&self, now: Instant) -> bool {
        self.until.lock().is_some_and(|until| now < until)
    }
}

/// Decides when to renew the lease, one request at a time.
pub struct Renewal {
    lease: Arc<Lease>,
    session_timeout: Duration,
    /// The unanswered request, if any. It holds when it was sent, or `None` if the lease was
    /// forfeited since.
    asked: Option<Option<Instant>>,
    due: Instant,
}

impl Renewal {
    pub fn new(session_timeout: Duration, now: Instant) -> Self {
        Self { lease: Arc::default(), session_timeout, asked: None, due: now }
    }

    pub fn lease(&self) -> &Arc<Lease> {
        &self.lease
    }

    /// Returns when to ask next, or `None` while a request is unanswered.
    pub fn due(&self) -> Option<Instant> {
        self.asked.is_none().then_some(self.due)
    }

    /// Notes a request. `now` must be from before it was sent.
    pub fn asked(&mut self, now: Instant) {
        self.asked = Some(Some(now));
    }

    pub fn answered(&mut self, accepted: bool, now: Instant) {
        self.due = now + RETRY_AFTER;
        if let (Some(Some(asked)), true) = (self.asked.take(), accepted) {
            // The margin is for clocks that run at different rates.
            *self.lease.until.lock() = Some(asked + self.session_timeout.mul_f32(0.9));
            self.due = asked + self.session_timeout / 6;
        }
    }

    /// Ends the lease for good, and starts another for when the worker has joined again.
    pub fn forfeit(&mut self, now: Instant) {
        *std::mem::take(&mut self.lease).until.lock() = None;
        self.asked = self.asked.map(|_| None);
        self.due = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn it_runs_from_the_question_and_not_from_the_answer() {
        let start = Instant::now();
        let mut renewal = Renewal::new(6 * SECOND, start);
        renewal.asked(start);
        assert!(renewal.due().is_none() && !renewal.lease().holds_at(start));
        renewal.answered(true, start + 4 * SECOND);
        assert!(renewal.lease().holds_at(start + 5 * SECOND));
        assert!(!renewal.lease().holds_at(start + 6 * SECOND));
    }

    #[test]
    fn neither_a_refusal_nor_an_answer_to_an_old_membership_renews_it() {
        let start = Instant::now();
        let mut renewal = Renewal::new(6 * SECOND, start);
        renewal.asked(start);
        renewal.answered(false, start);
        assert!(!renewal.lease().holds_at(start));

        renewal.asked(start);
        renewal.answered(true, start);
        let old = Arc::clone(renewal.lease());
        renewal.asked(start);
        renewal.forfeit(start);
        renewal.answered(true, start);
        assert!(!old.holds_at(start) && !renewal.lease().holds_at(start));
    }
}
