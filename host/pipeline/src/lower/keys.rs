//! Infers each node's key format and partitioner.
//!
//! A computed key takes after its join partner, which may stand anywhere in the file. So this
//! runs before lowering, over unknowns that joins and merges equate. Where two settled values
//! differ they stay apart, and lowering reports it.

use crate::graph::DisjointSets;
use crate::spec::{
    Node, NodeId, Operation, Partitioning, ProcessNode, Reference, SourceKind, StatedFormat,
};
use crate::topology::Format;

/// The format and the partitioner of a flow's keys, as unknowns of a [`KeyInference`].
#[derive(Clone, Copy, Default)]
pub(super) struct KeyType {
    format: usize,
    placement: usize,
    /// Whether rows may lie in another partition than their key's, so that state needs a
    /// repartition first. The placement then says how to do that.
    pub needs_repartition: bool,
}

impl KeyType {
    pub fn placed(self) -> Self {
        Self { needs_repartition: false, ..self }
    }
}

/// The inferred key types of all nodes.
pub(super) struct KeyInference<'a> {
    nodes: &'a [Option<Node>],
    formats: Unknowns<Format>,
    /// The `key_format` that the node of each unknown format states, if it states one.
    statements: Vec<Option<&'a StatedFormat>>,
    placements: Unknowns<&'a Partitioning>,
    /// The key type of each node's `from`, once merged.
    pub inputs: Vec<KeyType>,
    /// The key type of each node's result and ports.
    pub outputs: Vec<KeyType>,
    /// The type of keys that are JSON and that no node can see.
    pub json: KeyType,
    /// The formats of unwrapped keys, which are JSON unless a partner's are something else.
    unwrapped: Vec<usize>,
}

impl<'a> KeyInference<'a> {
    pub fn infer(nodes: &'a [Option<Node>], sorted: &[(NodeId, &'a Node)]) -> Self {
        let mut keys = Self {
            nodes,
            formats: Unknowns::new(),
            statements: Vec::new(),
            placements: Unknowns::new(),
            inputs: vec![KeyType::default(); nodes.len()],
            outputs: vec![KeyType::default(); nodes.len()],
            json: KeyType::default(),
            unwrapped: Vec::new(),
        };
        for &(id, node) in sorted {
            let input = keys.merge(&node.from);
            let mut output = keys.output(node, input);
            if output.needs_repartition {
                // Each marked node has its own repartition, free to suit its own readers.
                output.placement = keys.placements.add(None);
            }
            keys.inputs[id] = input;
            keys.outputs[id] = output;
        }
        keys.statements.push(None);
        keys.json.format = keys.formats.add(Some(Format::Json));
        keys.json.placement = keys.placements.add(None);
        keys
    }

    pub fn format(&self, key: KeyType) -> Format {
        self.formats.value(key.format).unwrap_or_else(|| {
            let root = |unknown| self.formats.groups.root(unknown);
            let is_unwrapped = self.unwrapped.iter().any(|&other| root(other) == root(key.format));
            if is_unwrapped { Format::Json } else { Format::String }
        })
    }

    /// The `key_format` of the node that made the key, or else that of a join partner.
    pub fn statement(&self, key: KeyType) -> Option<&'a StatedFormat> {
        let root = |unknown| self.formats.groups.root(unknown);
        let partners = (0..self.statements.len()).filter(|&other| root(other) == root(key.format));
        [key.format].into_iter().chain(partners).find_map(|unknown| self.statements[unknown])
    }

    pub fn partitioning(&self, key: KeyType) -> &'a Partitioning {
        self.placements.value(key.placement).unwrap_or(&Partitioning::DEFAULT)
    }

    fn merge(&mut self, from: &[Reference]) -> KeyType {
        let inputs: Vec<_> = from.iter().map(|input| self.outputs[input.node]).collect();
        let Some((&first, rest)) = inputs.split_first() else { return KeyType::default() };
        for other in rest {
            self.formats.equate(first.format, other.format);
        }
        // Only a join moves a key off the default partitioner: adding a merge must not move state.
        let stated =
            |key: &KeyType| self.placements.stated[key.placement].unwrap_or(&Partitioning::DEFAULT);
        let stays_placed =
            inputs.iter().all(|key| !key.needs_repartition && stated(key) == stated(&first))
                && rest.iter().all(|key| self.placements.equate(first.placement, key.placement));
        if rest.is_empty() || stays_placed {
            return first;
        }
        KeyType { placement: self.placements.add(None), needs_repartition: true, ..first }
    }

    fn output(&mut self, node: &'a Node, input: KeyType) -> KeyType {
        match &node.operation.value {
            // Producers place a registry key by bytes that include its schema's id, so equal keys
            // may lie anywhere. A table is repartitioned on its way to its store.
            Operation::Source(source) if stated_format(node).is_some_and(Format::is_registry) => {
                KeyType {
                    needs_repartition: source.kind == SourceKind::Stream,
                    ..self.computed(node)
                }
            }
            Operation::Source(source) if source.unwrap.is_some() => {
                let key = self.computed(node);
                self.unwrapped.push(key.format);
                KeyType { needs_repartition: source.kind == SourceKind::Stream, ..key }
            }
            Operation::Deduplicate { .. } => KeyType { needs_repartition: true, ..input },
            Operation::Source(source) => KeyType {
                format: self.add_format(node, Some(Format::String)),
                placement: self.placements.add(Some(&source.partitioner)),
                needs_repartition: false,
            },
            Operation::KeyBy(_) | Operation::FlatMap { keep_key: false, .. } => self.computed(node),
            Operation::Repartition { partitioner, .. } => {
                KeyType { placement: self.placements.add(partitioner.as_ref()), ..input.placed() }
            }
            Operation::Aggregate(aggregation) if aggregation.group_by.is_some() => {
                self.computed(node).placed()
            }
            Operation::Aggregate(_) | Operation::ToTable => input.placed(),
            Operation::Cogroup(cogroup) => {
                let first = self.outputs[cogroup.inputs[0].0.node];
                cogroup.inputs.iter().for_each(|(other, _)| self.pair(first, other));
                first.placed()
            }
            Operation::Join(join) if self.is_global(&join.with) => {
                if join.by.is_none() {
                    self.formats.equate(input.format, self.outputs[join.with.node].format);
                }
                input
            }
            Operation::Join(join) => {
                if join.by.is_none() {
                    self.pair(input, &join.with);
                }
                input.placed()
            }
            Operation::Process(process) => self.process(node, process, input),
            _ => input,
        }
    }

    fn process(&mut self, node: &'a Node, process: &ProcessNode, input: KeyType) -> KeyType {
        for table in &process.reads {
            if !self.is_global(table) {
                self.pair(input, table);
            }
        }
        match (process.keep_key, self.has_keyed_state(process)) {
            (false, _) => self.computed(node),
            (true, true) => input.placed(),
            (true, false) => input,
        }
    }

    /// Whether a processor needs its rows in their keys' partitions. A global table is whole in
    /// every task, so reading one needs no repartition.
    pub fn has_keyed_state(&self, process: &ProcessNode) -> bool {
        !process.stores.is_empty() || process.reads.iter().any(|table| !self.is_global(table))
    }

    pub fn is_global(&self, reference: &Reference) -> bool {
        self.nodes[reference.node].as_ref().is_some_and(Node::is_global)
    }

    fn add_format(&mut self, node: &'a Node, default: Option<Format>) -> usize {
        self.statements.push(node.key_format.as_ref());
        self.formats.add(stated_format(node).or(default))
    }

    fn computed(&mut self, node: &'a Node) -> KeyType {
        let format = self.add_format(node, None);
        KeyType { format, placement: self.placements.add(None), needs_repartition: true }
    }

    fn pair(&mut self, key: KeyType, partner: &Reference) {
        let partner = self.outputs[partner.node];
        if self.formats.equate(key.format, partner.format) {
            self.placements.equate(key.placement, partner.placement);
        }
    }
}

fn stated_format(node: &Node) -> Option<Format> {
    node.key_format.as_ref().map(|format| format.value)
}

/// Variables that can be equated with one another, and that may have a value.
struct Unknowns<T> {
    groups: DisjointSets,
    /// The value that each unknown was added with.
    stated: Vec<Option<T>>,
    /// The value of each set of equal unknowns, at the set's root.
    values: Vec<Option<T>>,
}

impl<T: Copy + PartialEq> Unknowns<T> {
    fn new() -> Self {
        Self { groups: DisjointSets::new(0), stated: Vec::new(), values: Vec::new() }
    }

    fn add(&mut self, value: Option<T>) -> usize {
        self.stated.push(value);
        self.values.push(value);
        self.groups.add()
    }

    fn value(&self, unknown: usize) -> Option<T> {
        self.values[self.groups.root(unknown)]
    }

    /// Makes two unknowns equal. It returns false, with no effect, if their values differ.
    fn equate(&mut self, a: usize, b: usize) -> bool {
        match (self.value(a), self.value(b)) {
            (Some(first), Some(second)) if first != second => false,
            (first, second) => {
                self.values[self.groups.join(a, b)] = first.or(second);
                true
            }
        }
    }
}
