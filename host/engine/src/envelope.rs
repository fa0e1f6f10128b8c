//! Encodes and decodes the *envelopes* that are the values of repartition topics. The first byte
//! gives the kind and its flags; a changed layout takes a new kind. The writer's deployment always
//! follows it.
//!
//! ```text
//! ROW     deployment writer, commit, turn [cause] [target] [timestamp] [window end, length] value
//! TIME    deployment writer, commit, turn [cause] time
//! CLOSED  deployment writer, commit, turn [cause] writers, time
//! cause   source topic hash, partition, offset
//! ```
//!
//! The first format had no writer, commit and turn in a row, and its cause came last.

use weir_pipeline::topology::{TopicId, Topology};

use crate::batch::{Row, Window};
use crate::pack::{Malformed, Pack, Unpack};
use crate::partition::murmur2;
use crate::record::RecordId;
use crate::time::{END_OF_TIME, NO_TIME};

const ROW: u8 = 0x40;
const NULL_VALUE: u8 = 1;
/// The envelope holds the timestamp, since it is zero, which a producer would replace, or the topic
/// would refuse it.
const HAS_TIMESTAMP: u8 = 2;
const HAS_WINDOW: u8 = 4;
const HAS_CAUSE: u8 = 8;
const UNTIMED: u8 = 0x10;
/// The cause only moved the time, and the row is not made of it.
const MADE_BY_TIME: u8 = 0x20;
/// The row is on a detour, and not for the topic's reader.
const HAS_TARGET: u8 = 0x80;
const CLOSED: u8 = 0x30;
const TIME: u8 = 0x31;
/// The value is no envelope, but a [bundle](crate::bundle) of them.
pub(crate) const BUNDLE: u8 = 0x32;

// The kinds of the first format.
const V1_ROW: u8 = 0x10;
const V1_LAST_ROW: u8 = 0x1f;
const V1_CLOSED: u8 = 0x20;
const V1_IDLE: u8 = 0x21;
const V1_LOADED: u8 = 0x22;

/// No cluster has more partitions in a topic, so this bounds what a mark makes a reader allocate.
const MAX_WRITERS: u32 = 1 << 20;
/// Stands for the writers of all records in the first format, which keep their offsets' order.
pub(crate) const V1_WRITER: u32 = u32::MAX;
/// Stands for the reading task itself, as the writer of what is on a detour.
pub(crate) const DETOUR_WRITER: u32 = u32::MAX - 1;

/// The decoded value of one record in a repartition topic.
pub(crate) struct Envelope<'a> {
    pub deployment: u64,
    pub stamp: Stamp,
    pub content: Content<'a>,
}

/// What an envelope carries: a row, or a *mark* that tells of time.
pub(crate) enum Content<'a> {
    Row {
        value: Option<&'a [u8]>,
        timestamp: Option<i64>,
        window: Option<Window>,
        /// Whether the stamp's cause is the record that the row was made of.
        has_source: bool,
        /// The operator's input that the row returns to, if it is on a detour.
        target: Option<u32>,
    },
    /// Stream time on a detour.
    Time(i64),
    Closed(ClosedMark),
    /// A mark of the first format that has no use any more.
    Nothing,
}

/// Where a record belongs in the order of the pipeline's input.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    pub writer: u32,
    /// The number of the writer's commit that sent it.
    pub commit: u64,
    pub turn: i64,
    /// The record in a user's topic that led to this one.
    pub cause: Option<RecordId>,
    /// Whether the cause had no time of its own. The turn is then no later than that of the
    /// writer's next record.
    pub is_untimed: bool,
}

/// One writer's word that it will send nothing more for windows that end before `before`.
#[derive(Clone, Copy)]
pub(crate) struct ClosedMark {
    pub writer: u32,
    pub writers: u32,
    pub before: i64,
}

/// The hash that stands for each topic in an envelope. A topic's id would not survive an edit to
/// the pipeline.
pub(crate) struct TopicHashes(Vec<u32>);

impl TopicHashes {
    pub fn new(topology: &Topology) -> Self {
        Self(topology.topics.iter().map(|topic| murmur2(topic.name.as_bytes())).collect())
    }

    fn topic(&self, hash: u32) -> Option<TopicId> {
        self.0.iter().position(|&known| known == hash)
    }
}

fn flag(is_set: bool, flag: u8) -> u8 {
    if is_set { flag } else { 0 }
}

fn write_head(out: &mut Vec<u8>, kind: u8, deployment: u64, stamp: Stamp, hashes: &TopicHashes) {
    out.push(kind | flag(stamp.cause.is_some(), HAS_CAUSE));
    out.varint(deployment);
    out.varint(stamp.writer.into());
    out.varint(stamp.commit);
    out.signed(stamp.turn);
    if let Some(cause) = stamp.cause {
        out.extend_from_slice(&hashes.0[cause.topic].to_le_bytes());
        out.varint(cause.partition.into());
        out.signed(cause.offset);
    }
}

pub(crate) fn write_row(
    out: &mut Vec<u8>,
    deployment: u64,
    stamp: Stamp,
    row: Row<'_>,
    (has_source, target): (bool, Option<u32>),
    holds_timestamp: bool,
    hashes: &TopicHashes,
) {
    let kind = ROW
        | flag(row.value.is_none(), NULL_VALUE)
        | flag(holds_timestamp, HAS_TIMESTAMP)
        | flag(row.window.is_some(), HAS_WINDOW)
        | flag(stamp.is_untimed, UNTIMED)
        | flag(!has_source, MADE_BY_TIME)
        | flag(target.is_some(), HAS_TARGET);
    write_head(out, kind, deployment, stamp, hashes);
    out.extend(target.iter().flat_map(|target| target.to_le_bytes()));
    if holds_timestamp {
        out.signed(row.timestamp);
    }
    if let Some(window) = row.window {
        out.signed(window.end);
        out.signed(window.end - window.start);
    }
    out.extend_from_slice(row.value.unwrap_or_default());
}

pub(crate) fn write_closed(
    out: &mut Vec<u8>,
    deployment: u64,
    stamp: Stamp,
    closed: ClosedMark,
    hashes: &TopicHashes,
) {
    write_head(out, CLOSED, deployment, stamp, hashes);
    out.varint(closed.writers.into());
    out.signed(closed.before);
}

pub(crate) fn write_time(
    out: &mut Vec<u8>,
    deployment: u64,
    stamp: Stamp,
    time: i64,
    hashes: &TopicHashes,
) {
    write_head(out, TIME, deployment, stamp, hashes);
    out.signed(time);
}

/// Whether the envelope holds a row that was made of a record in a user's topic.
#[inline]
pub(crate) fn has_source(bytes: &[u8]) -> bool {
    bytes.first().is_some_and(|kind| kind & (ROW | HAS_CAUSE | MADE_BY_TIME) == ROW | HAS_CAUSE)
}

#[inline]
pub(crate) fn read<'a>(bytes: &'a [u8], hashes: &TopicHashes) -> Result<Envelope<'a>, Malformed> {
    let mut parts = Unpack(bytes);
    let kind = parts.byte()?;
    let deployment = parts.varint()?;
    let mut stamp =
        Stamp { writer: V1_WRITER, commit: 0, turn: NO_TIME, cause: None, is_untimed: false };
    let content = match kind {
        _ if kind & ROW != 0 => {
            stamp =
                Stamp { is_untimed: kind & UNTIMED != 0, ..read_stamp(kind, &mut parts, hashes)? };
            let target = (kind & HAS_TARGET != 0).then(|| parts.array().map(u32::from_le_bytes));
            let target = target.transpose()?;
            let has_source = kind & MADE_BY_TIME == 0;
            let (timestamp, window) = read_times(kind, &mut parts)?;
            let value = (kind & NULL_VALUE == 0).then_some(parts.0);
            Content::Row { value, timestamp, window, has_source, target }
        }
        _ if kind & !HAS_CAUSE == TIME => {
            stamp = read_stamp(kind, &mut parts, hashes)?;
            Content::Time(read_time(&mut parts, 0)?)
        }
        _ if kind & !HAS_CAUSE == CLOSED => {
            stamp = read_stamp(kind, &mut parts, hashes)?;
            read_closed(stamp.writer, parts)?
        }
        V1_ROW..=V1_LAST_ROW => {
            let (timestamp, window) = read_times(kind, &mut parts)?;
            stamp.cause = read_cause(kind, &mut parts, hashes)?;
            let value = (kind & NULL_VALUE == 0).then_some(parts.0);
            Content::Row { value, timestamp, window, has_source: true, target: None }
        }
        V1_CLOSED => read_closed(parts.small()?, parts)?,
        V1_IDLE | V1_LOADED => Content::Nothing,
        _ => return Err(Malformed),
    };
    Ok(Envelope { deployment, stamp, content })
}

fn read_time(parts: &mut Unpack<'_>, least: i64) -> Result<i64, Malformed> {
    let time = parts.signed()?;
    (least..=END_OF_TIME + 1).contains(&time).then_some(time).ok_or(Malformed)
}

fn read_stamp(kind: u8, parts: &mut Unpack<'_>, hashes: &TopicHashes) -> Result<Stamp, Malformed> {
    let writer = Some(parts.small()?)
        .filter(|&it| it < MAX_WRITERS || it == DETOUR_WRITER)
        .ok_or(Malformed)?;
    let commit = parts.varint()?;
    let turn = read_time(parts, NO_TIME)?;
    Ok(Stamp { writer, commit, turn, cause: read_cause(kind, parts, hashes)?, is_untimed: false })
}

/// Returns `None` if there is no cause, or if the pipeline no longer has its topic.
fn read_cause(
    kind: u8,
    parts: &mut Unpack<'_>,
    hashes: &TopicHashes,
) -> Result<Option<RecordId>, Malformed> {
    if kind & HAS_CAUSE == 0 {
        return Ok(None);
    }
    let topic = hashes.topic(u32::from_le_bytes(parts.array()?));
    let partition = parts.small()?;
    let offset = parts.signed()?;
    Ok(topic.map(|topic| RecordId { topic, partition, offset }))
}

fn read_times(
    kind: u8,
    parts: &mut Unpack<'_>,
) -> Result<(Option<i64>, Option<Window>), Malformed> {
    let timestamp = (kind & HAS_TIMESTAMP != 0).then(|| read_time(parts, 0)).transpose()?;
    if kind & HAS_WINDOW == 0 {
        return Ok((timestamp, None));
    }
    let end = read_time(parts, 0)?;
    Ok((timestamp, Some(Window { end, start: end - read_time(parts, 0)? })))
}

fn read_closed(writer: u32, mut parts: Unpack<'_>) -> Result<Content<'_>, Malformed> {
    let closed = ClosedMark { writer, writers: parts.small()?, before: read_time(&mut parts, 0)? };
    (writer < closed.writers && closed.writers <= MAX_WRITERS)
        .then_some(Content::Closed(closed))
        .ok_or(Malformed)
}
