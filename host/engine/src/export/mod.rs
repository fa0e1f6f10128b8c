//! The readable form of an application's state, which `docs/exports.md` describes.
//!
//! An export has a `manifest`, and for each store a `line` of JSON for each entry. It names nothing by
//! its stored name, so `import` can bring it into any application with the same nodes, on any number
//! of partitions.

mod import;
mod kafka_streams;
mod line;
mod manifest;
mod times;

pub use import::{Importer, OnRows, Placing};
pub use kafka_streams::{StreamsStore, write_streams_line};
pub use line::{check_line, write_lines};
pub use manifest::{Manifest, SourcePositions, StoreSummary};
