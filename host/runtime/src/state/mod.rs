//! A task's state on this instance.
//!
//! Each store holds a prefix of its changelog, and a `checkpoint` of how long that is. Stores lie
//! in the state `directory`, and stay open in the `pool` between their users. A `snapshot` of one
//! travels to a peer in the `wire` format.

pub mod checkpoint;
pub mod directory;
pub mod snapshot;
pub mod wire;

pub(crate) mod damage;
pub(crate) mod local;
pub(crate) mod permits;
pub(crate) mod pool;
