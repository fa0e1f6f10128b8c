//! Makes the record that `on_error: { dead_letter }` writes.

use weir_pipeline::topology::{Op, OperatorId, Partitioner, TopicId, Topology};

use super::{Intrusion, Produced, Step};
use crate::batch::Row;
use crate::failure::{Failure, SourcePosition};
use crate::letter::{self, FailedInput, PREFIX};
use crate::record::Record;
use crate::time::NO_TIME;
use crate::{headers, partition, provenance};

const MAX_MESSAGE_BYTES: usize = 2048;
/// Room for the header that says how large a truncated record was.
const NOTE_BYTES: usize = 64;

pub(super) fn send(
    step: &mut Step<'_>,
    operator: OperatorId,
    topic: TopicId,
    row: Row<'_>,
    failure: &Failure,
    input: Option<(usize, Row<'_>)>,
) {
    let replayed = step.intrusion.and_then(Intrusion::letter);
    let source = match step.inputs.source(row.place) {
        _ if let Some(letter) = replayed => letter.own_row(letter.record().headers, row.place),
        Some((arrival, source)) if !is_packed(&step.config.topology, arrival.topic) => {
            let key = arrival.source_key(source);
            let value = arrival.source_values.get(source);
            Row { key, value, headers: arrival.source_headers(source), ..arrival.rows.row(source) }
        }
        _ => row,
    };
    let mut all_headers = Vec::new();
    let own = error_headers(failure, step.config.topology.deployment);
    // A replayed dead letter that fails again tells only of the new failure.
    let is_kept =
        |name: &[u8]| !name.starts_with(PREFIX.as_bytes()) && !provenance::is_private(name);
    headers::copy(source.headers, is_kept, &mut all_headers);
    let limits = step.config.limits_of(topic);
    // In a compacted topic a dead letter needs a key, and one that no other letter has.
    let own_key =
        (limits.needs_key && source.key.is_none()).then(|| position_key(failure, step.now));
    let mut key = source.key.or(own_key.as_deref().map(str::as_bytes));
    let mut value = source.value;
    let written = Row { key, headers: &all_headers, window: None, ..source };
    let input = input.map(|input| input_header(step, operator, input, written));
    let size = Record { key, value, headers: &all_headers, timestamp: 0 }.bytes();
    let limit = limits.max_record_bytes.unwrap_or(step.config.max_record_bytes);
    if let Some(input) = input.filter(|input| size + own.len() + input.len() <= limit) {
        all_headers.extend(input);
    } else if size + own.len() > limit {
        let room = limit.saturating_sub(own.len() + NOTE_BYTES);
        all_headers.clear();
        append(&mut all_headers, "truncated", &size.to_string());
        key = key.map(|key| &key[..key.len().min(room / 2)]);
        let room = room - key.map_or(0, <[u8]>::len);
        value = value.map(|value| &value[..value.len().min(room)]);
    }
    all_headers.extend(own);
    let partitions = step.config.layout.topics[topic];
    let home = step.config.partition.unwrap_or(0) % partitions.max(1);
    let partition = key
        .and_then(|key| partition::built_in(Partitioner::Murmur2, key, partitions))
        .unwrap_or(home);
    let is_safe = limits.safe_timestamps(step.now).contains(&source.timestamp);
    let timestamp = if is_safe { source.timestamp } else { NO_TIME };
    let record = Record { key, value, headers: &all_headers, timestamp };
    step.dead_letters
        .entry((operator, topic))
        .or_insert_with(|| Produced::new(topic))
        .push(record, partition, row.place);
}

/// Makes the header from which `weir replay` gives the operator its row again.
fn input_header(
    step: &Step<'_>,
    operator: OperatorId,
    (side, row): (usize, Row<'_>),
    letter: Row<'_>,
) -> Vec<u8> {
    let topology = &*step.config.topology;
    // A source takes the record as its topic had it, which only a made-up key can hide.
    let row = match (&topology.operators[operator].op, step.inputs.source(row.place)) {
        (Op::Source(_), Some((arrival, index))) => Row {
            key: arrival.source_key(index),
            timestamp: arrival.source_timestamp(index),
            ..letter
        },
        _ => row,
    };
    let is_same = (row.key, row.value, row.headers, row.window)
        == (letter.key, letter.value, letter.headers, letter.window);
    let input = FailedInput {
        signature: step.stationery.signature.clone(),
        operator: topology.role(operator),
        side,
        task: step.config.partition.unwrap_or(0),
        tasks: step.config.layout.stages[step.stage],
        formats: letter::formats_of(topology, operator, side),
        timestamp: row.timestamp.max(NO_TIME),
        row: (!is_same).then(|| FailedInput::pack(row)),
    };
    let mut cell = Vec::new();
    append(&mut cell, "input", &serde_json::to_string(&input).unwrap_or_default());
    cell
}

fn position_key(failure: &Failure, now: i64) -> String {
    match &failure.source {
        Some(SourcePosition { topic, partition, offset }) => {
            format!("{topic}:{partition}:{offset}")
        }
        None => format!("{}:{now}", failure.node),
    }
}

/// Whether a topic's records are in a form of weir's own, which would mean nothing to a reader.
fn is_packed(topology: &Topology, topic: TopicId) -> bool {
    topology.sender(topic).is_some_and(|(sender, _)| {
        let before = &topology.operators[topology.operators[sender].inputs[0].from];
        matches!(before.op, Op::Regroup(_) | Op::Identify(_) | Op::Subscribe(_) | Op::Answer(_))
    })
}

fn error_headers(failure: &Failure, deployment: u64) -> Vec<u8> {
    let mut cell = Vec::new();
    append(&mut cell, "node", &failure.node);
    if let Some(function) = &failure.function {
        append(&mut cell, "function", function);
    }
    append(
        &mut cell,
        "message",
        &failure.message[..failure.message.floor_char_boundary(MAX_MESSAGE_BYTES)],
    );
    if let Some(source) = &failure.source {
        append(&mut cell, "topic", &source.topic);
        append(&mut cell, "partition", &source.partition.to_string());
        append(&mut cell, "offset", &source.offset.to_string());
    }
    if deployment > 0 {
        append(&mut cell, "deployment", &deployment.to_string());
    }
    cell
}

fn append(cell: &mut Vec<u8>, name: &str, value: &str) {
    headers::append(cell, format!("{PREFIX}{name}").as_bytes(), Some(value.as_bytes()));
}
