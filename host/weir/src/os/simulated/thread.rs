//! What the runtime uses of [`std::thread`].

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use parking_lot::Mutex;

use super::scheduler::{self, Process};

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

#[derive(Default)]
pub struct Builder {
    name: String,
}

pub struct JoinHandle<T> {
    thread: Thread,
    ending: Arc<Mutex<Ending<T>>>,
}

struct Ending<T> {
    result: Option<thread::Result<T>>,
    joiner: Option<Thread>,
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

    pub fn spawn<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<JoinHandle<T>> {
        let ending = Arc::new(Mutex::new(Ending { result: None, joiner: None }));
        let shared = Arc::clone(&ending);
        let work = move || {
            let result = panic::catch_unwind(AssertUnwindSafe(work));
            if result.is_err() && scheduler::is_active() {
                scheduler::fail("it panicked".into());
            }
            let mut ending = shared.lock();
            ending.result = Some(result);
            ending.joiner.iter().for_each(Thread::unpark);
        };
        let thread = if scheduler::is_active() {
            Process::current().spawn(&self.name, work)
        } else {
            Thread::Real(thread::Builder::new().name(self.name).spawn(work)?.thread().clone())
        };
        Ok(JoinHandle { thread, ending })
    }
}

impl<T> JoinHandle<T> {
    pub fn thread(&self) -> &Thread {
        &self.thread
    }

    pub fn is_finished(&self) -> bool {
        self.ending.lock().result.is_some()
    }

    pub fn join(self) -> thread::Result<T> {
        self.ending.lock().joiner = Some(current());
        loop {
            if let Some(result) = self.ending.lock().result.take() {
                return result;
            }
            park_timeout(Duration::MAX);
        }
    }
}
