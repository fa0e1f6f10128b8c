//! Waiting for conditions, never for fixed times.

use std::thread;
use std::time::{Duration, Instant};

use crate::unwind_if_interrupted;

/// How long anything may take. It is generous, so that a loaded machine fails no test.
pub const PATIENCE: Duration = Duration::from_secs(180);

const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Calls `attempt` until it gives a value. `what` completes "timed out waiting for ...".
#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = Duration::from_millis(5);
    loop {
        unwind_if_interrupted();
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}
