//! What is measured.
//!
//! A workload is an entry here, `pipelines/NAME.yaml` with its functions in `plugins/bench`, and
//! a case in the peer's `Workloads.java`.

use serde::Serialize;

use crate::digest::Compare;
use crate::input::{BIDS, Input};

pub struct Workload {
    pub name: &'static str,
    pub stateful: bool,
    pub inputs: &'static [Input],
    pub compare: Compare,
    /// Enough for the JIT to settle, and then for several seconds of either side.
    pub size: Size,
    /// The least at which collecting garbage takes under a tenth of the peer's CPU time.
    pub heap_mib: u32,
}

/// Records in each input topic.
#[derive(Clone, Copy, Serialize)]
pub struct Size {
    pub warm_up: u64,
    pub measured: u64,
}

impl Size {
    /// An unmeasured tail keeps both sides busy past the end of the measurement.
    pub fn total(self) -> u64 {
        self.warm_up + self.measured + self.measured / 10
    }
}

impl Workload {
    pub fn topic(&self, input: &Input) -> String {
        format!("{}-{}", self.name, input.name)
    }
}

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "map",
        stateful: false,
        inputs: &[BIDS],
        compare: Compare::EveryRecord,
        size: Size { warm_up: 3_500_000, measured: 2_000_000 },
        heap_mib: 256,
    },
    Workload {
        name: "aggregate",
        stateful: true,
        inputs: &[BIDS],
        compare: Compare::FinalValues,
        size: Size { warm_up: 1_000_000, measured: 1_000_000 },
        heap_mib: 512,
    },
];
