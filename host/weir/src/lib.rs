//! Stateful stream processing on Apache Kafka, with user code in WebAssembly.

#[doc(hidden)]
pub mod cli;

mod broker;

mod cache;

mod error;

pub use error::Error;
