//! The values of repartition topics. The first byte gives the kind and its flags; a changed
//! layout takes a new kind. The writer's deployment always follows it.
//!
//! ```text
//! ROW   deployment [timestamp] [window end, length] [source topic hash, partition, offset] value
//! MARK  deployment writer, writers, time
//! ```

use weir_pipeline::topology::Topology;

use crate::batch::{Row, Window};
use crate::pack::{Malformed, Pack, Unpack};
use crate::partition::murmur2;

const ROW: u8 = 0x10;
const NULL_VALUE: u8 = 1;
/// For a timestamp of zero, which a producer would replace.
const HAS_TIMESTAMP: u8 = 2;
const HAS_WINDOW: u8 = 4;
const HAS_SOURCE: u8 = 8;
const CLOSED: u8 = 0x20;
const IDLE: u8 = 0x21;
const LOADED: u8 = 0x22;

/// No cluster has more partitions in a topic, so this bounds what a mark makes a reader allocate.
const MAX_WRITERS: u32 = 1 << 20;

pub(crate) enum Envelope<'a> {
    Row {
        value: Option<&'a [u8]>,
        timestamp: Option<i64>,
        window: Option<Window>,
        source: Option<Source>,
    },
    Mark(Mark),
    /// Written under a newer deployment than the reader's.
    Newer,
}

/// The record in a user's topic that a row came from.
#[derive(Clone, Copy)]
pub(crate) struct Source {
    pub topic_hash: u32,
    pub partition: u32,
    pub offset: i64,
}

/// One upstream task's word to every partition.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub kind: MarkKind,
    pub writer: u32,
    pub writers: u32,
    pub time: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MarkKind {
    /// It will send nothing more for windows that end before the time.
    Closed,
    /// It has no input, and its stream time has followed the clock to the time.
    Idle,
    /// It has sent all that its table's topic held when it began.
    Loaded,
}

/// By topic: what stands for it in a [`Source`]. Its id would not survive an edit to the pipeline.
pub(crate) fn topic_hashes(topology: &Topology) -> Vec<u32> {
    topology.topics.iter().map(|topic| murmur2(topic.name.as_bytes())).collect()
}

pub(crate) fn write_row(out: &mut Vec<u8>, deployment: u64, row: Row<'_>, source: Option<Source>) {
    let flag = |is_set: bool, flag| if is_set { flag } else { 0 };
    out.push(
        ROW | flag(row.value.is_none(), NULL_VALUE)
            | flag(row.timestamp <= 0, HAS_TIMESTAMP)
            | flag(row.window.is_some(), HAS_WINDOW)
            | flag(source.is_some(), HAS_SOURCE),
    );
    out.varint(deployment);
    if row.timestamp <= 0 {
        out.signed(row.timestamp);
    }
    if let Some(window) = row.window {
        out.signed(window.end);
        out.signed(window.end - window.start);
    }
    if let Some(source) = source {
        out.extend_from_slice(&source.topic_hash.to_le_bytes());
        out.varint(source.partition.into());
        out.signed(source.offset);
    }
    out.extend_from_slice(row.value.unwrap_or_default());
}

pub(crate) fn write_mark(out: &mut Vec<u8>, deployment: u64, mark: Mark) {
    out.push(match mark.kind {
        MarkKind::Closed => CLOSED,
        MarkKind::Idle => IDLE,
        MarkKind::Loaded => LOADED,
    });
    out.varint(deployment);
    out.varint(mark.writer.into());
    out.varint(mark.writers.into());
    out.signed(mark.time);
}

pub(crate) fn read(bytes: &[u8], deployment: u64) -> Result<Envelope<'_>, Malformed> {
    let mut parts = Unpack(bytes);
    let (kind, written_in) = (parts.byte()?, parts.varint()?);
    let envelope = match kind {
        CLOSED => read_mark(MarkKind::Closed, parts)?,
        IDLE => read_mark(MarkKind::Idle, parts)?,
        LOADED => read_mark(MarkKind::Loaded, parts)?,
        flags if flags & 0xf0 == ROW => read_row(flags, parts)?,
        _ => return Err(Malformed),
    };
    Ok(if written_in > deployment { Envelope::Newer } else { envelope })
}

fn read_time(parts: &mut Unpack<'_>) -> Result<i64, Malformed> {
    const LIMIT: i64 = crate::progress::END_OF_TIME + 1;
    parts.signed().and_then(|time| (0..=LIMIT).contains(&time).then_some(time).ok_or(Malformed))
}

fn read_mark(kind: MarkKind, mut parts: Unpack<'_>) -> Result<Envelope<'_>, Malformed> {
    let mark = Mark {
        kind,
        writer: parts.small()?,
        writers: parts.small()?,
        time: read_time(&mut parts)?,
    };
    (mark.writer < mark.writers && mark.writers <= MAX_WRITERS)
        .then_some(Envelope::Mark(mark))
        .ok_or(Malformed)
}

fn read_row(flags: u8, mut parts: Unpack<'_>) -> Result<Envelope<'_>, Malformed> {
    let (mut timestamp, mut window, mut source) = (None, None, None);
    if flags & HAS_TIMESTAMP != 0 {
        timestamp = Some(read_time(&mut parts)?);
    }
    if flags & HAS_WINDOW != 0 {
        let end = read_time(&mut parts)?;
        window = Some(Window { end, start: end - read_time(&mut parts)? });
    }
    if flags & HAS_SOURCE != 0 {
        let topic_hash = u32::from_le_bytes(parts.array()?);
        source = Some(Source { topic_hash, partition: parts.small()?, offset: parts.signed()? });
    }
    Ok(Envelope::Row {
        value: (flags & NULL_VALUE == 0).then_some(parts.0),
        timestamp,
        window,
        source,
    })
}
