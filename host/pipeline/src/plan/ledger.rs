//! The ledger is what a deployment remembers of those before it: under which names its state is
//! stored, and what that state means. No name is ever given out twice, so new state never meets old
//! rows.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::difference::Aspect;
use super::meaning::{self, Meaning};
use super::migration;
use crate::Parsed;
use crate::pattern::Matches;
use crate::topology::{Body, Code, Op, TopicRole, Topology};

/// The format that this version writes. `migration` reads the one before it.
const FORMAT: u32 = 2;

/// A deployment's record of its stored names, and of what the state under each means.
///
/// It is stored as JSON. Reading migrates an older format, and refuses a newer one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "StoredLedger")]
pub struct Ledger {
    format: Version,
    pub(super) deployment: u64,
    /// The digest of each function's component, by `PLUGIN.FUNCTION`.
    pub(super) functions: BTreeMap<String, String>,
    /// The names that each node has had before, so that a rollback finds its state.
    pub(super) former_names: BTreeMap<String, BTreeSet<String>>,
    /// The stores, by their labels.
    pub(super) stores: BTreeMap<String, StoreRecord>,
    /// The repartition topics, by the names that lowering gives, without the application's.
    pub(super) topics: BTreeMap<String, TopicRecord>,
    /// The key that each operator's clock is stored under, by the key that lowering gives.
    pub(super) clocks: BTreeMap<String, String>,
    /// Digests of the names of the topics that tasks read, and of the patterns that they read by.
    pub(super) sources: BTreeSet<String>,
    /// The topics that the patterns read.
    #[serde(skip_serializing_if = "Matches::is_unknown")]
    pub(super) matches: Matches,
    /// The names that were ever given out without a number, with `.` as `_`.
    pub(super) taken: BTreeSet<String>,
}

/// What the ledger remembers of one store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct StoreRecord {
    /// The name that its rows are stored under.
    pub name: String,
    pub meaning: Meaning,
    /// Whether it is a copy of a topic on each instance, which can always be made again.
    pub is_global: bool,
    /// The stored key of its writer, if that operator's clock describes this store.
    pub clock: Option<String>,
    /// The state version of new values, if a guest gives them one.
    pub version: Option<u32>,
    /// Every state version that the store has had. Migration is lazy, so a value may have any.
    pub versions: BTreeSet<u32>,
    /// The deployment in which it began to read its topic from the start, or 0.
    pub filled_in: u64,
    /// The deployment in which it was computed from history, or 0.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub rebuilt_in: u64,
    /// The stored name of the rows that it then replaced, if their keys were like its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rebuilt_from: Option<String>,
    /// The members of a built-in aggregate.
    #[serde(default, skip_serializing_if = "Members::is_empty")]
    pub members: Members,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

/// What the ledger remembers of a store's members.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Members {
    /// By name.
    pub present: BTreeMap<String, MemberRecord>,
    pub next_number: u32,
}

/// What the ledger remembers of one member of a built-in aggregate.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct MemberRecord {
    pub number: u32,
    pub kind: String,
    /// The `n` of a `top`.
    pub length: Option<usize>,
    /// A digest of its expressions.
    pub inputs: String,
}

impl Members {
    pub fn is_empty(&self) -> bool {
        self.next_number == 0
    }
}

/// What the ledger remembers of one repartition topic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct TopicRecord {
    /// The topic's stored name, without the application's.
    pub name: String,
    /// A digest of how its records are written and placed.
    pub layout: String,
    /// A digest of all the operators that lead to the topic.
    pub upstream: String,
    /// A digest of all the operators that follow the topic.
    pub downstream: String,
    /// Whether it may hold records that came from other operators than the present ones.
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
    matches: Matches,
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
            matches: stored.matches,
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

/// The reason why a pipeline is not the one that a ledger was made for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LedgerError {
    /// The ledger has no record of the store or topic with this label.
    #[error("the deployment has no record of `{0}`; was it made by another version of weir?")]
    Unknown(String),
    /// A store's rows mean something else than the ledger says.
    #[error(
        "the {aspect} of `{store}` is not the one that was deployed, so its state would be \
         misread; does a `${{..}}` have another value here?"
    )]
    Differs {
        /// The store's label.
        store: String,
        /// The first property that differs.
        aspect: Aspect,
    },
}

impl Ledger {
    /// Returns the number of the deployment that the ledger belongs to.
    pub fn deployment(&self) -> u64 {
        self.deployment
    }

    /// Returns the topics that the deployment's patterns read.
    pub fn matches(&self) -> &Matches {
        &self.matches
    }

    /// Returns the deployment that computed a store from history, or 0.
    pub fn rebuilt_in(&self, label: &str) -> u64 {
        self.stores.get(label).map_or(0, |store| store.rebuilt_in)
    }

    /// Returns the stored name of the rows that a rebuilt store has replaced, if their keys compare.
    pub fn rebuilt_from(&self, label: &str) -> Option<&str> {
        self.stores.get(label)?.rebuilt_from.as_deref()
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

    /// Starts the next deployment's ledger, with only the names that were ever taken.
    pub(super) fn successor(&self, deployment: u64) -> Self {
        Self { deployment, taken: self.taken.clone(), ..Self::default() }
    }

    /// Gives `topology`, as lowering left it, this deployment's stored names.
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
        for (id, store) in topology.stores.iter().enumerate() {
            if let Some((function, _)) = topology.built_in_aggregate(id)
                && let Code::Inline(inline) = &mut named.functions[function].code
                && let Body::Aggregate(_, members) = &mut inline.body
            {
                for member in members {
                    let record = self.stores[&store.label].members.present.get(&member.name);
                    member.number = record.ok_or_else(|| unknown(&member.name))?.number;
                }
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
    /// It must have the ledger's [`Ledger::matches`] already.
    pub fn with_ledger(&self, ledger: &Ledger) -> Result<Self, LedgerError> {
        Ok(self.with_topology(ledger.apply(&self.pipeline().application, self.lowered())?))
    }
}

/// Strips the application's name from an internal topic's.
pub(super) fn topic_label<'a>(application: &str, topic: &'a str) -> &'a str {
    topic.get(application.len() + 1..).unwrap_or(topic)
}
