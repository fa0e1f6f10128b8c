//! Reads YAML into a tree whose every value knows its position in the file, and writes it back.

mod build;
mod decode;
mod hints;
mod write;

use std::rc::Rc;

pub(crate) use build::parse;
pub use decode::MAX_FILE_BYTES;
pub(crate) use decode::decode;
pub(crate) use hints::invisible_characters;
pub(crate) use write::{document, line};

use crate::diagnostic::Span;

/// A YAML value and its position. It is cheap to clone: aliases share their anchor's children.
#[derive(Clone)]
pub(crate) struct Value {
    pub span: Span,
    pub kind: Kind,
}

/// The three forms of a YAML value.
#[derive(Clone)]
pub(crate) enum Kind {
    /// Only a plain (unquoted) scalar can be null, a number or a boolean.
    Scalar {
        text: Rc<str>,
        plain: bool,
    },
    List(Rc<[Value]>),
    /// A mapping with distinct keys, and with `<<` merged in.
    Map(Rc<[Entry]>),
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub key: Rc<str>,
    pub key_span: Span,
    pub value: Value,
}

impl Value {
    /// Returns a mapping's entries, or none for any other value.
    pub fn entries(&self) -> &[Entry] {
        match &self.kind {
            Kind::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.kind, Kind::Scalar { text, plain: true }
            if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }
}
