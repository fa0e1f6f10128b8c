//! Slow work on a thread of its own, so that the log is followed meanwhile.

use std::time::Duration;

use crate::os::{mpsc, thread};
use crate::runtime::patience::{Patience, Setback, this_thread};
use crate::runtime::threads::{self, GUEST_STACK_BYTES};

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
        let builder = thread::Builder::new().name(name.into()).stack_size(GUEST_STACK_BYTES);
        let spawned = builder.spawn(move || {
            let outcome = threads::catch_panic(name, || work(&own)).flatten();
            // No one waits for a job that was called off.
            drop(sender.send(outcome));
            waker.wake();
        });
        spawned.map_err(threads::cannot_start)?;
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
