//! Records that are mostly in order, with ties, stragglers, jumps and nulls.

use rand::RngExt;

use super::Generator;
use crate::case::{Event, Row};

impl Generator {
    pub(super) fn input(&mut self, sleeps: bool) -> Vec<Event> {
        // Windows are special near zero, and Kafka Streams starts a new segment every minute.
        let mut time: i64 = self.choose(&[0, 0, 1_000, 59_980]);
        let disorder = self.choose(&[0.0, 0.2, 0.5]);
        let keys = self.choose(&[&["a"][..], &["a", "b"], &["a", "b", "c"], &["a", "b", "c", "d"]]);
        let topics = self.topics.clone();
        let mut events = Vec::new();
        for serial in 0..self.rng.random_range(15..=45) {
            time += if self.chance(0.04) {
                self.rng.random_range(10..50)
            } else {
                self.choose(&[0, 1, 1, 2, 3])
            };
            let delay = if self.chance(disorder) { self.rng.random_range(1..16) } else { 0 };
            let value = if self.chance(0.2) { "same".into() } else { format!("v{serial}") };
            let row = Row {
                key: self.chance(0.93).then(|| self.choose(keys).into()),
                window: None,
                value: self.chance(0.87).then_some(value),
                timestamp: (time - delay).max(0),
            };
            events.push(Event::Record { topic: self.choose(&topics), row });
            if sleeps && self.chance(0.25) {
                events.push(Event::Sleep(self.rng.random_range(1..16)));
            }
        }
        events
    }
}
