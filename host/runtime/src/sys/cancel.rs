//! Waiting and retrying in a way that can be cancelled.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use weir_common::LogLimiter;
use weir_kafka::KafkaError;

use super::signal::{Signal, Subscription};
use super::{now, thread};
use crate::error::RuntimeError;

/// How often a thread looks at what cannot wake it: a deadline, or a signal handler's flag.
const TICK: Duration = Duration::from_millis(100);
const FIRST_RETRY: Duration = Duration::from_millis(5);
const SLOWEST_RETRY: Duration = Duration::from_millis(500);
const COMMAND_RETRY_LIMIT: Duration = Duration::from_secs(20);

/// Tells some work to stop, and ends its waits at once. Clones are cancelled together.
#[derive(Clone, Default)]
pub struct CancelToken {
    own: Switch,
    /// The switches of other tokens, each of which cancels this one too.
    others: Vec<Switch>,
    /// How long one error is retried. An instance has no limit.
    retry_limit: Option<Duration>,
}

/// The flag by which one token is cancelled, and the threads that wait for it.
#[derive(Clone, Default)]
struct Switch {
    is_set: Arc<AtomicBool>,
    set: Signal,
    /// Whether the flag is set from outside, which wakes nobody.
    is_polled: bool,
}

impl CancelToken {
    /// Returns a token that is cancelled once `flag` is set, as by a signal handler.
    pub fn watching(flag: Arc<AtomicBool>) -> Self {
        let own = Switch { is_set: flag, set: Signal::default(), is_polled: true };
        Self { own, ..Self::default() }
    }

    /// Returns a token for a person who waits, under which a lasting error becomes the result.
    pub fn for_command() -> Self {
        Self { retry_limit: Some(COMMAND_RETRY_LIMIT), ..Self::default() }
    }

    /// Returns a command's token that is also cancelled once `flag` is set.
    pub fn for_command_until(flag: Arc<AtomicBool>) -> Self {
        Self { retry_limit: Some(COMMAND_RETRY_LIMIT), ..Self::watching(flag) }
    }

    /// Returns a token under which nothing is tried twice.
    pub fn without_retries() -> Self {
        Self { retry_limit: Some(Duration::ZERO), ..Self::default() }
    }

    /// Returns a token like this one that `other` cancels too.
    pub(crate) fn or(&self, other: &Self) -> Self {
        let others = self.others.iter().chain(other.switches()).cloned().collect();
        Self { others, ..self.clone() }
    }

    fn switches(&self) -> impl Iterator<Item = &Switch> {
        self.others.iter().chain([&self.own])
    }

    /// Cancels the token, and wakes whoever waits on it.
    pub fn cancel(&self) {
        self.own.is_set.store(true, Ordering::Release);
        self.own.set.notify();
    }

    /// Whether [`Self::retry`] gives up on an error that lasts.
    pub(crate) fn gives_up(&self) -> bool {
        self.retry_limit.is_some()
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.switches().any(|switch| switch.is_set.load(Ordering::Acquire))
    }

    /// Whether this token itself is cancelled, and not only one that it was joined with.
    pub(crate) fn is_cancelled_itself(&self) -> bool {
        self.own.is_set.load(Ordering::Acquire)
    }

    /// Fails if the token is cancelled.
    pub(crate) fn check(&self) -> Result<(), RuntimeError> {
        if self.is_cancelled() { Err(RuntimeError::Cancelled) } else { Ok(()) }
    }

    /// Has a cancellation unpark the calling thread, wherever that waits.
    pub(super) fn subscribe(&self) -> Vec<Subscription> {
        self.switches().map(|switch| switch.set.subscribe()).collect()
    }

    fn park_for(&self, timeout: Duration) -> Result<(), RuntimeError> {
        let _cancellations = self.subscribe();
        self.check()?;
        let is_polled = self.switches().any(|switch| switch.is_polled);
        thread::park_timeout(if is_polled { timeout.min(TICK) } else { timeout });
        self.check()
    }

    /// Waits until this thread is woken, or for a tenth of a second.
    pub(crate) fn park(&self) -> Result<(), RuntimeError> {
        self.park_for(TICK)
    }

    pub(crate) fn sleep(&self, duration: Duration) -> Result<(), RuntimeError> {
        let end = now() + duration;
        while let Some(left) = end.checked_duration_since(now()) {
            self.park_for(left)?;
        }
        self.check()
    }

    /// Waits until `ready` gives something. `changes` must be notified whenever that may be so.
    pub(crate) fn wait_for<T>(
        &self,
        changes: &Signal,
        mut ready: impl FnMut() -> Option<T>,
    ) -> Result<T, RuntimeError> {
        let _changes = changes.subscribe();
        loop {
            if let Some(value) = ready() {
                return Ok(value);
            }
            self.park_for(Duration::MAX)?;
        }
    }

    /// Repeats `attempt` through retriable errors, and logs those that last.
    pub fn retry<T>(
        &self,
        mut attempt: impl FnMut() -> Result<T, KafkaError>,
    ) -> Result<T, RuntimeError> {
        let started = now();
        let warnings = LogLimiter::new();
        let mut pause = FIRST_RETRY;
        loop {
            self.check()?;
            match attempt() {
                Err(KafkaError::Retriable(problem)) => {
                    if self.retry_limit.is_some_and(|limit| now() - started >= limit) {
                        return Err(RuntimeError::Fatal(problem));
                    }
                    if now() - started >= SLOWEST_RETRY && warnings.allows() {
                        tracing::warn!("{problem}; still trying");
                    }
                }
                outcome => return Ok(outcome?),
            }
            self.sleep(pause)?;
            pause = (pause * 2).min(SLOWEST_RETRY);
        }
    }
}
