//! What a dead letter says of its failure, and the way from it back to the operator that failed.
//!
//! A letter holds the record that its stage took. The header `weir.error.input` adds what the
//! failing operator was given, so that a replay passes through no other operator twice.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use weir_pipeline::topology::{Layout, Op, Operator, OperatorId, Topology};

use crate::batch::Row;
use crate::failure::SourcePosition;
use crate::headers;
use crate::lineage::Place;
use crate::pack::checked_time;
use crate::packed_row;
use crate::record::{Record, Records};

pub(crate) const PREFIX: &str = "weir.error.";

/// The JSON in `weir.error.input`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FailedInput {
    /// See [`crate::Task::sign_letters`].
    pub signature: String,
    /// See [`Topology::role`].
    pub operator: String,
    /// The index of the operator's input that the row came by.
    pub side: usize,
    /// The task that it failed in, and how many ran its stage.
    pub task: u32,
    pub tasks: u32,
    /// The formats of the row's key and value.
    pub formats: [String; 2],
    pub timestamp: i64,
    /// The row, packed and in base64, unless it is the letter's own record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row: Option<String>,
}

impl FailedInput {
    pub fn pack(row: Row<'_>) -> String {
        STANDARD.encode(packed_row::write_row(row))
    }
}

/// Returns the names of the formats in which an operator takes the rows of one input.
pub(crate) fn formats_of(topology: &Topology, id: OperatorId, side: usize) -> [String; 2] {
    let operator = &topology.operators[id];
    let shape = operator.inputs.get(side).map_or(operator.shape, |&it| topology.shape_along(it));
    [shape.key, shape.value].map(|format| format.plain().name().to_owned())
}

/// Says why a row that has failed at an operator cannot be given to it again, if it cannot.
pub(crate) fn obstacle(topology: &Topology, id: OperatorId) -> Option<&'static str> {
    let operator = &topology.operators[id];
    let is_table = |edge: &_| topology.shape_along(*edge).table;
    let feeds_table = || {
        topology.operators.iter().any(|it| {
            it.shape.table
                && topology.source_before(it) == Some(id)
                && matches!(it.op, Op::Materialize(_))
        })
    };
    match &operator.op {
        Op::StreamJoin(_) => Some("a join of two streams has stored it already"),
        Op::LookupJoin(join) if join.grace.is_some() => Some("it had waited for a versioned table"),
        Op::Receive { .. } | Op::Merge => Some("it failed between two nodes"),
        Op::Source(_) if !feeds_table() => None,
        Op::Filter(_)
        | Op::MapValues(_)
        | Op::FlatMap { .. }
        | Op::KeyBy(_)
        | Op::Branch { .. }
        | Op::Send(_)
        | Op::Sink(_)
        | Op::Identify(_)
        | Op::Deduplicate(_)
        | Op::LookupJoin(_)
        | Op::Process(_)
            if !operator.inputs.iter().any(is_table) =>
        {
            None
        }
        Op::Aggregate(aggregate) if aggregate.regrouped.is_none() => None,
        _ => Some("it is a table's update, which a later one may have replaced"),
    }
}

/// What a task needs in order to write letters that can be replayed. By default it writes none.
#[derive(Default)]
pub(crate) struct Stationery {
    pub signature: String,
    /// By operator.
    pub replayable: Vec<bool>,
}

impl Stationery {
    pub fn new(topology: &Topology, signature: &str) -> Self {
        Self { signature: signature.into(), replayable: replayable(topology) }
    }
}

/// Tells for each operator whether its dead letters say what it was given. They do not where
/// that may show a hidden store's rows.
fn replayable(topology: &Topology) -> Vec<bool> {
    let stages = topology.stage_of_operators();
    let is_replayable = |(id, operator): (OperatorId, &Operator)| {
        operator.dead_letter_topic().is_some()
            && !topology.stages[stages[id]].global
            && obstacle(topology, id).is_none()
            && !topology.shows_secret(&operator.node)
    };
    topology.operators.iter().enumerate().map(is_replayable).collect()
}

/// A record of a dead-letter topic.
#[derive(Clone, Debug)]
pub struct Letter {
    /// The node at which it failed.
    pub node: String,
    /// The deployment under which it failed.
    pub deployment: u64,
    pub(crate) source: Option<SourcePosition>,
    pub(crate) input: Option<FailedInput>,
    packed_row: Option<Vec<u8>>,
    record: Records,
}

impl Letter {
    /// Returns `None` if weir did not write the record.
    pub fn read(record: Record<'_>) -> Option<Self> {
        let header = |name: &str| headers::last(record.headers, &format!("{PREFIX}{name}"));
        let text = |name: &str| str::from_utf8(header(name)?).ok();
        let source = || {
            let (partition, offset) =
                (text("partition")?.parse().ok()?, text("offset")?.parse().ok()?);
            let offset = Some(offset).filter(|offset| (0..i64::MAX).contains(offset))?;
            Some(SourcePosition { topic: text("topic")?.into(), partition, offset })
        };
        let input = header("input").and_then(|it| serde_json::from_slice::<FailedInput>(it).ok());
        let packed_row = input.as_ref().and_then(|it| STANDARD.decode(it.row.as_ref()?).ok());
        let is_whole = |input: &FailedInput| {
            let is_row = |row: &Vec<u8>| {
                packed_row::read_row(row, 0, Place::default())
                    .is_ok_and(|it| headers::is_well_formed(it.headers))
            };
            checked_time(input.timestamp).is_ok()
                && (input.row.is_none() || packed_row.as_ref().is_some_and(is_row))
        };
        let mut own = Records::default();
        own.push(record);
        Some(Self {
            node: text("node")?.into(),
            deployment: text("deployment").and_then(|it| it.parse().ok()).unwrap_or(0),
            source: source(),
            input: input.filter(is_whole),
            packed_row,
            record: own,
        })
    }

    /// Returns the letter as it was read.
    pub fn record(&self) -> Record<'_> {
        self.record.get(0)
    }

    /// Whether a task with another [signature](crate::Task::sign_letters) wrote it.
    pub fn is_foreign_to(&self, signature: &str) -> bool {
        self.input.as_ref().is_some_and(|input| input.signature != signature)
    }

    /// Returns the operator and the task that must take it, or why none can.
    pub fn destination(
        &self,
        topology: &Topology,
        layout: &Layout,
    ) -> Result<(OperatorId, u32), &'static str> {
        let mut operators =
            (0..topology.operators.len()).filter(|&id| topology.operators[id].node == self.node);
        let Some(input) = &self.input else {
            let obstacle = operators.find_map(|id| obstacle(topology, id));
            return Err(obstacle.unwrap_or("it does not say what the node was given"));
        };
        let id = operators.find(|&id| topology.role(id) == input.operator);
        let id = id.ok_or("the pipeline no longer has the operation that failed")?;
        let operator = &topology.operators[id];
        let is_source = matches!(operator.op, Op::Source(_));
        if !is_source
            && (input.side >= operator.inputs.len()
                || input.formats != formats_of(topology, id, input.side))
        {
            return Err("the node now takes other formats");
        }
        let tasks = layout.stages[topology.stage_of_operators()[id]];
        if input.task >= tasks || (input.tasks != tasks && !is_source) {
            return Err("the node now has another number of partitions");
        }
        obstacle(topology, id).map_or(Ok((id, input.task)), Err)
    }

    /// Returns the headers that the record had before it failed.
    pub(crate) fn own_headers(&self) -> Vec<u8> {
        let mut cell = Vec::new();
        headers::copy(
            self.record().headers,
            |name| !name.starts_with(PREFIX.as_bytes()),
            &mut cell,
        );
        cell
    }

    /// Returns the record that its stage took, with `headers`.
    pub(crate) fn own_row<'a>(&'a self, headers: &'a [u8], place: Place) -> Row<'a> {
        let Record { key, value, timestamp, .. } = self.record();
        Row { headers, ..Row::timed(key, value, timestamp, place) }
    }

    /// Returns what the operator was given. `headers` are [`Self::own_headers`].
    pub(crate) fn failed_row<'a>(&'a self, headers: &'a [u8], place: Place) -> Row<'a> {
        let timestamp = self.input.as_ref().map_or(0, |input| input.timestamp);
        let packed =
            self.packed_row.as_ref().and_then(|it| packed_row::read_row(it, timestamp, place).ok());
        packed.unwrap_or(Row { timestamp, ..self.own_row(headers, place) })
    }
}
