//! One interface to the three formats: a schema, and the deserializer and serializer made from it.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use prost_reflect::MessageDescriptor;
use weir_engine::format::codec::Found;
use weir_engine::format::logical::LogicalType;
use weir_pipeline::KnownMembers;
use weir_pipeline::topology::Format;

use crate::binary::Bytes;
use crate::document::Document;
use crate::error::DataResult;
use crate::json_outline::Outline;
use crate::value::{Json, UnknownFields};
use crate::{avro, json_schema, protobuf};

/// A compiled schema of any registry format. Clones share it.
#[derive(Clone)]
pub enum Schema {
    /// An Avro schema, with the named types of its references.
    Avro(Arc<avro::Schema>),
    /// A `.proto` file, and the message that the pipeline has chosen, if it has.
    Protobuf(protobuf::Schema, Option<MessageDescriptor>),
    /// A JSON Schema, which checks values but does not change them.
    Json(Arc<json_schema::Schema>),
}

impl Schema {
    /// Compiles the last document, which may import the others. `message` chooses one of a Protobuf
    /// schema's messages.
    pub fn parse(
        format: Format,
        documents: &[Document],
        message: Option<&str>,
    ) -> Result<Self, String> {
        let parse = || match format {
            Format::Avro => {
                let texts: Vec<_> = documents.iter().map(|document| &*document.text).collect();
                Ok(Self::Avro(Arc::new(avro::Schema::parse(&texts)?)))
            }
            Format::Protobuf => {
                let schema = protobuf::Schema::parse(documents)?;
                let chosen = message.map(|name| schema.message(Some(name))).transpose()?;
                Ok(Self::Protobuf(schema, chosen))
            }
            _ => Ok(Self::Json(Arc::new(json_schema::Schema::parse(documents)?))),
        };
        // A compiled descriptor has been through none of the checks of a parser.
        panic::catch_unwind(AssertUnwindSafe(parse))
            .unwrap_or_else(|_| Err("the schema is malformed".into()))
    }

    /// Whether its records may be of several types, which only their bytes tell apart.
    pub fn is_ambiguous(&self) -> bool {
        matches!(self, Self::Protobuf(schema, None) if schema.messages().len() != 1)
    }

    /// Returns the full names of the records or messages at the top of the schema.
    pub fn type_names(&self) -> Vec<String> {
        match self {
            Self::Avro(schema) => schema.type_names(),
            Self::Protobuf(schema, chosen) => {
                schema.candidates(chosen.as_ref()).iter().map(|it| it.full_name().into()).collect()
            }
            Self::Json(schema) => schema.title().into_iter().collect(),
        }
    }

    /// Whether the schema has a record or a message with this full name.
    pub fn has_type(&self, name: &str) -> bool {
        match self {
            Self::Protobuf(schema, None) => {
                schema.message(Some(name)).is_ok_and(|found| found.full_name() == name)
            }
            _ => self.type_names().iter().any(|known| known == name),
        }
    }

    /// Returns the members of the object at `path` in a record's JSON, where the schema names them.
    /// With `has_registry`, a record may name any of a Protobuf schema's messages.
    pub fn members(&self, path: &[&str], has_registry: bool) -> Option<KnownMembers> {
        match self {
            Self::Avro(schema) => schema.members(path),
            Self::Protobuf(schema, None) if has_registry => {
                protobuf::members(schema.readable_messages(), path)
            }
            Self::Protobuf(schema, chosen) => {
                protobuf::members(schema.candidates(chosen.as_ref()), path)
            }
            Self::Json(schema) => schema.outline.members(path),
        }
    }

    /// Returns a text that differs between two readers' schemas if they may show one record as
    /// different JSON.
    pub fn shape(&self) -> String {
        match self {
            Self::Avro(schema) => schema.shape(),
            Self::Protobuf(schema, chosen) => protobuf::shape(schema.candidates(chosen.as_ref())),
            // A JSON Schema shows each record as it was written.
            Self::Json(_) => String::new(),
        }
    }
}

/// Decodes the payloads of one schema into JSON.
pub enum Deserializer {
    /// Follows the plan that resolves the writer's Avro schema against the reader's.
    Avro(avro::Plan),
    /// Reads with the writer's Protobuf schema, or with the reader's if there is one.
    Protobuf(protobuf::Schema, Option<Schema>),
    /// Checks JSON against the reader's schema, if there is one. The outline is the writer's.
    Json(Option<Schema>, Arc<Outline>),
}

impl Deserializer {
    /// Compiles the writer's documents, and prepares to read its records as `reader`, which must be
    /// of the same format.
    pub fn new(
        format: Format,
        written: &[Document],
        reader: Option<&Schema>,
    ) -> Result<Self, String> {
        if format == Format::JsonSchema {
            // Producers need not check their records, and consumers read them all the same.
            let parse = |it: &Document| serde_json::from_str(&it.text).unwrap_or_default();
            let mut references =
                Vec::from_iter(written.iter().map(|it| (it.name.clone(), parse(it))));
            let (_, root) = references.pop().unwrap_or_default();
            return Ok(Self::Json(reader.cloned(), Arc::new(Outline { root, references })));
        }
        Ok(Self::of(&Schema::parse(format, written, None)?, reader))
    }

    /// Prepares to read the records of a compiled schema, as `reader` if that is given.
    pub fn of(writer: &Schema, reader: Option<&Schema>) -> Self {
        match (writer, reader) {
            (Schema::Avro(writer), Some(Schema::Avro(reader))) => {
                Self::Avro(avro::Plan::new(writer, Some(reader)))
            }
            (Schema::Avro(writer), _) => Self::Avro(avro::Plan::new(writer, None)),
            (Schema::Protobuf(writer, _), _) => Self::Protobuf(writer.clone(), reader.cloned()),
            (Schema::Json(writer), _) => Self::Json(reader.cloned(), Arc::clone(&writer.outline)),
        }
    }

    /// Returns what the part at `path` in a payload's JSON means, if the schema says. Of the
    /// payload, only any message indexes are read.
    pub fn logical_type(&self, payload: &[u8], path: &[String]) -> Option<LogicalType> {
        match self {
            Self::Avro(plan) => plan.logical_type(path),
            Self::Protobuf(writer, reader) => {
                let message = message_of(writer, reader.as_ref(), &mut Bytes(payload)).ok()?;
                protobuf::logical_type(message, path)
            }
            Self::Json(_, writer) => writer.logical_type(path),
        }
    }

    /// Notes in `found` the type that a decodable payload is read as, and whether a reader's schema
    /// has shaped its JSON.
    pub fn describe(&self, payload: &[u8], found: &mut Found) {
        match self {
            Self::Avro(plan) => {
                found.type_name.extend(plan.type_name(payload));
                found.is_projected = plan.has_reader;
            }
            Self::Protobuf(writer, reader) => {
                let message = message_of(writer, reader.as_ref(), &mut Bytes(payload));
                found.type_name.extend(message.iter().map(MessageDescriptor::full_name));
                found.is_projected = reader.is_some();
            }
            Self::Json(_, writer) => found.type_name.extend(writer.root["title"].as_str()),
        }
    }

    /// Appends a payload's JSON to `out`. The payload is all that follows the schema id.
    pub fn decode(&self, payload: &[u8], out: &mut Vec<u8>) -> DataResult {
        match self {
            Self::Avro(plan) => plan.decode(payload, out),
            Self::Protobuf(writer, reader) => {
                let mut bytes = Bytes(payload);
                let message = message_of(writer, reader.as_ref(), &mut bytes)?;
                protobuf::decode(message, bytes.0, out)
            }
            Self::Json(reader, _) => {
                match reader {
                    Some(Schema::Json(reader)) => reader.check(payload)?,
                    _ => json_schema::check_syntax(payload)?,
                }
                out.extend_from_slice(payload);
                Ok(())
            }
        }
    }
}

/// Takes the indexes off the front of a record, and returns the message to read it as.
fn message_of(
    writer: &protobuf::Schema,
    reader: Option<&Schema>,
    record: &mut Bytes<'_>,
) -> DataResult<MessageDescriptor> {
    let written = writer.indexed_message(record)?;
    match reader {
        Some(Schema::Protobuf(reader, chosen)) => reader.counterpart(&written, chosen.as_ref()),
        _ => Ok(written),
    }
}

/// Encodes JSON as the payloads of one schema.
pub enum Serializer {
    /// Writes with an Avro schema, as the given branch of its union if that is known.
    Avro(Arc<avro::Schema>, Option<usize>),
    /// Writes one message of a Protobuf schema.
    Protobuf {
        /// The message that every value is written as.
        message: MessageDescriptor,
        /// The encoded indexes that name the message at the front of each payload.
        indexes: Vec<u8>,
    },
    /// Checks JSON against a JSON Schema, and writes it as JSON.
    Json {
        /// The schema that every value must fit.
        schema: Arc<json_schema::Schema>,
        /// Whether the values are keys, whose members are put in the schema's order.
        is_key: bool,
    },
}

impl Serializer {
    /// Prepares to write the schema's default type: for Protobuf, the chosen message or else the
    /// first.
    pub fn new(schema: &Schema, is_key: bool) -> Result<Self, String> {
        Ok(match schema {
            Schema::Avro(schema) => Self::Avro(Arc::clone(schema), None),
            Schema::Protobuf(schema, chosen) => {
                Self::of_message(schema, chosen.clone().map_or_else(|| schema.message(None), Ok)?)
            }
            Schema::Json(schema) => Self::Json { schema: Arc::clone(schema), is_key },
        })
    }

    /// Prepares to write the schema's record or message that has this name, in any namespace.
    pub fn of_type(schema: &Schema, name: &str) -> Option<Self> {
        match schema {
            Schema::Avro(schema) => Some(Self::Avro(Arc::clone(schema), schema.find_type(name)?)),
            Schema::Protobuf(schema, chosen) => {
                Some(Self::of_message(schema, schema.namesake(name, chosen.as_ref())?))
            }
            Schema::Json(_) => None,
        }
    }

    fn of_message(schema: &protobuf::Schema, message: MessageDescriptor) -> Self {
        let mut indexes = Vec::new();
        schema.write_indexes(&message, &mut indexes);
        Self::Protobuf { message, indexes }
    }

    /// Returns the message indexes at the front of each payload, which only Protobuf has.
    pub fn indexes(&self) -> &[u8] {
        if let Self::Protobuf { indexes, .. } = self { indexes } else { &[] }
    }

    /// Appends the payload for `json` to `out`, without a schema id.
    pub fn encode(
        &self,
        json: &[u8],
        unknown_fields: UnknownFields,
        out: &mut Vec<u8>,
    ) -> DataResult {
        match self {
            Self::Avro(schema, None) => schema.encode(&Json::parse(json)?, unknown_fields, out)?,
            &Self::Avro(ref schema, Some(branch)) => {
                schema.encode_branch(branch, &Json::parse(json)?, unknown_fields, out)?;
            }
            Self::Protobuf { message, indexes } => {
                out.extend_from_slice(indexes);
                protobuf::encode(message, &Json::parse(json)?, unknown_fields, out)?;
            }
            Self::Json { schema, is_key } => {
                schema.check(json)?;
                if *is_key {
                    schema.write_in_order(&Json::parse(json)?, out);
                } else {
                    out.extend_from_slice(json);
                }
            }
        }
        Ok(())
    }
}
