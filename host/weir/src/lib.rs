//! Stateful stream processing on Apache Kafka, with user code in WebAssembly.

#[doc(hidden)]
pub mod cli;

mod application;

mod broker;

mod cache;

mod error;

mod tooling;

pub use application::Application;
pub use error::Error;
