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
