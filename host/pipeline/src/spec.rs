//! The nodes as the file states them: each valid by itself, but not yet checked against the others.

use crate::diagnostic::Span;
use crate::topology::{
    AggregateKind, Format, JoinType, Partitioner, SchemaSettings, TimeUnit, Windowing, Zone,
};

/// A node's position in the file's `nodes`.
pub(crate) type NodeId = usize;

/// A value together with its position and its spelling in the file.
#[derive(Clone)]
pub(crate) struct Located<T> {
    pub value: T,
    pub span: Span,
    /// The text with its `${..}` unresolved, which is the only form that may be shown.
    pub written: String,
}

pub(crate) type TopicName = Located<String>;
/// A regular expression that matches whole names of topics.
pub(crate) type Pattern = Located<regex::Regex>;
pub(crate) type Millis = Located<i64>;

/// The nodes of a file, with the settings that lowering needs.
pub(crate) struct Graph {
    pub application: Located<String>,
    /// The nodes by [`NodeId`], with `None` where a mistake has been reported.
    pub nodes: Vec<Option<Node>>,
    pub on_error: ErrorPolicy,
    pub at_least_once: bool,
    pub idle: bool,
    pub max_clock_skew: i64,
}

/// One entry of the file's `nodes`.
pub(crate) struct Node {
    pub name: String,
    pub span: Span,
    /// The node's inputs. A source or a cogroup has none here.
    pub from: Vec<Reference>,
    /// What the node does. Its `written` is the operation's key, such as `count`.
    pub operation: Located<Operation>,
    pub key_format: Option<StatedFormat>,
    pub value_format: Option<StatedFormat>,
    pub emit: Option<Located<Emit>>,
    pub store: Option<StoreOptions>,
    pub to: Vec<Target>,
    pub on_error: Option<ErrorPolicy>,
}

impl Node {
    /// Lists every node or port that this node needs.
    pub fn references(&self) -> Vec<&Reference> {
        let mut references: Vec<_> = self.from.iter().collect();
        match &self.operation.value {
            Operation::Cogroup(cogroup) => references.extend(cogroup.inputs.iter().map(|i| &i.0)),
            Operation::Join(join) => references.push(&join.with),
            Operation::Process(process) => references.extend(&process.reads),
            _ => {}
        }
        references
    }

    pub fn source(&self) -> Option<&SourceNode> {
        match &self.operation.value {
            Operation::Source(source) => Some(source),
            _ => None,
        }
    }

    pub fn pattern(&self) -> Option<&Pattern> {
        self.source()?.pattern.as_ref()
    }

    pub fn is_global(&self) -> bool {
        self.source().is_some_and(|source| source.kind == SourceKind::Global)
    }

    /// Returns the formats that a source states for its topics' keys and values.
    pub fn topic_formats(&self) -> [Option<&StatedFormat>; 2] {
        match self.source().and_then(|source| source.unwrap.as_ref()) {
            Some(unwrap) => [unwrap.key_format.as_ref(), unwrap.value_format.as_ref()],
            None => [self.key_format.as_ref(), self.value_format.as_ref()],
        }
    }

    pub fn result_format(&self) -> Format {
        self.value_format.as_ref().map_or(Format::Json, |format| format.value)
    }
}

/// A `key_format` or `value_format` that the file states.
pub(crate) struct StatedFormat {
    pub value: Format,
    pub settings: SchemaSettings,
    /// The position of the schema file's name, or else that of the format.
    pub span: Span,
}

/// A `NODE` or `NODE.PORT` that another node names.
pub(crate) struct Reference {
    pub node: NodeId,
    pub port: Option<String>,
    pub span: Span,
    pub written: String,
}

/// What a node does, with the options that belong to that operation.
pub(crate) enum Operation {
    Source(Box<SourceNode>),
    /// The node has only `from`, and passes its inputs on.
    Pass,
    Filter(FunctionSpec),
    MapValues(FunctionSpec),
    FlatMap {
        function: FunctionSpec,
        one_to_one: bool,
        keep_key: bool,
    },
    KeyBy(Selection),
    Branch {
        function: FunctionSpec,
        ports: Vec<String>,
    },
    Repartition {
        partitions: Option<Located<u32>>,
        partitioner: Option<Partitioning>,
    },
    Deduplicate {
        by: Selection,
        within: Millis,
    },
    ToStream,
    ToTable,
    Aggregate(Box<Aggregation>),
    Cogroup(Box<Cogroup>),
    Join(Box<Join>),
    Process(ProcessNode),
}

/// A function, where the file names or states it.
#[derive(Clone)]
pub(crate) struct FunctionSpec {
    pub form: FunctionForm,
    /// How a summary shows it: `PLUGIN.FUNCTION`, an expression, or its members' names.
    pub label: String,
    pub span: Span,
}

impl FunctionSpec {
    pub fn plugin(&self) -> Option<usize> {
        if let FunctionForm::Plugin { plugin, .. } = self.form { Some(plugin) } else { None }
    }
}

#[derive(Clone)]
pub(crate) enum FunctionForm {
    Plugin {
        plugin: usize,
        name: String,
    },
    Expression(ExpressionText),
    /// A condition for each port of a branch.
    When(Vec<ExpressionText>),
    Select(Vec<(String, ExpressionText)>),
    Set {
        members: Vec<(String, ExpressionText)>,
        drop: Vec<String>,
    },
    Aggregate(Vec<MemberSpec>),
}

/// An expression that is not compiled yet.
#[derive(Clone)]
pub(crate) struct ExpressionText {
    pub text: String,
    pub span: Span,
    pub is_quoted: bool,
}

/// One member of a built-in aggregate. See [`crate::topology::Member`].
#[derive(Clone)]
pub(crate) struct MemberSpec {
    pub name: String,
    pub kind: AggregateKind,
    pub input: Option<ExpressionText>,
    pub condition: Option<ExpressionText>,
    pub rank: Option<ExpressionText>,
}

/// A field or a function that picks a key, a timestamp or a topic out of a record.
pub(crate) enum Selection {
    Field(Located<Vec<String>>),
    Function(FunctionSpec),
}

impl Selection {
    pub fn span(&self) -> Span {
        match self {
            Self::Field(path) => path.span,
            Self::Function(function) => function.span,
        }
    }

    pub fn written(&self) -> String {
        match self {
            Self::Field(path) => format!("field {}", path.written),
            Self::Function(function) => function.label.clone(),
        }
    }
}

/// A `partitioner` as the file names it.
#[derive(Clone)]
pub(crate) enum Partitioning {
    Builtin(&'static str, Partitioner),
    Function(FunctionSpec),
}

impl Partitioning {
    pub const DEFAULT: Self = Self::Builtin("murmur2", Partitioner::Murmur2);
    pub const NONE: Self = Self::Builtin("none", Partitioner::None);

    pub fn name(&self) -> &str {
        match self {
            Self::Builtin(name, _) => name,
            Self::Function(function) => &function.label,
        }
    }
}

/// The same function places keys alike wherever it is named.
impl PartialEq for Partitioning {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SourceKind {
    Stream,
    Table,
    Global,
}

pub(crate) struct SourceNode {
    pub kind: SourceKind,
    /// The topics that it names. It has none if it has a pattern.
    pub topics: Vec<TopicName>,
    pub pattern: Option<Pattern>,
    pub timestamp: Option<TimestampRule>,
    pub start_at_latest: bool,
    pub partitioner: Partitioning,
    pub unwrap: Option<Unwrap>,
}

/// The formats that a node with `unwrap` states. They are its topic's, and not its rows'.
pub(crate) struct Unwrap {
    pub key_format: Option<StatedFormat>,
    pub value_format: Option<StatedFormat>,
}

pub(crate) struct TimestampRule {
    pub selection: Selection,
    pub unit: Option<TimeUnit>,
    pub format: Option<String>,
    pub zone: Option<Zone>,
}

pub(crate) enum Folding {
    Count,
    Reduce(FunctionSpec),
    Aggregate(FunctionSpec),
}

pub(crate) struct Aggregation {
    pub folding: Folding,
    pub group_by: Option<Selection>,
    pub window: Option<Located<Windowing>>,
}

pub(crate) struct Cogroup {
    pub inputs: Vec<(Reference, FunctionSpec)>,
    pub window: Option<Located<Windowing>>,
}

/// The options of a `join`.
pub(crate) struct Join {
    pub with: Reference,
    pub join_type: Located<JoinType>,
    pub using: Option<FunctionSpec>,
    /// How many milliseconds before and after the left record its partners may be.
    pub within: Option<Located<(i64, i64)>>,
    pub grace: Option<Millis>,
    pub by: Option<Selection>,
}

pub(crate) struct ProcessNode {
    pub function: FunctionSpec,
    pub stores: Vec<ProcessorStore>,
    pub reads: Vec<Reference>,
    pub ports: Vec<String>,
    pub keep_key: bool,
}

pub(crate) struct ProcessorStore {
    pub name: String,
    pub key_format: Format,
    pub value_format: Format,
    pub options: StoreOptions,
}

#[derive(Clone, Default)]
pub(crate) struct StoreOptions {
    pub span: Span,
    pub in_memory: Option<bool>,
    pub ttl: Option<Millis>,
    pub history: Option<Millis>,
    pub query: Option<Located<bool>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Emit {
    Coalesced,
    Every,
    Final,
    AtMostEvery(i64),
}

/// One entry of `to`, which becomes a sink.
pub(crate) struct Target {
    /// The topics that `selection` may choose, or exactly one topic if there is no selection.
    pub topics: Vec<TopicName>,
    pub selection: Option<Selection>,
    pub key_format: Option<StatedFormat>,
    pub value_format: Option<StatedFormat>,
    pub partitioner: Partitioning,
    /// The position of `window_key: true`, if the file says so.
    pub window_key: Option<Span>,
}

#[derive(Clone)]
pub(crate) enum ErrorPolicy {
    Fail,
    Skip,
    DeadLetter(TopicName),
}
