//! One instance, which holds a table.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rand::distr::{Alphanumeric, SampleString};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;
use weir_bench::usage;
use weir_test_support::{Broker, Instance, Launch, Record, unwind_if_interrupted, wait_until};

const TOPIC: &str = "rows";
const PIPELINE: &str = "application: lookups
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP}
nodes:
  rows: { table: rows }";
const KEY_BYTES: usize = 16;
const VALUE_BYTES: usize = 200;
const TICK: Duration = Duration::from_millis(10);

pub struct Table<'a> {
    pub instance: Instance,
    pub rows: u64,
    broker: &'a Broker,
    _directory: TempDir,
}

pub fn key(row: u64) -> String {
    format!("{:016x}", row.wrapping_mul(0xbf58_476d_1ce4_e5b9))
}

/// The value starts with its key, so that answers can be checked. The rest does not compress.
fn record(row: u64, random: &mut SmallRng) -> Record {
    let (key, filler) = (key(row), Alphanumeric.sample_string(random, VALUE_BYTES - KEY_BYTES - 2));
    Record::new(&*key, format!("\"{key}{filler}\""))
}

impl<'a> Table<'a> {
    pub fn load(broker: &'a Broker, megabytes: u64) -> Self {
        let (rows, started) =
            (megabytes * 1_000_000 / (KEY_BYTES + VALUE_BYTES) as u64, Instant::now());
        eprintln!("Loading {rows} rows");
        broker.create_topic(TOPIC, 4);
        let directory = TempDir::new().expect("a temporary directory");
        let file = directory.path().join("pipeline.yaml");
        fs::write(&file, PIPELINE).expect("a writable directory");
        let mut instance = Launch::new(file, broker.bootstrap(), directory.path()).start();
        let (producer, mut random) = (broker.producer(), SmallRng::seed_from_u64(1));
        for row in 0..rows {
            unwind_if_interrupted();
            producer.send(TOPIC, &record(row, &mut random));
        }
        producer.flush();
        instance.wait_ready();
        wait_until("the rows to be processed", || instance.get("/v1/status").json()["lag"] == 0);
        wait_until("RocksDB to finish compacting", || {
            let before = usage::cpu(instance.id()).total_s;
            thread::sleep(Duration::from_secs(1));
            usage::cpu(instance.id()).total_s - before < 0.1
        });
        eprintln!("Loaded in {:.0?}", started.elapsed());
        Self { instance, rows, broker, _directory: directory }
    }

    /// So that the instance commits all the while.
    pub fn while_updated<T>(&self, per_second: u32, work: impl FnOnce() -> T) -> T {
        let (producer, rows, mut random) =
            (self.broker.producer(), self.rows, SmallRng::seed_from_u64(2));
        thread::scope(|scope| {
            let (_working, ended) = mpsc::channel::<()>();
            scope.spawn(move || {
                let (started, mut sent) = (Instant::now(), 0);
                while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                    let due = (started.elapsed().as_secs_f64() * f64::from(per_second)) as u64;
                    for _ in std::mem::replace(&mut sent, due)..due {
                        producer.send(TOPIC, &record(random.random_range(0..rows), &mut random));
                    }
                }
                producer.flush();
            });
            work()
        })
    }
}
