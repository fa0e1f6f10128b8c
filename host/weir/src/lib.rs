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

#![warn(missing_docs)]

#[doc(hidden)]
pub mod cli;

pub mod store;

mod application;
mod run;

pub use weir_common::Error;

pub use self::application::Application;
pub use self::run::RunOptions;
