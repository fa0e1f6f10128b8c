//! Decides when a task may answer queries, and from what.
//!
//! | Rule | Where |
//! |---|---|
//! | A task is shown to queries for as long as it is active | `start` and `drop` of `ActiveTask`, in `task/mod.rs` |
//! | It answers only while its worker's `lease` holds | [`View::read`] |
//! | A query that accepts stale state may get a standby's, or a former owner's | [`View::read`] |
//! | A query waits for a commit that may change its answer | [`Reading::must_wait`] |
//! | A query with `min_position` waits until that record is reflected | [`Reading::reflects`] |
//! | A subscription learns which keys to read again | [`Journal`] |
//!
//! `weir-http` finds the instance to ask, and renders the answer.

pub(crate) mod lease;

mod journal;
mod reading;
mod view;

pub use self::journal::Journal;
#[cfg(test)]
pub(crate) use self::reading::Changing;
pub(crate) use self::reading::{Global, Served};
pub use self::reading::{Reading, Standby, Unavailable};
pub use self::view::View;
