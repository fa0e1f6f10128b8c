//! What plugin authors use before a pipeline meets a real cluster: starter projects, builds, runs
//! over files, test cases, and a broker on loopback.

#![warn(missing_docs)]

pub mod broker;
pub mod build;
pub mod dev;
pub mod files;
pub mod new;
pub mod testing;
