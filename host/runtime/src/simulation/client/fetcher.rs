//! Reads with `isolation.level=read_committed`, in batches of any size.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use weir_engine::record::Input;
use weir_kafka::{Feed, Fetcher, KafkaError, Partition};

use crate::simulation::coverage::{Feature, note_feature};
use crate::simulation::host::Host;
use crate::simulation::kafka::log::Subscriber;
use crate::simulation::mishap::{Moment, Step};
use crate::simulation::pace::Pace;
use crate::sys::simulated::{elapsed, fail, one_in, random, random_millis};
use crate::sys::thread;

pub struct SimulatedFetcher {
    host: Arc<Host>,
    reading: Arc<Mutex<Reading>>,
}

#[derive(Default)]
struct Reading {
    logs: BTreeSet<usize>,
    /// Of the feed that closed last: its log, when, and its position.
    last_closed: Option<(usize, Duration, i64)>,
}

struct SimulatedFeed {
    host: Arc<Host>,
    reading: Arc<Mutex<Reading>>,
    log: usize,
    partition: u32,
    subscriber: Arc<Subscriber>,
    position: i64,
    caught_up: bool,
    pace: Pace,
    /// A slow partition answers no fetch before this.
    next_fetch_at: Duration,
    /// When a delayed answer comes.
    wakes_at: Duration,
}

impl SimulatedFetcher {
    pub fn new(host: &Arc<Host>) -> Self {
        Self { host: Arc::clone(host), reading: Arc::default() }
    }
}

impl Fetcher for SimulatedFetcher {
    fn open(
        &self,
        partition: &Partition,
        offset: i64,
        waker: Waker,
    ) -> Result<Box<dyn Feed>, KafkaError> {
        let mut broker = self.host.world.broker.lock();
        let log = broker.find(&partition.topic, partition.number)?;
        let mut reading = self.reading.lock();
        if !reading.logs.insert(log) {
            fail(format!("one fetcher reads {partition} in two places"));
        }
        let seeks_back =
            |(closed, at, position)| (closed, at) == (log, elapsed()) && offset < position;
        if partition.topic.ends_with(".repartition") && reading.last_closed.is_some_and(seeks_back)
        {
            note_feature(Feature::FetchedAgain);
        }
        let subscriber = Arc::new(Subscriber { has_news: AtomicBool::new(true), waker });
        broker.logs[log].subscribe(&subscriber);
        subscriber.notify();
        Ok(Box::new(SimulatedFeed {
            host: Arc::clone(&self.host),
            reading: Arc::clone(&self.reading),
            log,
            partition: partition.number,
            subscriber,
            position: offset,
            caught_up: false,
            pace: self.host.world.scenario.paces.get(partition).cloned().unwrap_or_default(),
            next_fetch_at: Duration::ZERO,
            wakes_at: Duration::ZERO,
        }))
    }

    fn serve(&self) {}
}

impl SimulatedFeed {
    /// Whether the answer to a fetch is still on its way.
    fn is_delayed(&mut self) -> bool {
        let now = elapsed();
        let stall = self.pace.stalled_for();
        if self.caught_up && !stall.is_zero() {
            note_feature(Feature::StalledWhileCaughtUp);
        }
        let mut delay =
            self.host.cut_off_for().max(stall).max(self.next_fetch_at.saturating_sub(now));
        if one_in(16) {
            delay += random_millis(0..150);
        }
        if !delay.is_zero() && self.wakes_at <= now {
            self.wakes_at = now + delay;
            let subscriber = Arc::clone(&self.subscriber);
            self.host.world.spawn("fetch", move |_| {
                thread::sleep(delay);
                subscriber.notify();
            });
        }
        !delay.is_zero()
    }
}

impl Feed for SimulatedFeed {
    fn read(&mut self) -> Result<Option<Input>, KafkaError> {
        self.host.check_alive()?;
        if !self.subscriber.has_news.swap(false, Ordering::Relaxed) {
            return Ok(None);
        }
        self.host.reach(Moment::Before, Step::Fetch);
        if self.is_delayed() {
            return Ok(None);
        }
        let broker = self.host.world.broker.lock();
        let log = &broker.logs[self.log];
        if !(log.start..=log.end).contains(&self.position) {
            return Err(KafkaError::OutOfRange);
        }
        let entries = log.readable(self.position);
        if entries.is_empty() {
            self.position = self.position.max(log.last_stable_offset());
            self.caught_up = true;
            return Ok(None);
        }
        let mut input = Input::new(self.partition);
        let (most, pause) = self.pace.limit();
        self.next_fetch_at = elapsed() + pause;
        for entry in entries.iter().take(random(1..2 * entries.len() + 1).min(most)) {
            input.push(entry.offset, entry.message.record());
            self.position = entry.offset + 1;
        }
        self.caught_up = self.position == log.end;
        if !self.caught_up {
            self.subscriber.notify();
        }
        Ok(Some(input))
    }

    fn position(&self) -> i64 {
        self.position
    }

    fn is_caught_up(&self) -> bool {
        self.caught_up
    }
}

impl Drop for SimulatedFeed {
    fn drop(&mut self) {
        let mut reading = self.reading.lock();
        reading.logs.remove(&self.log);
        reading.last_closed = Some((self.log, elapsed(), self.position));
    }
}
