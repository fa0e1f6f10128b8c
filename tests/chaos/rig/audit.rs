//! Queries the store `counts` on every instance, all the time. A count only rises, so an answer
//! below an earlier one, or a 404 after one, came from state that was stale or not committed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::blocking::Client;
use serde_json::Value;

use crate::workloads::{KEYS, key};

const INTERVAL: Duration = Duration::from_millis(25);
/// So that a frozen instance does not keep the others from being asked.
const TIMEOUT: Duration = Duration::from_secs(1);

/// Of the instances that run.
pub type Addresses = Arc<Mutex<BTreeMap<usize, String>>>;

pub struct Auditor {
    stop: Sender<()>,
    thread: JoinHandle<usize>,
}

impl Auditor {
    pub fn start(addresses: Addresses) -> Self {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let http = Client::builder().no_proxy().timeout(TIMEOUT).build().unwrap();
            let (mut highest, mut answers) = ([0; KEYS], 0);
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let Some(address) = fastrand::choice(addresses.lock().values()).cloned() else {
                    continue;
                };
                let number = fastrand::usize(..KEYS);
                let url = format!("http://{address}/v1/stores/counts/keys/{}", key(number));
                let answer = http.get(&url).send().and_then(|it| Ok((it.status(), it.text()?)));
                let Ok((status, body)) = answer else { continue };
                if let Some(count) = count_in(status.as_u16(), &body) {
                    assert!(count >= highest[number], "{url}: {body}, after {}", highest[number]);
                    (highest[number], answers) = (count, answers + 1);
                }
            }
            answers
        });
        Self { stop, thread }
    }

    #[track_caller]
    pub fn finish(self) {
        drop(self.stop);
        let answers = self.thread.join().expect("every answer is right");
        assert!(answers > 0, "no query was answered");
    }
}

/// `None` if the instance could not tell.
#[track_caller]
pub fn count_in(status: u16, body: &str) -> Option<u64> {
    match status {
        200 => Some(serde_json::from_str::<Value>(body).unwrap()["value"].as_u64().unwrap()),
        404 if body.contains("no_such_key") => Some(0),
        503 => None,
        _ => panic!("status {status}: {body}"),
    }
}
