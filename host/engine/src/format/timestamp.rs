//! Reads a time out of a JSON number or string.

use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::{AmbiguousOffset, TimeZone};
use weir_pipeline::topology::{TimeUnit, Zone};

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

/// How to read one record's time.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reading<'a> {
    pub unit: Option<TimeUnit>,
    pub pattern: Option<&'a str>,
    pub zone: Option<Zone>,
    /// The record's Kafka timestamp.
    pub produced: i64,
}

impl Reading<'_> {
    /// Reads a JSON value as epoch milliseconds. A JSON null is no time.
    pub fn read(self, value: &[u8]) -> Result<Option<i64>, String> {
        let time = match value {
            b"null" => return Ok(None),
            [b'"', ..] => from_text(value, self.unit, self.pattern)?,
            _ => from_unquoted(value, self.unit, self.pattern)?,
        };
        match self.zone.filter(|_| time.assumed_utc) {
            Some(zone) => self.in_zone(zone, time.epoch_ms).map(Some).map_err(|it| it.to_string()),
            // Nobody is there to warn, so a zone is assumed only for a pattern, as documented.
            None if time.assumed_utc && self.pattern.is_none() => Err(format!(
                "{} has no offset; give the `timestamp` a `zone`, such as `UTC`",
                excerpt(value)
            )),
            None => Ok(Some(time.epoch_ms)),
        }
    }

    /// A time that the clocks skip moves on by as much. One that they repeat is the first of the
    /// two, unless the record was produced at about the second.
    fn in_zone(self, zone: Zone, as_utc: i64) -> Result<i64, jiff::Error> {
        let local = TimeZone::UTC.to_datetime(Timestamp::from_millisecond(as_utc)?);
        let ambiguous = zone.rules().to_ambiguous_timestamp(local);
        let first = ambiguous.compatible()?.as_millisecond();
        let AmbiguousOffset::Fold { .. } = ambiguous.offset() else { return Ok(first) };
        let second = ambiguous.later()?.as_millisecond();
        Ok(if self.produced.abs_diff(second) < second.abs_diff(first) / 2 { second } else { first })
    }
}

fn absolute(epoch_ms: i64) -> Time {
    Time { epoch_ms, assumed_utc: false }
}

fn from_text(value: &[u8], unit: Option<TimeUnit>, pattern: Option<&str>) -> Result<Time, String> {
    let mut text = Vec::new();
    json::unquote_into(value, &mut text)?;
    if let Some(pattern) = pattern {
        let misfit = |error| format!("{} does not fit `{pattern}`: {error}", excerpt(value));
        return with_pattern(&text, pattern).map_err(misfit);
    }
    if let Some(counted) = from_digits(&text, unit) {
        return counted.map(absolute);
    }
    parse_date(&String::from_utf8_lossy(&text)).ok_or_else(|| {
        format!("{} is not an RFC 3339 time; describe other forms with `format`", excerpt(value))
    })
}

fn from_unquoted(
    value: &[u8],
    unit: Option<TimeUnit>,
    pattern: Option<&str>,
) -> Result<Time, String> {
    let Some(counted) = from_digits(value, unit).map(|it| it.map(absolute)) else {
        return Err(format!("{} is not a timestamp", excerpt(value)));
    };
    let Some(pattern) = pattern else { return counted };
    match with_pattern(&padded(value, pattern), pattern) {
        Ok(time) => Ok(time),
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

/// Parses a time by a `strftime` pattern. One without a time means midnight.
fn with_pattern(text: &[u8], pattern: &str) -> Result<Time, jiff::Error> {
    // `%z` is any offset to most parsers, and only `+0100` to this one.
    let with_offset = |spelling| {
        let pieces = pattern.split("%%").map(|piece| piece.replace("%z", spelling));
        strtime::parse(Vec::from_iter(pieces).join("%%"), text).ok()
    };
    let parts = strtime::parse(pattern, text)
        .or_else(|error| ["%:::z", "Z"].into_iter().find_map(with_offset).ok_or(error))?;
    if parts.iana_time_zone().is_some() {
        return Ok(absolute(parts.to_zoned_datetime()?.timestamp().as_millisecond()));
    }
    if let Ok(at) = parts.to_timestamp() {
        return Ok(absolute(at.as_millisecond()));
    }
    let epoch_ms = TimeZone::UTC.to_timestamp(parts.to_datetime()?)?.as_millisecond();
    Ok(Time { epoch_ms, assumed_utc: true })
}

#[cfg(test)]
mod tests {
    use super::TimeUnit::{Days, Microseconds, Milliseconds, Seconds};
    use super::*;

    /// 2024-03-05T00:00:00Z
    const DAY: i64 = 1_709_596_800_000;

    fn read(json: &str, unit: Option<TimeUnit>, format: Option<&str>) -> Result<i64, String> {
        let reading = Reading { unit, pattern: format, ..Reading::default() };
        reading.read(json.as_bytes()).map(Option::unwrap)
    }

    #[test]
    fn a_zone_applies_only_to_text_without_an_offset() {
        let millis = |time: &str| time.parse::<Timestamp>().unwrap().as_millisecond();
        let zone = Zone::named("Europe/Berlin");
        for (json, pattern, produced, expected) in [
            (r#""2024-03-05 09:30:00""#, None, None, "2024-03-05T08:30Z"),
            (r#""2024-07-05T09:30""#, None, None, "2024-07-05T07:30Z"),
            (r#""2024-03-05T09:30:00Z""#, None, None, "2024-03-05T09:30Z"),
            ("1709596800000", None, None, "2024-03-05T00:00Z"),
            (r#""05.03.2024""#, Some("%d.%m.%Y"), None, "2024-03-04T23:00Z"),
            ("20240305", Some("%Y%m%d"), None, "2024-03-04T23:00Z"),
            ("1709596800", Some("%s"), None, "2024-03-05T00:00Z"),
            (r#""2024-03-31 02:30""#, None, None, "2024-03-31T01:30Z"),
            (r#""2024-10-27 02:30""#, None, Some("2024-10-27T00:31Z"), "2024-10-27T00:30Z"),
            (r#""2024-10-27 02:30""#, None, Some("2024-10-27T01:31Z"), "2024-10-27T01:30Z"),
            (r#""2024-10-27 02:30""#, None, Some("2025-01-01T00:00Z"), "2024-10-27T00:30Z"),
        ] {
            let produced = produced.map_or(-1, millis);
            let time = Reading { unit: None, pattern, zone, produced }.read(json.as_bytes());
            assert_eq!(time, Ok(Some(millis(expected))), "{json}");
        }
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
        assert!(text("\"1970-01-01 00:00:02\"", None).unwrap_err().contains("`zone`"));
        assert!(text("\"2 January\"", None).unwrap_err().contains("`format`"));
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
