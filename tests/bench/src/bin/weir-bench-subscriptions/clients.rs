//! Many subscribers on one thread. They speak just enough HTTP, to leave the cores to the instance.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;
use weir_test_support::PATIENCE;

/// Subscriptions to the first keys of the store `counts`. They end when this is dropped.
pub struct Clients {
    /// The last count that each has heard of.
    counts: Arc<[AtomicU64]>,
    events: Arc<AtomicU64>,
    _runtime: Runtime,
}

pub fn key(number: usize) -> String {
    format!("k{number}")
}

impl Clients {
    pub fn connect(address: &str, clients: usize) -> Self {
        let runtime =
            Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime");
        let counts: Arc<[_]> = (0..clients).map(|_| AtomicU64::new(0)).collect();
        let events = Arc::<AtomicU64>::default();
        for number in 0..clients {
            let stream =
                runtime.block_on(async { timeout(PATIENCE, subscribe(address, number)).await });
            let mut stream = stream.expect("an answer in time");
            let (counts, events) = (Arc::clone(&counts), Arc::clone(&events));
            runtime.spawn(async move {
                let mut line = String::new();
                while stream.read_line(&mut line).await.is_ok_and(|bytes| bytes > 0) {
                    if let Some(count) = count_in(&line) {
                        let before = counts[number].swap(count, Ordering::Relaxed);
                        assert!(before <= count, "{} went from {before} to {count}", key(number));
                        events.fetch_add(1, Ordering::Relaxed);
                    }
                    line.clear();
                }
            });
        }
        Self { counts, events, _runtime: runtime }
    }

    pub fn events(&self) -> u64 {
        self.events.load(Ordering::Relaxed)
    }

    pub fn all_have(&self, count: u64) -> bool {
        self.counts.iter().all(|it| it.load(Ordering::Relaxed) == count)
    }
}

async fn subscribe(address: &str, number: usize) -> BufReader<TcpStream> {
    let stream = TcpStream::connect(address).await.expect("a connection");
    let mut stream = BufReader::with_capacity(1024, stream);
    // HTTP/1.0 has no chunks.
    let request = format!("GET /v1/stores/counts/keys/{}/watch HTTP/1.0\r\n\r\n", key(number));
    stream.write_all(request.as_bytes()).await.expect("an open connection");
    let mut status = String::new();
    stream.read_line(&mut status).await.expect("an answer");
    assert!(status.contains(" 200 "), "subscription {number} got {status}: see `ulimit -Hn`");
    stream
}

fn count_in(line: &str) -> Option<u64> {
    line.strip_prefix("data: ")?.split_once("\"value\":")?.1.split(',').next()?.parse().ok()
}
