//! What is measured.
//!
//! A workload is an entry here, `pipelines/NAME.yaml` with its functions in `tests/plugins/bench`, and
//! a case in the peer's `Workloads.java`.

use serde::Serialize;
use weir_test_support::Broker;

use crate::digest::Compare;
use crate::events::{self, AUCTIONS, BIDS, Generate, LINES, MANY_BIDDERS, PEOPLE};
use crate::job::Job;
use crate::windows::Accuracy;

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    /// The component in `target/plugins` that the pipeline calls `bench`.
    pub plugin: &'static str,
    pub stateful: bool,
    pub inputs: &'static [&'static str],
    pub generate: Generate,
    pub compare: Compare,
    /// Holds a job's output against its input of that many records.
    pub audit: Option<fn(&Broker, &Job<'_>, u64) -> Accuracy>,
    pub timing: Timing,
    /// Enough for most of the JIT's work, and then for several seconds of either side.
    pub size: Size,
    /// The heap that a JVM starts with. It gets more if it needs more.
    pub heap_mib: u32,
}

/// What shows that a side has worked off a backlog.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    /// Its last commit of offsets. Latency is measured afterwards.
    Offsets,
    /// Its last commit of results, for a side that commits its offsets later.
    Output {
        /// Records that it must have processed before any others are written.
        head_start: u64,
    },
}

/// Records in all inputs together.
#[derive(Clone, Copy, Serialize)]
pub struct Size {
    pub warm_up: u64,
    pub measured: u64,
}

pub const MAP: Workload = Workload {
    name: "map",
    plugin: "bench",
    stateful: false,
    inputs: &[BIDS],
    generate: events::bids_by_auction,
    compare: Compare::EveryRecord,
    audit: None,
    timing: Timing::Offsets,
    size: Size { warm_up: 5_000_000, measured: 2_000_000 },
    heap_mib: 256,
};

pub const HOPPING: Workload = Workload {
    name: "hopping",
    stateful: true,
    compare: Compare::FinalRecords,
    size: Size { warm_up: 400_000, measured: 400_000 },
    heap_mib: 1296,
    ..MAP
};

pub const ENRICH: Workload = Workload {
    name: "enrich",
    stateful: true,
    inputs: &[AUCTIONS, BIDS],
    generate: events::auctions_then_bids,
    size: Size { warm_up: 2_000_000, measured: 1_000_000 },
    heap_mib: 1620,
    ..MAP
};

/// Has no peer in Kafka Streams. It is compared with a bare copy loop.
pub const PASS: Workload =
    Workload { name: "pass", size: Size { warm_up: 200_000, measured: 2_000_000 }, ..MAP };

/// Kafka Streams takes a repartition topic's records as they come, and on a backlog drops many as
/// late. So each side is held against the input, and not against the other.
pub const REGROUPED_WINDOW: Workload = Workload {
    name: "regrouped-window",
    generate: events::bids_by_visitor,
    audit: Some(Accuracy::of_output),
    size: Size { warm_up: 1_000_000, measured: 1_000_000 },
    heap_mib: 576,
    ..HOPPING
};

pub const WORKLOADS: &[Workload] = &[
    MAP,
    Workload { name: "filter", ..MAP },
    Workload {
        name: "words",
        inputs: &[LINES],
        generate: events::lines,
        size: Size { warm_up: 300_000, measured: 200_000 },
        heap_mib: 1152,
        ..HOPPING
    },
    HOPPING,
    Workload {
        name: "sessions",
        generate: events::bids_by_visitor,
        size: Size { warm_up: 500_000, measured: 500_000 },
        heap_mib: 512,
        ..HOPPING
    },
    ENRICH,
    Workload {
        name: "join",
        stateful: true,
        inputs: &[AUCTIONS, BIDS],
        generate: events::auctions_among_bids,
        compare: Compare::AnyOrder,
        size: Size { warm_up: 1_500_000, measured: 500_000 },
        ..MAP
    },
    Workload {
        name: "foreign-key",
        inputs: &[PEOPLE, AUCTIONS],
        generate: events::people_among_auctions,
        compare: Compare::FinalValues,
        heap_mib: 576,
        ..HOPPING
    },
    Workload {
        name: "large",
        generate: events::bids_by_many,
        size: Size { warm_up: MANY_BIDDERS, measured: 1_000_000 },
        heap_mib: 512,
        ..HOPPING
    },
];
