//! Runs WebAssembly components behind the engine's [`Guest`](weir_engine::guest::Guest) trait.
//!
//! [`Plugins`] holds compiled components and is shared between threads. Each thread starts its own
//! [`WasmGuest`], which has one sandboxed instance of each plugin and replaces it after a trap.
//!
//! Calls block, so make them on a plain thread or under `spawn_blocking`, never in an async task.

#![warn(missing_docs)]

mod abi;
mod cache;
mod component;
mod context;
mod guest;
mod imports;
mod instance;
mod interpreter;
mod limits;
mod log;
mod message;
mod metrics;
mod plugins;
mod trap;
mod usage;
mod wasi;

pub use guest::{BindError, WasmGuest};
pub use metrics::{HISTOGRAM_BOUNDS, Histogram, Metric, MetricValue};
pub use plugins::{LoadError, Plugins};
pub use usage::Usage;
