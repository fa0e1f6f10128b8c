//! The host's structure: which crate may link what, and that modules form no cycle.

mod crates;
mod modules;
