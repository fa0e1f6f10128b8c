//! Loads an application: a pipeline file with its plugins compiled and its schemas read.
//!
//! The runtime and the file runner both start from an [`Application`]. A deployment carries one
//! through Kafka as a [`Package`].

#![warn(missing_docs)]

mod application;
mod environment;
pub mod export;
mod late;
mod local_file;
mod package;

pub use self::application::{Application, LoadFailure, PropertyCheck};
pub use self::environment::ProcessEnvironment;
pub use self::late::LateLog;
pub use self::local_file::LocalFile;
pub use self::package::Package;
