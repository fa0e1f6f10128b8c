//! Avro and Protobuf with `registry: false`: the bytes of one schema file, with nothing in front.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use weir_engine::format::codec::{Decoder, Encoder, Found, Incoming, Outgoing, Unwritten, Written};
use weir_engine::format::logical::LogicalType;
use weir_pipeline::topology::{Codec, Format, Part};

use crate::binary::{Bytes, write_signed};
use crate::error::{DataResult, bad_data};
use crate::files::SchemaFile;
use crate::record_type::{self, RecordType};
use crate::schema::{Deserializer, Schema, Serializer};
use crate::value::UnknownFields;

/// Decodes and encodes the keys or the values of one source or sink. Clones share it.
#[derive(Clone)]
pub struct Unregistered(Arc<Prepared>);

struct Prepared {
    schema: Schema,
    deserializer: Deserializer,
    /// The message indexes that the registry's format would have.
    indexes: Vec<u8>,
    /// Whether the schema is Avro's `bytes`, whose length the registry's format leaves out.
    has_length: bool,
    /// Stands for the schema in a record's origin. It starts as no registry's prefix does.
    identity: Vec<u8>,
    path: String,
    format: Format,
    is_key: bool,
}

impl Unregistered {
    /// Fails if the file does not say of what type the records are.
    pub fn new(codec: &Codec, file: &SchemaFile) -> Result<Self, String> {
        let path = codec.settings.file.clone().unwrap_or_default();
        let schema = file.schema.clone();
        let indexes = Serializer::new(&schema, false)?.indexes().to_vec();
        if schema.is_ambiguous() {
            return Err(format!(
                "`{path}` has the messages `{}`, and without a registry no record says which it is",
                schema.type_names().join("`, `")
            ));
        }
        let mut hasher = DefaultHasher::new();
        file.documents.iter().for_each(|document| document.text.hash(&mut hasher));
        indexes.hash(&mut hasher);
        Ok(Self(Arc::new(Prepared {
            deserializer: Deserializer::of(&schema, None),
            has_length: matches!(&schema, Schema::Avro(avro) if avro.is_bare_bytes()),
            identity: [&[0xff][..], &hasher.finish().to_be_bytes()].concat(),
            format: codec.format,
            is_key: codec.part == Part::Key,
            schema,
            indexes,
            path,
        })))
    }

    /// Returns what would follow the schema id in the registry's format.
    fn payload<'a>(&self, bytes: &'a [u8]) -> DataResult<Cow<'a, [u8]>> {
        let Prepared { indexes, has_length, .. } = &*self.0;
        if *has_length {
            let mut rest = Bytes(bytes);
            let content = rest.sized()?;
            return match rest.0.len() {
                0 => Ok(content.into()),
                left => bad_data(format!("{left} bytes are left over")),
            };
        }
        Ok(if indexes.is_empty() { bytes.into() } else { [indexes, bytes].concat().into() })
    }

    fn misfit(&self, cause: impl std::fmt::Display) -> String {
        format!("it does not fit the schema in `{}`: {cause}", self.0.path)
    }
}

impl Decoder for Unregistered {
    fn is_ready(&self) -> bool {
        true
    }

    fn decode(
        &self,
        cell: Incoming<'_>,
        out: &mut Vec<u8>,
        found: &mut Found,
    ) -> Result<(), String> {
        let Prepared { deserializer, identity, .. } = &*self.0;
        let decoded = self.payload(cell.bytes).and_then(|payload| {
            deserializer.decode(&payload, out).map(|()| deserializer.describe(&payload, found))
        });
        found.schema.extend_from_slice(identity);
        decoded.map_err(|error| match cell.bytes {
            [0, 0, _, _, _, ..] => self.misfit(format!(
                "{error}; it starts as the Schema Registry's format does, so try without \
                 `registry: false`"
            )),
            _ => self.misfit(error),
        })
    }

    fn logical_type(&self, _: Incoming<'_>, path: &[String]) -> Option<LogicalType> {
        self.0.deserializer.logical_type(&self.0.indexes, path)
    }
}

impl Encoder for Unregistered {
    fn encode(&mut self, cell: Outgoing<'_>, out: &mut Vec<u8>) -> Result<Written, Unwritten> {
        let Prepared { schema, identity, has_length, format, is_key, .. } = &*self.0;
        // A copy keeps the fields that the file does not know.
        if let Some(origin) = cell.origin.filter(|it| it.schema == identity && !it.is_in_header)
            && let Some(bytes) = origin.bytes
            && cell.type_name.is_none_or(|name| origin.type_name == Some(name))
        {
            out.extend_from_slice(bytes);
            return Ok(Written::Copied);
        }
        let misfit = |cause: String| Unwritten::Misfit(self.misfit(cause));
        let of = RecordType::of(cell, *format).filter(|_| !is_key);
        let serializer = record_type::serializer(schema, of.as_ref(), *is_key).map_err(misfit)?;
        if serializer.indexes() != self.0.indexes {
            let name = weir_engine::excerpt(of.map(|it| it.name).unwrap_or_default());
            return Err(misfit(format!("it is a `{name}`, which is not the topic's message")));
        }
        let mut payload = Vec::new();
        let encoded = serializer.encode(cell.json, UnknownFields::Refused, &mut payload);
        encoded.map_err(|error| misfit(error.to_string()))?;
        if *has_length {
            write_signed(payload.len() as i64, out);
        }
        out.extend_from_slice(&payload[self.0.indexes.len()..]);
        Ok(Written::Encoded)
    }
}
