//! What a pipeline says about each place where it reads or writes a registry format.

use std::sync::Arc;

use weir_pipeline::topology::{Codec, Part};

use crate::files::SchemaFile;
use crate::unregistered::Unregistered;

/// The format and schema settings for the keys or the values of one source or sink.
pub struct CodecConfig {
    pub codec: Codec,
    pub topic: String,
    /// The compiled schema file, if the pipeline names one.
    pub file: Option<Arc<SchemaFile>>,
    /// What reads and writes the records, if they name no schema in a registry.
    pub unregistered: Option<Unregistered>,
}

impl CodecConfig {
    pub fn is_key(&self) -> bool {
        self.codec.part == Part::Key
    }

    /// Whether the pipeline leaves the choice of a sink's schema to each record.
    pub fn is_open(&self) -> bool {
        let settings = &self.codec.settings;
        settings.file.is_none() && settings.subject.is_none() && settings.message.is_none()
    }

    /// Returns the subject that the pipeline names, or else `TOPIC-key` or `TOPIC-value`.
    pub fn subject(&self) -> String {
        let by_topic = || format!("{}-{}", self.topic, self.codec.part.name());
        self.codec.settings.subject.clone().unwrap_or_else(by_topic)
    }
}
