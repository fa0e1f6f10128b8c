//! What is measured.
//!
//! A workload is an entry here, `pipelines/NAME.yaml` with its functions in `tests/plugins/bench`, and
//! a case in the peer's `Workloads.java`.

use serde::Serialize;

use crate::digest::Compare;
use crate::events::{self, AUCTIONS, BIDS, Generate, LINES, MANY_BIDDERS, PEOPLE};

pub struct Workload {
    pub name: &'static str,
    pub stateful: bool,
    pub inputs: &'static [&'static str],
    pub generate: Generate,
    pub compare: Compare,
    /// Enough for the JIT to settle, and then for several seconds of either side.
    pub size: Size,
    /// The least at which collecting garbage takes under a tenth of the peer's CPU time.
    pub heap_mib: u32,
}

/// Records in all inputs together.
#[derive(Clone, Copy, Serialize)]
pub struct Size {
    pub warm_up: u64,
    pub measured: u64,
}

pub const MAP: Workload = Workload {
    name: "map",
    stateful: false,
    inputs: &[BIDS],
    generate: events::bids_by_auction,
    compare: Compare::EveryRecord,
    size: Size { warm_up: 5_000_000, measured: 2_000_000 },
    heap_mib: 256,
};

pub const HOPPING: Workload = Workload {
    name: "hopping",
    stateful: true,
    compare: Compare::FinalRecords,
    size: Size { warm_up: 400_000, measured: 400_000 },
    heap_mib: 576,
    ..MAP
};

pub const ENRICH: Workload = Workload {
    name: "enrich",
    stateful: true,
    inputs: &[AUCTIONS, BIDS],
    generate: events::auctions_then_bids,
    size: Size { warm_up: 2_000_000, measured: 1_000_000 },
    heap_mib: 320,
    ..MAP
};

/// Has no peer in Kafka Streams. It is compared with a bare copy loop.
pub const PASS: Workload =
    Workload { name: "pass", size: Size { warm_up: 200_000, measured: 2_000_000 }, ..MAP };

pub const WORKLOADS: &[Workload] = &[
    MAP,
    Workload { name: "filter", ..MAP },
    Workload {
        name: "words",
        inputs: &[LINES],
        generate: events::lines,
        size: Size { warm_up: 300_000, measured: 200_000 },
        heap_mib: 512,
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
        heap_mib: 256,
    },
    Workload {
        name: "foreign-key",
        inputs: &[PEOPLE, AUCTIONS],
        generate: events::people_among_auctions,
        compare: Compare::FinalValues,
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
