//! Which instance runs each task, and which keep its standbys. Nothing here does I/O or reads a clock.
//!
//! | Module | Job |
//! |---|---|
//! | `table` | The assignment, as `APP.assignment` holds it |
//! | `place` | The function from instances, their copies and the tasks' work to owners and standbys |
//! | `balance`, `standbys` | Its two halves |

mod balance;
mod place;
mod standbys;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use self::balance::{Scales, Work};
pub(crate) use self::place::{Candidate, Freshness, Place, Presence, place};
pub use self::table::{Assignment, Move, Reason, Release, Share};
