//! The three formats behind one face, and Confluent's wire format around them.
//!
//! ```text
//! 0x00  schema id (4 bytes, big-endian)  [Protobuf: message indexes]  payload
//! ```

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use prost_reflect::MessageDescriptor;
use weir_pipeline::topology::{Format, TimeUnit};

use super::binary::Bytes;
use super::document::Document;
use super::json::{Json, Strangers};
use super::misfit::Fit;
use super::{avro, json_schema, protobuf};

pub type SchemaId = u32;

/// A record's schema id, and all that follows it.
pub fn split_header(record: &[u8]) -> Result<(SchemaId, &[u8]), String> {
    match record {
        &[0, a, b, c, d, ref rest @ ..] => Ok((u32::from_be_bytes([a, b, c, d]), rest)),
        [] | [0, ..] => Err(format!("its {} bytes are too few for a schema id", record.len())),
        [first, ..] => Err(format!(
            "it starts with the byte {first:#04x}, but the Schema Registry's format starts with 0x00"
        )),
    }
}

pub fn write_header(id: SchemaId, out: &mut Vec<u8>) {
    out.push(0);
    out.extend(id.to_be_bytes());
}

#[derive(Clone)]
pub enum Schema {
    Avro(Arc<avro::Schema>),
    /// With the message that the pipeline has chosen, if it has.
    Protobuf(protobuf::Schema, Option<MessageDescriptor>),
    Json(Arc<json_schema::Schema>),
}

impl Schema {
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
        matches!(self, Self::Protobuf(schema, None) if !schema.has_one_message())
    }
}

/// Reads the payloads of one schema id.
pub enum Reading {
    Avro(avro::Plan),
    Protobuf(protobuf::Schema, Option<Schema>),
    Json(Option<Schema>),
}

impl Reading {
    /// `reader` is of the same format.
    pub fn new(
        format: Format,
        written: &[Document],
        reader: Option<&Schema>,
    ) -> Result<Self, String> {
        if format == Format::JsonSchema {
            // Producers need not check their records, and consumers read them all the same.
            return Ok(Self::Json(reader.cloned()));
        }
        Ok(Self::of(&Schema::parse(format, written, None)?, reader))
    }

    pub fn of(writer: &Schema, reader: Option<&Schema>) -> Self {
        match (writer, reader) {
            (Schema::Avro(writer), Some(Schema::Avro(reader))) => {
                Self::Avro(avro::Plan::new(writer, Some(reader)))
            }
            (Schema::Avro(writer), _) => Self::Avro(avro::Plan::new(writer, None)),
            (Schema::Protobuf(writer, _), _) => Self::Protobuf(writer.clone(), reader.cloned()),
            (Schema::Json(_), _) => Self::Json(reader.cloned()),
        }
    }

    /// Only Avro has numbers that are times. Protobuf's `Timestamp` is text in JSON.
    pub fn time_unit(&self, path: &[String]) -> Option<TimeUnit> {
        match self {
            Self::Avro(plan) => plan.time_unit(path),
            Self::Protobuf(..) | Self::Json(_) => None,
        }
    }

    pub fn decode(&self, payload: &[u8], out: &mut Vec<u8>) -> Fit {
        match self {
            Self::Avro(plan) => plan.decode(payload, out),
            Self::Protobuf(writer, reader) => {
                let mut bytes = Bytes(payload);
                let mut message = writer.indexed_message(&mut bytes)?;
                if let Some(Schema::Protobuf(reader, chosen)) = reader {
                    message = reader.counterpart(&message, chosen.as_ref())?;
                }
                protobuf::decode(message, bytes.0, out)
            }
            Self::Json(reader) => {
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

/// Writes the payloads of one schema.
pub enum Writing {
    Avro(Arc<avro::Schema>),
    Protobuf { message: MessageDescriptor, indexes: Vec<u8> },
    Json { schema: Arc<json_schema::Schema>, is_key: bool },
}

impl Writing {
    pub fn new(schema: &Schema, is_key: bool) -> Result<Self, String> {
        Ok(match schema {
            Schema::Avro(schema) => Self::Avro(Arc::clone(schema)),
            Schema::Protobuf(schema, chosen) => {
                let message = chosen.clone().map_or_else(|| schema.message(None), Ok)?;
                let mut indexes = Vec::new();
                schema.write_indexes(&message, &mut indexes);
                Self::Protobuf { message, indexes }
            }
            Schema::Json(schema) => Self::Json { schema: Arc::clone(schema), is_key },
        })
    }

    pub fn encode(&self, json: &[u8], strangers: Strangers, out: &mut Vec<u8>) -> Fit {
        match self {
            Self::Avro(schema) => schema.encode(&Json::parse(json)?, strangers, out)?,
            Self::Protobuf { message, indexes } => {
                out.extend_from_slice(indexes);
                protobuf::encode(message, &Json::parse(json)?, strangers, out)?;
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
