//! The last hour's figures and events, in memory.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

pub const KEPT_MS: i64 = 3_600_000;
/// An hour's points, which bounds them even if the clock is set back.
const KEPT_POINTS: usize = 1800;
const KEPT_EVENTS: usize = 500;
/// The span over which a trend is judged.
const RECENT_MS: i64 = 30_000;

/// The application's figures at one time. Those that are unknown are `None`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Point {
    pub at: i64,
    pub lag: Option<i64>,
    /// The records that sources passed on in a second.
    pub read: Option<f64>,
    /// The records that nodes with a `to` passed on in a second.
    pub written: Option<f64>,
    /// The records dropped in a second, by reason.
    pub dropped: Option<BTreeMap<String, f64>>,
    /// The mean time of the commits that succeeded, if any did.
    pub commit_ms: Option<f64>,
    pub failed_commits: u64,
}

/// Something that happened, in words for people.
#[derive(Clone, Serialize, Deserialize)]
pub struct Event {
    pub at: i64,
    /// One of `deployment`, `intervention`, `move`, `instance`, `halt`, `outage` and `recovery`.
    pub kind: String,
    pub message: String,
}

/// The points and events of the last hour, oldest first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    points: VecDeque<Point>,
    events: VecDeque<Event>,
}

impl History {
    pub fn start(&self) -> Option<i64> {
        self.points.front().map(|point| point.at)
    }

    pub fn points(&self) -> impl Iterator<Item = &Point> {
        self.points.iter()
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.events.iter()
    }

    /// Returns the last half minute's points, oldest first.
    pub fn recent(&self) -> Vec<&Point> {
        let now = self.points.back().map_or(0, |point| point.at);
        self.points.iter().filter(|point| point.at >= now - RECENT_MS).collect()
    }

    pub fn add(&mut self, point: Point, events: Vec<Event>) {
        let kept = point.at - KEPT_MS..point.at;
        // Charts need times that rise, which a clock that is set back would spoil.
        self.points.retain(|earlier| kept.contains(&earlier.at));
        self.events.retain(|event| event.at >= kept.start);
        self.points.push_back(point);
        self.events.extend(events);
        self.points.drain(..self.points.len().saturating_sub(KEPT_POINTS));
        self.events.drain(..self.events.len().saturating_sub(KEPT_EVENTS));
    }

    /// Takes back the lags from `at` on, which rested on what Kafka had told before an outage.
    pub fn forget_lag_since(&mut self, at: i64) {
        self.points.iter_mut().rev().take_while(|it| it.at >= at).for_each(|it| it.lag = None);
    }

    /// Takes `earlier` for as far as it reaches. An instance that is starting sees only a part.
    pub fn prepend(&mut self, mut earlier: Self) {
        let end = earlier.points.back().map_or(i64::MIN, |point| point.at);
        self.points.retain(|point| point.at > end);
        self.events.retain(|event| event.at > end);
        earlier.points.append(&mut self.points);
        earlier.events.append(&mut self.events);
        *self = earlier;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn history(times: impl IntoIterator<Item = i64>) -> History {
        let mut history = History::default();
        for at in times {
            let event = Event { at, kind: "move".into(), message: String::new() };
            history.add(Point { at, ..Point::default() }, vec![event]);
        }
        history
    }

    fn times(history: &History) -> Vec<i64> {
        history.points().map(|point| point.at).collect()
    }

    #[test]
    fn it_keeps_an_hour_in_rising_order() {
        assert_eq!(times(&history([0, 5, KEPT_MS + 1])), [5, KEPT_MS + 1]);
        assert_eq!(times(&history([1, 5, 9, 5])), [1, 5]);
        let crowded = history(0..5000);
        assert_eq!((crowded.points.len(), crowded.events.len()), (KEPT_POINTS, KEPT_EVENTS));
    }

    #[test]
    fn an_inherited_history_counts_for_as_far_as_it_reaches() {
        let mut own = history([4, 6]);
        own.prepend(history([1, 3, 5]));
        assert_eq!(times(&own), [1, 3, 5, 6]);
        assert_eq!(own.events().map(|event| event.at).collect::<Vec<_>>(), [1, 3, 5, 6]);
    }
}
