//! The error for bytes or JSON that do not fit a schema, and the limits on both.

use std::fmt;

use weir_engine::excerpt;

/// The deepest nesting of objects and arrays. It leaves room for joins to nest a value within a
/// parser's limit.
pub const MAX_DEPTH: usize = 100;

/// Returns the most JSON that a record may decode to. Without a bound, a few bytes could stand for
/// any number of nulls.
pub fn most_json_bytes(record: &[u8]) -> usize {
    ((128 << 10) + 128 * record.len()).min(64 << 20)
}

/// Why a key or a value cannot be converted, and in which field. Trying again would not help.
#[derive(Debug, PartialEq, Eq)]
pub struct DataError(Box<Details>);

#[derive(Debug, PartialEq, Eq)]
struct Details {
    cause: String,
    /// The names and indexes that lead to the field, innermost first.
    path: Vec<String>,
}

/// The outcome of converting a key or a value.
pub type DataResult<T = ()> = Result<T, DataError>;

/// Fails with a [`DataError`] that has this cause.
#[cold]
pub fn bad_data<T>(cause: impl Into<String>) -> DataResult<T> {
    Err(DataError(Box::new(Details { cause: cause.into(), path: Vec::new() })))
}

/// Returns the depth of the next level, or fails beyond [`MAX_DEPTH`].
pub fn deeper(depth: usize) -> DataResult<usize> {
    if depth == MAX_DEPTH {
        return bad_data(format!("it is nested more than {MAX_DEPTH} deep"));
    }
    Ok(depth + 1)
}

pub fn check_size(size: usize, limit: usize) -> DataResult {
    if size > limit {
        return bad_data(format!("as JSON it would have more than {limit} bytes"));
    }
    Ok(())
}

pub trait Within {
    /// Adds the member or element in which an error lies to its path.
    fn within(self, name: impl fmt::Display) -> Self;
}

impl<T> Within for DataResult<T> {
    #[inline]
    fn within(self, name: impl fmt::Display) -> Self {
        self.map_err(|mut error| {
            error.0.path.push(excerpt(name.to_string()));
            error
        })
    }
}

impl fmt::Display for DataError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 16;
        let Details { cause, path } = &*self.0;
        if !path.is_empty() {
            let shown: Vec<_> = path.iter().rev().take(SHOWN).map(String::as_str).collect();
            let more = if path.len() > SHOWN { "..." } else { "" };
            write!(f, "field `{}{more}`: ", shown.join("."))?;
        }
        f.write_str(cause)
    }
}
