//! The Schema Registry formats: Avro, Protobuf and JSON Schema, as the engine's [`Codecs`].
//!
//! These formats exist only at sources and sinks. Guests, stores and internal topics all see JSON.
//!
//! [`Schemas`] loads a pipeline's schema files and makes the codecs: `online` ones for Kafka, which
//! ask the registry on a thread (`lookups`), and `offline` ones for files. Both leave the bytes of
//! a format with `registry: false` to `unregistered`.
//!
//! # Adding a format
//!
//! `host/pipeline/src/lib.rs` lists the steps for every format. One whose schemas are in the registry
//! also needs these:
//!
//! - A module like `avro` or `protobuf` that parses a schema and converts payloads to and from
//!   JSON.
//! - A variant of each enum in `schema.rs`, and an arm in `Schema::parse`.
//! - The registry's name for it, in `type_name` in `registered.rs`.
//! - A way to find the files that a schema imports, in `files.rs`.
//!
//! The last three fall back to JSON Schema for a format that they do not name, so the compiler does
//! not point them out.

#![warn(missing_docs)]

mod avro;
mod binary;
mod cache;
mod client;
mod config;
mod decimal;
mod document;
mod drafts;
mod encoder;
mod error;
mod files;
mod json_outline;
mod json_schema;
mod lookups;
mod offline;
mod online;
mod protobuf;
mod record_type;
mod registered;
mod schema;
mod subjects;
mod unregistered;
mod value;
mod wire;

use std::sync::{Arc, OnceLock};

use weir_engine::format::codec::{self, Codecs};
use weir_pipeline::config::{Pipeline, SchemaRegistry};
use weir_pipeline::topology::{CodecId, Op};
use weir_pipeline::{Diagnostics, Environment, Fault, FaultSite, KnownMembers, Parsed};

use crate::config::CodecConfig;
use crate::files::Files;
use crate::unregistered::Unregistered;

pub use self::document::Document;
pub use self::drafts::keep_drafts;
pub use self::files::read as read_file;
pub use self::json_schema::check_syntax;
pub use self::schema::{Deserializer, Schema, Serializer};
pub use self::value::UnknownFields;
pub use self::wire::{SchemaName, split as split_frame};

/// A pipeline's schema files, checked and compiled. Clones share them, and what they have fetched.
#[derive(Clone)]
pub struct Schemas(Arc<Loaded>);

struct Loaded {
    /// The configuration of each codec, indexed by `CodecId`.
    configs: Arc<[CodecConfig]>,
    registry: Option<SchemaRegistry>,
    online: OnceLock<Arc<dyn Codecs>>,
}

impl Schemas {
    /// Reads and compiles the schema files that the pipeline names. An error points to the place in
    /// the pipeline file that names the bad one.
    pub fn load(parsed: &Parsed, environment: &dyn Environment) -> Result<Self, Diagnostics> {
        let read = |name: &str| environment.schema(&parsed.directory().join(name));
        let pipeline = parsed.pipeline();
        let topology = &parsed.pipeline().topology;
        let mut files = Files::new(&read);
        let mut configs = Vec::new();
        for (id, codec) in topology.codecs.iter().enumerate() {
            let is_written = matches!(topology.operators[codec.operator].op, Op::Sink(_));
            let report = |message, help: &str| {
                parsed.report([Fault { place: FaultSite::Schema(id), message, help: help.into() }])
            };
            let file = files.schema(codec, is_written).map_err(|message| {
                let help = "correct the schema; its path starts from the pipeline file's directory";
                report(message, help)
            })?;
            let unregistered = (file.as_ref().filter(|_| !codec.settings.registry))
                .map(|file| Unregistered::new(codec, file))
                .transpose()
                .map_err(|message| report(message, "name the topic's message with `message`"))?;
            let topic = topology.topics[codec.topic].name.clone();
            configs.push(CodecConfig { codec: codec.clone(), topic, file, unregistered });
        }
        Ok(Self(Arc::new(Loaded {
            configs: configs.into(),
            registry: pipeline.schema_registry.clone(),
            online: OnceLock::new(),
        })))
    }

    /// Returns each codec's [`Schema::shape`] for [`Parsed::set_schema_fingerprints`], indexed by `CodecId`. It
    /// is empty for a codec without a schema file.
    pub fn shapes(&self) -> Vec<String> {
        let shape = |config: &CodecConfig| config.file.as_ref().map(|file| file.schema.shape());
        self.0.configs.iter().map(|config| shape(config).unwrap_or_default()).collect()
    }

    /// Returns the members that a codec's schema file gives the object at `path`, for
    /// [`Parsed::check_member_names`].
    pub fn members(&self, codec: CodecId, path: &[&str]) -> Option<KnownMembers> {
        let config = self.0.configs.get(codec)?;
        config.file.as_ref()?.schema.members(path, config.codec.settings.registry)
    }

    /// Returns the codecs for topics in Kafka. Nothing is asked of the registry before a task needs
    /// it.
    pub fn online(&self) -> Arc<dyn Codecs> {
        let Loaded { configs, registry, online, .. } = &*self.0;
        let start = || online::start(Arc::clone(configs), registry.clone());
        Arc::clone(online.get_or_init(|| if configs.is_empty() { codec::plain() } else { start() }))
    }

    /// Returns codecs that read as [`Self::online`] does, and write as [`Self::offline`] does. So they
    /// register nothing.
    pub fn read_only(&self) -> Arc<dyn Codecs> {
        Arc::new(offline::ReadOnly { reader: self.online(), writer: self.offline() })
    }

    /// Returns the codecs for records in files. Those are JSON, but must still fit the pipeline's
    /// schema files.
    pub fn offline(&self) -> Arc<dyn Codecs> {
        offline::codecs(&self.0.configs)
    }
}

/// Refuses settings with which an instance could never reach its registry.
pub fn check(pipeline: &Pipeline) -> Result<(), String> {
    let registered = pipeline.topology.codecs.iter().find(|codec| codec.settings.registry);
    match (&pipeline.schema_registry, registered) {
        (Some(settings), _) => client::Client::new(settings).map(drop),
        (None, Some(codec)) => Err(format!(
            "node `{}` uses the format `{}`, so the pipeline needs `schema_registry: {{ url: ... }}`",
            pipeline.topology.operators[codec.operator].node,
            codec.format.name()
        )),
        (None, None) => Ok(()),
    }
}
