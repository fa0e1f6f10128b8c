//! Converts Avro's binary encoding straight to and from JSON.
//!
//! `apache-avro` is linked, but only checks a pipeline's own schema files and serves tests as a
//! reference. The rest is written here for these reasons:
//!
//! - **Decoding is about 6 times as fast**, and 12 times with a reader's schema. A [`Plan`]
//!   resolves a writer's schema against a reader's once, so a record costs one pass. The library
//!   builds a tree of values for each record, and resolves each anew.
//! - **Encoding is about 5 times as fast**, and takes the spellings that the manual lists, such as
//!   decimals and times as text.
//! - **Parsing is lenient.** Registries hold schemas that the library refuses, such as ones with
//!   mistyped defaults, so [`Schema::parse`] asks only for what decoding needs.
//!
//! The ratios are of CPU time against `apache-avro` 0.23 with `serde_json`, for an order of eight
//! fields and two nested lines, which has 88 bytes in Avro and 231 in JSON.

mod decode;
mod defaults;
mod encode;
mod logical_types;
mod members;
mod parse;
mod record_types;
mod resolve;
mod shape;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use weir_engine::format::logical::LogicalType;

pub use decode::Plan;
pub use parse::without_comments;

/// An index into [`Schema::types`].
type TypeId = usize;

/// A parsed Avro schema, with all the types that it refers to.
pub struct Schema {
    types: Vec<Type>,
    root: TypeId,
    /// The name of each document's top type, and the indexes of the earlier documents that it uses.
    pub documents: Vec<(String, Vec<usize>)>,
}

struct Type {
    kind: Kind,
    logical: Logical,
    /// The type's name in a union: its full name, or a word such as `long`.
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
    /// A union is `tagged` if two of its branches look alike in JSON. A value is then `{"BRANCH":
    /// value}`.
    Union {
        branches: Vec<TypeId>,
        tagged: bool,
    },
}

struct Field {
    name: String,
    aliases: Vec<String>,
    of: TypeId,
    /// The default, in the JSON that weir shows for the field's type.
    default: Option<Vec<u8>>,
}

/// The logical type that annotates a type, if weir knows it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Logical {
    None,
    Decimal {
        precision: usize,
        scale: usize,
    },
    Uuid,
    Date,
    Time {
        unit_ns: i64,
    },
    Timestamp {
        unit_ns: i64,
        local: bool,
    },
    /// Only Kafka Connect's `connect.name` gives the type, which so has the JSON of a plain one.
    Connect(LogicalType),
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
    /// Whether this type may read a type of that name, by its own name or an alias. Namespaces do
    /// not count.
    fn answers_to(&self, name: &str) -> bool {
        std::iter::once(&self.name).chain(&self.aliases).any(|own| short(own) == short(name))
    }
}

fn short(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

impl Schema {
    /// Whether the whole schema is `bytes`. Confluent's serializers write such a value without its
    /// length, even a decimal.
    pub fn is_bare_bytes(&self) -> bool {
        matches!(self.types[self.root], Type { kind: Kind::Bytes, .. })
    }
}
