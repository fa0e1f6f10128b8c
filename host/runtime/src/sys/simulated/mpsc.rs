//! What the runtime uses of [`std::sync::mpsc`].

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use mpsc::{RecvError, SendError};
use parking_lot::Mutex;

use super::now;
use super::thread::{self, Thread};

pub use mpsc::{RecvTimeoutError, TryRecvError};

/// The sending end. Its fields drop in order, so that the receiver wakes to find the sender gone.
pub struct Sender<T> {
    channel: mpsc::Sender<T>,
    bell: Bell,
}

/// The receiving end, which parks its thread while it waits.
pub struct Receiver<T> {
    channel: mpsc::Receiver<T>,
    waiting: Arc<Mutex<Option<Thread>>>,
}

/// Unparks the receiver, on each message and when it is dropped.
#[derive(Clone)]
struct Bell(Arc<Mutex<Option<Thread>>>);

pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let (sender, receiver) = mpsc::channel();
    let waiting = Arc::default();
    let bell = Bell(Arc::clone(&waiting));
    (Sender { channel: sender, bell }, Receiver { channel: receiver, waiting })
}

impl Bell {
    fn ring(&self) {
        self.0.lock().take().iter().for_each(Thread::unpark);
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        self.ring();
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self { channel: self.channel.clone(), bell: self.bell.clone() }
    }
}

impl<T> Sender<T> {
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        self.channel.send(message).map(|()| self.bell.ring())
    }
}

impl<T> Receiver<T> {
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.channel.try_recv()
    }

    pub fn recv(&self) -> Result<T, RecvError> {
        self.recv_until(None).map_err(|_| RecvError)
    }

    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        self.recv_until(Some(now() + timeout))
    }

    fn recv_until(&self, deadline: Option<Instant>) -> Result<T, RecvTimeoutError> {
        loop {
            *self.waiting.lock() = Some(thread::current());
            match self.channel.try_recv() {
                Ok(message) => return Ok(message),
                Err(TryRecvError::Disconnected) => return Err(RecvTimeoutError::Disconnected),
                Err(TryRecvError::Empty) => {}
            }
            match deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(now())) {
                Duration::ZERO => return Err(RecvTimeoutError::Timeout),
                left => thread::park_timeout(left),
            }
        }
    }
}
