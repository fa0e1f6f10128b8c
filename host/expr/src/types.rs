//! The types of values, and sets of them.

use std::fmt;

/// The type of a value. It is displayed with its article, as in "a number".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// The value is `null`.
    Null,
    /// The value is `true` or `false`.
    Bool,
    /// The value is an exact decimal number.
    Number,
    /// The value is Unicode text.
    String,
    /// The value is a run of bytes.
    Bytes,
    /// The value is a point in time.
    Timestamp,
    /// The value is a length of time.
    Duration,
    /// The value is a list, which is an array in JSON.
    List,
    /// The value is a map, which is an object in JSON.
    Map,
    /// The value is an optional that holds nothing.
    Empty,
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "null",
            Self::Bool => "a bool",
            Self::Number => "a number",
            Self::String => "a string",
            Self::Bytes => "bytes",
            Self::Timestamp => "a timestamp",
            Self::Duration => "a duration",
            Self::List => "a list",
            Self::Map => "a map",
            Self::Empty => "an empty optional",
        })
    }
}

/// Every type that a value which is present can have.
pub(crate) const PRESENT: &[Type] = &[
    Type::Null,
    Type::Bool,
    Type::Number,
    Type::String,
    Type::Bytes,
    Type::Timestamp,
    Type::Duration,
    Type::List,
    Type::Map,
];

/// Says that a part of an expression has none of the types that its place takes.
pub(crate) fn mismatch(expected: &[Type], found: Type) -> String {
    let names: Vec<_> = expected.iter().map(Type::to_string).collect();
    let expected = if expected == PRESENT { "a value".into() } else { names.join(" or ") };
    format!("expected {expected}, found {found}{}", advice(&[found]))
}

/// The end of a message about values of these types.
pub(crate) fn advice(found: &[Type]) -> &'static str {
    if found.contains(&Type::Empty) {
        "; give it a default with `.orValue(…)`"
    } else if found.contains(&Type::Null) {
        "; give it a default with `coalesce(…, …)`"
    } else {
        ""
    }
}
