//! Locks whose waiters let the other simulated threads run. They are also where a thread may be
//! preempted.

use std::time::Duration;

use parking_lot::{MutexGuard, RwLockReadGuard, RwLockWriteGuard};

use super::{one_in, scheduler};

const PREEMPT_ONE_IN: usize = 16;
const LONGEST_NAP: Duration = Duration::from_millis(50);

/// A mutex that a simulated thread can wait for.
#[derive(Debug, Default)]
pub struct Mutex<T>(parking_lot::Mutex<T>);

/// A read-write lock that a simulated thread can wait for.
#[derive(Debug, Default)]
pub struct RwLock<T>(parking_lot::RwLock<T>);

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(parking_lot::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        acquire(Duration::MAX, || self.0.try_lock()).unwrap_or_else(|| self.0.lock())
    }
}

impl<T> RwLock<T> {
    pub const fn new(value: T) -> Self {
        Self(parking_lot::RwLock::new(value))
    }

    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        acquire(Duration::MAX, || self.0.try_read()).unwrap_or_else(|| self.0.read())
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        acquire(Duration::MAX, || self.0.try_write()).unwrap_or_else(|| self.0.write())
    }

    pub fn try_read_for(&self, timeout: Duration) -> Option<RwLockReadGuard<'_, T>> {
        if scheduler::is_active() {
            acquire(timeout, || self.0.try_read())
        } else {
            self.0.try_read_for(timeout)
        }
    }
}

/// Repeats `attempt` until it gives a guard. Returns `None` after the timeout, and at once outside
/// a simulation.
fn acquire<G>(timeout: Duration, attempt: impl Fn() -> Option<G>) -> Option<G> {
    if !scheduler::is_active() {
        return None;
    }
    if one_in(PREEMPT_ONE_IN) {
        scheduler::sleep(Duration::ZERO);
    }
    let mut waited = Duration::ZERO;
    loop {
        let guard = attempt();
        if guard.is_some() || waited >= timeout {
            return guard;
        }
        let nap = (waited / 2).clamp(Duration::from_micros(100), LONGEST_NAP);
        scheduler::sleep(nap);
        waited += nap;
    }
}
