//! Slow work on a thread of its own, so that the log is followed meanwhile.

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use crate::os::{mpsc, thread};
use crate::runtime::patience::{Patience, Setback, this_thread};

/// With this much, calls into a guest need no stack of their own.
const STACK_BYTES: usize = 4 << 20;

/// Called off when dropped.
pub struct Job<T> {
    patience: Patience,
    result: mpsc::Receiver<Result<T, Setback>>,
}

impl<T: Send + 'static> Job<T> {
    /// The calling thread is woken when it ends.
    pub fn start(
        name: &'static str,
        work: impl FnOnce(&Patience) -> Result<T, Setback> + Send + 'static,
    ) -> Result<Self, Setback> {
        let (patience, (sender, result)) = (Patience::default(), mpsc::channel());
        let (own, waker) = (patience.clone(), this_thread());
        let spawned =
            thread::Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(move || {
                let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(&own)));
                let panicked = |_| Err(Setback::Fatal(format!("thread {name} panicked")));
                // No one waits for a job that was called off.
                drop(sender.send(outcome.unwrap_or_else(panicked)));
                waker.wake();
            });
        spawned.map_err(|error| Setback::Fatal(format!("cannot start a thread: {error}")))?;
        Ok(Self { patience, result })
    }

    /// Gives the result once.
    pub fn poll(&self) -> Option<Result<T, Setback>> {
        self.result.try_recv().ok()
    }

    /// Calls it off, and returns the result if that comes soon enough.
    pub fn stop(self, wait: Duration) -> Option<Result<T, Setback>> {
        self.patience.cancel();
        self.result.recv_timeout(wait).ok()
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        self.patience.cancel();
    }
}
