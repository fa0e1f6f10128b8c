//! What becomes of a thread that cannot start, or that panics.

use std::io;
use std::panic::{self, AssertUnwindSafe};

use super::patience::Setback;

/// With this much, calls into a guest need no stack of their own.
pub const GUEST_STACK_BYTES: usize = 4 << 20;

pub fn cannot_start(error: io::Error) -> Setback {
    Setback::Fatal(format!("cannot start a thread: {error}"))
}

pub fn panicked(name: &str) -> Setback {
    Setback::Fatal(format!("thread {name} panicked"))
}

/// Does the work of the thread `name`.
pub fn catch_panic<T>(name: &str, work: impl FnOnce() -> T) -> Result<T, Setback> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|_| panicked(name))
}
