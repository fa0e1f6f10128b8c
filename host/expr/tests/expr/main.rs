//! Tests of the crate through its public interface.

mod compile;
mod evaluate;
mod json;
mod manual;
mod number;
mod support;
