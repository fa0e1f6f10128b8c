//! The pipelines that several scenarios run, and their input.

use std::sync::LazyLock;
use std::time::SystemTime;

use crate::rig::Shape::{Log, Table};
use crate::rig::{Event, Workload};

/// Enough for some in every partition.
pub const KEYS: usize = 30;
pub const DAY_MS: i64 = 24 * 60 * 60 * 1000;
const ACCOUNTS: usize = 17;

/// Every entry shows in a copy, on disk, in memory, behind a repartition and in a window.
pub const LEDGER: Workload = Workload {
    body: "
standbys: ${STANDBYS:-0}
nodes:
  entries: { stream: @entries }
  copies:  { from: entries, map: ledger.stamp, to: @copies }
  counts:  { from: entries, count: {}, emit: every, to: @counts }
  chains:  { from: entries, aggregate: ledger.chain, store: { kind: memory }, emit: every, to: @chains }
  totals:  { from: entries, group_by: { field: account }, aggregate: ledger.total, to: @totals }
  windows: { from: entries, count: {}, window: { tumbling: 1s, grace: 0s }, emit: final, to: @windows }",
    inputs: &["entries"],
    outputs: &[
        ("copies", Log),
        ("counts", Log),
        ("chains", Log),
        ("totals", Table),
        ("windows", Log),
    ],
    stores: &["counts", "chains", "totals"],
    event: entry,
};

pub fn key(number: usize) -> String {
    format!("k{}", number % KEYS)
}

/// A day old, and 10 ms after the one before.
pub fn entry(n: usize) -> Event {
    static NOW_MS: LazyLock<i64> =
        LazyLock::new(|| SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64);
    Event {
        topic: "entries",
        key: key(n),
        value: Some(format!(r#"{{"n":{n},"account":"a{}"}}"#, n % ACCOUNTS)),
        timestamp: *NOW_MS - DAY_MS + 10 * n as i64,
    }
}
