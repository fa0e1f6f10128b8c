//! Carries what guests log and print into weir's own log, labelled and at a bounded rate.

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use crate::abi::Level;
use crate::message::{MAX_MESSAGE_BYTES, shorten};

const BURST_LINES: f64 = 200.0;
const LINES_PER_SECOND: f64 = 20.0;

/// Where a line came from. Function and node are empty while a plugin starts.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub plugin: &'a str,
    pub function: &'a str,
    pub node: &'a str,
}

/// One plugin's share of the log, for all of its instances.
pub struct PluginLog(Mutex<TokenBucket>);

impl PluginLog {
    pub fn new() -> Self {
        Self(Mutex::new(TokenBucket::new(Instant::now())))
    }

    pub fn write(&self, origin: Origin<'_>, level: Level, message: &str) {
        let Origin { plugin, function, node } = origin;
        macro_rules! write_at {
            ($level:expr) => {
                // Lines that the filter hides must not use up the allowance.
                if tracing::enabled!($level) && self.admit(plugin) {
                    tracing::event!($level, plugin, function, node, "{}", printable(message));
                }
            };
        }
        match level {
            Level::Debug => write_at!(tracing::Level::DEBUG),
            Level::Info => write_at!(tracing::Level::INFO),
            Level::Warn => write_at!(tracing::Level::WARN),
            Level::Error => write_at!(tracing::Level::ERROR),
        }
    }

    fn admit(&self, plugin: &str) -> bool {
        let admission = self.0.lock().unwrap_or_else(PoisonError::into_inner).take(Instant::now());
        match admission {
            Admission::Write { dropped: 0 } | Admission::Drop { first: false } => {}
            Admission::Write { dropped } => {
                tracing::warn!(plugin, "dropped {dropped} of the plugin's log lines");
            }
            Admission::Drop { first: true } => tracing::warn!(
                plugin,
                "the plugin logs more than {LINES_PER_SECOND} lines a second; dropping the excess"
            ),
        }
        matches!(admission, Admission::Write { .. })
    }
}

/// The rate limit on lines. Once it is empty it waits for a second's worth, so that notices about
/// dropped lines stay rare too.
struct TokenBucket {
    lines: f64,
    refilled: Instant,
    dropped: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Admission {
    Write { dropped: u64 },
    Drop { first: bool },
}

impl TokenBucket {
    fn new(now: Instant) -> Self {
        Self { lines: BURST_LINES, refilled: now, dropped: 0 }
    }

    fn take(&mut self, now: Instant) -> Admission {
        let earned = now.saturating_duration_since(self.refilled).as_secs_f64() * LINES_PER_SECOND;
        self.lines = (self.lines + earned).min(BURST_LINES);
        self.refilled = now;
        if self.lines < if self.dropped == 0 { 1.0 } else { LINES_PER_SECOND } {
            self.dropped += 1;
            return Admission::Drop { first: self.dropped == 1 };
        }
        self.lines -= 1.0;
        Admission::Write { dropped: std::mem::take(&mut self.dropped) }
    }
}

/// Escapes control characters, so that a record's text cannot pose as another log line.
fn printable(message: &str) -> String {
    let mut line = String::new();
    for character in message.chars().take(MAX_MESSAGE_BYTES + 1) {
        if character.is_control() && character != '\t' {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    shorten(line)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_flood_is_cut_off_and_counted() {
        let start = Instant::now();
        let mut bucket = TokenBucket::new(start);
        for _ in 0..200 {
            assert_eq!(bucket.take(start), Admission::Write { dropped: 0 });
        }
        assert_eq!(bucket.take(start), Admission::Drop { first: true });
        let half_a_second_later = start + Duration::from_millis(500);
        assert_eq!(bucket.take(half_a_second_later), Admission::Drop { first: false });
        assert_eq!(bucket.take(start + Duration::from_secs(2)), Admission::Write { dropped: 2 });
    }

    #[test]
    fn a_line_stays_one_short_line() {
        assert_eq!(printable("a\nb\u{1b}[0m\té"), "a\\nb\\u{1b}[0m\té");
        assert_eq!(printable(&"€".repeat(5000)), "€".repeat(1365) + "...");
    }
}
