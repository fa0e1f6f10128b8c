//! The operators that nodes are lowered to.

use serde::{Deserialize, Serialize};

use super::{Format, FunctionId, OperatorId, StoreId, TopicId, Windowing, Zone};

/// The port of a windowed aggregate that carries late records.
pub const LATE_PORT: u32 = 1;
/// The port of a `deduplicate` that carries all but the first record of each id.
pub const REPEATED_PORT: u32 = 1;

/// One step of the topology: what it does, where its rows come from, and what they look like.
#[derive(Clone, Debug, PartialEq)]
pub struct Operator {
    /// The node that this is part of, for metrics and errors.
    pub node: String,
    /// The operator's unique name, `NODE` or `NODE/ROLE`, which edits to other nodes leave alone.
    /// The operator's clock is saved under it, so a deployment may replace it with a stored one.
    pub key: String,
    /// What the operator does.
    pub op: Op,
    /// The edges that bring it rows. A `Source` or a `Receive` has none.
    pub inputs: Vec<Edge>,
    /// The shape of the output's rows. The late port has the input's shape instead.
    pub shape: Shape,
    /// What happens to a record that fails here.
    pub on_error: OnError,
    /// What happens to a record that has halted it, once `weir skip` has passed that.
    pub on_skip: OnError,
}

/// The connection by which an operator gets another's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The operator that gives the rows.
    pub from: OperatorId,
    /// The output that they leave by: 0 is the main output, and named ports count from 1.
    pub port: u32,
    /// The edge's rank among those that leave `from`. It is distinct among them, and below 2^31.
    ///
    /// A row visits these edges in ascending order, depth first: the node's own `to`, then the
    /// nodes that read it as the file lists them, a join's left before its right.
    pub order: u32,
}

/// The type of the rows on an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// Whether rows are a table's updates, in which a null value deletes.
    pub table: bool,
    /// The format of the rows' keys.
    pub key: Format,
    /// The format of the rows' values.
    pub value: Format,
    /// The windows that the rows carry, if they have any.
    pub window: Option<WindowOrigin>,
    /// Whether only a key's last update in a commit matters. That is so if this table, and all that
    /// it reaches, are `coalesced` tables that feed nothing but sinks, filters and `map_values`.
    pub coalesce: bool,
}

/// The windows that rows carry, and the operator that knows which of them can change no more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowOrigin {
    /// The windows' kind, grace and retention.
    pub windowing: Windowing,
    /// The operator in the same stage that closes the windows: the aggregate that made them, or the
    /// [`Op::Receive`] that they came by.
    pub closed_by: OperatorId,
}

/// What happens to a record that an operator fails on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnError {
    /// Processing halts just before the record.
    Fail,
    /// The record is dropped, and processing goes on.
    Skip,
    /// The record is written to this topic, and processing goes on.
    DeadLetter(TopicId),
}

/// The work that an operator does. Unless its variant says otherwise, an operator has one input.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// Reads a user's topic, in the formats of its shape. Outside global stages, a topic has
    /// one source, however many nodes name it. A table is a source and then a `Materialize`.
    Source(Source),
    /// Reads a repartition topic. Its shape is that of the matching `Send`'s input.
    Receive {
        /// The topic that the matching `Send` writes.
        topic: TopicId,
    },
    /// Writes a repartition topic. Its `Receive` is always the next operator.
    Send(Send),
    /// Writes a user's topic.
    Sink(Sink),
    /// Passes on the rows of any number of inputs. It also serves `to_stream`.
    Merge,
    /// Keeps the rows that the function accepts. On a table, a rejected row becomes a tombstone.
    Filter(FunctionId),
    /// Replaces each row's value with the function's result.
    MapValues(FunctionId),
    /// Makes any number of rows of each row. It also serves `map`.
    FlatMap {
        /// The function that gives the new rows.
        function: FunctionId,
        /// Whether keys must stay as they are. Changing one is then an error, and no repartition
        /// follows.
        keep_key: bool,
    },
    /// Gives each row the key that the selector picks.
    KeyBy(Selector),
    /// Sends each row to the port that a function chooses.
    Branch {
        /// The function that chooses the port.
        function: FunctionId,
        /// How many ports there are. Rows leave by `1..=ports`.
        ports: u32,
    },
    /// Keeps a table in a store.
    Materialize(Materialize),
    /// Limits a table's updates for `emit: { at_most_every }`, after the operator that makes it.
    Throttle {
        /// The least time between two updates of one key, in milliseconds.
        interval: i64,
        /// The private store in which held updates wait.
        store: StoreId,
    },
    /// Does the half of a table's `group_by` before the repartition, and emits packed changes keyed
    /// by group.
    Regroup(Regroup),
    /// Does the half of `deduplicate` before the repartition. It emits each row packed, under the
    /// id that the selector picks.
    Identify(Selector),
    /// Does the other half, and gives the rows their own keys and values again.
    Deduplicate(Deduplicate),
    /// Folds each key's rows into an accumulator.
    Aggregate(Aggregate),
    /// Joins a stream with a table or a global table.
    LookupJoin(LookupJoin),
    /// Joins two streams within a window of time.
    StreamJoin(StreamJoin),
    /// Joins two tables by key.
    TableJoin(TableJoin),
    /// Does the first step of a foreign-key join, beside the left table.
    Subscribe(Subscribe),
    /// Does the second step of a foreign-key join, beside the right table.
    Answer(Answer),
    /// Does the last step of a foreign-key join, beside the left table.
    Resolve(Resolve),
    /// Runs a guest's processor, with its stores and timers.
    Process(Process),
}

impl Op {
    /// Returns the topic that a `Source` or a `Receive` reads.
    pub fn topic_read(&self) -> Option<TopicId> {
        match *self {
            Self::Source(Source { topic, .. }) | Self::Receive { topic } => Some(topic),
            _ => None,
        }
    }

    /// Lists the tables that the operator looks up, and a processor's own stores.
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
    /// Lists the topics that the operator may write, including its dead-letter topic.
    pub fn topics_written(&self) -> Vec<TopicId> {
        let mut topics = match &self.op {
            Op::Send(Send { topic, .. })
            | Op::Sink(Sink { destination: Destination::Topic(topic), .. }) => vec![*topic],
            Op::Sink(Sink { destination: Destination::Selected { allow, .. }, .. }) => {
                allow.clone()
            }
            _ => Vec::new(),
        };
        topics.extend(self.dead_letter_topic());
        topics
    }

    /// Returns the topic for its failing records, whether `on_error` or `weir skip` sends them.
    pub fn dead_letter_topic(&self) -> Option<TopicId> {
        match (self.on_error, self.on_skip) {
            (OnError::DeadLetter(topic), _) | (OnError::Fail, OnError::DeadLetter(topic)) => {
                Some(topic)
            }
            _ => None,
        }
    }
}

/// The settings of an [`Op::Source`], which reads a user's topic.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// The user's topic that is read.
    pub topic: TopicId,
    /// How to find a record's time. Without it, the Kafka record's own timestamp holds.
    pub timestamp: Option<Timestamp>,
    /// Whether a task with no committed offset starts at the topic's end.
    pub start_at_latest: bool,
    /// The deployment in which this table came back with an empty store, or 0. A task that
    /// last committed under an earlier one reads the topic from its start.
    pub reload_in: u64,
    /// The partitioner that the topic's producers are expected to use.
    pub partitioner: Partitioner,
    /// Set by `unwrap: debezium`. The source's shape is then that of the unwrapped rows.
    pub unwrap: Option<Debezium>,
}

/// The formats of a topic of Debezium's change events. Both are JSON or a registry format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Debezium {
    /// The format of the events' keys.
    pub key: Format,
    /// The format of the events' envelopes.
    pub value: Format,
}

/// The rule by which a source finds each record's event time.
#[derive(Clone, Debug, PartialEq)]
pub struct Timestamp {
    /// The field or function that gives the time.
    pub selector: Selector,
    /// The unit of a time that is a number. When absent it is the schema's, or else milliseconds.
    pub unit: Option<TimeUnit>,
    /// A `strftime` pattern for text and for a number's digits; RFC 3339 when absent.
    pub format: Option<String>,
    /// The zone of a time that names none.
    pub zone: Option<Zone>,
}

/// The unit of a time that is given as a number since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    /// Whole days, which only a schema can state.
    Days,
    /// Seconds, from `unit: s`.
    Seconds,
    /// Milliseconds, from `unit: ms`.
    Milliseconds,
    /// Microseconds, from `unit: us`.
    Microseconds,
    /// Nanoseconds, from `unit: ns`.
    Nanoseconds,
}

/// A way to pick a key, a time or a topic's name out of a row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    /// A path into a JSON value. A number also indexes an array.
    Field(Vec<String>),
    /// A function that computes it.
    Function(FunctionId),
}

/// The rule that puts a key in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partitioner {
    /// The murmur2 hash, which is the default of Kafka's Java client.
    Murmur2,
    /// The CRC-32 hash, which is librdkafka's default.
    Crc32,
    /// The FNV-1a hash, which is Sarama's default.
    Fnv1a,
    /// A guest function. It sees only the key and a null value, so that a query can call it too.
    Function(FunctionId),
    /// A source's records stay in the partition that their producer chose.
    None,
}

/// The settings of an [`Op::Send`], which writes a repartition topic.
#[derive(Clone, Debug, PartialEq)]
pub struct Send {
    /// The repartition topic, which no other operator writes.
    pub topic: TopicId,
    /// The rule that chooses each row's partition.
    pub partitioner: Partitioner,
    /// Whether rows without a key are dropped. As in Kafka Streams, they are kept where a left or
    /// outer stream join lies downstream. They are also kept on a foreign-key join's topics.
    pub drop_null_keys: bool,
    /// Whether readers learn which windows the writers have closed, for windowed state downstream.
    pub announce_closed: bool,
    /// Whether each closing also goes to every partition as a mark among the rows, because its
    /// moment can show in results.
    pub mark_closed: bool,
    /// Whether the reader's time follows that of idle writers. It is set with `idle`, except where
    /// stages form a cycle, as on a foreign-key join's topics.
    pub announce_idle: bool,
    /// Whether the topic moves a table with registry or unwrapped keys from its source to its store.
    pub carries_table: bool,
    /// Whether the topic takes all of a source's records, since some were not where their state is.
    pub reroutes: bool,
}

/// The settings of an [`Op::Sink`], which writes a user's topic.
#[derive(Clone, Debug, PartialEq)]
pub struct Sink {
    /// The topic to write, or how to choose it.
    pub destination: Destination,
    /// The format that keys are converted to.
    pub key_format: Format,
    /// The format that values are converted to.
    pub value_format: Format,
    /// The rule that chooses each record's partition.
    pub partitioner: Partitioner,
    /// Whether the window is appended to the key, as Kafka Streams does.
    pub window_key: bool,
}

/// The topic or topics that a sink writes.
#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    /// Every row goes to this topic.
    Topic(TopicId),
    /// Each row names its own topic.
    Selected {
        /// What picks the topic's name out of a row.
        selector: Selector,
        /// The only topics that a row may name.
        allow: Vec<TopicId>,
    },
}

/// The settings of an [`Op::Materialize`], which keeps a table in a store and passes its updates
/// on. It drops rows with null keys.
#[derive(Clone, Debug, PartialEq)]
pub struct Materialize {
    /// The store that holds the table.
    pub store: StoreId,
    /// Whether a tombstone is passed on only if it deleted a row, as after the filter of an
    /// unversioned table.
    pub omit_idle_tombstones: bool,
    /// Whether a windowed table holds each result back until its window closes.
    pub emit_final: bool,
    /// A private store of the source partition and time of each key's last update. It is needed
    /// because the updates of a key that has changed its partition can overtake one another.
    pub origins: Option<StoreId>,
}

/// The settings of an [`Op::Aggregate`], which serves count, reduce, aggregate and cogroup.
#[derive(Clone, Debug, PartialEq)]
pub struct Aggregate {
    /// How the rows of each input are folded in. All of the functions are of one plugin.
    pub folds: Vec<Fold>,
    /// The windows to make. Without them, it keeps the windows of its input's shape, if any.
    pub window: Option<Windowing>,
    /// The store that holds the accumulators.
    pub store: StoreId,
    /// Whether each result is held back until its window closes.
    pub emit_final: bool,
    /// What aggregating a table needs. It is set when the input is an [`Op::Regroup`]'s changes.
    pub regrouped: Option<Regrouped>,
    /// The private store in which built-in aggregates remember their inputs, if any has to.
    pub spill: Option<StoreId>,
}

/// The settings of an [`Op::Regroup`].
#[derive(Clone, Debug, PartialEq)]
pub struct Regroup {
    /// What picks each row's group.
    pub selector: Selector,
    /// The private store that remembers each row's contribution.
    pub store: StoreId,
    /// A built-in aggregate's function, which gives the contribution. Otherwise that is the value.
    pub contribution: Option<FunctionId>,
}

/// The settings of an [`Op::Deduplicate`].
#[derive(Clone, Debug, PartialEq)]
pub struct Deduplicate {
    /// A record repeats one that has passed if their timestamps are less than this far apart.
    pub within: i64,
    /// The private store of the time at which each id last passed.
    pub store: StoreId,
}

/// The way in which an aggregate takes in one input's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    /// The host counts the rows.
    Count,
    /// A plugin's aggregator or reducer folds them, or built-in aggregates do.
    Function(FunctionId),
}

/// The extra settings of an aggregate of a table, which must also subtract rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Regrouped {
    /// The format of the rows' original keys.
    pub row_key: Format,
    /// What happens if subtracting fails: `Fail`, unless the node has an `on_error` of its own.
    pub on_subtract_error: OnError,
    /// A private store of the rows that `on_error` kept out. A count has none, since it cannot
    /// fail.
    pub refused: Option<StoreId>,
}

/// Which rows of a join have a result without a partner. Ledgers store its serde names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinType {
    /// Only rows with a partner have a result.
    #[serde(rename = "inner")]
    Inner,
    /// Every left row has a result.
    #[serde(rename = "left")]
    Left,
    /// Every row of either side has a result.
    #[serde(rename = "outer")]
    Outer,
}

/// The part of every join that makes one value of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Joiner {
    /// Which rows have a result without a partner.
    pub join_type: JoinType,
    /// The guest function that combines the values. Without it the result is `{"left": ...,
    /// "right": ...}`.
    pub function: Option<FunctionId>,
    /// The format of the left side's values.
    pub left: Format,
    /// The format of the right side's values.
    pub right: Format,
}

/// A join in which a stream's rows look up a table or a global table, which is not an input.
#[derive(Clone, Debug, PartialEq)]
pub struct LookupJoin {
    /// How a row and what it finds become a result.
    pub joiner: Joiner,
    /// The store of the table that is looked up.
    pub table: StoreId,
    /// What picks the key to look up in a global table. Without it, the row's own key is used.
    pub by: Option<Selector>,
    /// How long rows wait for a versioned table, and the private store that they wait in.
    pub grace: Option<(i64, StoreId)>,
}

/// A join of two streams within a window of time. Its inputs are the left and the right.
#[derive(Clone, Debug, PartialEq)]
pub struct StreamJoin {
    /// How two partners become a result.
    pub joiner: Joiner,
    /// How long before the left record a right one may be.
    pub before: i64,
    /// How long after the left record a right one may be.
    pub after: i64,
    /// How much longer the join accepts late records.
    pub grace: i64,
    /// The stores of the left and the right rows. Each expires by its own side's time.
    pub stores: [StoreId; 2],
}

/// A join of two stored tables by key. Its inputs are the left and the right.
#[derive(Clone, Debug, PartialEq)]
pub struct TableJoin {
    /// How a key's two rows become a result.
    pub joiner: Joiner,
    /// The left table's own store.
    pub left: StoreId,
    /// The right table's own store.
    pub right: StoreId,
}

/// A foreign-key join's first step: a left update subscribes to its foreign key. The output is
/// packed, keyed in the right table's format, and goes to a `Send`.
#[derive(Clone, Debug, PartialEq)]
pub struct Subscribe {
    /// What picks the foreign key out of a left row.
    pub by: Selector,
    /// Whether a left row without a partner has a result. It is never `Outer`.
    pub join_type: JoinType,
    /// The private store of each left row's foreign key.
    pub store: StoreId,
}

/// A foreign-key join's second step, whose inputs are the subscriptions and the right table. The
/// output is packed, keyed in the left table's format, and goes to a `Send`.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    /// The right table's own store.
    pub right: StoreId,
    /// The private store of the left rows that subscribe to each right key.
    pub store: StoreId,
}

/// A foreign-key join's last step, which joins the answers that are still current.
#[derive(Clone, Debug, PartialEq)]
pub struct Resolve {
    /// How a left row and its answer become a result.
    pub joiner: Joiner,
    /// The left table's own store.
    pub left: StoreId,
    /// The [`Subscribe`]'s store.
    pub subscribed: StoreId,
}

/// The settings of an [`Op::Process`], which runs a guest's processor.
#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    /// The processor, which gets both the rows and the timers.
    pub function: FunctionId,
    /// The processor's own stores and then the tables in `reads`, in the binding's order.
    pub stores: Vec<StoreId>,
    /// The private store of the timers that it has set.
    pub timers: StoreId,
    /// How many named ports it has, besides the main output.
    pub ports: u32,
    /// Whether its rows must keep their input's key, so that no repartition follows.
    pub keep_key: bool,
}
