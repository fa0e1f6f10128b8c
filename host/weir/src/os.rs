//! Time, threads and waiting, as the runtime gets them from the operating system.
//!
//! The runtime takes them from here alone, so that its simulation can stand in for them.
//! A lock must come from here if its holder calls Kafka or waits.

use std::time::{Instant, SystemTime};

pub use std::sync::mpsc;
pub use std::thread;

pub use parking_lot::{Mutex, RwLock, RwLockWriteGuard};

pub fn now() -> Instant {
    Instant::now()
}

pub fn system_time() -> SystemTime {
    SystemTime::now()
}
