//! The Schema Registry formats: Avro, Protobuf and JSON Schema, as the engine's [`Codecs`].
//!
//! They exist only at a pipeline's edges. Guests, stores and internal topics all see JSON.

mod avro;
mod binary;
mod cache;
mod client;
mod decimal;
mod document;
mod drafts;
mod encoder;
mod entry;
mod files;
mod json_schema;
mod lookups;
mod misfit;
mod offline;
mod online;
mod protobuf;
mod record_type;
mod schema;
mod subjects;
mod value;
mod wire;

use std::sync::{Arc, OnceLock};

use weir_engine::format::codec::{self, Codecs};
use weir_pipeline::config::{Pipeline, SchemaRegistry};
use weir_pipeline::topology::{Codec, Op, Part};
use weir_pipeline::{Diagnostics, Environment, Fault, Parsed, Place};

use crate::files::{Files, SchemaFile};

pub use self::document::Document;
pub use self::drafts::keep_drafts;
pub use self::files::read as read_file;
pub use self::json_schema::check_syntax;
pub use self::schema::{Reading, Schema, Writing};
pub use self::value::Strangers;
pub use self::wire::{SchemaName, split as split_frame};

/// A pipeline's schema files, checked and compiled. Clones share them, and what they have fetched.
#[derive(Clone)]
pub struct Schemas(Arc<Loaded>);

struct Loaded {
    /// By `CodecId`.
    edges: Arc<[Edge]>,
    registry: Option<SchemaRegistry>,
    online: OnceLock<Arc<dyn Codecs>>,
}

/// The keys or the values of one topic, where they enter or leave the pipeline.
struct Edge {
    codec: Codec,
    topic: String,
    file: Option<Arc<SchemaFile>>,
}

impl Edge {
    fn is_key(&self) -> bool {
        self.codec.part == Part::Key
    }

    /// Whether the pipeline leaves the choice of a sink's schema to each record.
    fn is_open(&self) -> bool {
        let settings = &self.codec.settings;
        settings.file.is_none() && settings.subject.is_none() && settings.message.is_none()
    }

    fn subject(&self) -> String {
        let by_topic = || format!("{}-{}", self.topic, self.codec.part.name());
        self.codec.settings.subject.clone().unwrap_or_else(by_topic)
    }
}

impl Schemas {
    pub fn load(parsed: &Parsed, environment: &dyn Environment) -> Result<Self, Diagnostics> {
        let read = |name: &str| environment.schema(&parsed.directory().join(name));
        let pipeline = parsed.pipeline();
        let topology = &parsed.pipeline().topology;
        let mut files = Files::new(&read);
        let mut edges = Vec::new();
        for (id, codec) in topology.codecs.iter().enumerate() {
            let is_written = matches!(topology.operators[codec.operator].op, Op::Sink(_));
            let file = files.schema(codec, is_written).map_err(|message| {
                let help = "correct the schema; its path starts from the pipeline file's directory";
                parsed.report([Fault { place: Place::Schema(id), message, help: help.into() }])
            })?;
            let topic = topology.topics[codec.topic].name.clone();
            edges.push(Edge { codec: codec.clone(), topic, file });
        }
        Ok(Self(Arc::new(Loaded {
            edges: edges.into(),
            registry: pipeline.schema_registry.clone(),
            online: OnceLock::new(),
        })))
    }

    /// By `CodecId`: see [`Parsed::set_shapes`].
    pub fn shapes(&self) -> Vec<String> {
        let shape = |edge: &Edge| edge.file.as_ref().map(|file| file.schema.shape());
        self.0.edges.iter().map(|edge| shape(edge).unwrap_or_default()).collect()
    }

    /// For topics in Kafka. Nothing is asked of the registry before a task needs it.
    pub fn online(&self) -> Arc<dyn Codecs> {
        let Loaded { edges, registry, online, .. } = &*self.0;
        let start = || online::start(Arc::clone(edges), registry.clone());
        Arc::clone(online.get_or_init(|| if edges.is_empty() { codec::plain() } else { start() }))
    }

    /// For records in files, which are JSON. They must still fit the pipeline's schema files.
    pub fn offline(&self) -> Arc<dyn Codecs> {
        offline::codecs(&self.0.edges)
    }
}

/// Refuses settings with which an instance could never reach its registry.
pub fn check(pipeline: &Pipeline) -> Result<(), String> {
    match (&pipeline.schema_registry, pipeline.topology.codecs.first()) {
        (Some(settings), _) => client::Client::new(settings).map(drop),
        (None, Some(codec)) => Err(format!(
            "node `{}` uses the format `{}`, so the pipeline needs `schema_registry: {{ url: ... }}`",
            pipeline.topology.operators[codec.operator].node,
            codec.format.name()
        )),
        (None, None) => Ok(()),
    }
}
