//! One task with no broker, on pipelines that between them use every stored format and guest call.

use std::sync::{Arc, LazyLock};

use weir_engine::guest::Guest;
use weir_engine::query::{Page, Reader, Scan, Span};
use weir_engine::record::{Input, Record};
use weir_engine::store::{MemoryStore, Store};
use weir_engine::{Commit, Position, Progress, Stores, Task, TaskConfig, TaskError};
use weir_pipeline::topology::{TopicId, TopicRole, Topology};
use weir_pipeline::{Diagnostics, FixedEnvironment, Parsed};

use crate::Parser;

pub const NOW: i64 = 1_000_000_000;
pub const MAX_RECORD_BYTES: usize = 700;
/// A guest can set timers for ever.
const MOST_ROUNDS: usize = 30;

const NODES: &[&str] = &[
    "timed: { stream: timed, timestamp: p.f, to: { topic: { using: p.f, allow: [out] }, partitioner: p.f } }
  in: { stream: in }
  kept: { from: in, filter: p.f }
  mapped: { from: in, map_values: p.f, to: { topic: longs, value_format: long } }
  split: { from: in, flat_map: p.f, key_format: int, to: out }
  routed: { from: in, branch: { using: p.f, ports: [a] } }",
    "in: { stream: in }
  sums: { from: in, aggregate: p.f, group_by: p.f, store: { ttl: 20ms }, to: out }
  slow: { from: in, count: {}, emit: { at_most_every: 5ms }, to: out }",
    "in: { stream: in }
  visits: { from: in, aggregate: p.f, window: { session: 9ms, grace: 5ms }, emit: final, to: out }
  slides: { from: in, aggregate: p.f, window: { sliding: 9ms, grace: 5ms }, to: out }",
    "in: { stream: in }
  hops: { from: in, count: {}, window: { hopping: 10ms, advance: 5ms, grace: 2ms } }
  chart: { from: hops, count: {}, group_by: p.f, on_error: skip, emit: final, to: out }",
    "rows: { table: rows }
  changed: { from: rows, map_values: p.f }
  some: { from: changed, filter: p.f }
  groups: { from: some, aggregate: p.f, group_by: p.f, on_error: skip, to: out }
  both: { from: rows, join: { with: some, type: outer, using: p.f }, to: out }",
    "in: { stream: in }
  other: { stream: other }
  pairs: { from: in, join: { with: other, type: outer, within: 9ms, grace: 0s, using: p.f }, to: out }",
    "in: { stream: in }
  rows: { table: rows, store: { history: 20ms } }
  priced: { from: in, join: { with: rows, type: left, grace: 8ms }, to: out }",
    "rows: { table: rows }
  others: { table: others }
  linked: { from: rows, join: { with: others, type: left, by: p.f }, to: out }",
    "in: { stream: in }
  rows: { table: rows }
  own: { from: in, process: { using: p.f, stores: { s: { ttl: 9ms } }, reads: [rows], ports: [a] }, to: out }",
    "in: { stream: in }
  rows: { table: rows }
  once: { from: in, deduplicate: { by: { expr: key }, within: 9ms }, to: out }
  visits: { from: in, window: { session: 9ms, grace: 5ms }, to: out, aggregate: &all {
    a: { count: {} }, b: { avg: value }, c: { top: key, n: 2 }, d: { approx_distinct: timestamp },
    e: { approx_percentile: value, at: 50 }, f: { count_distinct: timestamp } } }
  groups: { from: rows, group_by: { expr: value }, on_error: skip, to: out, aggregate: *all }",
];

pub static TOPOLOGIES: LazyLock<Vec<Arc<Topology>>> = LazyLock::new(|| {
    let parsed = files().into_iter().map(|file| parse(&file).unwrap_or_else(|why| panic!("{why}")));
    parsed.map(|parsed| Arc::clone(&parsed.pipeline().topology)).collect()
});

pub const PIPELINE: Parser = Parser {
    name: "pipeline",
    samples: files,
    read: |bytes| {
        let shown = parse(bytes).map(|parsed| parsed.summary().to_string());
        shown.map_err(|mistakes| assert!(!mistakes.to_string().is_empty())).is_ok()
    },
};

fn files() -> Vec<Vec<u8>> {
    let head =
        "application: app\nplugins: { p: { path: p.wasm } }\non_error: { dead_letter: dead }";
    NODES.iter().map(|nodes| format!("{head}\nnodes:\n  {nodes}").into_bytes()).collect()
}

pub fn parse(file: &[u8]) -> Result<Parsed, Diagnostics> {
    weir_pipeline::parse("pipeline.yaml".as_ref(), file, &FixedEnvironment::default())
}

/// Calls `take` with the records of a pipeline's input that fall in `times`.
pub fn input(
    topology: &Topology,
    times: std::ops::Range<i64>,
    mut take: impl FnMut(TopicId, Record<'_>),
) {
    let read = topology.operators.iter().filter_map(|operator| operator.op.topic_read());
    let sources: Vec<_> =
        read.filter(|&topic| topology.topics[topic].role == TopicRole::External).collect();
    for timestamp in times.step_by(3) {
        let number = timestamp as usize / 3;
        let key = Some(&[b"1", b"2", b"3"][number / 2 % 3][..]);
        let value = (number % 7 != 6).then_some(&b"1"[..]);
        take(sources[number % sources.len()], Record { key, value, headers: &[], timestamp });
    }
}

/// One task on a store in memory, with the commits that it has made.
pub struct Rig {
    topology: Arc<Topology>,
    pub task: Task,
    store: Arc<dyn Store>,
    next_offset: i64,
    pub commits: Vec<Commit>,
}

impl Rig {
    pub fn open(
        topology: &Arc<Topology>,
        store: MemoryStore,
        progress: Progress,
    ) -> Result<Self, TaskError> {
        let config = TaskConfig {
            topology: Arc::clone(topology),
            layout: Arc::new(topology.layout(|_| 1).expect("any pipeline fits one partition")),
            codecs: weir_engine::format::codec::plain(),
            partition: Some(0),
            coalesce: true,
            max_record_bytes: MAX_RECORD_BYTES,
            topic_limits: Vec::new(),
            cache_bytes: 1 << 20,
            merge_bytes: None,
            merge_pool: Arc::default(),
            placement: None,
            batch_rows: 1024,
        };
        let store: Arc<dyn Store> = Arc::new(store);
        let [disk, memory, global] = [(); 3].map(|()| Arc::clone(&store));
        let mut task = Task::open(config, Stores { disk, memory, global }, progress)?;
        for topic in task.inputs() {
            task.set_position(topic, Position { caught_up: true, ..Position::default() });
        }
        let topology = Arc::clone(topology);
        Ok(Self { topology, task, store, next_offset: 1000, commits: Vec::new() })
    }

    pub fn push(
        &mut self,
        topic: TopicId,
        record: Record<'_>,
        guest: &mut dyn Guest,
    ) -> Result<(), TaskError> {
        let mut input = Input::new(0);
        input.push(self.next_offset, record);
        self.next_offset += 1;
        self.task.push(topic, input, guest, NOW)
    }

    /// Processes the input in `times`, and all that it sends through internal topics.
    pub fn run(
        &mut self,
        times: std::ops::Range<i64>,
        guest: &mut dyn Guest,
    ) -> Result<(), TaskError> {
        let topology = Arc::clone(&self.topology);
        let now = NOW + times.end;
        let mut pushed = Vec::new();
        input(&topology, times, |topic, record| pushed.push(self.push(topic, record, guest)));
        pushed.into_iter().collect::<Result<(), _>>()?;
        for _ in 0..MOST_ROUNDS {
            if !self.task.step(guest, now)? {
                break;
            }
            let commit = self.task.prepare_commit();
            for changes in &commit.stores {
                self.store.write(&changes.writes(&topology.stores[changes.store].name))?;
            }
            self.task.committed();
            for (topic, record) in internal_records(&topology, &commit) {
                self.push(topic, record, guest)?;
            }
            self.commits.push(commit);
        }
        Ok(())
    }

    /// Reads each store in every way that a query can.
    pub fn query(&self, progress: &Progress, guest: &mut dyn Guest) -> Result<(), TaskError> {
        for (id, spec) in self.topology.stores.iter().enumerate().filter(|(_, spec)| spec.queryable)
        {
            let reader = Reader::new(&self.topology, id, &self.store, progress);
            reader.all(guest)?;
            if spec.kind.is_trimmed() {
                let span = Span::new(b"", b"1", Some(b"1"), (0, i64::MAX));
                reader.advance(&mut Scan::new(span, 0, Page::new(100)))?;
            } else {
                reader.get(b"1")?;
                reader.get_as_of(b"1", 20)?;
            }
        }
        Ok(())
    }
}

pub fn internal_records<'a>(
    topology: &'a Topology,
    commit: &'a Commit,
) -> impl Iterator<Item = (TopicId, Record<'a>)> {
    let records = commit.outputs.iter().flat_map(|output| output.iter());
    let internal =
        records.filter(|&(topic, ..)| topology.topics[topic].role != TopicRole::External);
    internal.map(|(topic, _, record)| (topic, record))
}
