//! Calendar windows, against bounds that are written out.

use jiff::Timestamp;

use crate::cluster::Cluster;
use crate::events::for_each_seed;
use crate::model::Windows;
use crate::properties::{Met, check_stream};
use crate::runs::NOW;

/// A zone, a unit, and the starts of five of them in a row.
const CALENDARS: [(&str, &str, &str); 9] = [
    ("Europe/Berlin", "day", "03-30T00+01 03-31T00+01 04-01T00+02 04-02T00+02 04-03T00+02"),
    ("Europe/Berlin", "day", "10-26T00+02 10-27T00+02 10-28T00+01 10-29T00+01 10-30T00+01"),
    ("Europe/Berlin", "week", "03-18T00+01 03-25T00+01 04-01T00+02 04-08T00+02 04-15T00+02"),
    ("Europe/Berlin", "month", "01-01T00+01 02-01T00+01 03-01T00+01 04-01T00+02 05-01T00+02"),
    ("America/New_York", "month", "08-01T00-04 09-01T00-04 10-01T00-04 11-01T00-04 12-01T00-05"),
    // Midnight is skipped, and then it is repeated.
    ("America/Santiago", "day", "09-07T00-04 09-08T01-03 09-09T00-03 09-10T00-03 09-11T00-03"),
    ("America/Havana", "day", "11-02T00-04 11-03T00-04 11-04T00-05 11-05T00-05 11-06T00-05"),
    (
        "Asia/Kolkata",
        "day",
        "02-28T00+05:30 02-29T00+05:30 03-01T00+05:30 03-02T00+05:30 03-03T00+05:30",
    ),
    (
        "Australia/Lord_Howe",
        "day",
        "10-05T00+10:30 10-06T00+10:30 10-07T00+11 10-08T00+11 10-09T00+11",
    ),
];

fn in_2024(time: &str) -> i64 {
    format!("2024-{time}").parse::<Timestamp>().unwrap().as_millisecond()
}

#[test]
fn every_member_follows_the_local_calendar() {
    let mut met = Met::default();
    for_each_seed(CALENDARS.len() as u64, |seed, rng| {
        // The shift lets each calendar meet each `emit`.
        let (zone, unit, starts) = CALENDARS[(seed + seed / 9) as usize % CALENDARS.len()];
        let starts = Vec::from_iter(starts.split(' ').map(in_2024));
        // Of each window's forty ticks, two are its first instant and two its last.
        let time_of = |tick: i64| {
            let (start, end) = (starts[tick as usize / 40], starts[tick as usize / 40 + 1]);
            start + (end - 1 - start) * (tick % 40 - 1).clamp(0, 37) / 37
        };
        let option = format!("window: {{ calendar: {unit}, zone: {zone}, grace: 2h }}");
        let windows = Windows::Between(starts.clone());
        check_stream(
            (seed, rng),
            (&option, &windows, 7_200_000),
            (&time_of, starts[4] - 1),
            &mut met,
        );
    });
    assert!(met.late > 0 && met.spilled > 0, "{met:?}");
}

#[test]
fn a_long_day_closes_exactly_when_its_grace_ends() {
    let body = "nodes:
  in: { stream: in }
  days:
    from: in
    count: {}
    window: { calendar: day, zone: Europe/Berlin, grace: 1h }
    emit: final
    to: out
  late: { from: days.late, to: late }";
    let mut cluster = Cluster::new(body, 1);
    cluster.now = NOW;
    let (start, end) = (in_2024("10-27T00+02"), in_2024("10-28T00+01"));
    for time in [start, end + 3_599_999, end - 1] {
        cluster.send("in", "k", "1", time);
    }
    cluster.settle();
    assert!(cluster.read("out").is_empty());
    cluster.crash();
    for time in [end + 3_600_000, end - 1] {
        cluster.send("in", "k", "1", time);
    }
    cluster.settle();
    assert_eq!(cluster.read("out"), [format!("k[{start}=2@{}", end - 1)]);
    assert_eq!(cluster.read("late"), [format!("k=1@{}", end - 1)]);
}
