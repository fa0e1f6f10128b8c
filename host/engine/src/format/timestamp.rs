//! Reads a time out of a JSON number or string.

use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::TimeZone;
use weir_pipeline::topology::TimeUnit;

use crate::json;
use crate::text::excerpt;

/// The numbers that probably count seconds. As seconds they are the years 2001 to 2286, and as
/// milliseconds the first months of 1970.
pub(crate) const LIKELY_SECONDS: Range<i64> = 1_000_000_000..10_000_000_000;

/// A point in time that was read from text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time {
    /// The time, in epoch milliseconds.
    pub epoch_ms: i64,
    /// Whether the text named no time zone.
    pub assumed_utc: bool,
}

/// Reads RFC 3339, RFC 2822, and the year-first forms that databases and spreadsheets write.
pub fn parse_date(text: &str) -> Option<Time> {
    let time = |at: Timestamp, assumed_utc| Time { epoch_ms: at.as_millisecond(), assumed_utc };
    if let Ok(at) = text.parse() {
        return Some(time(at, false));
    }
    if let Ok(zoned) = rfc2822::parse(text) {
        return Some(time(zoned.timestamp(), false));
    }
    let text = as_iso_8601(text)?;
    if let Ok(at) = text.parse() {
        return Some(time(at, false));
    }
    // A zone in brackets would be parsed and then ignored.
    let civil = text.parse::<DateTime>().ok().filter(|_| !text.contains('['))?;
    Some(time(TimeZone::UTC.to_timestamp(civil).ok()?, true))
}

/// Mends `2024/01/31 09:30:00 UTC` and `2024-01-31 09:30:00 +0100`.
fn as_iso_8601(text: &str) -> Option<String> {
    let (date, rest) = text.split_at_checked("2024-01-31".len())?;
    let rest = match rest.strip_suffix("UTC").or(rest.strip_suffix("GMT")) {
        Some(time) => format!("{}Z", time.trim_end()),
        None => rest.replace(" +", "+").replace(" -", "-"),
    };
    let year_first = date.bytes().take(4).all(|byte| byte.is_ascii_digit());
    year_first.then(|| date.replace(['/', '.'], "-") + &rest)
}

/// Reads a JSON value as epoch milliseconds. A JSON null is no time.
pub(crate) fn from_json(
    value: &[u8],
    unit: Option<TimeUnit>,
    pattern: Option<&str>,
) -> Result<Option<i64>, String> {
    match value {
        b"null" => Ok(None),
        [b'"', ..] => from_text(value, unit, pattern).map(Some),
        _ => from_unquoted(value, unit, pattern).map(Some),
    }
}

fn from_text(value: &[u8], unit: Option<TimeUnit>, pattern: Option<&str>) -> Result<i64, String> {
    let mut text = Vec::new();
    json::unquote_into(value, &mut text)?;
    if let Some(pattern) = pattern {
        let misfit = |error| format!("{} does not fit `{pattern}`: {error}", excerpt(value));
        return with_pattern(&text, pattern).map(Timestamp::as_millisecond).map_err(misfit);
    }
    from_digits(&text, unit).unwrap_or_else(|| {
        // Nobody is there to warn, so a record's zone is never guessed.
        let time = parse_date(&String::from_utf8_lossy(&text)).filter(|time| !time.assumed_utc);
        time.map(|time| time.epoch_ms).ok_or_else(|| {
            format!(
                "{} is not an RFC 3339 time with an offset; describe other forms with `format`",
                excerpt(value)
            )
        })
    })
}

fn from_unquoted(
    value: &[u8],
    unit: Option<TimeUnit>,
    pattern: Option<&str>,
) -> Result<i64, String> {
    let Some(counted) = from_digits(value, unit) else {
        return Err(format!("{} is not a timestamp", excerpt(value)));
    };
    let Some(pattern) = pattern else { return counted };
    match with_pattern(&padded(value, pattern), pattern) {
        Ok(time) => Ok(time.as_millisecond()),
        // One field may hold both text in a pattern and counts since the epoch.
        Err(_) if unit.is_some() => counted,
        Err(error) => Err(format!(
            "{} does not fit `{pattern}`: {error}; if numbers count from 1970, give their `unit`",
            excerpt(value)
        )),
    }
}

/// Puts back the leading zeros that a number has lost: under `%y%m%d`, 91011 is in 2009.
fn padded(number: &[u8], pattern: &str) -> Vec<u8> {
    let digits = number.strip_suffix(b".0").unwrap_or(number);
    let sample = strtime::format(pattern, Timestamp::UNIX_EPOCH).unwrap_or_default();
    let mut text = vec![b'0'; sample.len().saturating_sub(digits.len())];
    text.extend_from_slice(digits);
    text
}

/// Converts a count since the epoch to milliseconds. Without a unit it counts milliseconds, and is
/// refused if it looks like seconds.
pub(crate) fn from_number(number: i64, unit: Option<TimeUnit>) -> Result<i64, String> {
    Ok(match unit {
        None if LIKELY_SECONDS.contains(&number) => {
            return Err(format!(
                "{number} looks like seconds, since as milliseconds it is in 1970; give the \
                 `timestamp` a `unit` of `s` or `ms`"
            ));
        }
        Some(TimeUnit::Days) => number.saturating_mul(86_400_000),
        Some(TimeUnit::Seconds) => number.saturating_mul(1000),
        Some(TimeUnit::Milliseconds) | None => number,
        Some(TimeUnit::Microseconds) => number.div_euclid(1000),
        Some(TimeUnit::Nanoseconds) => number.div_euclid(1_000_000),
    })
}

/// Reads digits as a count since the epoch. Returns `None` if they are no number.
fn from_digits(digits: &[u8], unit: Option<TimeUnit>) -> Option<Result<i64, String>> {
    let digits = std::str::from_utf8(digits).ok()?;
    if let Ok(number) = digits.parse() {
        return Some(from_number(number, unit));
    }
    let number = digits.parse::<f64>().ok().filter(|number| number.is_finite())?;
    Some(match unit {
        // Rounded to microseconds first, since 0.001 has no exact binary form.
        Some(TimeUnit::Seconds) => Ok(((number * 1e6).round() as i64).div_euclid(1000)),
        _ => from_number(number.floor() as i64, unit),
    })
}

/// Parses a time by a `strftime` pattern. A pattern without a zone means UTC, and one without a
/// time means midnight.
fn with_pattern(text: &[u8], pattern: &str) -> Result<Timestamp, jiff::Error> {
    // `%z` is any offset to most parsers, and only `+0100` to this one.
    let with_offset = |spelling| {
        let pieces = pattern.split("%%").map(|piece| piece.replace("%z", spelling));
        strtime::parse(Vec::from_iter(pieces).join("%%"), text).ok()
    };
    let parts = strtime::parse(pattern, text)
        .or_else(|error| ["%:::z", "Z"].into_iter().find_map(with_offset).ok_or(error))?;
    if parts.iana_time_zone().is_some() {
        return Ok(parts.to_zoned_datetime()?.timestamp());
    }
    parts.to_timestamp().or_else(|_| TimeZone::UTC.to_timestamp(parts.to_datetime()?))
}

#[cfg(test)]
mod tests {
    use super::TimeUnit::{Days, Microseconds, Milliseconds, Seconds};
    use super::*;

    /// 2024-03-05T00:00:00Z
    const DAY: i64 = 1_709_596_800_000;

    fn read(json: &str, unit: Option<TimeUnit>, format: Option<&str>) -> Result<i64, String> {
        from_json(json.as_bytes(), unit, format).map(Option::unwrap)
    }

    #[test]
    fn numbers_follow_the_unit() {
        assert_eq!(read("1700000000.123", Some(Seconds), None), Ok(1_700_000_000_123));
        assert_eq!(read("\"1500\"", Some(Microseconds), None), Ok(1));
        assert_eq!(read("1.7e12", None, None), Ok(1_700_000_000_000));
        assert_eq!(read("19787", Some(Days), None), Ok(DAY));
        assert_eq!(read("true", Some(Seconds), None).unwrap_err(), "true is not a timestamp");
    }

    #[test]
    fn ten_digits_need_a_unit() {
        for json in ["1000000000", "9999999999", "1700000000.5", "1.7e9", "\"1700000000\""] {
            assert!(read(json, None, None).unwrap_err().contains("`unit`"), "{json}");
            assert!(LIKELY_SECONDS.contains(&read(json, Some(Milliseconds), None).unwrap()));
        }
        assert_eq!(read("999999999", None, None), Ok(999_999_999));
        assert_eq!(read("10000000000", None, None), Ok(10_000_000_000));
        assert_eq!(read("\"1970-01-13T00:00:00Z\"", None, None), Ok(1_036_800_000));
    }

    #[test]
    fn text_needs_an_offset_or_a_pattern() {
        let text = |json, format| read(json, None, format);
        assert_eq!(text("\"1970-01-01T01:00:01.5+01:00\"", None), Ok(1500));
        assert_eq!(text("\"1970-01-01 00:00:02Z\"", None), Ok(2000));
        assert_eq!(text("\"1970/01/01 00:00:02 UTC\"", None), Ok(2000));
        assert_eq!(text("\"Thu, 01 Jan 1970 00:00:02 GMT\"", None), Ok(2000));
        assert!(text("\"1970-01-01 00:00:02\"", None).unwrap_err().contains("`format`"));
        assert_eq!(text("\"02/01/1970\"", Some("%d/%m/%Y")), Ok(86_400_000));
    }

    #[test]
    fn an_offset_may_have_any_usual_spelling() {
        let read = |time| read(&format!("\"05/03/2024 {time}\""), None, Some("%d/%m/%Y %H:%M%z"));
        for time in ["01:30+0130", "01:30+01:30", "01:00+01", "00:00Z"] {
            assert_eq!(read(time), Ok(DAY), "{time}");
        }
        assert!(read("00:00").unwrap_err().contains("does not fit"));
    }

    #[test]
    fn a_pattern_reads_a_numbers_digits() {
        for (json, pattern, time) in [
            ("20240305", "%Y%m%d", DAY),
            ("20240305.0", "%Y%m%d", DAY),
            ("2024030501", "%Y%m%d%H", DAY + 3_600_000),
            ("20240305000001.5", "%Y%m%d%H%M%S%.f", DAY + 1500),
            ("5032024", "%d%m%Y", DAY),
            ("91011", "%y%m%d", 1_255_219_200_000),
            ("1709596800", "%s", DAY),
        ] {
            assert_eq!(read(json, None, Some(pattern)), Ok(time), "{json}");
            assert_eq!(read(json, Some(Milliseconds), Some(pattern)), Ok(time), "{json}");
        }
    }

    #[test]
    fn a_number_that_fits_no_pattern_counts_only_in_a_known_unit() {
        for (json, pattern) in [("20241305", "%Y%m%d"), ("1709596800", "%Y-%m-%d")] {
            let error = read(json, None, Some(pattern)).unwrap_err();
            assert!(error.contains(pattern) && error.contains("`unit`"), "{error}");
        }
        assert_eq!(read("1709596800", Some(Seconds), Some("%Y-%m-%d")), Ok(DAY));
    }
}
