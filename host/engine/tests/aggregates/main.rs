//! Built-in aggregates, calendar windows and `deduplicate`, held against a plain recomputation.
//!
//! `WEIR_SEEDS=N` runs each property with that many seeds.

mod calendars;
mod deduplicate;
mod edges;
mod events;
mod members;
mod model;
mod properties;
mod recompute;
mod runs;
mod sizes;

#[allow(dead_code)]
#[path = "../tasks/cluster.rs"]
mod cluster;
#[allow(dead_code)]
#[path = "../tasks/swaps/code.rs"]
mod code;
#[path = "../tasks/feeding.rs"]
mod feeding;
#[allow(dead_code)]
#[path = "../tasks/swaps/fleet.rs"]
mod fleet;
#[path = "../tasks/guests.rs"]
mod guests;
