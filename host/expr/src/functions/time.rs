//! Functions of timestamps and durations.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{TimeZone, TimeZoneDatabase};

use super::call::{Call, Function, Outcome, Param, Prepared, STRING};
use crate::error::{Fault, excerpt};
use crate::number::{Number, Rounding};
use crate::operators::in_range;
use crate::types::Type;
use crate::value::Value;

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

const TIMESTAMP: Param = Param::Of(&[Type::Timestamp]);
const TIME: Param = Param::Of(&[Type::Timestamp, Type::Duration]);
const OF_DATE: &[Param] = &[TIMESTAMP, Param::Zone];
const OF_CLOCK: &[Param] = &[TIME, Param::Zone];

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new(
        "timestamp(text or milliseconds)",
        &[Param::Of(&[Type::String, Type::Number, Type::Timestamp]), Param::Zone],
        timestamp,
    )
    .last_optional()
    .gives(Type::Timestamp),
    Function::new(
        "duration(text or milliseconds)",
        &[Param::Of(&[Type::String, Type::Number, Type::Duration])],
        duration,
    )
    .gives(Type::Duration),
    Function::new("time.epochMillis()", &[TIMESTAMP], |call| millis(call).map(Value::integer))
        .gives(Type::Number),
    Function::new("time.format(pattern, zone)", &[TIMESTAMP, STRING, Param::Zone], format)
        .last_optional()
        .gives(Type::String),
    getter(Function::new("time.getFullYear(zone)", OF_DATE, |call| field(call, |t| t.year()))),
    getter(Function::new("time.getMonth(zone)", OF_DATE, |call| field(call, |t| t.month() - 1))),
    getter(Function::new("time.getDate(zone)", OF_DATE, |call| field(call, |t| t.day()))),
    getter(Function::new("time.getDayOfMonth(zone)", OF_DATE, |call| field(call, |t| t.day() - 1))),
    getter(Function::new("time.getDayOfYear(zone)", OF_DATE, |call| {
        field(call, |t| t.day_of_year() - 1)
    })),
    getter(Function::new("time.getDayOfWeek(zone)", OF_DATE, |call| {
        field(call, |t| t.weekday().to_sunday_zero_offset())
    })),
    getter(Function::new("time.getHours(zone)", OF_CLOCK, |call| clock(call, HOUR, |t| t.hour()))),
    getter(Function::new("time.getMinutes(zone)", OF_CLOCK, |call| {
        clock(call, MINUTE, |t| t.minute())
    })),
    getter(Function::new("time.getSeconds(zone)", OF_CLOCK, |call| {
        clock(call, SECOND, |t| t.second())
    })),
    getter(Function::new("time.getMilliseconds(zone)", OF_CLOCK, |call| {
        clock(call, 1, |t| t.millisecond())
    })),
];

const fn getter(function: Function) -> Function {
    function.last_optional().gives(Type::Number)
}

/// The zone with an IANA name, or with a fixed offset such as `+05:30`.
pub(crate) fn zone(name: &str) -> Result<TimeZone, Fault> {
    let zone = if name.starts_with(['+', '-']) {
        DateTimeParser::new().parse_time_zone(name)
    } else {
        // Not the system's rules, in which instances could differ.
        TimeZoneDatabase::bundled().get(name)
    };
    zone.map_err(|_| Fault::new(format!("unknown time zone {}", excerpt(name))))
}

fn zone_argument(call: &Call<'_, '_>, index: usize) -> Result<TimeZone, Fault> {
    match call.prepared {
        Prepared::Zone(zone) => Ok(zone.clone()),
        _ if call.has(index) => zone(call.text(index)?),
        _ => Ok(TimeZone::UTC),
    }
}

pub(super) fn instant(millis: i64) -> Result<Timestamp, Fault> {
    Timestamp::from_millisecond(millis).map_err(|_| {
        Fault::new(format!("{millis} milliseconds since the epoch lie beyond the year 9999"))
    })
}

/// The first argument, which is a time or a number, in whole milliseconds.
fn millis(call: &Call<'_, '_>) -> Result<i64, Fault> {
    match &call.args[0] {
        Value::Timestamp(millis) | Value::Duration(millis) => Ok(*millis),
        _ => in_range(call.number(0)?.round(0, Rounding::Floor)?.to_i64()),
    }
}

fn timestamp<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let Value::String(text) = &call.args[0] else {
        return millis(call).map(Value::Timestamp);
    };
    let parsed = match text.parse::<Timestamp>() {
        Err(_) if call.has(1) => {
            let zone = zone_argument(call, 1)?;
            text.parse().and_then(|local: DateTime| zone.to_timestamp(local))
        }
        parsed => parsed,
    };
    let instant = parsed.map_err(|_| {
        Fault::new(format!(
            "{} is not a time such as \"2026-03-01T12:00:00Z\"; text without an offset needs a \
             zone, as in `timestamp(text, \"UTC\")`",
            excerpt(text)
        ))
    })?;
    Ok(Value::Timestamp(instant.as_nanosecond().div_euclid(1_000_000) as i64))
}

fn duration<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let Value::String(text) = &call.args[0] else {
        return millis(call).map(Value::Duration);
    };
    parse_duration(text).map(Value::Duration).ok_or_else(|| {
        let units = "the units are d, h, m, s and ms";
        Fault::new(format!("{} is not a duration such as \"1h30m\"; {units}", excerpt(text)))
    })
}

fn parse_duration(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    let mut total = Number::ZERO;
    let is_amount = |c: char| c.is_ascii_digit() || c == '.';
    while rest != "0" {
        let (amount, after) = rest.split_at(rest.find(|c| !is_amount(c))?);
        let (unit, after) = after.split_at(after.find(is_amount).unwrap_or(after.len()));
        let unit = match unit {
            "d" => Number::from(24 * HOUR),
            "h" => HOUR.into(),
            "m" => MINUTE.into(),
            "s" => SECOND.into(),
            "ms" => 1.into(),
            "us" => "1e-3".parse().ok()?,
            "ns" => "1e-6".parse().ok()?,
            _ => return None,
        };
        total = total.checked_add(&unit.checked_mul(&amount.parse().ok()?).ok()?).ok()?;
        if after.is_empty() {
            break;
        }
        rest = after;
    }
    let millis = total.round(0, Rounding::TowardZero).ok()?.to_i64()?;
    Some(if text.starts_with('-') { -millis } else { millis })
}

fn format<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    // A directive can pad its field to 255 bytes.
    call.budget.spend_bytes(call.text(1)?.matches('%').count() * 255)?;
    let time = instant(millis(call)?)?.to_zoned_datetime(zone_argument(call, 2)?);
    let text = strtime::format(call.text(1)?, &time);
    text.map(Value::string).map_err(|error| Fault::new(format!("invalid time format: {error}")))
}

fn field<'a, T: Into<i64>>(call: &Call<'_, 'a>, get: fn(DateTime) -> T) -> Outcome<'a> {
    Ok(Value::integer(get(zone_argument(call, 1)?.to_datetime(instant(millis(call)?)?))))
}

/// A field of a timestamp's clock, or the whole length of a duration in that unit.
fn clock<'a, T: Into<i64>>(call: &Call<'_, 'a>, unit: i64, get: fn(DateTime) -> T) -> Outcome<'a> {
    match call.args[0] {
        Value::Duration(millis) => Ok(Value::integer(millis / unit)),
        _ => field(call, get),
    }
}
