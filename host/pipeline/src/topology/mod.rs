//! The graph that the engine runs.
//!
//! A *node* in the pipeline file becomes one or more small *operators*, with every repartition
//! and store explicit. Operators joined by edges or shared stores form a *stage* (Kafka Streams'
//! sub-topology), which has its own stream time. Task N runs partition N of every stage.
//!
//! ```text
//! counts: { from: words, count: {}, group_by: { field: word }, to: totals }
//!
//!   stage 0: ... KeyBy -> Send        stage 1: Receive -> Aggregate -> Sink
//! ```
//!
//! Times and durations are milliseconds.

mod codec;
mod dependence;
mod format;
mod inline;
mod layout;
mod member;
mod operator;
mod order;
mod pattern;
mod placement;
mod reach;
mod window;
mod zone;

pub use codec::{Codec, CodecId, Part, SchemaSettings};
pub use format::{Encoding, Format};
pub use inline::{Body, Inline};
pub use layout::{LayoutError, SizedInput};
pub use member::{AggregateKind, Member};
pub use operator::*;
pub use order::{Delay, InputOrder};
pub use pattern::TopicPattern;
pub use placement::{Candidates, KeyGroup, KeyGroupId, Keying};
pub use reach::{MAX_COPIES, Mirror};
pub use window::{WindowKind, Windowing};
pub use zone::{CalendarUnit, Zone};

/// Index into [`Topology::operators`].
pub type OperatorId = usize;
/// Index into [`Topology::stages`].
pub type StageId = usize;
/// Index into [`Topology::stores`].
pub type StoreId = usize;
/// Index into [`Topology::topics`].
pub type TopicId = usize;
/// Index into [`Topology::functions`].
pub type FunctionId = usize;

/// A pipeline as operators, stores and topics, which refer to one another by index.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topology {
    /// The stages: global ones first, then writers before their readers wherever no cycle forbids
    /// it.
    pub stages: Vec<Stage>,
    /// Every operator, each after those that feed it.
    pub operators: Vec<Operator>,
    /// Every store, including those for weir's own bookkeeping.
    pub stores: Vec<StoreSpec>,
    /// Every topic read or written, once each, except changelogs.
    pub topics: Vec<Topic>,
    /// The sources that read by pattern.
    pub patterns: Vec<TopicPattern>,
    /// Each topic's place in the order of time, indexed by [`TopicId`].
    pub input_order: Vec<InputOrder>,
    /// How each operator keeps in step with a cycle, indexed by [`OperatorId`].
    pub delays: Vec<Delay>,
    /// The sets of stores that must agree on where their keys lie.
    pub key_groups: Vec<KeyGroup>,
    /// What each operator needs of its keys, indexed by [`OperatorId`].
    pub keying: Vec<Keying>,
    /// The functions, with an entry for each node that uses one.
    pub functions: Vec<Function>,
    /// The registry formats at the sources and sinks.
    pub codecs: Vec<Codec>,
    /// How far a record's timestamp may be ahead of the wall clock.
    pub max_clock_skew: i64,
    /// The number of the deployment that this is, or 0 outside any.
    pub deployment: u64,
}

/// A set of operators with no repartition between them, which share one stream time.
#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    /// The stage's operators. Each comes after its inputs, and after the writers of the stores that
    /// it reads.
    pub operators: Vec<OperatorId>,
    /// Whether it feeds a global table. Every instance runs such a stage once, over all partitions.
    pub global: bool,
    /// Whether this stage, or one after it, can see time or order. If so, it takes a record only
    /// once no earlier record can still come.
    pub is_ordered: bool,
    /// The cycle's topic through which stream time reaches the operators that have
    /// [`Delay::has_delayed_time`].
    pub time_detour: Option<TopicId>,
}

/// A Kafka topic that the pipeline reads or writes.
#[derive(Clone, Debug, PartialEq)]
pub struct Topic {
    /// The topic's full name in Kafka, with `${..}` resolved.
    pub name: String,
    /// Whether the topic is the user's or weir's own.
    pub role: TopicRole,
}

/// Who owns a topic, and what it is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopicRole {
    /// A user's topic: a source, a sink, a dead-letter topic, or several of these.
    External,
    /// An internal topic, written by one [`Op::Send`] and read by one [`Op::Receive`].
    Repartition {
        /// The count that the file states. Without one, weir chooses.
        partitions: Option<u32>,
    },
}

/// The partition counts of a topology, which only the cluster (or `--partitions`) knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Each topic's partition count, indexed by [`TopicId`]. It is zero for a pattern's topic that
    /// does not exist.
    pub topics: Vec<u32>,
    /// How many tasks run each stage, indexed by [`StageId`]. That is also the partition count of
    /// the stage's changelogs. It is zero for a global stage.
    pub stages: Vec<u32>,
}

impl Layout {
    /// How many tasks the application has.
    pub fn tasks(&self) -> u32 {
        self.stages.iter().copied().max().unwrap_or(0)
    }
}

/// The description of one state store, from which a task opens it.
#[derive(Clone, Debug, PartialEq)]
pub struct StoreSpec {
    /// The name that the file gives it: `NODE`, `NODE.STORE` for a processor's, or `NODE._ROLE` for
    /// weir's own bookkeeping.
    pub label: String,
    /// The name that its rows are stored under: the label, unless it was renamed or once discarded.
    pub name: String,
    /// The topic that backs it, `APP.NAME.changelog`. A global table has none: its topic is its
    /// log.
    pub changelog: Option<String>,
    /// The operator that writes it.
    pub owner: OperatorId,
    /// The stage of its owner.
    pub stage: StageId,
    /// How its rows are laid out, and how they expire.
    pub kind: StoreKind,
    /// Whether its rows lie in memory, and not in RocksDB.
    pub in_memory: bool,
    /// How long a row lasts after its last write, in stream time.
    pub ttl: Option<i64>,
    /// Whether HTTP queries may read it.
    pub queryable: bool,
    /// The file says `query: false`, so not even a tap may show its rows.
    pub is_secret: bool,
    /// The format of its rows' keys.
    pub key_format: Format,
    /// The format of its rows' values, which is `bytes` in weir's own bookkeeping.
    pub value_format: Format,
    /// What puts a key in its partition. It is `None` if any partition may hold the key, as in a
    /// processor's store.
    pub partitioner: Option<Partitioner>,
}

/// The layout of a store's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreKind {
    /// Each key has its latest value.
    KeyValue,
    /// Each key has its values by time, so that a lookup can see the past.
    Versioned {
        /// How long an old version is kept.
        history: i64,
    },
    /// Rows are keyed by window and key. They expire by time, so the changelog is trimmed.
    Windowed(Windowing),
    /// The rows are one side of a stream-stream join. They expire by time, so the changelog is
    /// trimmed.
    JoinWindow,
    /// Rows have a layout that only the store's owner knows.
    Private,
}

impl StoreKind {
    /// Whether entries expire without a tombstone in the changelog.
    pub fn is_trimmed(self) -> bool {
        matches!(self, Self::Windowed(_) | Self::JoinWindow)
    }
}

/// One function at one node.
#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    /// Where its code is.
    pub code: Code,
    /// Its name within its plugin, or the canonical text of its expressions.
    pub name: String,
    /// `PLUGIN.FUNCTION` or `expression`, for messages.
    pub label: String,
    /// The name of the node that calls the function.
    pub node: String,
    /// The `node` argument of `setup.bind` in `wit/plugin.wit`.
    pub binding: serde_json::Value,
}

/// What a [`Function`] is made of.
#[derive(Clone, Debug, PartialEq)]
pub enum Code {
    /// It is in a plugin, by index into [`crate::config::Pipeline::plugins`].
    Plugin(usize),
    /// The pipeline file states it.
    Inline(Box<Inline>),
}

impl Function {
    /// Returns the index of its plugin, if it has one.
    pub fn plugin(&self) -> Option<usize> {
        if let Code::Plugin(plugin) = self.code { Some(plugin) } else { None }
    }

    /// Returns its expressions, if it is no plugin's.
    pub fn inline(&self) -> Option<&Inline> {
        if let Code::Inline(inline) = &self.code { Some(inline) } else { None }
    }
}

impl Topology {
    /// Returns the function of the built-in aggregate that keeps its accumulators in `store`.
    pub fn built_in_aggregate(&self, store: StoreId) -> Option<(FunctionId, &Inline)> {
        let Op::Aggregate(aggregate) = &self.operators[self.stores[store].owner].op else {
            return None;
        };
        let [Fold::Function(function)] = aggregate.folds[..] else { return None };
        Some((function, self.functions[function].inline().filter(|_| aggregate.store == store)?))
    }

    /// Returns the shape of the rows that cross an edge.
    pub fn shape_along(&self, edge: Edge) -> Shape {
        let from = &self.operators[edge.from];
        match from.op {
            Op::Aggregate(_) if edge.port == LATE_PORT => {
                Shape { table: false, ..self.shape_along(from.inputs[0]) }
            }
            _ => from.shape,
        }
    }

    /// Finds the one operator that writes a repartition topic. A user's topic has none.
    pub fn sender(&self, topic: TopicId) -> Option<(OperatorId, &Send)> {
        self.operators.iter().enumerate().find_map(|(id, operator)| match &operator.op {
            Op::Send(send) if send.topic == topic => Some((id, send)),
            _ => None,
        })
    }

    /// Lists the operators and ports that an operator's rows come from, which all come before it.
    /// For a `Receive` that is its `Send`, which it directly follows.
    pub fn feeders(&self, id: OperatorId) -> Vec<(OperatorId, u32)> {
        let operator = &self.operators[id];
        match operator.op {
            Op::Receive { .. } => vec![(id - 1, 0)],
            _ => operator.inputs.iter().map(|edge| (edge.from, edge.port)).collect(),
        }
    }

    /// Finds the source whose rows an operator gets as they were read, either directly or through a
    /// topic that only brings keys to their state.
    pub fn source_before(&self, operator: &Operator) -> Option<OperatorId> {
        let mut from = operator.inputs.first()?.from;
        while let Op::Receive { .. } = self.operators[from].op
            && let Operator { op: Op::Send(send), inputs, .. } = &self.operators[from - 1]
            && (send.carries_table || send.reroutes)
        {
            from = inputs[0].from;
        }
        matches!(self.operators[from].op, Op::Source(_)).then_some(from)
    }

    /// Whether an operator's rows are its node's results. They are if it is the node's last
    /// operator that does more than move rows.
    pub fn gives_results(&self, id: OperatorId) -> bool {
        let node = &self.operators[id].node;
        let does_work = |operator: &Operator| {
            operator.node == *node
                && !matches!(operator.op, Op::Send(_) | Op::Receive { .. } | Op::Sink(_))
        };
        self.operators.iter().rposition(does_work) == Some(id)
    }
}
