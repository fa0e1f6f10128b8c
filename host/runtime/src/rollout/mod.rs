//! The steps of a deployment: how the code that runs is replaced while it does.
//!
//! ```text
//! chunks -> Proposed -> Reported by each instance -> [Draining] -> Activated -> each task switches
//!               +------------------+---------------------+------> Abandoned: nothing has changed
//! ```
//!
//! | Step | Who | Where |
//! |---|---|---|
//! | Plan, check, upload and propose | a command, or an instance that starts | `draft`, `trial`; called by `command` and `start` |
//! | Propose the same package, when patterns match other topics | each instance | `patterns` |
//! | Notice the proposal, and start a `preparation` | each instance | `follow_pending` in `follower` |
//! | Download and compile it | each instance | `load` |
//! | Make its topics, guests and global tables | each instance that has joined, unless it must rejoin | `fit` in `fit` |
//! | For `--rebuild`, compute the state and warm the tasks with it | one instance, and each | `rebuilding`, and the module `rebuild` |
//! | Report that it is ready, or why not | each instance | `follow_pending` in `follower` |
//! | Decide to drain, activate or abandon it | anyone; the first verdict stands | `arbiter` |
//! | See that repartition topics are empty | anyone | `drain` |
//! | Make it the current deployment | each instance | `follow_current` in `follower` |
//! | Switch each task between two commits | each worker | `worker/orders.rs`, `task/switch.rs` |
//!
//! `deployment_log` has the records, and `weir_pipeline::plan` decides what becomes of state.
//! Other orders take the same log, and need no verdict: see `intervene`, `replay` and `erase`.

pub mod command;
pub mod draft;
pub mod erase;
pub mod intervene;
pub mod replay;

pub(crate) mod follower;
pub(crate) mod joined;
pub(crate) mod load;
pub(crate) mod start;

mod arbiter;
mod drain;
mod fit;
mod patterns;
mod preparation;
mod rebuilding;
mod trial;

#[cfg(test)]
mod tests;
