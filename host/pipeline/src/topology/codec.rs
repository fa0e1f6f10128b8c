//! The points where keys and values pass between JSON and a Schema Registry format.

use super::{Format, OperatorId, TopicId, Topology};

/// Index into [`Topology::codecs`].
pub type CodecId = usize;

/// The registry format of one topic's keys or values, at one source or sink.
#[derive(Clone, Debug, PartialEq)]
pub struct Codec {
    /// The source that decodes, or the sink that encodes.
    pub operator: OperatorId,
    /// The topic that the operator reads or writes.
    pub topic: TopicId,
    /// Whether this is for the keys or the values.
    pub part: Part,
    /// The format on the topic, for which [`Format::is_registry`] holds.
    pub format: Format,
    /// The schema and subject that the file states.
    pub settings: SchemaSettings,
    /// A text that stands for how the schema file shows records. See [`crate::Parsed::set_schema_fingerprints`].
    pub shape: String,
}

/// One of the two halves of a record that have a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The record's key, which `key_format` describes.
    Key,
    /// The record's value, which `value_format` describes.
    Value,
}

impl Part {
    /// Returns `key` or `value`, as a default subject's name ends.
    pub fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Value => "value",
        }
    }
}

/// The options that stand beside a registry `format`. Paths start from the pipeline file's
/// directory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SchemaSettings {
    /// The schema file. A source reads every record as this schema, and a sink writes with it.
    pub file: Option<String>,
    /// Avro files that define the types which `file` only names.
    pub references: Vec<String>,
    /// The message to use, among those of a Protobuf schema.
    pub message: Option<String>,
    /// The subject in the registry, which is `TOPIC-key` or `TOPIC-value` when absent.
    pub subject: Option<String>,
    /// Whether a sink may add `file`, or a record's own schema, to its subject.
    pub register: bool,
    /// Whether records name their schema in a registry. If not, they are plain bytes of `file`.
    pub registry: bool,
}

impl Default for SchemaSettings {
    fn default() -> Self {
        Self {
            file: None,
            references: Vec::new(),
            message: None,
            subject: None,
            register: true,
            registry: true,
        }
    }
}

impl Topology {
    /// Finds the codec for that part of the topic at the operator, if it has a registry format
    /// there.
    pub fn codec(&self, operator: OperatorId, topic: TopicId, part: Part) -> Option<CodecId> {
        let place = (operator, topic, part);
        self.codecs.iter().position(|codec| (codec.operator, codec.topic, codec.part) == place)
    }
}
