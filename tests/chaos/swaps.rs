//! Numbered releases of one pipeline, which all give the same results.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use weir_test_support::Process;

use crate::rig::Shape::{Log, Table};
use crate::rig::{Cluster, Workload};
use crate::workloads::{KEYS, LEDGER, key};

/// Large enough for several chunks.
const PADDING_BYTES: usize = 1 << 20;
const REPARTITIONED: &str = "{ from: entries, repartition: {} }";

/// Nothing is compressed, so that a link can read what is written.
pub const RELEASES: Workload = Workload {
    body: "
  compression.type: none
nodes:
  entries: { stream: @entries }
  moved:   { from: entries, repartition: {} }
  copies:  { from: moved, map: ledger.stamp, to: @copies }
  counts:  { from: entries, count: {}, emit: every, to: @counts }
  totals:  { from: entries, group_by: { field: account }, aggregate: ledger.total, to: @totals }",
    outputs: &[("copies", Log), ("counts", Log), ("totals", Table)],
    stores: &["counts", "totals"],
    ..LEDGER
};

/// The instances start with the default.
#[derive(Clone, Copy, Default)]
pub struct Release {
    pub number: u32,
    /// It has no repartition before `copies`, so a deployment that finds one must drain it.
    pub is_direct: bool,
    /// It stores `totals` in another form.
    pub migrates: bool,
}

pub struct Deploy(pub Process);

impl Release {
    pub fn numbered(number: u32) -> Self {
        Self { number, ..Self::default() }
    }

    /// Each has a component of its own.
    fn file(self, cluster: &Cluster) -> PathBuf {
        let Self { number, is_direct, migrates } = self;
        if number == 0 {
            return cluster.file();
        }
        let component = format!("ledger-{number}.wasm");
        let bytes = [fs::read(cluster.path("ledger.wasm")).unwrap(), custom_section(number)];
        fs::write(cluster.path(&component), bytes.concat()).unwrap();
        let text = (fs::read_to_string(cluster.file()).unwrap())
            .replace("ledger.wasm", &component)
            .replace("release: 0", &format!("release: {number}"))
            .replace(REPARTITIONED, if is_direct { "{ from: entries }" } else { REPARTITIONED })
            .replace("ledger.total", if migrates { "ledger.later_total" } else { "ledger.total" });
        let file = cluster.path(&format!("release-{number}.yaml"));
        fs::write(&file, text).unwrap();
        file
    }

    pub fn start_deploy(self, cluster: &Cluster, bootstrap: &str) -> Deploy {
        Deploy(cluster.command(bootstrap, &self.file(cluster), &["deploy", "--json"]))
    }

    /// Returns once every key has had a record handled by it.
    #[track_caller]
    pub fn deploy(self, cluster: &mut Cluster) {
        let mut deploy = self.start_deploy(cluster, cluster.broker.bootstrap());
        assert_eq!(deploy.0.wait_exit().code(), Some(0), "{}", deploy.0.output());
        self.await_stamps(cluster);
    }

    #[track_caller]
    pub fn await_stamps(self, cluster: &mut Cluster) {
        cluster.wait_for(&format!("release {} to handle every key", self.number), |cluster| {
            stamps(cluster).iter().all(|seen| seen.last() == Some(&self.number)).then_some(())
        });
    }
}

impl Deploy {
    /// Waits for its end, and returns whether its deployment became the current one.
    #[track_caller]
    pub fn was_activated(mut self) -> bool {
        let status = self.0.wait_exit().code();
        let report: Value = serde_json::from_str(&self.0.output()).unwrap();
        assert_eq!(status, Some(if report["error"].is_null() { 0 } else { 1 }), "{report}");
        assert!(report["activated"] == true || status == Some(1), "{report}");
        report["activated"] == true
    }
}

/// Compares with the file runner, and fails unless each key met just these releases, in this order.
#[track_caller]
pub fn finish_releases(mut cluster: Cluster, numbers: &[u32]) {
    cluster.pause_load();
    cluster.catch_up();
    let stamps = stamps(&cluster);
    assert!(stamps.iter().all(|seen| seen == numbers), "{stamps:?}, and not {numbers:?}");
    cluster.finish();
}

/// For each key, the releases that have handled its records.
fn stamps(cluster: &Cluster) -> Vec<Vec<u32>> {
    let copies = cluster.broker.read_committed(&cluster.topic("copies"));
    let stamps_of = |key: String| {
        let own = copies.iter().filter(|copy| copy.key_text() == key);
        let mut stamps: Vec<u32> =
            own.map(|copy| copy.header_text("release").unwrap().parse().unwrap()).collect();
        stamps.dedup();
        stamps
    };
    (0..KEYS).map(key).map(stamps_of).collect()
}

/// One without a name, which every reader of WebAssembly passes over.
fn custom_section(number: u32) -> Vec<u8> {
    let [low, middle, high] = [0, 7, 14].map(|shift| (PADDING_BYTES >> shift) as u8 & 0x7f);
    let mut section = vec![0, low | 0x80, middle | 0x80, high];
    let end = section.len() + PADDING_BYTES;
    section.push(0);
    section.extend(number.to_be_bytes());
    section.resize(end, 0);
    section
}
