//! Reads a time out of a JSON number or string.

use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use weir_pipeline::topology::{TimeUnit, Timestamp};

use super::{excerpt, json};

pub(crate) fn from_json(value: &[u8], rule: &Timestamp) -> Result<i64, String> {
    if value.first() != Some(&b'"') {
        return from_digits(value, rule.unit)
            .ok_or_else(|| format!("{} is not a timestamp", excerpt(value)));
    }
    let mut text = Vec::new();
    json::unquote(value, &mut text)?;
    let parsed = match &rule.format {
        Some(pattern) => with_pattern(&text, pattern),
        None => match from_digits(&text, rule.unit) {
            Some(milliseconds) => return Ok(milliseconds),
            None => String::from_utf8_lossy(&text).parse(),
        },
    };
    parsed.map(jiff::Timestamp::as_millisecond).map_err(|error| match &rule.format {
        Some(pattern) => format!("{} does not fit `{pattern}`: {error}", excerpt(value)),
        None => format!(
            "{} is not an RFC 3339 time with an offset; describe other forms with `format`",
            excerpt(value)
        ),
    })
}

pub(crate) fn from_number(number: i64, unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Seconds => number.saturating_mul(1000),
        TimeUnit::Milliseconds => number,
        TimeUnit::Microseconds => number.div_euclid(1000),
        TimeUnit::Nanoseconds => number.div_euclid(1_000_000),
    }
}

fn from_digits(digits: &[u8], unit: TimeUnit) -> Option<i64> {
    let digits = std::str::from_utf8(digits).ok()?;
    if let Ok(number) = digits.parse() {
        return Some(from_number(number, unit));
    }
    let number = digits.parse::<f64>().ok().filter(|number| number.is_finite())?;
    Some(match unit {
        // Rounded to microseconds first, since 0.001 has no exact binary form.
        TimeUnit::Seconds => ((number * 1e6).round() as i64).div_euclid(1000),
        _ => from_number(number.floor() as i64, unit),
    })
}

/// A pattern without a zone means UTC, and one without a time means midnight.
fn with_pattern(text: &[u8], pattern: &str) -> Result<jiff::Timestamp, jiff::Error> {
    let parts = strtime::parse(pattern, text)?;
    if parts.iana_time_zone().is_some() {
        return Ok(parts.to_zoned_datetime()?.timestamp());
    }
    parts.to_timestamp().or_else(|_| TimeZone::UTC.to_timestamp(parts.to_datetime()?))
}

#[cfg(test)]
mod tests {
    use weir_pipeline::topology::Selector;

    use super::*;

    fn read(json: &str, unit: TimeUnit, format: Option<&str>) -> Result<i64, String> {
        let selector = Selector::Field(Vec::new());
        from_json(json.as_bytes(), &Timestamp { selector, unit, format: format.map(Into::into) })
    }

    #[test]
    fn numbers_follow_the_unit() {
        assert_eq!(read("1700000000.123", TimeUnit::Seconds, None), Ok(1_700_000_000_123));
        assert_eq!(read("\"1500\"", TimeUnit::Microseconds, None), Ok(1));
        assert_eq!(read("1.7e12", TimeUnit::Milliseconds, None), Ok(1_700_000_000_000));
        assert_eq!(read("true", TimeUnit::Seconds, None).unwrap_err(), "true is not a timestamp");
    }

    #[test]
    fn text_needs_an_offset_or_a_pattern() {
        let text = |json, format| read(json, TimeUnit::Milliseconds, format);
        assert_eq!(text("\"1970-01-01T01:00:01.5+01:00\"", None), Ok(1500));
        assert_eq!(text("\"1970-01-01 00:00:02Z\"", None), Ok(2000));
        assert!(text("\"1970-01-01 00:00:02\"", None).unwrap_err().contains("`format`"));
        assert_eq!(text("\"02/01/1970\"", Some("%d/%m/%Y")), Ok(86_400_000));
    }
}
