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
//!    in `summary/mod.rs`. `lower/deduplicate.rs` is a small example with a store and a repartition.
//! 3. Define it: add a variant to [`topology::Op`] in `topology/operator.rs`, and a word for it to
//!    `work` in `plan/topics.rs`.
//! 4. Run it: write a function in `host/engine/src/operator`, and call it from `run` there. Say in
//!    `outdated_by`, in that crate's `provenance.rs`, whether it changes keys or values.
//! 5. Add it to `docs/pipeline.md`, and to `OPERATIONS` in `tests/pipeline_file/generated.rs`.
//!
//! The compiler does not point out these, which have a default:
//!
//! | If the operator | See |
//! |---|---|
//! | names a second node | `Node::references` in `spec.rs` |
//! | changes keys, or needs them in place | `lower/keys.rs`, `topology/placement.rs`, `plan/meaning.rs` |
//! | has a store | `keyed_state` in `topology/layout.rs`, `plan/meaning.rs` |
//! | looks a table up | `Op::stores_read`, `looked_up` in `lower/table.rs`, `stages.rs`, `precedence` in `order/mod.rs` |
//! | can see order or time | `sees_order` in `order/mod.rs`, `can_take_detours` in `order/cycles.rs` |
//! | needs null keys, or to hear of closed windows | `settle_sends` in `lower/finish.rs` |
//! | always passes every row on | `flooded` in `topology/reach.rs` |
//! | calls a function, or passes values on unchanged | `usage.rs`, `member_names.rs` |
//!
//! # Adding a format
//!
//! 1. Add a variant to [`topology::Format`] in `topology/format.rs`, with its name and the
//!    [`topology::Encoding`] in which guests see it.
//! 2. List it in `FORMATS` in `read/formats.rs`, which the reader and the JSON Schema follow.
//!    `refuse_misplaced` there says which settings it takes.
//! 3. Give it an arm in `to_json` and in `from_json`, in `host/engine/src/format/mod.rs`, and in
//!    `key` and `prefix`, in `host/http/src/query/target.rs`. The compiler points out all four.
//! 4. If it has schemas, say so in `Format::is_registry`, append it to `FORMATS` in
//!    `host/engine/src/provenance.rs`, and follow `host/registry/src/lib.rs`.
//! 5. Add it to `docs/pipeline.md`.

#![warn(missing_docs)]

pub mod cases;
pub mod config;
pub mod definitions;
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
