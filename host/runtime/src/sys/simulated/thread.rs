//! What the runtime uses of [`std::thread`].

use std::time::Duration;
use std::{io, thread};

use super::scheduler::{self, Process};

/// A handle by which a real or a simulated thread is unparked.
#[derive(Clone)]
pub enum Thread {
    Real(thread::Thread),
    Simulated(usize),
}

impl Thread {
    pub fn unpark(&self) {
        match self {
            Self::Real(thread) => thread.unpark(),
            Self::Simulated(id) => scheduler::unpark(*id),
        }
    }
}

impl Process {
    /// Starts a simulated thread in the process. A panic in `work` fails the run.
    pub fn spawn(self, name: &str, work: impl FnOnce() + 'static) -> Thread {
        Thread::Simulated(self.add_fiber(name, work))
    }
}

pub fn current() -> Thread {
    if scheduler::is_active() {
        Thread::Simulated(scheduler::current())
    } else {
        Thread::Real(thread::current())
    }
}

pub fn sleep(duration: Duration) {
    if scheduler::is_active() { scheduler::sleep(duration) } else { thread::sleep(duration) }
}

pub fn park_timeout(timeout: Duration) {
    if scheduler::is_active() { scheduler::park(timeout) } else { thread::park_timeout(timeout) }
}

/// Starts a simulated thread inside a simulation, and a real one outside.
#[derive(Default)]
pub struct Builder {
    name: String,
}

impl Builder {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn name(self, name: String) -> Self {
        Self { name }
    }

    pub fn stack_size(self, _: usize) -> Self {
        self
    }

    pub fn spawn(self, work: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
        if scheduler::is_active() {
            return Ok(Process::current().spawn(&self.name, work));
        }
        Ok(Thread::Real(thread::Builder::new().name(self.name).spawn(work)?.thread().clone()))
    }
}
