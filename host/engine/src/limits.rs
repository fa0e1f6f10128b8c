//! Checks records against what their topic accepts. A broker refuses a whole commit for one record,
//! so each is checked while `on_error` can still apply.

use std::ops::RangeInclusive;

/// How long a record may be on its way to the broker, with the difference between their clocks.
const TRAVEL_MS: i64 = 60_000;

/// The settings by which a topic refuses records. The default accepts anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TopicLimits {
    /// The size limit of a record's key, value and headers together.
    pub max_record_bytes: Option<usize>,
    /// Whether the topic is compacted, and so refuses a record without a key.
    pub needs_key: bool,
    /// How many milliseconds a timestamp may lie before the broker's clock.
    pub max_age: Option<i64>,
    /// How many milliseconds a timestamp may lie after the broker's clock.
    pub max_lead: Option<i64>,
}

impl TopicLimits {
    /// Returns the timestamps that are sure to be accepted from a commit that starts about `now`.
    pub fn safe_timestamps(&self, now: i64) -> RangeInclusive<i64> {
        let first = self.max_age.map_or(0, |age| (now + TRAVEL_MS).saturating_sub(age));
        let last = self.max_lead.map_or(i64::MAX, |lead| (now - TRAVEL_MS).saturating_add(lead));
        first..=last
    }

    /// Why the topic would refuse such a record, as the end of a sentence about the topic.
    #[inline]
    pub(crate) fn refusal(&self, has_key: bool, timestamp: i64, now: i64) -> Option<String> {
        if self.needs_key && !has_key {
            return Some("is compacted, and so takes no record without a key".into());
        }
        let (limit, side) = match timestamp {
            // The producer gives it the present time.
            ..0 => return None,
            _ if timestamp < now => (self.max_age?, "before"),
            _ => (self.max_lead?, "after"),
        };
        (timestamp.abs_diff(now) > limit.unsigned_abs()).then(|| {
            format!(
                "has message.timestamp.{side}.max.ms={limit}, and so refuses the timestamp \
                 {timestamp}"
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timestamp_is_refused_only_beyond_its_own_side_of_the_limits() {
        let limits = TopicLimits { max_age: Some(100), max_lead: Some(10), ..Default::default() };
        let is_taken = |timestamp| limits.refusal(false, timestamp, 1000).is_none();
        assert_eq!([-1, 0, 899, 900].map(is_taken), [true, false, false, true]);
        assert_eq!([1010, 1011].map(is_taken), [true, false]);
        assert!(limits.safe_timestamps(1000).is_empty());
        assert_eq!(TopicLimits::default().safe_timestamps(1000), 0..=i64::MAX);
    }
}
