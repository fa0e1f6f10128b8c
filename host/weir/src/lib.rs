//! Stateful stream processing on Apache Kafka, with user code in WebAssembly.

#[doc(hidden)]
pub mod cli;

mod cache;

mod error;

pub use error::Error;
