//! Tells a quiet partition from one that cannot be reached, which would look just as quiet.

use std::time::{Duration, Instant};

const FRESH_FOR: Duration = Duration::from_secs(1);

/// Watches one partition for being idle.
pub struct IdleWatch {
    pub after: Duration,
    position: i64,
    quiet_since: Instant,
}

impl IdleWatch {
    pub fn new(after: Duration, now: Instant) -> Self {
        Self { after, position: -1, quiet_since: now }
    }

    /// Whether the partition is idle. `answer` is when the broker was last asked, and the high
    /// watermark that it gave.
    pub fn is_idle(&mut self, position: i64, answer: Option<(Instant, i64)>, now: Instant) -> bool {
        if position != self.position {
            self.position = position;
            self.quiet_since = now;
        }
        let confirms = |(asked, end)| end <= position && now - asked < FRESH_FOR;
        now - self.quiet_since >= self.after && answer.is_some_and(confirms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quiet_is_idle_only_while_the_broker_confirms_it() {
        let start = Instant::now();
        let at = |ms| start + Duration::from_millis(ms);
        let mut watch = IdleWatch::new(Duration::from_secs(5), start);
        let mut is_idle = |answer, position, ms| watch.is_idle(position, answer, at(ms));
        assert!(!is_idle(None, 7, 0));
        assert!(!is_idle(Some((at(4000), 7)), 7, 4100), "not quiet for long enough");
        assert!(!is_idle(None, 7, 5000), "unconfirmed");
        assert!(!is_idle(Some((at(5000), 9)), 7, 5100), "an open transaction holds records");
        assert!(is_idle(Some((at(5200), 7)), 7, 5300));
        assert!(!is_idle(Some((at(5200), 7)), 7, 9000), "the broker has gone silent");
        assert!(!is_idle(Some((at(9000), 8)), 8, 9100), "a record came");
    }
}
