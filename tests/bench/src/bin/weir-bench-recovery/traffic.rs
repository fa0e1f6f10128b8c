//! Steady input, and a `read_committed` consumer that notes when each result arrives.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rand::distr::{Alphanumeric, SampleString};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde::Deserialize;
use serde::de::IgnoredAny;
use weir_engine::partition::built_in;
use weir_pipeline::topology::Partitioner;
use weir_test_support::rdkafka::consumer::{BaseConsumer, Consumer};
use weir_test_support::rdkafka::{Message, Offset};
use weir_test_support::{Broker, Producer, Record, unwind_if_interrupted, wait_for, wait_until};

use crate::PARTITIONS;

const KEY_BYTES: u64 = 16;
const VALUE_BYTES: u64 = 200;
/// That probes use when the table is empty.
const FEWEST_KEYS: u64 = 1000;
/// Each partition gets a probe this often, and the table as many updates.
const TICK: Duration = Duration::from_millis(2);

pub fn rows_in(megabytes: u64) -> u64 {
    megabytes * 1_000_000 / (KEY_BYTES + VALUE_BYTES)
}

/// In no order, as real keys come.
fn key(row: u64) -> String {
    format!("{:016x}", row.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// One of the first `rows` keys that belongs in that partition.
fn key_in(partition: u32, rows: u64, random: &mut SmallRng) -> String {
    loop {
        let key = key(random.random_range(0..rows));
        if built_in(Partitioner::Murmur2, key.as_bytes(), PARTITIONS.into()) == Some(partition) {
            return key;
        }
    }
}

/// Random letters, so that compression does not shrink the state.
fn row(number: u64, random: &mut SmallRng) -> Record {
    let letters = Alphanumeric.sample_string(random, VALUE_BYTES as usize - 2);
    Record::new(key(number), format!("\"{letters}\""))
}

pub fn write_rows(broker: &Broker, topic: &str, rows: u64) {
    let mut config = broker.client_config();
    config.set("linger.ms", "100");
    let (producer, mut random) = (Producer::new(config), SmallRng::seed_from_u64(1));
    for number in 0..rows {
        unwind_if_interrupted();
        producer.send(topic, &row(number, &mut random));
    }
    producer.flush();
}

#[derive(Deserialize)]
struct Tagged {
    tag: u64,
    value: Joined,
}

#[derive(Deserialize)]
struct Joined {
    /// The probe's number within its partition.
    left: usize,
    right: Option<IgnoredAny>,
}

#[derive(Clone, Copy)]
struct Arrival {
    at: Instant,
    tag: u64,
}

/// By partition, and then by the probe's number.
type Arrivals = Mutex<[Vec<Arrival>; PARTITIONS as usize]>;

pub struct Traffic {
    arrivals: Arc<Arrivals>,
    sending: Running<usize>,
    watching: Running<()>,
}

impl Traffic {
    pub fn start(broker: &Broker, prefix: &str, rows: u64) -> Self {
        let mut config = broker.client_config();
        let producer = Producer::new(config.set("linger.ms", "1").clone());
        let topics = ["probes", "rows"].map(|role| format!("{prefix}-{role}"));
        let sending = Running::spawn(move |stop| send(&producer, &topics, rows, stop));

        let mut config = broker.client_config();
        config.set("group.id", "weir-bench-watcher").set("enable.auto.commit", "false");
        config.set("isolation.level", "read_committed").set("fetch.wait.max.ms", "50");
        let consumer: BaseConsumer = config.create().expect("a consumer");
        let mut partitions = broker.partition_list(&format!("{prefix}-output"));
        partitions.set_all_offsets(Offset::Beginning).expect("a valid offset");
        consumer.assign(&partitions).expect("an assignment");
        let arrivals = Arc::<Arrivals>::default();
        let shared = Arc::clone(&arrivals);
        let watching = Running::spawn(move |stop| watch(&consumer, &shared, rows > 0, stop));
        Self { arrivals, sending, watching }
    }

    fn read<T>(&self, read: impl FnOnce(&[Vec<Arrival>]) -> T) -> T {
        assert!(!self.watching.has_ended(), "a result was wrong");
        read(&*self.arrivals.lock().expect("a watcher that has not failed"))
    }

    /// Waits until every partition has had a result after `since`, and returns how long that took.
    pub fn await_results(&self, since: Instant) -> Duration {
        let first =
            |all: &Vec<Arrival>| Some(all.get(all.partition_point(|it| it.at <= since))?.at);
        let firsts: Vec<_> = wait_for("results in every partition", || {
            self.read(|partitions| partitions.iter().map(first).collect())
        });
        firsts.into_iter().map(|at| at - since).max().unwrap_or_default()
    }

    /// The longest that any partition went without a result, from `since` until now.
    pub fn longest_gap(&self, since: Instant) -> Duration {
        let until = Instant::now();
        self.await_results(until);
        self.widest(|before, after| after.at > since && before.at <= until)
    }

    /// The longest time, in any partition, from the old code's last result to the first with `tag`.
    pub fn gap_before(&self, tag: u64) -> Duration {
        let has_switched = |all: &Vec<Arrival>| all.last().is_some_and(|last| last.tag == tag);
        wait_until("results of the new code", || self.read(|all| all.iter().all(has_switched)));
        self.widest(|before, after| before.tag != tag && after.tag == tag)
    }

    fn widest(&self, counts: impl Fn(Arrival, Arrival) -> bool) -> Duration {
        self.read(|partitions| {
            let pairs = partitions.iter().flat_map(|all| all.windows(2));
            let pairs = pairs.filter(|pair| counts(pair[0], pair[1]));
            pairs.map(|pair| pair[1].at - pair[0].at).max().expect("results around that time")
        })
    }

    /// Stops the input, and waits for the result of every probe.
    pub fn finish(mut self) {
        let sent = self.sending.stop();
        wait_until("the last results", || self.read(|all| all.iter().all(|it| it.len() == sent)));
        self.watching.stop();
    }
}

/// Returns how many probes each partition got.
fn send(producer: &Producer, [probes, table]: &[String; 2], rows: u64, stop: &AtomicBool) -> usize {
    let (started, mut random, mut sent) = (Instant::now(), SmallRng::seed_from_u64(2), 0);
    while !stop.load(Ordering::Relaxed) {
        for partition in 0..PARTITIONS.into() {
            let key = key_in(partition, rows.max(FEWEST_KEYS), &mut random);
            producer.send(probes, &Record::new(key, sent.to_string()));
            if rows > 0 {
                producer.send(table, &row(random.random_range(0..rows), &mut random));
            }
        }
        sent += 1;
        thread::sleep((TICK * sent).saturating_sub(started.elapsed()));
    }
    producer.flush();
    sent as usize
}

fn watch(consumer: &BaseConsumer, arrivals: &Arrivals, has_rows: bool, stop: &AtomicBool) {
    while !stop.load(Ordering::Relaxed) {
        let Some(message) = consumer.poll(Duration::from_millis(100)) else { continue };
        let (message, at) = (message.expect("a result"), Instant::now());
        let Tagged { tag, value } =
            serde_json::from_slice(message.payload().unwrap_or_default()).expect("a joined probe");
        let mut partitions = arrivals.lock().expect("a reader that has not failed");
        let all = &mut partitions[message.partition() as usize];
        assert_eq!(value.left, all.len(), "a result was lost or repeated");
        assert_eq!(value.right.is_some(), has_rows, "a probe did not meet its row");
        all.push(Arrival { at, tag });
    }
}

/// A thread that is told to stop when this is dropped.
struct Running<T>(Arc<AtomicBool>, Option<JoinHandle<T>>);

impl<T: Send + 'static> Running<T> {
    fn spawn(work: impl FnOnce(&AtomicBool) -> T + Send + 'static) -> Self {
        let stop = Arc::<AtomicBool>::default();
        Self(Arc::clone(&stop), Some(thread::spawn(move || work(&stop))))
    }

    fn has_ended(&self) -> bool {
        self.1.as_ref().is_none_or(JoinHandle::is_finished)
    }

    fn stop(&mut self) -> T {
        self.0.store(true, Ordering::Relaxed);
        self.1.take().and_then(|thread| thread.join().ok()).expect("a thread that has not failed")
    }
}

impl<T> Drop for Running<T> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
