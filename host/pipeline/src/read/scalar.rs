//! Reads durations, sizes, numbers and names.

use std::ops::RangeInclusive;
use std::time::Duration;

use bytesize::ByteSize;

use super::item::Item;
use crate::spec::{Millis, TopicName};

pub(super) const DAY: i64 = 86_400_000;
/// The longest duration is a century, so that no sum of a few durations and a date overflows.
const MAX_DURATION: i64 = 36_500 * DAY;
const UNITS: [(&str, i64); 5] =
    [("d", DAY), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// The longest name that Kafka allows a topic.
pub(crate) const MAX_TOPIC_LENGTH: usize = 249;
const MAX_NAME_LENGTH: usize = 100;

impl Item<'_> {
    /// Reads a duration, which may be zero.
    pub fn millis(self) -> Option<Millis> {
        let expected =
            "a duration of at most 36500d, such as `250ms`, `30s`, `5m`, `1h30m` or `7d`";
        self.parsed(expected, parse_millis).map(|millis| self.located(millis))
    }

    pub fn positive_millis(self) -> Option<Millis> {
        let millis = self.millis()?;
        if millis.value == 0 {
            return self.fail(format!("`{}` cannot be zero", self.key), "expected at least `1ms`");
        }
        Some(millis)
    }

    pub fn duration(self) -> Option<Duration> {
        self.positive_millis().map(|millis| Duration::from_millis(millis.value.unsigned_abs()))
    }

    pub fn duration_up_to(self, most: Duration, shown: &str) -> Option<Duration> {
        let duration = self.duration()?;
        if duration > most {
            let message = format!("`{}` is too long", self.key);
            return self.fail(message, format!("expected at most `{shown}`"));
        }
        Some(duration)
    }

    pub fn mebibytes(self, range: RangeInclusive<u64>) -> Option<u64> {
        let least = ByteSize::mib(*range.start());
        let most = ByteSize::mib(*range.end());
        let expected = format!("a size from {least} to {most}, such as `256MiB`");
        self.parsed(&expected, |text| {
            text.parse().ok().filter(|size| (least..=most).contains(size)).map(|s: ByteSize| s.0)
        })
    }

    pub fn number(self, range: RangeInclusive<u32>) -> Option<u32> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.parsed(&expected, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    pub fn boolean(self) -> Option<bool> {
        self.parsed("`true` or `false`", |text| text.to_ascii_lowercase().parse().ok())
    }

    /// Reads a boolean that shapes the graph, and so cannot come from `${..}`.
    pub fn flag(self) -> Option<bool> {
        self.literal("`true` or `false`")?;
        self.boolean()
    }

    pub fn topic(self) -> Option<TopicName> {
        let expected = "a name of 1 to 249 letters, digits, `.`, `_` and `-`";
        let name = self.parsed(expected, |name| {
            let is_valid = (1..=MAX_TOPIC_LENGTH).contains(&name.len())
                && !matches!(name, "." | "..")
                && name.chars().all(|c| c == '.' || is_name_character(c));
            is_valid.then(|| name.to_owned())
        })?;
        Some(self.located(name))
    }

    /// Checks the key as the name of a node, plugin or store.
    pub fn key_as_name(self, what: &str) -> Option<String> {
        if !is_name(self.key) {
            self.refuse_key(format!("`{}` is not a valid name for {what}", self.key), NAME_RULE);
            return None;
        }
        Some(self.key.to_owned())
    }
}

pub(super) const NAME_RULE: &str = "expected 1 to 100 letters, digits, `_` and `-`";

pub(super) fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_LENGTH).contains(&name.len()) && name.chars().all(is_name_character)
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// Parses a duration such as `250ms` or `1h30m`, of at most a century, into milliseconds.
pub fn parse_millis(text: &str) -> Option<i64> {
    if text == "0" {
        return Some(0);
    }
    let mut rest = text;
    let mut total = 0_i64;
    // Units must descend, so that a slip such as `5m5m` is not added up.
    let mut units = UNITS.iter();
    loop {
        let (digits, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let (unit, after) =
            after.split_at(after.find(|c: char| c.is_ascii_digit()).unwrap_or(after.len()));
        let (_, factor) = units.find(|known| known.0 == unit.trim())?;
        total = total.checked_add(digits.parse::<i64>().ok()?.checked_mul(*factor)?)?;
        rest = after;
        if rest.is_empty() {
            return (total <= MAX_DURATION).then_some(total);
        }
    }
}
