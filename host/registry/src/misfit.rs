//! Why bytes or JSON do not fit a schema, and the limits on both.

use std::fmt;

use weir_engine::excerpt;

/// Of objects and arrays. It leaves room for joins to nest a value within a parser's limit.
pub const MAX_DEPTH: usize = 100;

/// A few bytes can stand for any number of nulls, so the JSON's size is bounded by the record's.
pub fn most_json_bytes(record: &[u8]) -> usize {
    ((128 << 10) + 128 * record.len()).min(64 << 20)
}

#[derive(Debug, PartialEq, Eq)]
pub struct Misfit(Box<Details>);

#[derive(Debug, PartialEq, Eq)]
struct Details {
    cause: String,
    /// Innermost first.
    path: Vec<String>,
}

pub type Fit<T = ()> = Result<T, Misfit>;

#[cold]
pub fn misfit<T>(cause: impl Into<String>) -> Fit<T> {
    Err(Misfit(Box::new(Details { cause: cause.into(), path: Vec::new() })))
}

pub fn deeper(depth: usize) -> Fit<usize> {
    if depth == MAX_DEPTH {
        return misfit(format!("it is nested more than {MAX_DEPTH} deep"));
    }
    Ok(depth + 1)
}

pub fn check_size(size: usize, limit: usize) -> Fit {
    if size > limit {
        return misfit(format!("as JSON it would have more than {limit} bytes"));
    }
    Ok(())
}

pub trait Within {
    /// Says in which member or element a misfit lies.
    fn within(self, name: impl fmt::Display) -> Self;
}

impl<T> Within for Fit<T> {
    #[inline]
    fn within(self, name: impl fmt::Display) -> Self {
        self.map_err(|mut misfit| {
            misfit.0.path.push(excerpt(&name.to_string()));
            misfit
        })
    }
}

impl fmt::Display for Misfit {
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
