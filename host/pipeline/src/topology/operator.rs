//! The operators that nodes are lowered to.

use serde::{Deserialize, Serialize};

use super::{Format, FunctionId, OperatorId, StoreId, TopicId, Windowing};

/// The port of a windowed aggregate that carries late records.
pub const LATE_PORT: u32 = 1;

#[derive(Clone, Debug, PartialEq)]
pub struct Operator {
    /// The node that this is part of, for metrics and errors.
    pub node: String,
    /// Unique, and unchanged by edits to other nodes: `NODE` or `NODE/ROLE`.
    /// The operator's clock is saved under it, so a deployment may replace it with a stored one.
    pub key: String,
    pub op: Op,
    pub inputs: Vec<Edge>,
    /// Of the output. The late port has the input's shape instead.
    pub shape: Shape,
    pub on_error: OnError,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub from: OperatorId,
    /// 0 is the main output; named ports count from 1.
    pub port: u32,
    /// A row visits the edges that leave its operator in ascending `order`, depth first: the
    /// node's own `to`, then the nodes that read it as the file lists them, a join's left
    /// before its right. Distinct among those edges, and below 2^31.
    pub order: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// Rows are updates, and a null value deletes.
    pub table: bool,
    pub key: Format,
    pub value: Format,
    pub window: Option<WindowOrigin>,
    /// Only a key's last update in a commit matters: this table, and all that it reaches, are
    /// `coalesced` tables that feed nothing but sinks, filters and `map_values`.
    pub coalesce: bool,
}

/// Every row has a window, and `closed_by` knows which windows can change no more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowOrigin {
    pub windowing: Windowing,
    /// In the same stage: the aggregate that made the windows, or the [`Op::Receive`] they came by.
    pub closed_by: OperatorId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnError {
    Fail,
    Skip,
    DeadLetter(TopicId),
}

/// Unless it says otherwise, an operator has one input.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// Reads a user's topic, in the formats of its shape. Outside global stages, a topic has
    /// one source, however many nodes name it. A table is a source and then a `Materialize`.
    Source(Source),
    /// Reads a repartition topic. Its shape is that of the matching `Send`'s input.
    Receive {
        topic: TopicId,
    },
    Send(Send),
    Sink(Sink),
    /// Passes on the rows of any number of inputs. Also `to_stream`.
    Merge,
    /// On a table, a rejected row becomes a tombstone.
    Filter(FunctionId),
    MapValues(FunctionId),
    /// Also `map`. With `keep_key`, changing a key is an error, and no repartition follows.
    FlatMap {
        function: FunctionId,
        keep_key: bool,
    },
    KeyBy(Selector),
    /// Rows leave by ports `1..=ports`.
    Branch {
        function: FunctionId,
        ports: u32,
    },
    Materialize(Materialize),
    /// `emit: { at_most_every }`, after the operator that makes the table.
    Throttle {
        interval: i64,
        store: StoreId,
    },
    /// The half of a table's `group_by` before the repartition. It remembers each row's
    /// contribution in `store`, and emits packed changes keyed by group.
    Regroup {
        selector: Selector,
        store: StoreId,
    },
    Aggregate(Aggregate),
    LookupJoin(LookupJoin),
    StreamJoin(StreamJoin),
    TableJoin(TableJoin),
    Subscribe(Subscribe),
    Answer(Answer),
    Resolve(Resolve),
    Process(Process),
}

impl Op {
    pub fn topic_read(&self) -> Option<TopicId> {
        match *self {
            Self::Source(Source { topic, .. }) | Self::Receive { topic } => Some(topic),
            _ => None,
        }
    }

    /// The tables that it looks up, and a processor's own stores.
    pub fn stores_read(&self) -> Vec<StoreId> {
        match self {
            Self::LookupJoin(join) => vec![join.table],
            Self::TableJoin(join) => vec![join.left, join.right],
            Self::Answer(answer) => vec![answer.right],
            Self::Resolve(resolve) => vec![resolve.left, resolve.subscribed],
            Self::Process(process) => process.stores.clone(),
            _ => Vec::new(),
        }
    }
}

impl Operator {
    /// Its dead-letter topic too.
    pub fn topics_written(&self) -> Vec<TopicId> {
        let mut topics = match &self.op {
            Op::Send(Send { topic, .. })
            | Op::Sink(Sink { destination: Destination::Topic(topic), .. }) => vec![*topic],
            Op::Sink(Sink { destination: Destination::Selected { allow, .. }, .. }) => {
                allow.clone()
            }
            _ => Vec::new(),
        };
        if let OnError::DeadLetter(topic) = self.on_error {
            topics.push(topic);
        }
        topics
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub topic: TopicId,
    pub timestamp: Option<Timestamp>,
    pub start_at_latest: bool,
    /// The deployment in which this table came back with an empty store, or 0. A task that
    /// last committed under an earlier one reads the topic from its start.
    pub reload_in: u64,
    /// What the topic's producers are expected to use.
    pub partitioner: Partitioner,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Timestamp {
    pub selector: Selector,
    /// Of numbers. When absent, a schema's, or else milliseconds.
    pub unit: Option<TimeUnit>,
    /// A `strftime` pattern for text and for a number's digits; RFC 3339 when absent.
    pub format: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    /// Only a schema gives this one.
    Days,
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    /// A path into a JSON value. A number also indexes an array.
    Field(Vec<String>),
    Function(FunctionId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partitioner {
    Murmur2,
    Crc32,
    Fnv1a,
    /// Sees only the key: values are null, so that a query can call it too.
    Function(FunctionId),
    /// A source's records stay in the partition that their producer chose.
    None,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Send {
    pub topic: TopicId,
    pub partitioner: Partitioner,
    /// As in Kafka Streams, false where a left or outer stream join lies downstream.
    /// Also false on a foreign-key join's topics.
    pub drop_null_keys: bool,
    /// Windowed state downstream follows which windows the writers have closed.
    pub announce_closed: bool,
    /// The moment of each closing can show in results, so it also goes to every partition, as a
    /// mark among the rows.
    pub mark_closed: bool,
    /// The reader's time follows that of idle writers. Set with `idle`,
    /// except where stages form a cycle, as on a foreign-key join's topics.
    pub announce_idle: bool,
    /// It moves a table with registry keys from its source to its store.
    pub carries_table: bool,
    /// It takes all of a source's records, since some were not where their state is.
    pub reroutes: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sink {
    pub destination: Destination,
    pub key_format: Format,
    pub value_format: Format,
    pub partitioner: Partitioner,
    /// Append the window to the key, as Kafka Streams does.
    pub window_key: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    Topic(TopicId),
    Selected { selector: Selector, allow: Vec<TopicId> },
}

/// Keeps a table in a store, and passes its updates on. Drops null keys.
#[derive(Clone, Debug, PartialEq)]
pub struct Materialize {
    pub store: StoreId,
    /// After a filter (of an unversioned table): pass a tombstone on only if it deleted a row.
    pub omit_idle_tombstones: bool,
    /// `emit: final` on a windowed table.
    pub emit_final: bool,
    /// Private: the source partition and time of each key's last update. The updates of a key that
    /// has changed its partition can overtake one another.
    pub origins: Option<StoreId>,
}

/// Count, reduce, aggregate and cogroup: one input for each of `folds`.
/// Without `window` it keeps the windows of its input's shape, if that has any.
#[derive(Clone, Debug, PartialEq)]
pub struct Aggregate {
    /// All of one plugin.
    pub folds: Vec<Fold>,
    pub window: Option<Windowing>,
    pub store: StoreId,
    pub emit_final: bool,
    /// Set when the input is a [`Op::Regroup`]'s packed changes.
    pub regrouped: Option<Regrouped>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Count,
    Function(FunctionId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Regrouped {
    /// The format of the rows' original keys.
    pub row_key: Format,
    /// `Fail`, unless the node has an `on_error` of its own.
    pub on_subtract_error: OnError,
    /// The rows whose values `on_error` kept out. A count has none, since it cannot fail.
    pub refused: Option<StoreId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinType {
    #[serde(rename = "inner")]
    Inner,
    #[serde(rename = "left")]
    Left,
    #[serde(rename = "outer")]
    Outer,
}

/// Makes one value of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Joiner {
    pub join_type: JoinType,
    /// Without it the result is `{"left": ..., "right": ...}`.
    pub function: Option<FunctionId>,
    pub left: Format,
    pub right: Format,
}

/// A stream's rows look up a table or a global table, which is not an input.
#[derive(Clone, Debug, PartialEq)]
pub struct LookupJoin {
    pub joiner: Joiner,
    pub table: StoreId,
    /// For a global table: the key to look up.
    pub by: Option<Selector>,
    /// For a versioned table: how long rows wait, and the private store they wait in.
    pub grace: Option<(i64, StoreId)>,
}

/// Inputs: left, right.
#[derive(Clone, Debug, PartialEq)]
pub struct StreamJoin {
    pub joiner: Joiner,
    pub before: i64,
    pub after: i64,
    pub grace: i64,
    /// Left, right. Each expires by its own side's time.
    pub stores: [StoreId; 2],
}

/// Inputs: left, right. Each is a stored table, and the stores are theirs.
#[derive(Clone, Debug, PartialEq)]
pub struct TableJoin {
    pub joiner: Joiner,
    pub left: StoreId,
    pub right: StoreId,
}

/// A foreign-key join's first step: a left update subscribes to its foreign key.
/// The output is packed, keyed in the right table's format, and goes to a `Send`.
#[derive(Clone, Debug, PartialEq)]
pub struct Subscribe {
    pub by: Selector,
    pub join_type: JoinType,
    /// Private: each left row's foreign key.
    pub store: StoreId,
}

/// The second step, beside the right table. Inputs: subscriptions, the right table.
/// The output is packed, keyed in the left table's format, and goes to a `Send`.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub right: StoreId,
    /// Private: who subscribes to each right key.
    pub store: StoreId,
}

/// The last step, beside the left table: joins the answers that are still current.
#[derive(Clone, Debug, PartialEq)]
pub struct Resolve {
    pub joiner: Joiner,
    pub left: StoreId,
    /// The [`Subscribe`]'s store.
    pub subscribed: StoreId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub function: FunctionId,
    /// Its own, then the tables in `reads`: the order of the binding's `stores`.
    pub stores: Vec<StoreId>,
    /// Private.
    pub timers: StoreId,
    /// Named ports, besides the main output.
    pub ports: u32,
    pub keep_key: bool,
}
