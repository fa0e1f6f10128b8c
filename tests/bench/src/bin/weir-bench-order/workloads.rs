//! The pipelines that are measured. Their sizes are the warm-ups; the settings give the rest.

use weir_bench::digest::Compare;
use weir_bench::events;
use weir_bench::workload::{ENRICH, MAP, Size, Workload};

/// Bids come keyed by bidder, so each auction's lie in all partitions.
pub const WINDOWED: Workload = Workload {
    name: "regrouped",
    stateful: true,
    generate: events::bids_by_visitor,
    compare: Compare::FinalRecords,
    size: Size { warm_up: 10_000, measured: 0 },
    ..MAP
};
pub const TWO_REPARTITIONS: Workload = Workload { name: "regrouped-twice", ..WINDOWED };
pub const PLAIN_COUNT: Workload = Workload { name: "regrouped-count", ..WINDOWED };
pub const NO_GRACE: Workload = Workload { name: "regrouped-strict", ..WINDOWED };
pub const STATELESS: Workload = Workload { size: WINDOWED.size, ..MAP };
/// The warm-up fills the table, which then gets nothing more.
pub const QUIET_TABLE: Workload =
    Workload { size: Size { warm_up: events::AUCTIONS_FIRST, measured: 0 }, ..ENRICH };
