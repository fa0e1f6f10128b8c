//! Turns a pipeline file into a checked [`topology::Topology`]. Nothing here does I/O.
//!
//! The file becomes a tree with places (`yaml`), then settings and nodes (`read`), then
//! operators and stores (`lower`). Each step reports what it finds wrong and goes on.
//!
//! ```
//! use weir_pipeline::{FixedEnvironment, parse};
//!
//! let file = b"
//! application: words
//! nodes:
//!   words:  { stream: words }
//!   counts: { from: words, count: {}, group_by: { field: word }, to: totals }
//! ";
//! let parsed = parse("pipeline.yaml".as_ref(), file, &FixedEnvironment::default())?;
//! assert_eq!(parsed.pipeline().topology.stages.len(), 2);
//! # Ok::<(), weir_pipeline::Diagnostics>(())
//! ```

pub mod cases;
pub mod config;
pub mod manifest;
pub mod plan;
pub mod suggest;
pub mod summary;
pub mod topology;

mod diagnostic;
mod digest;
mod environment;
mod graph;
mod lower;
mod mermaid;
mod order;
mod parsed;
mod read;
mod reroute;
mod secrets;
mod sections;
mod spec;
mod stages;
mod usage;
mod yaml;

pub use diagnostic::{Diagnostic, Diagnostics};
pub use environment::{Environment, FixedEnvironment, MAX_VALUE_BYTES};
pub use parsed::{Fault, Parsed, Place, parse, parse_for_broker};
pub use read::{json_schema, parse_millis};
pub use yaml::MAX_FILE_BYTES;
