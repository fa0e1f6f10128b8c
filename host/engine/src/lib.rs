//! Runs a topology over batches of records. It does no I/O and reads no clock.
//!
//! A [`Task`] is the unit that a runtime drives and commits. The [`Driver`] drives all of a
//! pipeline's tasks without Kafka.

mod batch;
mod call;
pub mod changelog;
pub mod column;
pub mod counters;
mod dead_letter;
mod driver;
mod envelope;
mod failure;
pub mod format;
pub mod guest;
pub mod headers;
pub mod json;
mod key_set;
pub mod late;
mod limits;
mod lineage;
mod operator;
mod pack;
pub mod partition;
pub mod placement;
mod progress;
mod provenance;
pub mod query;
pub mod record;
mod sample;
mod state;
mod step;
pub mod store;
pub mod survey;
pub mod tap;
mod task;
mod text;
pub mod trial;

pub use batch::Window;
pub use driver::{Driver, DriverConfig, OnOutput, crowd};
pub use failure::{Failure, SourcePosition, TaskError};
pub use limits::TopicLimits;
pub use progress::Progress;
pub use sample::sample_keys;
pub use task::{
    Commit, Demand, Leftovers, MergePool, Position, SourceKeys, Stores, Task, TaskConfig, Wait,
};
pub use text::excerpt;
