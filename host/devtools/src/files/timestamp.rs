//! The ways in which people write a point in time.

use jiff::civil::Date;
use weir_engine::format::timestamp::{Time, parse_date};
use weir_engine::{excerpt, json};

/// Reads a point in time from a JSON number or string.
pub fn parse(json: &[u8]) -> Result<Time, String> {
    let quoted = json::unquote(json);
    let text = String::from_utf8_lossy(quoted.as_deref().unwrap_or(json));
    let text = text.trim();
    let refuse = |reason: &str| format!("the timestamp {} {reason}", excerpt(json));
    let exact = |epoch_ms| Ok(Time { epoch_ms, assumed_utc: false });

    if quoted.is_some() && is_compact_date(text) {
        return Err(refuse("may be a date or milliseconds; write 2024-01-31, or a number"));
    }
    if let Ok(epoch_ms) = text.parse() {
        return exact(epoch_ms);
    }
    if let Ok(number) = text.parse::<f64>() {
        const LARGEST_EXACT: f64 = (1u64 << 53) as f64;
        return match number {
            _ if number.abs() > LARGEST_EXACT => Err(refuse("is out of range")),
            _ if number.fract() == 0.0 => exact(number as i64),
            _ => Err(refuse("is not a whole number of milliseconds; if seconds, multiply by 1000")),
        };
    }
    parse_date(text).ok_or_else(|| {
        refuse("is not epoch milliseconds or a year-first date, such as 2024-01-31T09:30:00Z")
    })
}

/// Reads `{"start": ..., "end": ...}`.
pub(crate) fn parse_window(json: &[u8]) -> Result<[i64; 2], String> {
    let mut members = json::members(json).unwrap_or_default();
    members.sort();
    match members[..] {
        [(br#""end""#, end), (br#""start""#, start)] => {
            Ok([parse(start)?.epoch_ms, parse(end)?.epoch_ms])
        }
        _ => Err(r#"expected a `window` such as {"start": 0, "end": 300000}"#.into()),
    }
}

/// Whether `text` is like 20240131 or 20240131093000.
fn is_compact_date(text: &str) -> bool {
    let in_our_time = text.starts_with("19") || text.starts_with("20");
    matches!(text.len(), 8 | 14)
        && in_our_time
        && text.bytes().all(|byte| byte.is_ascii_digit())
        && text[..8].parse::<Date>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2024-01-31T09:30:00Z
    const MORNING: i64 = 1_706_693_400_000;

    #[test]
    fn reads_the_usual_spellings() {
        for (json, epoch_ms, assumed_utc) in [
            ("1706693400000", MORNING, false),
            ("1706693400000.0", MORNING, false),
            ("1.7066934e12", MORNING, false),
            ("-1", -1, false),
            (r#""1706693400000""#, MORNING, false),
            (r#""2024-01-31T09:30:00Z""#, MORNING, false),
            (r#""2024-01-31T09:30:00.250999Z""#, MORNING + 250, false),
            (r#""2024-01-31T10:30:00+01:00""#, MORNING, false),
            (r#""2024-01-31 04:30:00 -0500""#, MORNING, false),
            (r#""2024-01-31 09:30:00 UTC""#, MORNING, false),
            (r#""Wed, 31 Jan 2024 09:30:00 GMT""#, MORNING, false),
            (r#""20240131T093000Z""#, MORNING, false),
            (r#""2024-01-31 09:30""#, MORNING, true),
            (r#""2024\/01\/31 09:30:00""#, MORNING, true),
            (r#""2024-01-31""#, MORNING - 34_200_000, true),
        ] {
            assert_eq!(parse(json.as_bytes()), Ok(Time { epoch_ms, assumed_utc }), "{json}");
        }
    }

    #[test]
    fn refuses_to_guess() {
        for (json, reason) in [
            (r#""01/02/2024""#, "year-first"),
            (r#""2024-02-30T00:00:00Z""#, "year-first"),
            (r#""2024-01-31 09:30:00 CST""#, "year-first"),
            (r#""2024-01-31T09:30:00[Asia/Tokyo]""#, "year-first"),
            (r#""20240131""#, "may be a date or milliseconds"),
            ("1706693400.25", "multiply by 1000"),
            ("99999999999999999999", "out of range"),
            (r#""NaN""#, "whole number"),
            ("true", "year-first"),
        ] {
            let error = parse(json.as_bytes()).unwrap_err();
            assert!(error.contains(reason) && error.contains(json), "{error}");
        }
    }
}
