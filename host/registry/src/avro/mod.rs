//! Avro's binary encoding, straight to and from JSON.
//!
//! A [`Plan`] resolves a writer's schema against a reader's once, so that a record costs one pass
//! and no tree. Registries hold schemas that stricter parsers refuse, such as ones with mistyped
//! defaults, so [`Schema::parse`] asks only for what decoding needs.

mod decode;
mod defaults;
mod encode;
mod parse;
mod record_types;
mod resolve;
mod shape;
#[cfg(test)]
mod tests;
mod time_unit;

use std::collections::HashMap;

pub use decode::Plan;
pub use parse::without_comments;

/// Index into [`Schema::types`].
type TypeId = usize;

pub struct Schema {
    types: Vec<Type>,
    root: TypeId,
    /// For each document, the name of its top type and the earlier documents that it uses.
    pub documents: Vec<(String, Vec<usize>)>,
}

struct Type {
    kind: Kind,
    logical: Logical,
    /// What a union calls it: the full name, or a word such as `long`.
    name: String,
    aliases: Vec<String>,
}

enum Kind {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Enum {
        symbols: Vec<String>,
        default: Option<String>,
    },
    Array(TypeId),
    Map(TypeId),
    Record {
        fields: Vec<Field>,
        positions: HashMap<String, usize>,
    },
    /// With `tagged`, two branches look alike in JSON, so a value is `{"BRANCH": value}`.
    Union {
        branches: Vec<TypeId>,
        tagged: bool,
    },
}

struct Field {
    name: String,
    aliases: Vec<String>,
    of: TypeId,
    /// As weir's JSON.
    default: Option<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Logical {
    None,
    Decimal { precision: usize, scale: usize },
    Uuid,
    Date,
    Time { unit_ns: i64 },
    Timestamp { unit_ns: i64, local: bool },
}

impl Kind {
    fn is_text(&self) -> bool {
        matches!(self, Self::Bytes | Self::String | Self::Fixed(_) | Self::Enum { .. })
    }

    fn is_object(&self) -> bool {
        matches!(self, Self::Map(_) | Self::Record { .. })
    }
}

impl Type {
    /// Whether it may read a type of this name. Namespaces do not count.
    fn answers_to(&self, name: &str) -> bool {
        std::iter::once(&self.name).chain(&self.aliases).any(|own| short(own) == short(name))
    }
}

fn short(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

impl Schema {
    /// Confluent's serializers write a schema of `bytes` without its length, even a decimal.
    fn is_bare_bytes(&self) -> bool {
        matches!(self.types[self.root], Type { kind: Kind::Bytes, .. })
    }
}
