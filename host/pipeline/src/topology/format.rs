//! The formats in which keys and values are written on a topic, and in which guests see them.

use serde::{Deserialize, Serialize};

/// The way in which a topic's keys or values are written. Ledgers store its serde names.
///
/// Inside the engine a key keeps its topic's bytes, which decide its partition and order. A value
/// is held in its format's [`Encoding`].
///
/// The registry formats are the exception: their keys are held as canonical JSON, since the topic's
/// bytes include a schema id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Format {
    /// JSON text in UTF-8.
    #[serde(rename = "json")]
    Json,
    /// Plain text in UTF-8.
    #[serde(rename = "string")]
    String,
    /// Bytes that weir does not interpret.
    #[serde(rename = "bytes")]
    Bytes,
    /// A signed 32-bit integer, big-endian, as Kafka's serializer writes it.
    #[serde(rename = "int")]
    Int,
    /// A signed 64-bit integer, big-endian, as Kafka's serializer writes it.
    #[serde(rename = "long")]
    Long,
    /// A 64-bit float, big-endian, as Kafka's serializer writes it.
    #[serde(rename = "double")]
    Double,
    /// Avro's binary encoding, behind the id of its schema in the registry.
    #[serde(rename = "avro")]
    Avro,
    /// A Protobuf message, behind the id of its schema in the registry.
    #[serde(rename = "protobuf")]
    Protobuf,
    /// JSON text, behind the id of its JSON Schema in the registry.
    #[serde(rename = "json-schema")]
    JsonSchema,
}

/// The form in which a guest meets a key or a value. There are only three, so a new format needs no
/// new SDK. Ledgers store its serde names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    /// JSON text, which also stands for numbers and the registry formats.
    #[serde(rename = "json")]
    Json,
    /// Plain text in UTF-8.
    #[serde(rename = "string")]
    String,
    /// The topic's bytes, unchanged.
    #[serde(rename = "bytes")]
    Bytes,
}

impl Format {
    /// Returns the name that pipeline files use. Stored digests include it, so it must not change.
    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::Int => "int",
            Self::Long => "long",
            Self::Double => "double",
            Self::Avro => "avro",
            Self::Protobuf => "protobuf",
            Self::JsonSchema => "json-schema",
        }
    }

    /// Whether its records name a schema in a Schema Registry.
    pub fn is_registry(self) -> bool {
        matches!(self, Self::Avro | Self::Protobuf | Self::JsonSchema)
    }

    /// Returns the format that rows have between a source and a sink: `json` for a registry format.
    pub fn plain(self) -> Self {
        if self.is_registry() { Self::Json } else { self }
    }

    /// How a guest reads keys of this format, and reads and writes values.
    pub fn encoding(self) -> Encoding {
        match self {
            Self::String => Encoding::String,
            Self::Bytes => Encoding::Bytes,
            Self::Json | Self::Int | Self::Long | Self::Double => Encoding::Json,
            Self::Avro | Self::Protobuf | Self::JsonSchema => Encoding::Json,
        }
    }

    /// How a guest writes a key that the host then turns into this format.
    pub fn computed_key_encoding(self) -> Encoding {
        match self {
            Self::Bytes => Encoding::Bytes,
            _ => Encoding::Json,
        }
    }
}

impl Encoding {
    /// Returns the name that a function's binding uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::String => "string",
            Self::Bytes => "bytes",
        }
    }
}
