//! A checked pipeline file: the topology, and the settings that surround it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::topology::Topology;

/// A pipeline's settings and topology. It holds resolved secrets, so it has no `Debug`.
#[derive(Clone)]
pub struct Pipeline {
    /// The application's name, which is its consumer group and every internal topic's prefix.
    pub application: String,
    /// The user's librdkafka properties, by name.
    pub kafka: BTreeMap<String, String>,
    /// Whether results are committed in transactions.
    pub guarantee: Guarantee,
    /// How often tasks commit, and so how often results become visible.
    pub commit_interval: Duration,
    /// How long a silent instance keeps its tasks.
    pub failover_timeout: Duration,
    /// How many warm copies of each task's state other instances keep.
    pub standbys: u32,
    /// The memory that an instance may use for caches, buffers and queues.
    pub cache_memory_bytes: u64,
    /// How long input may be silent before stream time follows the wall clock, if it ever does.
    pub idle: Option<Duration>,
    /// How changelogs and the other internal topics are made.
    pub topics: InternalTopics,
    /// How the HTTP server is secured.
    pub http: Http,
    /// The registry that serves the `avro`, `protobuf` and `json-schema` formats.
    pub schema_registry: Option<SchemaRegistry>,
    /// The plugins in the file's order, indexed by [`crate::topology::Function::plugin`].
    pub plugins: Vec<Plugin>,
    /// The graph of operators that the engine runs.
    pub topology: Arc<Topology>,
}

/// How often a record's results may appear after a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarantee {
    /// Results, state and offsets are committed in one transaction.
    ExactlyOnce,
    /// Results may repeat after a failure, so only a stateless pipeline may choose this.
    AtLeastOnce,
}

/// The file's `topics` section, which applies to every internal topic.
#[derive(Clone, Debug)]
pub struct InternalTopics {
    /// Whether weir creates the internal topics that are missing.
    pub create: bool,
    /// How many replicas a new topic gets. The broker's default applies when it is absent.
    pub replication_factor: Option<u16>,
    /// Kafka's topic settings that the user adds, by name.
    pub config: BTreeMap<String, String>,
}

/// The file's `http` section, which secures queries, metrics and traffic between instances.
#[derive(Clone, Default)]
pub struct Http {
    /// The bearer token that allows every request.
    pub token: Option<String>,
    /// A second bearer token, which allows neither taps nor peers' routes.
    pub read_token: Option<String>,
    /// The origins whose web pages may use queries and subscriptions. `*` stands for any.
    pub cors: Vec<String>,
    /// The files with which the server speaks HTTPS. Without them it speaks plain HTTP.
    pub tls: Option<Tls>,
}

/// The file's `schema_registry` section, which says how to reach the registry.
#[derive(Clone)]
pub struct SchemaRegistry {
    /// The servers of one registry. Each URL may hold credentials.
    pub urls: Vec<String>,
    /// A username and its password, for basic authentication.
    pub credentials: Option<(String, String)>,
    /// A PEM file of certificate authorities to trust.
    pub ca: Option<PathBuf>,
}

/// The PEM files for HTTPS, already joined to the pipeline file's directory.
#[derive(Clone, Debug)]
pub struct Tls {
    /// The file with the server's certificate chain.
    pub cert: PathBuf,
    /// The file with the certificate's private key.
    pub key: PathBuf,
    /// The file with the authorities to trust when calling other instances.
    pub ca: Option<PathBuf>,
}

/// One entry of `plugins`: a WebAssembly component and its settings.
#[derive(Clone)]
pub struct Plugin {
    /// The name that nodes use in `PLUGIN.FUNCTION`.
    pub name: String,
    /// The component's file, already joined to the pipeline file's directory.
    pub path: PathBuf,
    /// The digest that the file must have, in lowercase hexadecimal.
    pub sha256: Option<String>,
    /// The JSON object that the plugin's functions receive, with `${..}` resolved.
    pub settings: serde_json::Value,
    /// The memory and time that the plugin may use.
    pub limits: Limits,
}

/// What one instance of a plugin may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The size to which the guest's memory may grow.
    pub memory_bytes: u64,
    /// How long one call into the guest may take.
    pub timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory_bytes: 256 << 20, timeout: Duration::from_secs(5) }
    }
}

impl Default for InternalTopics {
    fn default() -> Self {
        Self { create: true, replication_factor: None, config: BTreeMap::new() }
    }
}
