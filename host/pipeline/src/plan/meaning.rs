//! The facts that decide what a store's rows mean, and in which partition each lies.
//!
//! The ledger stores these types, so their serde names are a stored format. How messages word
//! them is up to `difference`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::digest::digest;
use crate::topology::{
    Encoding, Fold, Format, Inline, JoinType, Op, Operator, Part, Partitioner, Regroup, Selector,
    StoreId, StoreKind, Subscribe, TopicRole, Topology, WindowKind,
};

/// Everything about a store that must stay the same for its rows to be read correctly.
///
/// A value that `${..}` can give is held as a digest, since it may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Meaning {
    pub kind: Contents,
    pub storage: Storage,
    pub key_format: Format,
    /// The values' format, which an index lacks.
    pub value_format: Option<Format>,
    /// How a guest encodes the values, which only its plugin's manifest tells.
    pub accumulator: Option<Encoding>,
    /// A digest of the window's shape, if the rows have one.
    pub window: Option<String>,
    /// The join's type, if the store remembers which rows have had a result.
    pub join_type: Option<JoinType>,
    /// A digest of the topic's name, if the store is a table that is read from a topic.
    pub topic: Option<String>,
    /// What last set the key, on each way that rows come by.
    pub keyed_by: BTreeSet<KeyOrigin>,
    /// How the reader's schema shows the registry keys of each source topic. Both are digests.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub key_schemas: BTreeMap<String, String>,
    pub partitioner: PlacedBy,
    /// A digest of the partition count, if the file states one.
    pub partitions: Option<String>,
    /// Whether the store holds results back for `emit: final`.
    pub holds_results: bool,
}

/// What a store's rows are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Contents {
    #[serde(rename = "count")]
    Count,
    #[serde(rename = "table-count")]
    TableCount,
    #[serde(rename = "aggregate")]
    Aggregate,
    #[serde(rename = "table-aggregate")]
    TableAggregate,
    #[serde(rename = "built-in")]
    BuiltIn,
    #[serde(rename = "table-built-in")]
    TableBuiltIn,
    #[serde(rename = "table")]
    Table,
    #[serde(rename = "global-table")]
    GlobalTable,
    #[serde(rename = "versioned-table")]
    VersionedTable,
    /// A store that a processor declares.
    #[serde(rename = "processor")]
    Processor,
    /// Input rows that a join, a throttle or a table's `group_by` keeps for later.
    #[serde(rename = "buffer")]
    Buffer,
    /// An operator's bookkeeping, which holds none of the user's values.
    #[serde(rename = "index")]
    Index,
}

/// Where an instance keeps a store's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Storage {
    #[serde(rename = "memory")]
    Memory,
    #[serde(rename = "rocksdb")]
    RocksDb,
}

/// What gave rows their key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum KeyOrigin {
    /// A field of the value, by its path joined with dots.
    #[serde(rename = "field")]
    Field(String),
    /// A guest function, by its name without its plugin's.
    #[serde(rename = "function")]
    Function(String),
    /// An expression, by its canonical text. One that is only a path counts as a field.
    #[serde(rename = "expression")]
    Expression(String),
    /// The primary key in a change event's key.
    #[serde(rename = "debezium")]
    Debezium,
    /// The key that the source record came with.
    #[serde(rename = "source")]
    Source,
}

/// A [`Partitioner`] in a form that outlasts its topology, since it names its function.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum PlacedBy {
    #[default]
    #[serde(rename = "murmur2")]
    Murmur2,
    #[serde(rename = "crc32")]
    Crc32,
    #[serde(rename = "fnv1a")]
    Fnv1a,
    /// A guest function, by its name without its plugin's.
    #[serde(rename = "function")]
    Function(String),
    #[serde(rename = "none")]
    None,
}

/// Where an operator's rows have their keys from, and what placed them.
#[derive(Clone, Default)]
struct KeyLineage {
    keyed_by: BTreeSet<KeyOrigin>,
    key_schemas: BTreeMap<String, String>,
    partitioner: PlacedBy,
    partitions: Option<u32>,
}

/// Works out each store's meaning, indexed by [`StoreId`].
pub(super) fn of_stores(topology: &Topology) -> Vec<Meaning> {
    let mut lineages: Vec<KeyLineage> = Vec::new();
    for (id, operator) in topology.operators.iter().enumerate() {
        let mut lineage = lineage_after(topology, operator, &lineages);
        let codec = operator.op.topic_read().and_then(|it| topology.codec(id, it, Part::Key));
        if let Some(codec) = codec.map(|codec| &topology.codecs[codec]) {
            let topic = &topology.topics[codec.topic].name;
            lineage.key_schemas.insert(digest(topic), digest(&codec.shape));
        }
        lineages.push(lineage);
    }
    let meaning = |store: StoreId| {
        let spec = &topology.stores[store];
        let writer = &topology.operators[spec.owner];
        let KeyLineage { keyed_by, key_schemas, partitioner, partitions } =
            lineage_before(writer, &lineages);
        let held = |input: usize| Some(topology.shape_along(writer.inputs[input]).value);
        let (kind, value_format) = match &writer.op {
            Op::Aggregate(aggregate) if aggregate.store == store => {
                let is_built_in = topology.built_in_aggregate(store).is_some();
                let kind = match (aggregate.folds.first(), aggregate.regrouped) {
                    (_, None) if is_built_in => Contents::BuiltIn,
                    (_, Some(_)) if is_built_in => Contents::TableBuiltIn,
                    (Some(Fold::Count), None) => Contents::Count,
                    (Some(Fold::Count), Some(_)) => Contents::TableCount,
                    (_, None) => Contents::Aggregate,
                    (_, Some(_)) => Contents::TableAggregate,
                };
                (kind, Some(spec.value_format))
            }
            Op::Materialize(_) if spec.changelog.is_none() => {
                (Contents::GlobalTable, Some(writer.shape.value))
            }
            Op::Materialize(_) if matches!(spec.kind, StoreKind::Versioned { .. }) => {
                (Contents::VersionedTable, Some(writer.shape.value))
            }
            Op::Materialize(_) => (Contents::Table, Some(writer.shape.value)),
            Op::Process(process) if process.timers != store => {
                (Contents::Processor, Some(spec.value_format))
            }
            Op::StreamJoin(join) => (Contents::Buffer, held(usize::from(store == join.stores[1]))),
            Op::Regroup(_) | Op::Throttle { .. } | Op::LookupJoin(_) => (Contents::Buffer, held(0)),
            _ => (Contents::Index, None),
        };
        Meaning {
            kind,
            storage: if spec.in_memory { Storage::Memory } else { Storage::RocksDb },
            key_format: spec.key_format,
            value_format: value_format.map(Format::plain),
            accumulator: None,
            window: window(writer),
            join_type: join_type(&writer.op),
            topic: own_topic(topology, writer).map(digest),
            keyed_by,
            key_schemas,
            partitioner,
            partitions: partitions.map(|count| digest(&count.to_string())),
            holds_results: match &writer.op {
                Op::Aggregate(aggregate) => aggregate.emit_final,
                Op::Materialize(table) => table.emit_final,
                _ => false,
            },
        }
    };
    (0..topology.stores.len()).map(meaning).collect()
}

/// Finds the topic that a `table` or `global` node stores.
pub(super) fn own_topic<'a>(topology: &'a Topology, writer: &Operator) -> Option<&'a str> {
    let reader = &topology.operators[topology.source_before(writer)?];
    match (&reader.op, &writer.op) {
        // A `stream` node is its source, unless another node names the same topic.
        (Op::Source(source), Op::Materialize(_)) if reader.key != reader.node => {
            Some(&topology.topics[source.topic].name)
        }
        _ => None,
    }
}

fn lineage_before(operator: &Operator, lineages: &[KeyLineage]) -> KeyLineage {
    let mut inputs = operator.inputs.iter().map(|edge| &lineages[edge.from]);
    let mut lineage = inputs.next().cloned().unwrap_or_default();
    for other in inputs {
        lineage.keyed_by.extend(other.keyed_by.iter().cloned());
        lineage.key_schemas.extend(other.key_schemas.clone());
    }
    lineage
}

fn lineage_after(topology: &Topology, operator: &Operator, lineages: &[KeyLineage]) -> KeyLineage {
    // Without its plugin's name, so that a function can move to another language.
    let function = |id: usize| topology.functions[id].name.clone();
    let placed_by = |partitioner| match partitioner {
        Partitioner::Murmur2 => PlacedBy::Murmur2,
        Partitioner::Crc32 => PlacedBy::Crc32,
        Partitioner::Fnv1a => PlacedBy::Fnv1a,
        Partitioner::Function(id) => PlacedBy::Function(function(id)),
        Partitioner::None => PlacedBy::None,
    };
    let computed_by = |id: usize| match topology.functions[id].inline().map(Inline::as_field) {
        Some(Some(path)) => KeyOrigin::Field(path.join(".")),
        Some(None) => KeyOrigin::Expression(function(id)),
        None => KeyOrigin::Function(function(id)),
    };
    let before = lineage_before(operator, lineages);
    let keyed_by = match &operator.op {
        Op::Source(source) => {
            let keyed_by =
                BTreeSet::from([source.unwrap.map_or(KeyOrigin::Source, |_| KeyOrigin::Debezium)]);
            return KeyLineage { keyed_by, partitioner: placed_by(source.partitioner), ..before };
        }
        Op::Send(send) => {
            let partitions = match topology.topics[send.topic].role {
                TopicRole::Repartition { partitions } => partitions,
                TopicRole::External => None,
            };
            return KeyLineage { partitioner: placed_by(send.partitioner), partitions, ..before };
        }
        // It directly follows its `Send`.
        Op::Receive { .. } => return lineages.last().cloned().unwrap_or_default(),
        Op::Resolve(resolve) => return lineages[topology.stores[resolve.left].owner].clone(),
        // Its `Identify` comes before its `Send` and its `Receive`.
        Op::Deduplicate(_) => {
            return lineage_before(&topology.operators[operator.inputs[0].from - 2], lineages);
        }
        Op::KeyBy(selector)
        | Op::Identify(selector)
        | Op::Regroup(Regroup { selector, .. })
        | Op::Subscribe(Subscribe { by: selector, .. }) => match selector {
            Selector::Field(path) => KeyOrigin::Field(path.join(".")),
            Selector::Function(id) => computed_by(*id),
        },
        Op::FlatMap { function: id, keep_key: false } => computed_by(*id),
        Op::Process(process) if !process.keep_key => {
            KeyOrigin::Function(function(process.function))
        }
        _ => return before,
    };
    KeyLineage { keyed_by: BTreeSet::from([keyed_by]), key_schemas: BTreeMap::new(), ..before }
}

/// Digests the shape of the writer's windows. The digested texts are a stored format, and must not
/// change.
///
/// An aggregate's `grace` and `retention` are left out: a closed window never opens again.
fn window(writer: &Operator) -> Option<String> {
    let text = match (&writer.op, writer.shape.window.map(|window| window.windowing.kind)) {
        (Op::StreamJoin(join), _) => format!("{} {} {}", join.before, join.after, join.grace),
        (_, Some(WindowKind::Hopping { size, advance })) => format!("hopping {size} {advance}"),
        (_, Some(WindowKind::Calendar { unit, zone })) => {
            format!("{} {}", unit.name(), zone.name())
        }
        (_, Some(WindowKind::Sliding { size })) => format!("sliding {size}"),
        (_, Some(WindowKind::Session { gap })) => format!("session {gap}"),
        (_, None) => return None,
    };
    Some(digest(&text))
}

/// Returns the type of a join that remembers which rows have had a result.
fn join_type(op: &Op) -> Option<JoinType> {
    match op {
        Op::StreamJoin(join) => Some(join.joiner.join_type),
        Op::Subscribe(subscribe) => Some(subscribe.join_type),
        _ => None,
    }
}
