//! Tests that state which time has made useless really leaves the disk.

use std::path::Path;
use std::sync::Arc;

use weir_engine::format::codec;
use weir_engine::record::{Input, Record};
use weir_engine::store::{MemoryStore, StoreFactory};
use weir_engine::{Position, Progress, Stores, Task, TaskConfig};
use weir_pipeline::FixedEnvironment;
use weir_test_support::wait_until;
use weir_wasm::Plugins;

use crate::RocksDb;
use crate::tuning::FILES_TO_MERGE;

/// The records in one round, which are enough for RocksDB to have flushed and compacted.
const ROUND: i64 = 3_000 * FILES_TO_MERGE as i64;
const BATCH: i64 = 500;

fn size_of(directory: &Path) -> u64 {
    let files = directory.read_dir().unwrap().flatten();
    files.filter_map(|file| Some(file.metadata().ok()?.len())).sum()
}

/// Runs ten rounds of records, each with a new key, and gives `judge` the directory's peak size in
/// the first round and a way to read its size now.
fn after_ten_rounds(node: &str, judge: impl Fn(u64, &dyn Fn() -> u64)) {
    let file =
        format!("application: a\nnodes:\n  in: {{ stream: in }}\n  n: {{ from: in, {node} }}");
    let parsed =
        weir_pipeline::parse(Path::new("a.yaml"), file.as_bytes(), &FixedEnvironment::default());
    let topology =
        parsed.unwrap_or_else(|mistakes| panic!("{mistakes}")).pipeline().topology.clone();
    let guest = &mut Plugins::load(&[], None).unwrap().start(&topology).unwrap();
    let directory = tempfile::tempdir().unwrap();
    let disk = RocksDb::new(1 << 20, 1 << 20, 4).unwrap().open(directory.path()).unwrap();
    let memory = Arc::new(MemoryStore::default());
    let config = TaskConfig {
        codecs: codec::plain(),
        layout: Arc::new(topology.layout(|_| 1).unwrap()),
        topology: topology.clone(),
        partition: Some(0),
        coalesce: true,
        max_record_bytes: 1 << 20,
        topic_limits: Vec::new(),
        cache_bytes: 1 << 20,
        merge_bytes: None,
        merge_pool: Arc::default(),
        placement: None,
        batch_rows: 1024,
    };
    let stores = Stores { disk: disk.clone(), memory: memory.clone(), global: memory };
    let mut task = Task::open(config, stores, Progress::default()).unwrap();
    task.set_position(0, Position { caught_up: true, ..Position::default() });

    let mut first_peak = 0;
    for first in (0..10 * ROUND).step_by(BATCH as usize) {
        let mut input = Input::new(0);
        for offset in first..first + BATCH {
            // Random, so that compression cannot hide what stays.
            let key = format!("{:032x}", uuid::Uuid::new_v4().as_u128());
            input.push(
                offset,
                Record {
                    key: Some(key.as_bytes()),
                    value: Some(b"1"),
                    headers: &[],
                    timestamp: 10 * offset,
                },
            );
        }
        task.push(0, input, guest, i64::MAX).unwrap();
        while task.step(guest, i64::MAX).unwrap() {}
        for changes in task.prepare_commit().stores {
            disk.write(&changes.writes(&topology.stores[changes.store].name)).unwrap();
        }
        task.committed();
        if first < ROUND {
            first_peak = size_of(directory.path()).max(first_peak);
        }
    }
    judge(first_peak, &|| size_of(directory.path()));
}

#[test]
fn ten_times_the_input_takes_no_more_disk() {
    for node in [
        "count: {}, window: { tumbling: 10s, grace: 1s }",
        "count: {}, window: { session: 10s, grace: 1s }",
        "join: { with: in, type: outer, within: 10s, grace: 1s }",
        "to_table: {}, store: { ttl: 10s }",
    ] {
        // Compaction runs in the background, and its phase varies, hence the margin.
        after_ten_rounds(node, |first_peak, size| wait_until(node, || size() < 2 * first_peak));
    }
}

#[test]
fn the_measure_notices_state_that_stays() {
    after_ten_rounds("count: {}", |first_peak, size| assert!(size() > 3 * first_peak));
}
