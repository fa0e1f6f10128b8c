//! The values that expressions work on.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::error::Fault;
use crate::json::find::is_named;
use crate::json::scan::{self, Name};
use crate::json::string::unquote;
use crate::number::{Number, NumberError};
use crate::types::{Type, mismatch};

/// What each element of a list or a map counts against the limit on bytes.
pub(crate) const ELEMENT_BYTES: usize = 32;

/// The result of an expression, which borrows from the record and the expression where it can.
///
/// Rust's `==` compares the representation, unlike that of expressions.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value<'a> {
    /// This is an optional that holds nothing. One that holds a value is just that value.
    #[default]
    Empty,
    /// This is `null`.
    Null,
    /// This is `true` or `false`.
    Bool(bool),
    /// This is an exact number.
    Number(Number),
    /// This is Unicode text.
    String(Cow<'a, str>),
    /// This is a run of bytes.
    Bytes(Cow<'a, [u8]>),
    /// This is a point in time, in milliseconds since the epoch.
    Timestamp(i64),
    /// This is a length of time, in milliseconds.
    Duration(i64),
    /// This is a list.
    List(Vec<Value<'a>>),
    /// This is a map, with its members in order and no name twice.
    Map(Vec<(Cow<'a, str>, Value<'a>)>),
    /// This is an unparsed part of the record. A result has it only within a list or a map.
    Json(RawJson<'a>),
}

/// The text of one JSON value, which has been checked and has no white space around it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RawJson<'a>(pub(crate) &'a str);

impl<'a> RawJson<'a> {
    /// Gives the text as it stands in the record.
    pub fn as_str(self) -> &'a str {
        self.0
    }

    /// Parses the outermost level only.
    #[inline]
    pub(crate) fn parse(self) -> Result<Value<'a>, Fault> {
        Ok(match scan::peek(self.0.as_bytes(), 0) {
            b'"' => Value::String(unquote(self.0).ok_or_else(half_a_pair)?),
            b'n' => Value::Null,
            b't' => Value::Bool(true),
            b'f' => Value::Bool(false),
            b'[' => Value::List(self.elements()),
            b'{' => self.parse_object()?,
            _ => Value::Number(Number::parse(self.0.as_bytes())?),
        })
    }

    fn elements(self) -> Vec<Value<'a>> {
        let json = self.0.as_bytes();
        let mut elements = Vec::new();
        let scanned = scan::array(json, 0, 0, |at| {
            scan::value(json, at, 0)
                .inspect(|&end| elements.push(Value::Json(Self(&self.0[at..end]))))
        });
        debug_assert!(scanned.is_ok());
        elements
    }

    fn each_member(self, mut visit: impl FnMut(Name, Self)) {
        let json = self.0.as_bytes();
        let scanned = scan::object(json, 0, 0, |name, at| {
            scan::value(json, at, 0).inspect(|&end| visit(name, Self(&self.0[at..end])))
        });
        debug_assert!(scanned.is_ok());
    }

    fn parse_object(self) -> Result<Value<'a>, Fault> {
        let mut written = Vec::new();
        self.each_member(|name, json| written.push((&self.0[name.span], json)));
        let mut positions = HashMap::with_capacity(written.len());
        let mut members = Vec::with_capacity(written.len());
        for (name, json) in written {
            let name = unquote(name).ok_or_else(half_a_pair)?;
            let position = *positions.entry(name.clone()).or_insert(members.len());
            match members.get_mut(position) {
                Some(member) => *member = (name, Value::Json(json)),
                None => members.push((name, Value::Json(json))),
            }
        }
        Ok(Value::Map(members))
    }
}

fn half_a_pair() -> Fault {
    Fault::new("a string holds half of a surrogate pair, so it is no Unicode text")
}

impl From<NumberError> for Fault {
    fn from(error: NumberError) -> Self {
        Self::new(error.to_string())
    }
}

impl<'a> Value<'a> {
    /// Gives the value's type.
    pub fn type_of(&self) -> Type {
        match self {
            Self::Empty => Type::Empty,
            Self::Null => Type::Null,
            Self::Bool(_) => Type::Bool,
            Self::Number(_) => Type::Number,
            Self::String(_) => Type::String,
            Self::Bytes(_) => Type::Bytes,
            Self::Timestamp(_) => Type::Timestamp,
            Self::Duration(_) => Type::Duration,
            Self::List(_) => Type::List,
            Self::Map(_) => Type::Map,
            Self::Json(json) => match scan::peek(json.0.as_bytes(), 0) {
                b'"' => Type::String,
                b'n' => Type::Null,
                b't' | b'f' => Type::Bool,
                b'[' => Type::List,
                b'{' => Type::Map,
                _ => Type::Number,
            },
        }
    }

    /// Tells whether the value is null or an empty optional.
    pub fn is_nothing(&self) -> bool {
        matches!(self.type_of(), Type::Null | Type::Empty)
    }

    pub(crate) fn integer(integer: impl Into<i64>) -> Self {
        Self::Number(integer.into().into())
    }

    pub(crate) fn string(text: impl Into<Cow<'a, str>>) -> Self {
        Self::String(text.into())
    }

    /// The same value in any form but `Json`.
    #[inline]
    pub(crate) fn parsed(self) -> Result<Self, Fault> {
        match self {
            Self::Json(json) => json.parse(),
            other => Ok(other),
        }
    }

    /// A copy that shares the text and bytes.
    #[inline]
    pub(crate) fn borrowed(&self) -> Value<'_> {
        match self {
            Self::String(text) => Value::String(Cow::Borrowed(text)),
            Self::Bytes(bytes) => Value::Bytes(Cow::Borrowed(bytes)),
            other => other.clone(),
        }
    }

    pub(crate) fn into_owned(self) -> Result<Value<'static>, Fault> {
        Ok(match self {
            Self::Empty => Value::Empty,
            Self::Null => Value::Null,
            Self::Bool(truth) => Value::Bool(truth),
            Self::Number(number) => Value::Number(number),
            Self::String(text) => Value::string(text.into_owned()),
            Self::Bytes(bytes) => Value::Bytes(bytes.into_owned().into()),
            Self::Timestamp(millis) => Value::Timestamp(millis),
            Self::Duration(millis) => Value::Duration(millis),
            Self::List(list) => {
                Value::List(list.into_iter().map(Self::into_owned).collect::<Result<_, _>>()?)
            }
            Self::Map(members) => Value::Map(
                members
                    .into_iter()
                    .map(|(name, value)| Ok((name.into_owned().into(), value.into_owned()?)))
                    .collect::<Result<_, Fault>>()?,
            ),
            Self::Json(json) => json.parse()?.into_owned()?,
        })
    }

    /// What the value counts against the limit on bytes.
    #[inline]
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::String(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Json(json) => json.0.len(),
            Self::List(list) => list.iter().map(|value| ELEMENT_BYTES + value.weight()).sum(),
            Self::Map(members) => members
                .iter()
                .map(|(name, value)| ELEMENT_BYTES + name.len() + value.weight())
                .sum(),
            // Long numbers are slow to work with.
            Self::Number(number) if !number.is_small() => 1024,
            _ => 0,
        }
    }

    /// The member of a map by its name. Other values have no members.
    pub(crate) fn member(&self, wanted: &str) -> Option<Self> {
        match self {
            Self::Map(members) => {
                members.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.clone())
            }
            Self::Json(object) if self.type_of() == Type::Map => {
                let mut found = None;
                object.each_member(|name, json| {
                    if is_named(object.0, &name, wanted) {
                        found = Some(Self::Json(json));
                    }
                });
                found
            }
            _ => None,
        }
    }

    /// The value as the name of a member, which in JSON is always a string.
    pub(crate) fn into_name(self) -> Result<Cow<'a, str>, Fault> {
        match self.parsed()? {
            Self::String(name) => Ok(name),
            Self::Number(number) => Ok(number.to_string().into()),
            Self::Bool(truth) => Ok(truth.to_string().into()),
            other => Err(other.unexpected(&[Type::String, Type::Number, Type::Bool])),
        }
    }

    #[cold]
    pub(crate) fn unexpected(&self, expected: &[Type]) -> Fault {
        Fault::new(mismatch(expected, self.type_of()))
    }
}
