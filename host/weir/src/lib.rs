//! Stateful stream processing on Apache Kafka, with user code in WebAssembly.
//!
//! As a library, it does what `weir run` does, and lets you bring a [`store`] of your own.
//!
//! ```no_run
//! use std::path::Path;
//!
//! use weir::{Application, RunOptions};
//!
//! let application = Application::load(Path::new("pipeline.yaml"))?;
//! application.run(RunOptions::default().state_dir("/var/lib/weir"))?;
//! # Ok::<(), weir::Error>(())
//! ```

#[doc(hidden)]
pub mod cli;

#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;

pub mod store;

mod application;
mod broker;
mod cache;
mod duration;
mod error;
mod files;
mod http;
mod kafka;
mod late;
mod os;
mod progress;
mod registry;
mod rocksdb;
mod run;
mod runtime;
mod testing;
mod throttle;
mod tooling;

pub use application::Application;
pub use error::Error;
pub use run::RunOptions;
