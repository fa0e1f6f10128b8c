//! The limits on an expression's size, and on the work that it does for one record.

use crate::error::Fault;

/// An expression's text has at most this many bytes.
pub const MAX_SOURCE_BYTES: usize = 16 * 1024;
/// Brackets nest at most this deep.
pub const MAX_BRACKET_DEPTH: usize = 24;
/// Operators and calls apply to one another's results at most this deep.
pub const MAX_DEPTH: usize = 64;
/// A compiled regular expression takes at most this many bytes.
pub const MAX_REGEX_BYTES: usize = 4 << 20;
/// A record's JSON nests at most this deep.
pub const MAX_JSON_DEPTH: usize = 200;
/// One evaluation takes at most this many steps.
pub const MAX_STEPS: usize = 1_000_000;
/// One evaluation reads and produces at most this many bytes.
pub const MAX_BYTES: usize = 64 << 20;

/// The work that one evaluation has done so far.
#[derive(Default)]
pub(crate) struct Budget {
    steps: usize,
    bytes: usize,
}

impl Budget {
    #[inline]
    pub fn spend_steps(&mut self, steps: usize) -> Result<(), Fault> {
        self.steps += steps;
        if self.steps > MAX_STEPS { Err(too_many_steps()) } else { Ok(()) }
    }

    #[inline]
    pub fn spend_bytes(&mut self, bytes: usize) -> Result<(), Fault> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > MAX_BYTES { Err(too_many_bytes()) } else { Ok(()) }
    }

    pub fn is_spent(&self) -> bool {
        self.steps > MAX_STEPS || self.bytes > MAX_BYTES
    }
}

#[cold]
fn too_many_steps() -> Fault {
    Fault::new(format!("the work exceeds the limit of {MAX_STEPS} steps"))
}

#[cold]
fn too_many_bytes() -> Fault {
    Fault::new(format!("the work exceeds the limit of {} MiB read or produced", MAX_BYTES >> 20))
}
