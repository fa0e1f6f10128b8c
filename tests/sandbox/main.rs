//! Real components in the sandbox: through the `Guest` trait, and through the `weir` binary.

mod aggregators;
mod build;
mod faults;
mod harness;
mod loading;
mod pipelines;
mod processors;
mod stateless;
mod system;
