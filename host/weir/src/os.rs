//! Time, threads and locks. The runtime takes them from here alone, so that unit tests can run it
//! on [`simulated`] ones.

#[cfg(test)]
pub mod simulated;

#[cfg(not(test))]
pub use self::real::*;
#[cfg(test)]
pub use self::simulated::{Mutex, RwLock, mpsc, now, system_time, thread};

#[cfg(not(test))]
mod real {
    pub use std::sync::mpsc;
    pub use std::thread;
    use std::time::{Instant, SystemTime};

    pub use parking_lot::{Mutex, RwLock};

    pub fn now() -> Instant {
        Instant::now()
    }

    pub fn system_time() -> SystemTime {
        SystemTime::now()
    }
}
