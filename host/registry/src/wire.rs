//! Confluent's wire format. Everything before the payload may stand in a header instead.
//!
//! ```text
//! 0x00  schema id (4 bytes, big-endian)  [Protobuf: message indexes]  payload
//! 0x01  schema GUID (16 bytes)           [Protobuf: message indexes]  payload
//! ```

use std::borrow::Cow;
use std::fmt;

use uuid::Uuid;
use weir_engine::format::codec::Incoming;

pub type SchemaId = u32;

/// How a record names its schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SchemaName {
    /// The number that one registry gave the schema.
    Id(SchemaId),
    /// The schema's globally unique id.
    Guid(Uuid),
}

impl fmt::Display for SchemaName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Guid(guid) => guid.fmt(f),
        }
    }
}

/// Splits a record's bytes, or its schema header, into the schema's name and all that follows it.
pub fn split(bytes: &[u8]) -> Result<(SchemaName, &[u8]), String> {
    match bytes {
        &[0, a, b, c, d, ref rest @ ..] => match i32::from_be_bytes([a, b, c, d]) {
            id @ 0.. => Ok((SchemaName::Id(id.unsigned_abs()), rest)),
            // A registry would answer as it does to a wrong URL, which makes records wait.
            id => Err(format!("its schema id, {id}, is negative, so no registry has it")),
        },
        [1, rest @ ..] if let Some((&guid, rest)) = rest.split_first_chunk() => {
            Ok((SchemaName::Guid(Uuid::from_bytes(guid)), rest))
        }
        [] | [0 | 1, ..] => Err(format!("its {} bytes are too few for a schema id", bytes.len())),
        [first, ..] => Err(format!(
            "it starts with the byte {first:#04x}, but the Schema Registry's format starts with 0x00"
        )),
    }
}

/// A key or a value, taken apart into its schema and its payload.
pub struct Unframed<'a> {
    pub schema: SchemaName,
    /// The bytes that give `schema`.
    pub frame: &'a [u8],
    /// The payload, with any message indexes in front.
    pub payload: Cow<'a, [u8]>,
}

/// Takes a key or a value apart. A schema header takes precedence over a prefix, as it does in
/// Confluent's deserializers.
pub fn unframe(cell: Incoming<'_>) -> Result<Unframed<'_>, String> {
    let Some(frame) = cell.schema_header else {
        let (schema, payload) = split(cell.bytes).map_err(|cause| {
            format!(
                "{cause}; for plain Avro or Protobuf, give the format a `schema` file and \
                 `registry: false`"
            )
        })?;
        let frame = &cell.bytes[..cell.bytes.len() - payload.len()];
        return Ok(Unframed { schema, frame, payload: payload.into() });
    };
    let (schema, indexes) = split(frame)
        .map_err(|cause| format!("the header that names its schema is bad: {cause}"))?;
    let payload =
        if indexes.is_empty() { cell.bytes.into() } else { [indexes, cell.bytes].concat().into() };
    Ok(Unframed { schema, frame, payload })
}

pub fn write_prefix(id: SchemaId, out: &mut Vec<u8>) {
    out.push(0);
    out.extend(id.to_be_bytes());
}
