//! Which instance runs each task, and which keep its standbys. Nothing here does I/O or reads a clock.
//!
//! | Module | Job |
//! |---|---|
//! | `table` | The assignment, as `APP.assignment` holds it |
//! | `place` | The function from instances, their copies and the tasks' work to owners and standbys |
//! | `balance`, `standbys` | Its two halves |
//! | `candidate` | What it takes and gives |

mod balance;
mod candidate;
mod place;
mod standbys;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use self::balance::{Scales, Work};
pub(crate) use self::candidate::{Candidate, Freshness, Place, Presence};
pub(crate) use self::place::place;
pub use self::table::{Assignment, Move, Reason, Release, Share};
