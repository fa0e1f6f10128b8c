//! The clock, threads and locks. The runtime takes them from here alone, so that its tests can run
//! it on simulated ones.
//!
//! Every thread is a `Job`, every wait ends with its [`CancelToken`], and whoever waits for
//! another thread's change subscribes to a `Signal`.

mod cancel;
mod clock;
mod job;
mod signal;

#[cfg(test)]
pub(crate) mod simulated;

pub use self::cancel::CancelToken;
#[cfg(not(test))]
pub(crate) use self::clock::real::{Mutex, RwLock, mpsc, now, system_time, thread};
pub(crate) use self::clock::{this_thread, wall_ms};
pub(crate) use self::job::Job;
pub(crate) use self::signal::{Signal, Subscription};
#[cfg(test)]
pub(crate) use self::simulated::{Mutex, RwLock, mpsc, now, system_time, thread};
