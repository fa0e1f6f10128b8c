//! Asks for random keys. It speaks just enough HTTP, to leave the cores to the instance.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::Builder;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use weir_test_support::PATIENCE;

use crate::table::{self, Table};

pub struct Load<'a> {
    pub table: &'a Table<'a>,
    pub connections: u16,
}

struct Schedule {
    start: Instant,
    length: Duration,
    rate: Option<u32>,
    taken: AtomicU32,
}

impl Schedule {
    /// When the next request is due, whether or not earlier ones were answered in time.
    fn next(&self) -> Option<Instant> {
        let due = self.rate.map_or_else(Instant::now, |rate| {
            self.start
                + Duration::from_secs(self.taken.fetch_add(1, Ordering::Relaxed).into()) / rate
        });
        (due < self.start + self.length).then_some(due)
    }
}

impl Load<'_> {
    /// At `rate` a second, or else as fast as it can. Returns the time from when each request
    /// was due until its answer came.
    pub fn run(&self, length: Duration, rate: Option<u32>) -> Vec<Duration> {
        let runtime = Builder::new_current_thread().enable_all().build().expect("a runtime");
        runtime.block_on(async {
            let mut streams = Vec::new();
            for _ in 0..self.connections {
                let stream = TcpStream::connect(self.table.instance.address()).await;
                streams.push(stream.expect("a connection"));
            }
            let schedule =
                Arc::new(Schedule { start: Instant::now(), length, rate, taken: 0.into() });
            let askers = streams
                .into_iter()
                .map(|stream| ask(stream, self.table.rows, Arc::clone(&schedule)));
            let waits = timeout(length + PATIENCE, askers.collect::<JoinSet<_>>().join_all()).await;
            waits.expect("answers in time").concat()
        })
    }
}

async fn ask(mut stream: TcpStream, rows: u64, schedule: Arc<Schedule>) -> Vec<Duration> {
    stream.set_nodelay(true).expect("a TCP socket");
    let (mut waits, mut answer) = (Vec::new(), Vec::with_capacity(1024));
    let mut random = SmallRng::seed_from_u64(rand::random());
    while let Some(mut due) = schedule.next() {
        if due > Instant::now() {
            sleep_until(due).await;
            // The timer is a millisecond or two late, which is not the instance's doing.
            due = Instant::now();
        }
        let key = table::key(random.random_range(0..rows));
        let request = format!("GET /v1/stores/rows/keys/{key} HTTP/1.1\r\nhost: localhost\r\n\r\n");
        stream.write_all(request.as_bytes()).await.expect("an open connection");
        answer.clear();
        // No value holds a brace.
        while answer.last() != Some(&b'}') {
            assert!(
                stream.read_buf(&mut answer).await.expect("an answer") > 0,
                "the instance hung up"
            );
        }
        waits.push(due.elapsed());
        let answer = String::from_utf8_lossy(&answer);
        let is_right =
            answer.starts_with("HTTP/1.1 200") && answer.contains(&format!("\"value\":\"{key}"));
        assert!(is_right, "for {key}: {answer}");
    }
    waits
}
