//! The variables that an expression may name.

use crate::types::Type;

/// A part of a record that an expression can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Variable {
    /// `value` is the record's value.
    Value,
    /// `key` is the record's key.
    Key,
    /// `left` is a joiner's left value.
    Left,
    /// `right` is a joiner's right value.
    Right,
    /// `headers` maps each header's name to its last value.
    Headers,
    /// `timestamp` is the record's time.
    Timestamp,
    /// `topic` is the topic that the record came from.
    Topic,
    /// `window` has the members `start` and `end`.
    Window,
}

impl Variable {
    pub(crate) const ALL: [Self; 8] = [
        Self::Value,
        Self::Key,
        Self::Left,
        Self::Right,
        Self::Headers,
        Self::Timestamp,
        Self::Topic,
        Self::Window,
    ];

    /// Gives the name that expressions use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Value => "value",
            Self::Key => "key",
            Self::Left => "left",
            Self::Right => "right",
            Self::Headers => "headers",
            Self::Timestamp => "timestamp",
            Self::Topic => "topic",
            Self::Window => "window",
        }
    }

    /// Whether it is one of the first four, which come as bytes in some format.
    pub(crate) fn is_cell(self) -> bool {
        self <= Self::Right
    }

    fn fixed_type(self) -> Option<Type> {
        match self {
            Self::Value | Self::Key | Self::Left | Self::Right => None,
            Self::Headers | Self::Window => Some(Type::Map),
            Self::Timestamp => Some(Type::Timestamp),
            Self::Topic => Some(Type::String),
        }
    }
}

/// The variables that exist where an expression stands, with their types where those are known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    pub(crate) variables: Vec<(Variable, Option<Type>)>,
}

impl Scope {
    /// Makes a scope of just these variables.
    pub fn new(variables: impl IntoIterator<Item = Variable>) -> Self {
        variables.into_iter().fold(Self { variables: Vec::new() }, Self::with)
    }

    /// Makes a scope of `value`, `key`, `headers`, `timestamp` and `topic`.
    pub fn record() -> Self {
        use Variable::{Headers, Key, Timestamp, Topic, Value};
        Self::new([Value, Key, Headers, Timestamp, Topic])
    }

    /// Makes a scope of `left`, `right`, `key` and `timestamp`.
    pub fn joiner() -> Self {
        Self::new([Variable::Left, Variable::Right, Variable::Key, Variable::Timestamp])
    }

    /// Adds a variable.
    pub fn with(self, variable: Variable) -> Self {
        self.declare(variable, variable.fixed_type())
    }

    /// Adds a key or a value that has this type whenever it is not null, as text and bytes do.
    pub fn with_type(self, variable: Variable, known: Type) -> Self {
        self.declare(variable, variable.fixed_type().or(Some(known)))
    }

    fn declare(mut self, variable: Variable, known: Option<Type>) -> Self {
        self.variables.retain(|(other, _)| *other != variable);
        self.variables.push((variable, known));
        self
    }
}
