//! Runs a topology over batches of records. It does no I/O and reads no clock.
//!
//! A [`Task`] is the unit that a runtime drives and commits. The [`Driver`] drives all of a
//! pipeline's tasks without Kafka.
//!
//! # The way of a record
//!
//! 1. `input` queues it, decodes it, gives it a time, and picks the records that come next.
//! 2. `task` runs a `step` of one stage over those records, as all or nothing.
//! 3. `operator` passes the rows through the stage. It reaches user code through `call` and
//!    [`guest`], and stores through `state`.
//! 4. The outputs and the [`changelog`] records leave in a [`Commit`], which the caller writes to
//!    Kafka and then to the [`store`].
//!
//! # Where to add something
//!
//! - `host/pipeline/src/lib.rs` lists the steps for a new operator or format.
//! - Another storage engine implements [`store::Store`], and needs no change here.

#![warn(missing_docs)]

mod aggregates;
mod batch;
mod bundle;
mod call;
pub mod changelog;
pub mod column;
mod config;
pub mod counters;
mod driver;
mod envelope;
pub mod errand;
pub mod export;
mod failure;
pub mod format;
pub mod guest;
pub mod headers;
mod input;
pub mod json;
mod key_set;
pub mod late;
pub mod letter;
mod limits;
mod lineage;
mod merge_pool;
mod operator;
mod pack;
mod packed_row;
pub mod partition;
pub mod placement;
mod progress;
mod provenance;
pub mod query;
pub mod record;
mod sample;
pub mod shadow;
mod state;
mod step;
pub mod store;
mod stored;
pub mod survey;
pub mod tap;
mod task;
mod text;
mod time;
pub mod transit;
pub mod trial;
pub mod view;

pub use batch::Window;
pub use config::{Stores, TaskConfig};
pub use driver::{Driver, DriverConfig, OnOutput, parallel};
pub use failure::{Failure, SourcePosition, TaskError};
pub use input::{Demand, Position, SourceKeys, Tombstones};
pub use limits::TopicLimits;
pub use merge_pool::MergePool;
pub use progress::Progress;
pub use sample::sample_keys;
pub use task::{Commit, Leftovers, Task, Wait};
pub use text::excerpt;
