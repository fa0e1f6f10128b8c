//! Sends an application's input, and remembers it for the file runner.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use weir_test_support::{Producer, Record};

const BURST: usize = 10;
const BURST_INTERVAL: Duration = Duration::from_millis(50);
const MOST_BURSTS: usize = 20_000;

#[derive(Clone, Debug)]
pub struct Event {
    /// Without the application's prefix.
    pub topic: &'static str,
    pub key: String,
    /// JSON, or a tombstone.
    pub value: Option<String>,
    pub timestamp: i64,
}

#[derive(Clone)]
pub struct Input {
    pub application: String,
    pub sent: Arc<Mutex<Vec<Event>>>,
}

/// A steady stream of events, until it is dropped.
pub struct Load {
    running: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Input {
    pub fn topic(&self, name: &str) -> String {
        format!("{}-{name}", self.application)
    }

    pub fn send(&self, producer: &Producer, events: impl IntoIterator<Item = Event>) {
        let mut sent = self.sent.lock();
        for event in events {
            let value = event.value.clone().map(String::into_bytes);
            let record = Record { value, ..Record::tombstone(&*event.key).at(event.timestamp) };
            producer.send(&self.topic(event.topic), &record);
            sent.push(event);
        }
    }

    /// `make` is given the number of events before its own.
    pub fn load(&self, producer: Producer, make: fn(usize) -> Event) -> Load {
        let (input, (stop, stopped)) = (self.clone(), mpsc::channel());
        let thread = thread::spawn(move || {
            for _ in 0..MOST_BURSTS {
                let first = input.sent.lock().len();
                input.send(&producer, (first..first + BURST).map(make));
                if stopped.recv_timeout(BURST_INTERVAL) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
            }
            producer.flush();
        });
        Load { running: Some((stop, thread)) }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        let Some((stop, thread)) = self.running.take() else { return };
        drop(stop);
        if !thread::panicking() {
            thread.join().expect("the load is delivered");
        }
    }
}
