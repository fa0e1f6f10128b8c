//! From nodes to operators: checks each node against its inputs, and makes every repartition
//! and store explicit.

mod aggregate;
mod builder;
mod codecs;
mod finish;
mod functions;
mod inputs;
mod join;
mod keys;
mod process;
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
use crate::spec::{Graph, Node, NodeId, Operation};
use crate::topology::{Format, FunctionId, OnError, OperatorId, Shape, StoreId, TopicId, Topology};
use crate::usage::Usage;

/// Ordering the stages takes memory by the square of their number.
const MAX_OPERATORS: usize = 10_000;

pub(crate) struct Lowered {
    pub topology: Topology,
    /// By [`FunctionId`].
    pub usages: Vec<Usage>,
    /// By codec.
    pub schema_spans: Vec<Span>,
    /// By [`TopicId`], with `${..}` unresolved.
    pub written_topics: Vec<String>,
    /// By [`NodeId`]: the shape of each node's result, and its ports' names.
    pub results: Vec<(Shape, Vec<String>)>,
}

/// Rows on their way out of an operator.
#[derive(Clone)]
struct Flow {
    from: OperatorId,
    port: u32,
    shape: Shape,
    key: KeyType,
    /// Holds exactly this table.
    store: Option<StoreId>,
    /// A windowed row may arrive after its window has closed.
    delayed: bool,
    /// The node whose output or merged input this is.
    owner: NodeId,
    /// Names its repartition: `NODE`, `NODE.PORT`, or `NODE._input` for a list in `from`.
    name: String,
    /// Where the current node asks for it.
    span: Span,
}

struct Outputs {
    main: Flow,
    ports: Vec<(String, Flow)>,
}

struct Lowering<'a> {
    graph: &'a Graph,
    report: &'a Report,
    keys: KeyInference<'a>,
    /// By [`NodeId`]: a join or a processor looks rows up in it.
    looked_up: Vec<bool>,
    /// The node being lowered.
    id: NodeId,
    node: &'a Node,
    on_error: OnError,

    topology: Topology,
    topics: Topics<'a>,
    usages: Vec<Usage>,
    schema_spans: Vec<Span>,
    /// By [`OperatorId`].
    owners: Vec<NodeId>,
    /// By [`NodeId`]; `None` after a mistake.
    outputs: Vec<Option<Outputs>>,
    sources: HashMap<TopicId, Flow>,
    /// By [`Flow::name`]: the `Send`, and what its `Receive` gives.
    repartitions: HashMap<String, (OperatorId, Flow)>,
    /// By label and key format.
    partitioners: HashMap<(String, Format), FunctionId>,
}

/// `None` if `report` has any mistake, old or new.
pub(crate) fn lower(graph: &Graph, report: &Report) -> Option<Lowered> {
    let sorted = sort::topologically(&graph.nodes, report);
    let &(id, node) = sorted.first()?;
    let mut lowering = Lowering {
        graph,
        report,
        keys: KeyInference::infer(&graph.nodes, &sorted),
        looked_up: table::looked_up(graph, &sorted),
        id,
        node,
        on_error: OnError::Fail,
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
