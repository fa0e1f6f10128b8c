//! The real clock and threads, and what is built on either kind.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::SystemTime;

use super::system_time;
use super::thread::{self, Thread};

#[cfg(not(test))]
pub mod real {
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

/// Returns a waker that unparks the calling thread.
pub fn this_thread() -> Waker {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    Arc::new(Unpark(thread::current())).into()
}

/// Returns the time in epoch milliseconds.
pub fn wall_ms() -> i64 {
    system_time().duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}
