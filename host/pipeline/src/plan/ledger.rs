//! What a deployment remembers of those before it: under which names its state is stored, and
//! what that state means. No name is ever given out twice, so new state never meets old rows.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::difference::Aspect;
use super::meaning::{self, Meaning};
use super::migration;
use crate::Parsed;
use crate::topology::{Op, TopicRole, Topology};

const FORMAT: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "StoredLedger")]
pub struct Ledger {
    format: Version,
    pub(super) deployment: u64,
    /// Each function's component, by digest.
    pub(super) functions: BTreeMap<String, String>,
    pub(super) former_names: BTreeMap<String, BTreeSet<String>>,
    /// By label.
    pub(super) stores: BTreeMap<String, StoreRecord>,
    /// By the name that lowering gives, without the application's.
    pub(super) topics: BTreeMap<String, TopicRecord>,
    /// Stored operator keys, by those that lowering gives.
    pub(super) clocks: BTreeMap<String, String>,
    /// Digests of the names of the topics that tasks read.
    pub(super) sources: BTreeSet<String>,
    /// The names that were ever given out without a number, with `.` as `_`.
    pub(super) taken: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct StoreRecord {
    pub name: String,
    pub meaning: Meaning,
    /// A copy of a topic on each instance, which can always be made again.
    pub is_global: bool,
    /// The stored key of its writer, if that operator's clock describes this store.
    pub clock: Option<String>,
    /// That of new values, if a guest gives them one.
    pub version: Option<u32>,
    /// Migration is lazy, so a value may still have any version that the store ever had.
    pub versions: BTreeSet<u32>,
    /// The deployment in which it began to read its topic from the start, or 0.
    pub filled_in: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct TopicRecord {
    /// Without the application's name.
    pub name: String,
    /// A digest of how its records are written and placed.
    pub layout: String,
    /// Digests of all the operators that lead to it, and of all that follow it.
    pub upstream: String,
    pub downstream: String,
    /// It may hold records that other operators than today's led to.
    pub is_mixed: bool,
    /// The nodes behind it that have state or a sink.
    pub feeds: BTreeSet<String>,
}

/// A ledger of any format that this version reads, before its stores are migrated.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredLedger {
    /// It is written first, so a newer format is refused before its fields can be misread.
    format: Option<Version>,
    deployment: u64,
    functions: BTreeMap<String, String>,
    former_names: BTreeMap<String, BTreeSet<String>>,
    stores: BTreeMap<String, Value>,
    topics: BTreeMap<String, TopicRecord>,
    clocks: BTreeMap<String, String>,
    sources: BTreeSet<String>,
    taken: BTreeSet<String>,
}

impl TryFrom<StoredLedger> for Ledger {
    type Error = String;

    fn try_from(stored: StoredLedger) -> Result<Self, String> {
        let read = |mut record: Value| {
            if matches!(stored.format, None | Some(Version(1))) {
                migration::upgrade_store(&mut record)?;
            }
            serde_json::from_value(record)
        };
        let stores = stored.stores.into_iter().map(|(label, record)| match read(record) {
            Ok(record) => Ok((label, record)),
            Err(error) => Err(format!("the ledger's record of `{label}` is damaged: {error}")),
        });
        Ok(Self {
            format: Version::default(),
            deployment: stored.deployment,
            functions: stored.functions,
            former_names: stored.former_names,
            stores: stores.collect::<Result<_, _>>()?,
            topics: stored.topics,
            clocks: stored.clocks,
            sources: stored.sources,
            taken: stored.taken,
        })
    }
}

/// The number of a ledger format that this version reads. The default is the one that it writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u32")]
struct Version(u32);

impl Default for Version {
    fn default() -> Self {
        Self(FORMAT)
    }
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(format: u32) -> Result<Self, String> {
        (1..=FORMAT).contains(&format).then_some(Self(format)).ok_or_else(|| {
            format!(
                "the deployment's ledger has format {format}, but this weir reads only up to \
                 format {FORMAT}; run a newer weir"
            )
        })
    }
}

/// The pipeline is not the one that the ledger was made for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LedgerError {
    #[error("the deployment has no record of `{0}`; was it made by another version of weir?")]
    Unknown(String),
    #[error(
        "the {aspect} of `{store}` is not the one that was deployed, so its state would be \
         misread; does a `${{..}}` have another value here?"
    )]
    Differs { store: String, aspect: Aspect },
}

impl Ledger {
    pub fn deployment(&self) -> u64 {
        self.deployment
    }

    /// Whether its tasks read topics, and none that `other`'s read.
    pub(super) fn is_unrelated_to(&self, other: &Self) -> bool {
        !self.sources.is_empty() && self.sources.is_disjoint(&other.sources)
    }

    /// Adds what a ledger from weir 0.1.0 lacks. `parsed` is the pipeline that it was made for.
    pub fn add_key_schemas(&mut self, parsed: &Parsed) {
        let topology = parsed.lowered();
        for (store, meaning) in topology.stores.iter().zip(meaning::of_stores(topology)) {
            let record = self.stores.get_mut(&store.label);
            if let Some(record) = record.filter(|it| it.meaning.key_schemas.is_empty()) {
                record.meaning.key_schemas = meaning.key_schemas;
            }
        }
    }

    /// With only what is never forgotten.
    pub(super) fn successor(&self, deployment: u64) -> Self {
        Self { deployment, taken: self.taken.clone(), ..Self::default() }
    }

    /// `topology`, as lowering left it, under this deployment's stored names.
    fn apply(&self, application: &str, topology: &Topology) -> Result<Topology, LedgerError> {
        let unknown = |label: &str| LedgerError::Unknown(label.to_owned());
        let deployment = self.deployment;
        let mut named = Topology { deployment, ..topology.clone() };
        for (store, meaning) in named.stores.iter_mut().zip(meaning::of_stores(topology)) {
            let record = self.stores.get(&store.label).ok_or_else(|| unknown(&store.label))?;
            if let Some(difference) = record.meaning.difference(&meaning) {
                let store = store.label.clone();
                let aspect = difference.aspect;
                return Err(LedgerError::Differs { store, aspect });
            }
            store.name.clone_from(&record.name);
            if let Some(changelog) = &mut store.changelog {
                *changelog = format!("{application}.{}.changelog", record.name);
            }
            let writer = &topology.operators[store.owner];
            if let Some(reader) = topology.source_before(writer)
                && let Op::Source(source) = &mut named.operators[reader].op
            {
                source.reload_in = source.reload_in.max(record.filled_in);
            }
        }
        for topic in named.topics.iter_mut().filter(|topic| topic.role != TopicRole::External) {
            let label = topic_label(application, &topic.name);
            let record = self.topics.get(label).ok_or_else(|| unknown(label))?;
            topic.name = format!("{application}.{}", record.name);
        }
        for operator in &mut named.operators {
            // Operators that keep no time may come and go with the value of a variable.
            let own = || format!("{}@{deployment}", operator.key);
            operator.key = self.clocks.get(&operator.key).cloned().unwrap_or_else(own);
        }
        Ok(named)
    }
}

impl Parsed {
    /// Copies the pipeline under a deployment's stored names. Ids and bindings stay as they are.
    pub fn with_ledger(&self, ledger: &Ledger) -> Result<Self, LedgerError> {
        Ok(self.with_topology(ledger.apply(&self.pipeline().application, self.lowered())?))
    }
}

pub(super) fn topic_label<'a>(application: &str, topic: &'a str) -> &'a str {
    topic.get(application.len() + 1..).unwrap_or(topic)
}
