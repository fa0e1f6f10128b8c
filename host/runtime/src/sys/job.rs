//! The one way in which the runtime starts a thread, and stops it.

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use super::cancel::CancelToken;
use super::clock::this_thread;
use super::{mpsc, thread};
use crate::error::RuntimeError;

/// The size of each thread's stack. With this much, calls into a guest need no stack of their own.
const STACK_BYTES: usize = 4 << 20;

/// Work on a thread of its own. Dropping it cancels the work, and does not wait.
pub struct Job<T> {
    cancel: CancelToken,
    result: mpsc::Receiver<Result<T, RuntimeError>>,
}

impl<T: Send + 'static> Job<T> {
    /// Starts `work`. When that has ended and dropped all that it captured, the calling thread is
    /// woken. A panic becomes a fatal error.
    pub fn spawn(
        name: &'static str,
        work: impl FnOnce(&CancelToken) -> Result<T, RuntimeError> + Send + 'static,
    ) -> Result<Self, RuntimeError> {
        Self::spawn_vital(name, &CancelToken::default(), work)
    }

    /// Starts work that others cannot do without: if it ends unasked, `dependents` is cancelled.
    pub fn spawn_vital(
        name: &'static str,
        dependents: &CancelToken,
        work: impl FnOnce(&CancelToken) -> Result<T, RuntimeError> + Send + 'static,
    ) -> Result<Self, RuntimeError> {
        let (sender, result) = mpsc::channel();
        let job = Self { cancel: CancelToken::default(), result };
        let cancel = job.cancel.clone();
        let dependents = dependents.clone();
        let starter = this_thread();
        let builder = thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
        let spawned = builder.spawn(move || {
            let _cancellation = cancel.subscribe();
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(&cancel)))
                .unwrap_or_else(|_| Err(panicked(name)));
            // A job that was dropped has nobody to tell.
            drop(sender.send(outcome));
            if !cancel.is_cancelled() {
                dependents.cancel();
            }
            starter.wake();
        });
        match spawned {
            Ok(_) => Ok(job),
            Err(error) => Err(RuntimeError::Fatal(format!("cannot start a thread: {error}"))),
        }
    }

    /// Returns the token that the work was given.
    pub fn token(&self) -> &CancelToken {
        &self.cancel
    }

    /// Returns the result if the work has ended, and only once.
    pub fn poll(&self) -> Option<Result<T, RuntimeError>> {
        self.result.try_recv().ok()
    }

    /// Cancels the work and waits for its end, whatever that is.
    pub fn join(self) {
        self.cancel.cancel();
        drop(self.result.recv());
    }
}

impl Job<()> {
    /// Removes the jobs that have ended. It fails with the first error among them.
    pub fn reap(jobs: &mut Vec<Self>) -> Result<(), RuntimeError> {
        let mut outcome = Ok(());
        jobs.retain(|job| match job.poll() {
            None => true,
            Some(Err(RuntimeError::Cancelled)) => false,
            Some(ended) => {
                if outcome.is_ok() {
                    outcome = ended;
                }
                false
            }
        });
        outcome
    }

    /// Cancels the work, and returns how it ended, or `None` if that takes longer than `timeout`.
    pub fn stop(self, timeout: Duration) -> Option<Result<(), RuntimeError>> {
        self.cancel.cancel();
        match self.result.recv_timeout(timeout).ok()? {
            Err(RuntimeError::Cancelled) => Some(Ok(())),
            outcome => Some(outcome),
        }
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

fn panicked(name: &str) -> RuntimeError {
    RuntimeError::Fatal(format!("thread {name} panicked"))
}
