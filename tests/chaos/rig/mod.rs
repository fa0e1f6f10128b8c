//! What the scenarios are built from.

mod audit;
mod cluster;
mod comparison;
mod input;
mod link;
mod results;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::thread;

use tempfile::TempDir;
use weir_test_support::Broker;

pub use self::audit::count_in;
pub use self::cluster::{Cluster, EVERYONE, PARTITIONS, Workload};
pub use self::input::Event;
pub use self::link::{Api, Caught, Link, Point, Trap};
pub use self::results::{Results, Shape};

/// For the scenarios that leave it alive. It compacts, and applies Kafka's usual retention of a
/// week, within moments.
pub fn broker() -> &'static Broker {
    static SHARED: OnceLock<Broker> = OnceLock::new();
    let settings = [
        "log.retention.ms=604800000",
        "log.retention.check.interval.ms=1000",
        "log.initial.task.delay.ms=0",
        "log.cleaner.backoff.ms=1000",
    ];
    SHARED.get_or_init(|| Broker::start(settings.map(|it| ["--set", it]).as_flattened()))
}

/// A temporary directory that is kept if the test fails.
pub struct Evidence(TempDir);

impl Evidence {
    pub fn new() -> Self {
        Self(TempDir::with_prefix("weir-chaos-").unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}

impl Drop for Evidence {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.disable_cleanup(true);
            eprintln!("logs and state are kept in {}", self.0.path().display());
        }
    }
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}
