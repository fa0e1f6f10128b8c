//! Lowers nodes to operators: checks each node against its inputs, and makes every repartition and
//! store explicit.

mod aggregate;
mod builder;
mod codecs;
mod deduplicate;
mod expressions;
mod finish;
mod functions;
mod inputs;
mod join;
mod keys;
mod pattern;
mod process;
mod row;
mod sink;
mod sort;
mod source;
mod stream;
mod table;
mod topics;

use std::collections::HashMap;

use keys::{KeyInference, KeyType};
use topics::Topics;

use crate::diagnostic::{Report, Span};
use crate::pattern::Matches;
use crate::spec::{Graph, Node, NodeId, Operation};
use crate::topology::{Format, FunctionId, OnError, OperatorId, Shape, StoreId, TopicId, Topology};
use crate::usage::Usage;

/// The most operators in a topology. Ordering the stages takes memory by the square of their
/// number.
const MAX_OPERATORS: usize = 10_000;

/// A topology, with what relates it back to the file.
pub(crate) struct Lowered {
    pub topology: Topology,
    /// What is asked of each function, indexed by [`FunctionId`].
    pub usages: Vec<Usage>,
    /// The position of each codec's format or schema in the file.
    pub schema_spans: Vec<Span>,
    /// Each topic's name with `${..}` unresolved, indexed by [`TopicId`].
    pub written_topics: Vec<String>,
    /// The shape of each node's result and its ports' names, indexed by [`NodeId`].
    pub results: Vec<(Shape, Vec<String>)>,
}

/// Rows on their way out of an operator.
#[derive(Clone)]
struct Flow {
    from: OperatorId,
    port: u32,
    shape: Shape,
    key: KeyType,
    /// The store that holds exactly this table, if one does.
    store: Option<StoreId>,
    /// Whether a windowed row may arrive after its window has closed.
    delayed: bool,
    /// The node whose output or merged input this is.
    owner: NodeId,
    /// The name of its repartition: `NODE`, `NODE.PORT`, or `NODE._input` for a list in `from`.
    name: String,
    /// The position where the current node asks for these rows.
    span: Span,
}

/// The rows that leave a node, by its main output and its named ports.
struct Outputs {
    main: Flow,
    ports: Vec<(String, Flow)>,
}

/// The topology under construction, and the node that is being added to it.
struct Lowering<'a> {
    graph: &'a Graph,
    matches: &'a Matches,
    report: &'a Report,
    keys: KeyInference<'a>,
    /// Whether a join or a processor looks rows up in each node, indexed by [`NodeId`].
    looked_up: Vec<bool>,
    /// The node being lowered.
    id: NodeId,
    node: &'a Node,
    on_error: OnError,
    on_skip: OnError,

    topology: Topology,
    topics: Topics<'a>,
    usages: Vec<Usage>,
    schema_spans: Vec<Span>,
    /// The node of each operator, indexed by [`OperatorId`].
    owners: Vec<NodeId>,
    /// Each node's outputs, or `None` after a mistake, indexed by [`NodeId`].
    outputs: Vec<Option<Outputs>>,
    sources: HashMap<TopicId, Flow>,
    /// The `Send` of each repartitioned flow and what its `Receive` gives, by [`Flow::name`].
    repartitions: HashMap<String, (OperatorId, Flow)>,
    /// The partitioner functions so far, by label and key format.
    partitioners: HashMap<(String, Format), FunctionId>,
}

/// Lowers every node. It gives `None` if `report` has any mistake, old or new.
pub(crate) fn lower(graph: &Graph, matches: &Matches, report: &Report) -> Option<Lowered> {
    let sorted = sort::topologically(&graph.nodes, report);
    let &(id, node) = sorted.first()?;
    let mut lowering = Lowering {
        graph,
        matches,
        report,
        keys: KeyInference::infer(&graph.nodes, &sorted),
        looked_up: table::looked_up(graph, &sorted),
        id,
        node,
        on_error: OnError::Fail,
        on_skip: OnError::Skip,
        topology: Topology { max_clock_skew: graph.max_clock_skew, ..Topology::default() },
        topics: Topics::new(&graph.application, report),
        usages: Vec::new(),
        schema_spans: Vec::new(),
        owners: Vec::new(),
        outputs: graph.nodes.iter().map(|_| None).collect(),
        sources: HashMap::new(),
        repartitions: HashMap::new(),
        partitioners: HashMap::new(),
    };
    for &(id, node) in &sorted {
        if node.references().iter().all(|input| lowering.outputs[input.node].is_some()) {
            lowering.enter(id, node);
            lowering.outputs[id] = lowering.current_node();
        }
        if lowering.topology.operators.len() > MAX_OPERATORS {
            let help = format!(
                "its sources, operations, repartitions and sinks may number {MAX_OPERATORS}"
            );
            return report.fail(node.span, "the pipeline is too large", help);
        }
    }
    if report.count() > 0 {
        return None;
    }
    report.unless_faulty(|| Some(lowering.finish(&sorted)))
}

impl<'a> Lowering<'a> {
    fn current_node(&mut self) -> Option<Outputs> {
        let stores_before = self.topology.stores.len();
        let mut outputs = self.operation()?;
        outputs.main = if outputs.main.shape.table {
            self.finish_table(outputs.main)?
        } else {
            self.refuse_table_options(self.topology.stores.len() > stores_before);
            outputs.main
        };
        let name = &self.node.name;
        let mut new_stores = self.topology.stores[stores_before..].iter();
        if self.graph.at_least_once && new_stores.any(|store| store.changelog.is_some()) {
            self.report.add(
                self.node.span,
                format!("`{name}` keeps state, which `at-least-once` cannot keep right"),
                "remove `guarantee: at-least-once`: a repeated record would be applied twice",
            );
        }
        self.sinks(&outputs.main);

        outputs.main.owner = self.id;
        outputs.main.name = name.clone();
        for (port, flow) in &mut outputs.ports {
            flow.owner = self.id;
            flow.name = format!("{name}.{port}");
        }
        Some(outputs)
    }

    fn operation(&mut self) -> Option<Outputs> {
        let flow = match &self.node.operation.value {
            Operation::Source(source) => self.source(source),
            Operation::Pass => self.pass(),
            Operation::Filter(function) => self.filter(function),
            Operation::MapValues(function) => self.map_values(function),
            Operation::FlatMap { function, one_to_one, keep_key } => {
                self.flat_map(function, *one_to_one, *keep_key)
            }
            Operation::KeyBy(selection) => {
                self.stream_input().map(|input| self.key_by("", &input, selection))
            }
            Operation::Repartition { partitions, .. } => {
                let partitions = partitions.as_ref().map(|count| count.value);
                self.stream_input().map(|input| self.shuffle(&input, partitions))
            }
            Operation::ToStream => self.table_to_stream(),
            Operation::ToTable => self.stream_to_table(),
            Operation::Join(join) => self.join(join),
            Operation::Branch { function, ports } => return self.branch(function, ports),
            Operation::Deduplicate { by, within } => return self.deduplicate(by, within.value),
            Operation::Aggregate(aggregation) => return self.aggregation(aggregation),
            Operation::Cogroup(cogroup) => return self.cogroup(cogroup),
            Operation::Process(process) => return self.process(process),
        };
        flow.map(|main| Outputs { main, ports: Vec::new() })
    }

    fn spec(&self, id: NodeId) -> Option<&'a Node> {
        self.graph.nodes[id].as_ref()
    }
}
