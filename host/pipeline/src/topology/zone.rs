//! Time zones, and the days, weeks and months in them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use jiff::civil::Date;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{Span, Timestamp};

/// A zone of the IANA database.
///
/// Its rules are those built into weir, so that all instances agree, whatever their systems have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Zone(&'static TimeZone);

/// The length of a calendar window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CalendarUnit {
    /// A local day.
    Day,
    /// An ISO week, which starts on Monday.
    Week,
    /// A month.
    Month,
}

impl Zone {
    /// Looks a zone up, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        // Each of the few hundred zones is loaded once and kept, so that windows stay `Copy`.
        static LOADED: Mutex<BTreeMap<String, Zone>> = Mutex::new(BTreeMap::new());
        let rules = TimeZoneDatabase::bundled().get(name).ok()?;
        let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
        let name = rules.iana_name()?.to_owned();
        Some(*loaded.entry(name).or_insert_with(|| Self(Box::leak(Box::new(rules)))))
    }

    /// Every zone's name.
    pub(crate) fn names() -> Vec<String> {
        TimeZoneDatabase::bundled().available().map(|name| name.to_string()).collect()
    }

    /// Its name, as the database spells it.
    pub fn name(self) -> &'static str {
        self.0.iana_name().unwrap_or_default()
    }

    /// Its offsets and their changes.
    pub fn rules(self) -> &'static TimeZone {
        self.0
    }

    /// The day, week or month that holds `time`. `None` beyond the year 9999.
    pub fn period(self, unit: CalendarUnit, time: i64) -> Option<Range<i64>> {
        let date = self.0.to_datetime(Timestamp::from_millisecond(time).ok()?).date();
        let mut first = unit.first_day(date)?;
        let mut start = self.start_of(first)?;
        loop {
            first = first.checked_add(unit.span()).ok()?;
            let end = self.start_of(first)?;
            // Where clocks go back across midnight, the date returns to a period that has ended.
            if time < end {
                return Some(start..end);
            }
            start = end;
        }
    }

    /// The first instant that has this date or a later one.
    fn start_of(self, date: Date) -> Option<i64> {
        let midnight = self.0.to_ambiguous_timestamp(date.into());
        let earlier = midnight.earlier().ok()?;
        let is_skipped = self.0.to_datetime(earlier).date() < date;
        let start =
            if is_skipped { self.0.following(earlier).next()?.timestamp() } else { earlier };
        Some(start.as_millisecond())
    }
}

impl CalendarUnit {
    /// Its name in a pipeline file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
        }
    }

    /// The most days that it has.
    pub fn days(self) -> i64 {
        match self {
            Self::Day => 1,
            Self::Week => 7,
            Self::Month => 31,
        }
    }

    fn span(self) -> Span {
        match self {
            Self::Month => Span::new().months(1),
            _ => Span::new().days(self.days()),
        }
    }

    fn first_day(self, date: Date) -> Option<Date> {
        match self {
            Self::Day => Some(date),
            Self::Week => {
                date.checked_sub(Span::new().days(date.weekday().to_monday_zero_offset())).ok()
            }
            Self::Month => Some(date.first_of_month()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::CalendarUnit::{Day, Month, Week};
    use super::*;

    fn millis(time: &str) -> i64 {
        time.parse::<Timestamp>().unwrap().as_millisecond()
    }

    #[test]
    fn periods_follow_the_local_clock() {
        for (zone, unit, start, end) in [
            ("Europe/Berlin", Day, "2024-03-31T00:00+01", "2024-04-01T00:00+02"),
            ("Europe/Berlin", Day, "2024-10-27T00:00+02", "2024-10-28T00:00+01"),
            ("Europe/Berlin", Week, "2024-03-25T00:00+01", "2024-04-01T00:00+02"),
            ("Europe/Berlin", Week, "2024-12-30T00:00+01", "2025-01-06T00:00+01"),
            ("europe/berlin", Month, "2024-02-01T00:00+01", "2024-03-01T00:00+01"),
            ("Asia/Kolkata", Day, "2024-03-05T00:00+05:30", "2024-03-06T00:00+05:30"),
            ("Australia/Lord_Howe", Day, "2024-10-06T00:00+10:30", "2024-10-07T00:00+11"),
            // Midnight is skipped, repeated, and passed and then taken back.
            ("America/Santiago", Day, "2024-09-08T01:00-03", "2024-09-09T00:00-03"),
            ("America/Santiago", Day, "2024-09-07T00:00-04", "2024-09-08T01:00-03"),
            ("America/Havana", Day, "2024-11-03T00:00-04", "2024-11-04T00:00-05"),
            ("America/St_Johns", Day, "2010-11-07T00:00-02:30", "2010-11-08T00:00-03:30"),
            // The 30th never was.
            ("Pacific/Apia", Day, "2011-12-29T00:00-10", "2011-12-31T00:00+14"),
        ] {
            let period = millis(start)..millis(end);
            for time in period.clone().step_by(600_000).chain([period.end - 1]) {
                let found = Zone::named(zone).unwrap().period(unit, time);
                assert_eq!(found, Some(period.clone()), "{zone} {start} {time}");
            }
        }
    }

    #[test]
    fn the_days_of_every_zone_leave_no_gap_and_do_not_overlap() {
        for name in Zone::names() {
            let Some(zone) = Zone::named(&name) else { continue };
            let changes = zone.rules().following(Timestamp::UNIX_EPOCH).take(120);
            for change in changes.map(|change| change.timestamp().as_millisecond()) {
                for time in [change - 1, change, change + 1_800_000] {
                    let day = zone.period(Day, time).unwrap();
                    assert!(day.contains(&time), "{name} {time}");
                    assert_eq!(zone.period(Day, day.start), Some(day.clone()), "{name} {time}");
                    assert_eq!(zone.period(Day, day.end).unwrap().start, day.end, "{name} {time}");
                }
            }
        }
    }
}
