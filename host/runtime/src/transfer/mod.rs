//! `weir state export` and `weir state import`. The engine's `export` has the format.

mod export;
mod import;
mod kafka_streams;
mod unsent;

pub use self::export::export;
pub use self::import::{Import, Imported};
pub use self::kafka_streams::StreamsApplication;
