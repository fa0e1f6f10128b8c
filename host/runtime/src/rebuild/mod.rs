//! Computes state from its sources' history for a proposal, while the tasks go on.
//!
//! | Step | Where |
//! |---|---|
//! | The command sees that the history is whole | `check` |
//! | One instance, the *builder*, runs the new code over it, up to where the tasks are | `history` |
//! | It writes the new state to changelogs that no one reads yet, and keeps them up | `builder` |
//! | It compares that with the old state, and writes errands that correct the sinks | `corrections` |
//! | Each instance copies the new changelogs into its tasks' stores | `warmer` |
//! | The tasks drain. The builder takes exactly what they have, and activates the proposal | `builder` |
//! | Each task opens again, with the builder's clocks | `restore/handover.rs` |
//!
//! Until the last message, nothing that a task reads has changed.

mod builder;
mod check;
mod corrections;
mod held;
mod history;
mod warmer;

pub use self::builder::Builder;
pub use self::check::check;
pub use self::warmer::Warmer;
