//! Chooses which of a schema's records or messages a value is written as.

use weir_engine::excerpt;
use weir_engine::format::codec::Outgoing;
use weir_pipeline::topology::Format;

use crate::schema::{Schema, Serializer};

/// The type that a value has on its way to a sink.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordType {
    pub name: String,
    pub certainty: Certainty,
}

/// How sure it is that a value has the type that it is labelled with.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Certainty {
    /// A function has set the type, or nothing has changed the value.
    Certain,
    /// The value is unchanged, but its type was named in another format's schema.
    Converted,
    /// The type is that of a function's input, and the function may have made something else.
    Inherited,
}

impl RecordType {
    /// Returns the type of a value that is to be written in `format`, if it has one.
    pub fn of(cell: Outgoing<'_>, format: Format) -> Option<Self> {
        let name = cell.type_name.or(cell.origin.and_then(|origin| origin.type_name))?;
        let certainty = match cell.origin.filter(|origin| origin.type_name == Some(name)) {
            Some(origin) if origin.bytes.is_none() => Certainty::Inherited,
            Some(origin) if origin.format != format => Certainty::Converted,
            _ => Certainty::Certain,
        };
        Some(Self { name: name.to_owned(), certainty })
    }
}

/// Returns the serializer for the wanted type. If the schema lacks that type, its default type is
/// used only where the value's certainty allows.
pub fn serializer(
    schema: &Schema,
    wanted: Option<&RecordType>,
    is_key: bool,
) -> Result<Serializer, String> {
    let Some(RecordType { name, certainty }) = wanted else {
        return Serializer::new(schema, is_key);
    };
    if let Some(serializer) = Serializer::of_type(schema, name) {
        return Ok(serializer);
    }
    // A JSON Schema's `title` is free text, and validation decides what fits.
    let names = if let Schema::Json(_) = schema { Vec::new() } else { schema.type_names() };
    match (certainty, &names[..]) {
        (_, []) | (Certainty::Inherited, _) | (Certainty::Converted, [_]) => {
            Serializer::new(schema, is_key)
        }
        _ => Err(format!(
            "it is a `{}`, but the schema has only `{}`; add that type or an Avro alias for it, or \
             have a function set the header `weir.type`",
            excerpt(name),
            names.join("`, `")
        )),
    }
}
