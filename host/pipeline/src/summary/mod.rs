//! Describes a topology for people to read, as `weir check` prints it.
//!
//! It is built from the file's own spelling, so no value of a `${..}` appears in it.

mod text;

use std::collections::HashMap;

use serde::Serialize;

use crate::lower::Lowered;
use crate::spec::{Folding, Graph, Join, Node, Operation, Reference, Selection, Target};
use crate::topology::{Op, Shape, Stage, StoreKind, StoreSpec, TopicRole};

/// A description of a pipeline's nodes, stages, stores and topics. It displays as tables.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// The application's name, as the file spells it.
    pub application: String,
    /// The nodes, in the file's order.
    pub nodes: Vec<NodeSummary>,
    /// The edges between the nodes.
    pub links: Vec<Link>,
    /// The stages, in the topology's order.
    pub stages: Vec<StageSummary>,
    /// The stores, including those for weir's own bookkeeping.
    pub stores: Vec<StoreSummary>,
    /// The repartition topics, and then the changelogs.
    pub internal_topics: Vec<InternalTopic>,
}

/// A description of one node of the file.
#[derive(Clone, Debug, Serialize)]
pub struct NodeSummary {
    /// The node's key in `nodes`.
    pub name: String,
    /// What the node gives: `stream`, `table` or `global`.
    pub kind: &'static str,
    /// The name of the format that its results' keys have.
    pub key_format: &'static str,
    /// The name of the format that its results' values have.
    pub value_format: &'static str,
    /// The nodes and ports that its `from` lists.
    pub from: Vec<String>,
    /// What the node does, in a few words.
    pub operation: String,
    /// The node's own window, or else the window that its rows carry.
    pub window: Option<String>,
    /// The node's `emit`, if the file states one.
    pub emit: Option<String>,
    /// The names of its outputs other than the main one.
    pub ports: Vec<String>,
    /// The topics that it writes, with one text for each entry of `to`.
    pub to: Vec<String>,
}

/// An edge from one node to another that reads it.
#[derive(Clone, Debug, Serialize)]
pub struct Link {
    /// The name of the node that is read.
    pub from: String,
    /// The name of the node that reads.
    pub to: String,
    /// The port that is read, unless it is the main output.
    pub port: Option<String>,
    /// Whether `to` names it as a join's `with` or a processor's `reads`.
    pub lookup: bool,
}

/// A description of one stage.
#[derive(Clone, Debug, Serialize)]
pub struct StageSummary {
    /// Whether the stage feeds a global table.
    pub global: bool,
    /// The topics that the stage reads.
    pub reads: Vec<String>,
    /// The nodes that do some of their work in the stage.
    pub nodes: Vec<String>,
    /// The repartition topics that the stage writes.
    pub sends: Vec<String>,
}

/// A description of one store.
#[derive(Clone, Debug, Serialize)]
pub struct StoreSummary {
    /// The store's name, before any deployment gives it a stored one.
    pub name: String,
    /// The layout: `key-value`, `versioned`, `windowed`, `join-window` or `private`.
    pub kind: &'static str,
    /// Whether its rows lie in memory, and not in RocksDB.
    pub in_memory: bool,
    /// Whether it has a `ttl`.
    pub expires: bool,
    /// Whether HTTP queries may read it.
    pub queryable: bool,
    /// The index of its stage in [`Summary::stages`].
    pub stage: usize,
}

/// A topic that weir makes for the pipeline's own use.
#[derive(Clone, Debug, Serialize)]
pub struct InternalTopic {
    /// The topic's full name, with `${..}` unresolved.
    pub name: String,
    /// What the topic is for: `repartition` or `changelog`.
    pub kind: &'static str,
}

impl Summary {
    pub(crate) fn new(graph: &Graph, lowered: &Lowered) -> Self {
        let application = &graph.application.written;
        let topology = &lowered.topology;
        let nodes: Vec<_> = graph.nodes.iter().flatten().collect();
        let repartitions = topology.topics.iter().zip(&lowered.written_topics);
        let repartitions = repartitions
            .filter(|(topic, _)| topic.role != TopicRole::External)
            .map(|(_, name)| InternalTopic { name: name.clone(), kind: "repartition" });
        let changelogs =
            topology.stores.iter().filter(|store| store.changelog.is_some()).map(|store| {
                InternalTopic {
                    name: format!("{application}.{}.changelog", store.name),
                    kind: "changelog",
                }
            });
        let windows = window_names(&nodes, lowered);
        Self {
            application: application.clone(),
            nodes: (nodes.iter().zip(&lowered.results))
                .map(|(node, (shape, ports))| describe_node(node, *shape, ports, &windows))
                .collect(),
            links: nodes.iter().flat_map(|node| links_into(node, &nodes)).collect(),
            stages: topology.stages.iter().map(|stage| describe_stage(stage, lowered)).collect(),
            stores: topology.stores.iter().map(describe_store).collect(),
            internal_topics: repartitions.chain(changelogs).collect(),
        }
    }
}

fn links_into(node: &Node, nodes: &[&Node]) -> Vec<Link> {
    let link = |(index, input): (usize, &Reference)| Link {
        from: nodes[input.node].name.clone(),
        to: node.name.clone(),
        port: input.port.clone(),
        lookup: !node.from.is_empty() && index >= node.from.len(),
    };
    node.references().into_iter().enumerate().map(link).collect()
}

/// Maps each operator that closes windows to the file's words for those windows.
fn window_names(nodes: &[&Node], lowered: &Lowered) -> HashMap<usize, String> {
    let mut names = HashMap::new();
    for (node, (shape, _)) in nodes.iter().zip(&lowered.results) {
        let own = match &node.operation.value {
            Operation::Aggregate(aggregation) => aggregation.window.as_ref(),
            Operation::Cogroup(cogroup) => cogroup.window.as_ref(),
            _ => None,
        };
        names.extend(
            shape.window.zip(own).map(|(origin, own)| (origin.closed_by, own.written.clone())),
        );
    }
    for (id, operator) in lowered.topology.operators.iter().enumerate() {
        if let (Op::Send(_), Some(origin)) = (&operator.op, operator.shape.window)
            && let Some(name) = names.get(&origin.closed_by)
        {
            // Its `Receive` is the next operator.
            names.insert(id + 1, name.clone());
        }
    }
    names
}

fn describe_node(
    node: &Node,
    shape: Shape,
    ports: &[String],
    windows: &HashMap<usize, String>,
) -> NodeSummary {
    NodeSummary {
        name: node.name.clone(),
        kind: match (node.is_global(), shape.table) {
            (true, _) => "global",
            (false, true) => "table",
            (false, false) => "stream",
        },
        key_format: shape.key.name(),
        value_format: shape.value.name(),
        from: node.from.iter().map(|input| input.written.clone()).collect(),
        operation: describe_operation(node),
        window: shape.window.and_then(|origin| windows.get(&origin.closed_by).cloned()),
        emit: node.emit.as_ref().map(|emit| emit.written.clone()),
        ports: ports.to_vec(),
        to: node.to.iter().map(describe_target).collect(),
    }
}

fn listed<T>(items: &[T], name: impl Fn(&T) -> String) -> String {
    items.iter().map(name).collect::<Vec<_>>().join(", ")
}

fn describe_operation(node: &Node) -> String {
    let key = &node.operation.written;
    match &node.operation.value {
        Operation::Source(source) => match &source.pattern {
            Some(pattern) => format!("topics that match {}", pattern.written),
            None => format!("topic {}", listed(&source.topics, |t| t.written.clone())),
        },
        Operation::Pass => (if node.from.len() > 1 { "merge" } else { "pass" }).to_owned(),
        Operation::Filter(function)
        | Operation::MapValues(function)
        | Operation::FlatMap { function, .. }
        | Operation::Branch { function, .. } => format!("{key} {}", function.label),
        Operation::KeyBy(selection) => format!("{key} {}", selection.written()),
        Operation::Deduplicate { by, within } => {
            format!("{key} by {} within {}", by.written(), within.written)
        }
        Operation::Repartition { partitions: Some(count), .. } => {
            format!("{key} into {}", count.written)
        }
        Operation::Repartition { .. } | Operation::ToStream | Operation::ToTable => key.clone(),
        Operation::Aggregate(aggregation) => {
            let using = match &aggregation.folding {
                Folding::Count => String::new(),
                Folding::Reduce(function) | Folding::Aggregate(function) => {
                    format!(" {}", function.label)
                }
            };
            format!("{key}{using}{}", by(aggregation.group_by.as_ref()))
        }
        Operation::Cogroup(cogroup) => {
            format!(
                "{key} {}",
                listed(&cogroup.inputs, |(i, f)| format!("{} with {}", i.written, f.label))
            )
        }
        Operation::Join(join) => describe_join(join),
        Operation::Process(process) if process.reads.is_empty() => {
            format!("{key} {}", process.function.label)
        }
        Operation::Process(process) => {
            let tables = listed(&process.reads, |table| table.written.clone());
            format!("{key} {}, reading {tables}", process.function.label)
        }
    }
}

fn by(selection: Option<&Selection>) -> String {
    selection.map_or(String::new(), |selection| format!(" by {}", selection.written()))
}

fn describe_join(join: &Join) -> String {
    let parts = [
        Some(format!(
            "{} join with {}{}",
            join.join_type.written,
            join.with.written,
            by(join.by.as_ref())
        )),
        join.using.as_ref().map(|function| format!("using {}", function.label)),
        join.within.as_ref().map(|within| format!("within {}", within.written)),
        join.grace.as_ref().map(|grace| format!("grace {}", grace.written)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn describe_target(target: &Target) -> String {
    let topics: Vec<_> = target.topics.iter().map(|topic| topic.written.as_str()).collect();
    format!("{}{}", topics.join(" or "), by(target.selection.as_ref()))
}

fn describe_stage(stage: &Stage, lowered: &Lowered) -> StageSummary {
    let name = |topic: usize| lowered.written_topics[topic].clone();
    let reads = lowered.topology.inputs(stage).map(|(_, topic)| name(topic)).collect();
    let mut summary =
        StageSummary { global: stage.global, reads, nodes: Vec::new(), sends: Vec::new() };
    for operator in stage.operators.iter().map(|&id| &lowered.topology.operators[id]) {
        match &operator.op {
            Op::Send(send) => summary.sends.push(name(send.topic)),
            Op::Receive { .. } => continue,
            _ => {}
        }
        if !summary.nodes.contains(&operator.node) {
            summary.nodes.push(operator.node.clone());
        }
    }
    summary
}

fn describe_store(store: &StoreSpec) -> StoreSummary {
    StoreSummary {
        name: store.name.clone(),
        kind: match store.kind {
            StoreKind::KeyValue => "key-value",
            StoreKind::Versioned { .. } => "versioned",
            StoreKind::Windowed(_) => "windowed",
            StoreKind::JoinWindow => "join-window",
            StoreKind::Private => "private",
        },
        in_memory: store.in_memory,
        expires: store.ttl.is_some(),
        queryable: store.queryable,
        stage: store.stage,
    }
}
