//! Reads the times and durations in arguments.

use std::time::Duration;

use serde_json::json;
use weir_devtools::files::timestamp;

/// Before 1973, and so more likely seconds than milliseconds.
const SUSPECT_MS: std::ops::Range<i64> = 1_000_000_000..100_000_000_000;

const EXPECTED_DURATION: &str = "expected a duration, such as 30s or 5m";

pub fn duration_or_zero(text: &str) -> Result<Duration, String> {
    let millis = weir_pipeline::parse_millis(text).and_then(|millis| u64::try_from(millis).ok());
    millis.map(Duration::from_millis).ok_or_else(|| EXPECTED_DURATION.into())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    duration_or_zero(text).ok().filter(|it| !it.is_zero()).ok_or_else(|| EXPECTED_DURATION.into())
}

/// Reads a date or epoch milliseconds.
pub fn instant(text: &str) -> Result<i64, String> {
    let time = timestamp::parse(json!(text).to_string().as_bytes())?;
    if text.parse::<f64>().is_ok() && SUSPECT_MS.contains(&time.epoch_ms) {
        return Err("that looks like seconds; give milliseconds, or a date".into());
    }
    if time.assumed_utc {
        eprintln!("note: {text} names no time zone, and is taken as UTC");
    }
    Ok(time.epoch_ms)
}

/// Reads the value of `--since`: an instant, a duration before now, or `earliest`.
pub fn since(text: &str) -> Result<i64, String> {
    let has_unit = text.ends_with(|it: char| it.is_ascii_lowercase());
    match duration(text) {
        _ if text == "earliest" => Ok(0),
        Ok(ago) if has_unit => Ok(jiff::Timestamp::now()
            .as_millisecond()
            .saturating_sub_unsigned(ago.as_millis() as u64)
            .max(0)),
        _ => instant(text),
    }
}
