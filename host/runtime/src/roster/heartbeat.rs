//! The thread that announces this instance, and reads what the others announce.

use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_common::LogLimiter;
use weir_kafka::{Appender, Cluster, Feed, KafkaError, Partition};
use weir_pipeline::config::Pipeline;

use super::Roster;
use super::liveness::{BEATS, Liveness, Reaction};
use crate::error::RuntimeError;
use crate::sys::{self, CancelToken, Job, this_thread, thread};
use crate::topics::{self, InternalTopic, Role};

const QUEUE_BYTES: usize = 1 << 20;
/// How far back the topic is read. That holds several heartbeats of every live instance, however
/// seldom it is compacted.
const TAIL_OFFSETS: i64 = 8192;
/// An instance that cannot withdraw in this time expires instead.
const WITHDRAWAL_WAIT: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// How often the thread does its client's chores, and tries again after an error.
const TICK: Duration = Duration::from_millis(500);

/// The thread that keeps a [`Roster`] up to date.
pub struct Heartbeat(Job<()>);

impl Heartbeat {
    /// Starts the thread. It cancels `dependents` if it meets an error that waiting does not cure.
    pub fn start(
        roster: &Arc<Roster>,
        pipeline: &Pipeline,
        cluster: &Arc<dyn Cluster>,
        dependents: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        let roster = Arc::clone(roster);
        let cluster = Arc::clone(cluster);
        let pipeline = pipeline.clone();
        let work = move |cancel: &CancelToken| loop {
            match run(&roster, &pipeline, &*cluster, cancel) {
                Err(RuntimeError::Retry(problem)) => tracing::warn!("{problem}; still trying"),
                ended => return ended,
            }
            cancel.sleep(TICK)?;
        };
        Job::spawn_vital("weir-roster", dependents, work).map(Self)
    }

    /// Withdraws the announcement. Fails with the error that ended the thread, if one did.
    pub fn stop(self) -> Result<(), RuntimeError> {
        self.0.stop(WITHDRAWAL_WAIT).unwrap_or(Ok(()))
    }
}

fn run(
    roster: &Roster,
    pipeline: &Pipeline,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<(), RuntimeError> {
    let _own_news = roster.changes.subscribe();
    let topic = [InternalTopic::single(&pipeline.application, Role::Instances)];
    topics::provide(&topic, pipeline, cluster, cancel)?;
    let partition = Partition::new(&topic[0].name, 0);
    let mut appender = cluster.appender();
    let fetcher = cluster.lone_fetcher(QUEUE_BYTES)?;
    loop {
        let offsets = cancel.retry(|| cluster.watermarks(&partition))?;
        let mut round = Round {
            roster,
            appender: &mut *appender,
            partition: &partition,
            feed: fetcher.open(
                &partition,
                offsets.start.max(offsets.end - TAIL_OFFSETS),
                this_thread(),
            )?,
            fresh_from: offsets.end,
            liveness: Liveness::default(),
            beat: 0,
            beat_due: sys::now(),
            interval: pipeline.failover_timeout / BEATS,
            warnings: LogLimiter::new(),
            must_give_way: false,
        };
        loop {
            if cancel.is_cancelled() {
                round.bury(roster.id());
                return Ok(());
            }
            fetcher.serve();
            match round.read().and_then(|()| round.announce()) {
                Ok(_) if round.must_give_way => return Err(RuntimeError::TakeNewId),
                Ok(wait) => thread::park_timeout(wait.min(TICK)),
                // The topic was truncated, or made again.
                Err(KafkaError::OutOfRange) => break,
                Err(error) => return Err(error.into()),
            }
        }
    }
}

/// The heartbeat thread's state, for as long as it reads the topic without a gap.
struct Round<'a> {
    roster: &'a Roster,
    appender: &'a mut dyn Appender,
    partition: &'a Partition,
    feed: Box<dyn Feed>,
    fresh_from: i64,
    liveness: Liveness,
    beat: u64,
    beat_due: Instant,
    interval: Duration,
    warnings: LogLimiter,
    must_give_way: bool,
}

impl Round<'_> {
    fn read(&mut self) -> Result<(), KafkaError> {
        let own = self.roster.state.lock().own.clone();
        let position = self.feed.position();
        let mut must_announce = false;
        let mut dead = Vec::new();
        while let Some(input) = self.feed.read()? {
            for (row, &offset) in input.offsets().iter().enumerate() {
                let record = input.records().get(row);
                let id = String::from_utf8_lossy(record.key.unwrap_or_default());
                match self.liveness.read(&own, &id, record.value, offset >= self.fresh_from) {
                    Reaction::Announce => must_announce = true,
                    Reaction::GiveWay => self.must_give_way = true,
                    Reaction::Bury(ids) => dead.extend(ids),
                    Reaction::Warn(warning) if self.warnings.allows() => {
                        tracing::warn!("{warning}")
                    }
                    Reaction::Warn(_) | Reaction::None => {}
                }
            }
        }
        let mut state = self.roster.state.lock();
        state.has_news |= must_announce;
        if self.feed.position() >= self.fresh_from
            && (self.feed.position() > position || !state.loaded)
        {
            let before = (std::mem::replace(&mut state.loaded, true), state.version);
            state.list(self.liveness.members().cloned().collect());
            if before != (true, state.version) {
                self.roster.changes.notify();
            }
        }
        drop(state);
        for id in dead {
            tracing::info!("instance `{id}` has gone silent");
            self.bury(&id);
        }
        Ok(())
    }

    /// Returns how long it is until the next announcement is due.
    fn announce(&mut self) -> Result<Duration, KafkaError> {
        let now = sys::now();
        let mut state = self.roster.state.lock();
        let is_due = self.beat_due <= now;
        if std::mem::take(&mut state.has_news) || is_due {
            if is_due {
                // Heartbeats that were held up and arrive together must count as one.
                self.beat += u64::from(self.liveness.echoed == self.beat);
                self.beat_due = now + self.interval;
            }
            let value = state.own.encode(self.beat);
            drop(state);
            match self.appender.append(self.partition, self.roster.id().as_bytes(), Some(&value)) {
                Err(KafkaError::Retriable(problem)) => {
                    if self.warnings.allows() {
                        tracing::warn!("cannot announce this instance: {problem}; still trying");
                    }
                    self.roster.state.lock().has_news = true;
                    return Ok(RETRY_AFTER);
                }
                Err(error) => return Err(error),
                Ok(_) => self.roster.state.lock().note_announced(now, self.interval * BEATS),
            }
        }
        Ok(self.beat_due.saturating_duration_since(sys::now()))
    }

    /// A tombstone that fails is no loss: whoever finds the announcement expires it again.
    fn bury(&mut self, id: &str) {
        if let Err(error) = self.appender.append(self.partition, id.as_bytes(), None) {
            tracing::debug!("cannot remove instance `{id}` from the roster: {error}");
        }
    }
}
