//! Finds the parts of JSON text, without building a tree.

use std::borrow::Cow;
use std::ops::Range;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use serde::de::{Deserializer, Visitor};

/// The deepest nesting that the parser takes.
pub const MAX_DEPTH: usize = 200;

pub(crate) fn too_deep() -> String {
    format!("the JSON is nested deeper than the limit of {MAX_DEPTH}")
}

pub(crate) fn invalid(error: impl std::fmt::Display) -> String {
    format!("the value is not valid JSON: {error}")
}

pub(super) fn unreadable(error: JiterError) -> String {
    if error.error_type == JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) {
        return too_deep();
    }
    invalid(error)
}

pub(crate) fn validate(json: &[u8]) -> Result<(), String> {
    let text = std::str::from_utf8(json).map_err(invalid)?;
    if text.starts_with('\u{feff}') {
        return Err(invalid("it starts with a byte order mark"));
    }
    serde_json::from_str::<serde::de::IgnoredAny>(text).map(drop).map_err(invalid)
}

pub(crate) fn unquote_into(json: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
    let mut parser = Jiter::new(json);
    out.extend_from_slice(parser.next_str().map_err(invalid)?.as_bytes());
    parser.finish().map_err(invalid)
}

/// Where an object's member lies in its text. The name has no quotes.
pub struct Member {
    /// The byte range of the name, with any escapes as they were written.
    pub name: Range<usize>,
    /// The byte range of the value's JSON text.
    pub value: Range<usize>,
}

/// Checks the syntax (but not the UTF-8) of the value that starts `text`, and gives its length.
/// Leaves an object's members in `members`.
pub fn parse(text: &[u8], members: &mut Vec<Member>) -> Result<usize, JiterError> {
    members.clear();
    let mut parser = Jiter::new(text);
    if parser.peek()? != Peek::Object {
        parser.next_skip()?;
        return Ok(parser.current_index());
    }
    let locate = |name: &[u8]| {
        let start = name.as_ptr().addr() - text.as_ptr().addr();
        start..start + name.len()
    };
    let mut next = parser.next_object_bytes()?.map(locate);
    while let Some(name) = next {
        members.push(Member { name, value: skip(&mut parser)? });
        next = parser.next_key_bytes()?.map(locate);
    }
    Ok(parser.current_index())
}

/// Returns whether `text` is one whole value, in UTF-8.
pub fn is_valid(text: &[u8]) -> bool {
    let mut parser = Jiter::new(text);
    parser.next_skip().and_then(|()| parser.finish()).is_ok() && str::from_utf8(text).is_ok()
}

fn skip(parser: &mut Jiter<'_>) -> Result<Range<usize>, JiterError> {
    let peek = parser.peek()?;
    let start = parser.current_index();
    parser.known_skip(peek)?;
    Ok(start..parser.current_index())
}

/// Returns the names (with their quotes) and values of a valid object, or `None` for anything else.
pub fn members(text: &[u8]) -> Option<Vec<(&[u8], &[u8])>> {
    let mut members = Vec::new();
    parse(text, &mut members).ok().filter(|_| text.starts_with(b"{"))?;
    let slices = |Member { name, value }| (&text[name.start - 1..=name.end], &text[value]);
    Some(members.into_iter().map(slices).collect())
}

/// Returns the elements of a valid array, or `None` for anything else.
pub fn elements(text: &[u8]) -> Option<Vec<&[u8]>> {
    let mut parser = Jiter::new(text);
    let mut elements = Vec::new();
    let mut next = parser.next_array().ok()?;
    while next.is_some() {
        elements.push(&text[skip(&mut parser).ok()?]);
        next = parser.array_step().ok()?;
    }
    Some(elements)
}

/// Returns the contents of a valid string, which need not be UTF-8, or `None` for anything else.
pub fn unquote(text: &[u8]) -> Option<Cow<'_, [u8]>> {
    struct Bytes;
    impl Visitor<'_> for Bytes {
        type Value = Vec<u8>;
        fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            formatter.write_str("a string")
        }
        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.to_vec())
        }
    }
    let inside = text.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    if memchr::memchr(b'\\', inside).is_none() {
        return Some(Cow::Borrowed(inside));
    }
    serde_json::Deserializer::from_slice(text).deserialize_bytes(Bytes).ok().map(Cow::Owned)
}
