//! The way of a record from [`Task::push`](crate::Task::push) to the step that processes it.
//!
//! A stage has a [`Queue`] for each input topic. A repartition's records first wait in a [`merge`]
//! of its writers. Records are then decoded and given their times, as an [`arrival`]. The stage
//! [picks](pick()) the earliest of all its queues, and its operators see those as [`Inputs`].

mod arrival;
mod decoders;
mod feed;
mod gate;
mod merge;
mod pick;
mod queue;
mod source_keys;
mod step_inputs;
mod tombstones;
mod turn;

pub(crate) use arrival::Special;
pub use feed::{Demand, Position};
pub(crate) use gate::{GateState, Limit};
pub(crate) use pick::{Pick, Picked, pick, stop_at_limit};
pub(crate) use queue::{Queue, Rules};
pub use source_keys::SourceKeys;
pub(crate) use step_inputs::Inputs;
pub use tombstones::Tombstones;
