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
//!
//! The operators are then split into stages (`stages`), which get their order of time (`order`).
//! [`plan`] compares the result with the running deployment.
//!
//! # Adding an operator
//!
//! A *node's operation* is what the file says, and an *operator* is what the engine runs. An
//! operation that existing operators can express needs only steps 1 and 2.
//!
//! 1. Read it: add its key to `OPERATIONS` in `read/node_keys.rs`, a variant to `Operation` in
//!    `spec.rs`, an arm to `read/operation.rs`, and its description to `read/schema/mod.rs`.
//! 2. Lower it: add an arm to `Lowering::operation` in `lower/mod.rs`, and to `describe_operation`
//!    in `summary/mod.rs`. If it changes keys or needs them in place, say so in `lower/keys.rs`.
//! 3. Define it: add a variant to [`topology::Op`] in `topology/operator.rs`, and give it its
//!    stored name in `work` in `plan/topics.rs`.
//! 4. Run it: add it to `host/engine/src/operator/mod.rs`.
//!
//! The compiler does not point out the matches whose default suits a stateless operator that
//! keeps its keys. For any other, see `Op::stores_read`, `keeps_keys` in `topology/placement.rs`,
//! `keyed_state` in `topology/layout.rs`, `components` in `stages.rs`, `sees_order` in
//! `order/mod.rs`, and `plan/meaning.rs`. A new kind of guest function also goes in `usage.rs`.
//!
//! # Adding a format
//!
//! 1. Add a variant to [`topology::Format`] in `topology/format.rs`, with its name and the
//!    [`topology::Encoding`] in which guests see it.
//! 2. List it in `FORMATS` in `read/formats.rs`, which the reader and the JSON Schema follow.
//! 3. Convert its bytes in `host/engine/src/format/mod.rs`. A Schema Registry format goes in
//!    `host/registry` instead, and in `Format::is_registry` and `host/engine/src/provenance.rs`.

#![warn(missing_docs)]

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
mod member_names;
mod mermaid;
mod order;
mod parsed;
mod pattern;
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
pub use member_names::{KnownMembers, MemberLookup};
pub use parsed::{Fault, FaultSite, Parsed, parse, parse_for_broker};
pub use pattern::Matches;
pub use read::{json_schema, parse_millis};
pub use yaml::MAX_FILE_BYTES;
