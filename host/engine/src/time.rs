//! The special values of times, and the rules that every timestamp follows.
//! All times are milliseconds since the Unix epoch.

use weir_pipeline::topology::Topology;

/// The time before any record.
pub(crate) const NO_TIME: i64 = -1;

/// The time to which [`Driver::drain`](crate::Driver::drain) takes a stage's windows. It is far
/// from overflowing, and from any real time.
pub(crate) const END_OF_TIME: i64 = 1 << 62;

/// Refuses a time that cannot be a record's.
pub(crate) fn check_time(time: i64, now: i64, topology: &Topology) -> Result<(), String> {
    if time < 0 {
        return Err(format!("the timestamp {time} is negative"));
    }
    if time > now.saturating_add(topology.max_clock_skew) {
        let shown = jiff::Timestamp::from_millisecond(time)
            .map_or(String::new(), |time| format!(" ({time})"));
        return Err(format!(
            "the timestamp {time}{shown} is further in the future than `max_clock_skew` allows; is its unit right?"
        ));
    }
    Ok(())
}

/// Returns how far a row's timestamp moves stream time: its stage's, and each operator's own. That
/// is never past the clock, or one record from the future would make all those of the present late.
pub(crate) fn stream_time_of(timestamp: i64, now: i64) -> i64 {
    timestamp.min(now)
}
