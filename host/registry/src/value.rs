//! Parses JSON that is to be encoded in a binary format, and writes decoded scalars as JSON.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::{
    STANDARD, STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT,
};
use jiter::{Jiter, JiterError, Peek};
use serde::Serialize;
use weir_engine::excerpt;
use weir_engine::json::write;

use crate::decimal;
use crate::error::{DataResult, MAX_DEPTH, bad_data};

/// A parsed JSON value. Numbers keep their digits, so that none is rounded before its type is
/// known.
#[derive(Debug)]
pub enum Json<'a> {
    Null,
    Boolean(bool),
    Number(&'a str),
    String(Cow<'a, str>),
    Array(Vec<Self>),
    Object(Vec<Member<'a>>),
}

pub type Member<'a> = (Cow<'a, str>, Json<'a>);

/// What becomes of a member that the schema has no field for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnknownFields {
    /// The whole value fails to encode.
    Refused,
    /// The member is left out.
    Dropped,
}

impl<'a> Json<'a> {
    pub fn parse(bytes: &'a [u8]) -> DataResult<Self> {
        let invalid = |error: &dyn std::fmt::Display| format!("it is not valid JSON: {error}");
        let text = str::from_utf8(bytes).or_else(|error| bad_data(invalid(&error)))?;
        let mut parser = Parser { text, jiter: Jiter::new(bytes), is_too_deep: false };
        let parsed = parser.value(0).and_then(|json| parser.jiter.finish().map(|()| json));
        if parser.is_too_deep {
            return bad_data(format!("it is nested more than {MAX_DEPTH} deep"));
        }
        parsed.or_else(|error| bad_data(invalid(&error)))
    }

    pub fn expected<T>(&self, expected: &str) -> DataResult<T> {
        let found = match self {
            Self::Null => "null".into(),
            Self::Boolean(value) => value.to_string(),
            Self::Number(digits) => excerpt(digits),
            Self::String(text) => format!("\"{}\"", excerpt(&**text)),
            Self::Array(_) => "an array".into(),
            Self::Object(_) => "an object".into(),
        };
        bad_data(format!("expected {expected}, but found {found}"))
    }

    pub fn boolean(&self) -> DataResult<bool> {
        if let &Self::Boolean(value) = self { Ok(value) } else { self.expected("true or false") }
    }

    pub fn string(&self) -> DataResult<&str> {
        if let Self::String(text) = self { Ok(text) } else { self.expected("a string") }
    }

    pub fn array(&self) -> DataResult<&[Self]> {
        if let Self::Array(items) = self { Ok(items) } else { self.expected("an array") }
    }

    pub fn object(&self) -> DataResult<&[Member<'a>]> {
        if let Self::Object(members) = self { Ok(members) } else { self.expected("an object") }
    }

    /// Returns the digits of a number, which may stand in quotes.
    pub fn digits(&self) -> Option<&str> {
        match self {
            Self::Number(digits) => Some(digits),
            Self::String(digits) => Some(digits),
            _ => None,
        }
    }

    /// Reads an integer of the type called `name`. `2.0` and `1e3` are integers too.
    pub fn integer<T: TryFrom<i128>>(&self, name: &str) -> DataResult<T> {
        let parse = |digits: &str| {
            digits.parse().ok().or_else(|| decimal::scaled(digits, 0, 20).ok()?.try_into().ok())
        };
        let integer = self.digits().and_then(parse).and_then(|wide: i128| wide.try_into().ok());
        integer.map_or_else(|| self.expected(&format!("an integer that fits `{name}`")), Ok)
    }

    pub fn double(&self) -> DataResult<f64> {
        self.floating(f64::is_finite, "double")
    }

    pub fn float(&self) -> DataResult<f32> {
        self.floating(f32::is_finite, "float")
    }

    fn floating<T: Copy + std::str::FromStr>(
        &self,
        finite: fn(T) -> bool,
        name: &str,
    ) -> DataResult<T> {
        let parse = |digits: &str| {
            let is_word = matches!(digits, "NaN" | "Infinity" | "-Infinity");
            digits.parse().ok().filter(|&number| is_word || finite(number))
        };
        let number = self.digits().and_then(parse);
        number.map_or_else(|| self.expected(&format!("a number that fits `{name}`")), Ok)
    }

    /// Decodes a base64 string in either alphabet, with or without padding.
    pub fn base64(&self) -> DataResult<Vec<u8>> {
        let Self::String(text) = self else { return self.expected("a base64 string") };
        (STANDARD_PAD_INDIFFERENT.decode(&**text))
            .or_else(|_| URL_SAFE_PAD_INDIFFERENT.decode(&**text))
            .or_else(|_| self.expected("a base64 string"))
    }
}

struct Parser<'a> {
    text: &'a str,
    jiter: Jiter<'a>,
    is_too_deep: bool,
}

impl<'a> Parser<'a> {
    fn value(&mut self, depth: usize) -> Result<Json<'a>, JiterError> {
        let text = self.text;
        Ok(match self.jiter.peek()? {
            Peek::Array | Peek::Object if depth == MAX_DEPTH => {
                self.is_too_deep = true;
                self.jiter.next_skip().map(|()| Json::Null)?
            }
            Peek::Null => self.jiter.known_null().map(|()| Json::Null)?,
            peek @ (Peek::True | Peek::False) => Json::Boolean(self.jiter.known_bool(peek)?),
            Peek::String => Json::String(part_of(text, self.jiter.known_str()?)),
            Peek::Array => {
                let mut items = Vec::new();
                let mut next = self.jiter.known_array()?;
                while next.is_some() {
                    items.push(self.value(depth + 1)?);
                    next = self.jiter.array_step()?;
                }
                Json::Array(items)
            }
            Peek::Object => {
                let mut members = Vec::with_capacity(8);
                let mut next = self.jiter.known_object()?.map(|name| part_of(text, name));
                while let Some(name) = next {
                    members.push((name, self.value(depth + 1)?));
                    next = self.jiter.next_key()?.map(|name| part_of(text, name));
                }
                Json::Object(members)
            }
            number => {
                let start = self.jiter.current_index();
                self.jiter.known_number_bytes(number)?;
                Json::Number(text.get(start..self.jiter.current_index()).unwrap_or_default())
            }
        })
    }
}

/// Borrows a string from `text` if it lies there, as one without escapes does, and else copies it.
/// The parser lends its strings only briefly.
fn part_of<'a>(text: &'a str, lent: &str) -> Cow<'a, str> {
    let start = lent.as_ptr().addr().checked_sub(text.as_ptr().addr());
    let part = start.and_then(|start| text.get(start..start + lent.len()));
    part.map_or_else(|| lent.to_owned().into(), Cow::Borrowed)
}

/// Writes a float. JSON has no numbers for what is not finite, so those are strings.
pub fn write_float<T: Serialize + Into<f64> + Copy>(number: T, out: &mut Vec<u8>) {
    match number.into() {
        f64::INFINITY => write("Infinity", out),
        f64::NEG_INFINITY => write("-Infinity", out),
        wide if wide.is_nan() => write("NaN", out),
        _ => write(&number, out),
    }
}

pub fn write_base64(bytes: &[u8], out: &mut Vec<u8>) {
    write(&STANDARD.encode(bytes), out);
}
