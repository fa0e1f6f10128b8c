//! Threads that take turns on one real thread, in an order that a seed decides, under a clock that
//! moves only when all of them wait. Outside [`run`], everything here is the real thing.

pub mod mpsc;
pub mod thread;

mod lock;
mod scheduler;

use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

pub use self::lock::{Mutex, RwLock};
pub use self::scheduler::{Process, Run, elapsed, fail, freeze, name, random, run};

/// What the wall clock shows when a simulation starts.
const START: Duration = Duration::from_secs(1_700_000_000);

pub fn now() -> Instant {
    scheduler::instant().unwrap_or_else(Instant::now)
}

pub fn system_time() -> SystemTime {
    if scheduler::is_active() {
        SystemTime::UNIX_EPOCH + START + elapsed()
    } else {
        SystemTime::now()
    }
}

pub fn one_in(chances: usize) -> bool {
    random(0..chances) == 0
}

pub fn random_millis(range: Range<usize>) -> Duration {
    Duration::from_micros(random(range.start * 1000..range.end * 1000) as u64)
}

pub fn pick<T: Copy>(choices: &[T]) -> T {
    choices[random(0..choices.len())]
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    const LIMIT: Duration = Duration::from_secs(60);

    #[test]
    fn threads_that_wait_for_each_other_fail_the_run() {
        let run = run(1, LIMIT, || {
            let (_sender, receiver) = mpsc::channel::<()>();
            let _ = receiver.recv();
        });
        assert!(run.failure.unwrap().contains("main"));
    }

    #[test]
    fn a_frozen_process_keeps_its_lock_while_time_goes_on() {
        let run = run(1, LIMIT, || {
            let lock = Arc::new(RwLock::new(0));
            let process = Process::new("frozen");
            let shared = Arc::clone(&lock);
            process.spawn("writer", move || {
                let mut guard = shared.write();
                freeze(process, Duration::from_secs(30));
                *guard = 1;
            });
            thread::sleep(Duration::from_secs(1));
            assert!(lock.try_read_for(Duration::from_secs(20)).is_none());
            assert_eq!((*lock.read(), elapsed().as_secs()), (1, 30));
        });
        assert_eq!(run.failure, None);
    }
}
