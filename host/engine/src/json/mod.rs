//! Reads and writes JSON as text, so that numbers and escapes stay as they were written and no tree
//! is built.

pub(crate) mod number;

mod canonical;
mod read;
mod write;

pub(crate) use canonical::canonical;
pub use read::{MAX_DEPTH, Member, elements, is_valid, members, parse, unquote};
pub(crate) use read::{invalid, too_deep, unquote_into, validate};
pub use write::{close, push_compact, quote, write, write_name};

/// Whether two texts are equal, or are JSON for the same value.
pub fn is_same(a: &[u8], b: &[u8]) -> bool {
    let spelled = |text| {
        let mut out = Vec::new();
        canonical(text, &mut out).ok().map(|()| out)
    };
    a == b || spelled(a).is_some_and(|a| Some(a) == spelled(b))
}
