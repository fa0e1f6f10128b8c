//! Turns a pipeline file into a checked [`topology::Topology`]. Nothing here does I/O.

pub mod config;
pub mod manifest;
pub mod topology;
