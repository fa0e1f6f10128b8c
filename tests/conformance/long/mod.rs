//! The comparisons that only `make conformance` runs.

mod takeover;
