//! Three instances on a real broker, under load and under faults. What they commit and store must
//! equal what the file runner makes of the same input.
//!
//! `make test` runs [`short`] and [`queries`], and `make chaos` runs everything.

mod faults;
mod long;
mod queries;
mod rig;
mod short;
mod swaps;
mod workloads;
