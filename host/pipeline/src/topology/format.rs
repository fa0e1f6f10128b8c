//! How keys and values are written on a topic, and how guests see them.

use serde::{Deserialize, Serialize};

/// Inside the engine a key keeps its topic's bytes, which decide its partition and order.
/// A value is held in its format's [`Encoding`].
///
/// The registry formats are the exception: their keys are held as canonical JSON, since the
/// topic's bytes include a schema id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Format {
    #[serde(rename = "json")]
    Json,
    #[serde(rename = "string")]
    String,
    #[serde(rename = "bytes")]
    Bytes,
    #[serde(rename = "int")]
    Int,
    #[serde(rename = "long")]
    Long,
    #[serde(rename = "double")]
    Double,
    #[serde(rename = "avro")]
    Avro,
    #[serde(rename = "protobuf")]
    Protobuf,
    #[serde(rename = "json-schema")]
    JsonSchema,
}

/// The only three forms that guests meet, so a new format needs no new SDK.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    #[serde(rename = "json")]
    Json,
    #[serde(rename = "string")]
    String,
    #[serde(rename = "bytes")]
    Bytes,
}

impl Format {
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

    /// What it is between a source and a sink: `json` for a registry format.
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
    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::String => "string",
            Self::Bytes => "bytes",
        }
    }
}
