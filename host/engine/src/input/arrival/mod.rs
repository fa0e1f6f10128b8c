//! Decodes input records and gives them their times, so that they can wait for their turn.

mod timestamps;

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_pipeline::topology::{Format, FunctionId, Op, OperatorId, Shape, TopicId, Topology};

use super::decoders::Decoders;
use crate::batch::Batch;
use crate::bundle::record_of;
use crate::column::Column;
use crate::config::TaskConfig;
use crate::envelope::{self, ClosedMark, Content, Envelope, TopicHashes, V1_WRITER};
use crate::failure::{Interrupt, TaskError};
use crate::format;
use crate::guest::Guest;
use crate::lineage::Place;
use crate::record::{Input, Record, RecordId, Records};
use crate::time::{NO_TIME, stream_time_of};

/// About what a row takes besides its cells.
const ROW_BYTES: usize = 44;

/// One batch of records from one partition, as it waits in a queue.
pub(crate) struct Arrival {
    pub topic: TopicId,
    pub partition: u32,
    /// In a repartition topic these are row offsets.
    pub offsets: Vec<i64>,
    pub ranks: Vec<u64>,
    /// Each record's turn. Those of a source are still to be raised to its partition's time so far.
    pub turns: Vec<i64>,
    /// The rows from here on are untimed, and a later record may yet make their turns earlier.
    provisional_from: usize,
    /// The first round of surveys after the records were seen.
    pub round: u64,
    pub rows: Batch,
    /// The values that a dead letter keeps, with [`Self::source_key`].
    pub source_values: Arc<Column>,
    /// Where each row comes from, if the topic is a repartition. Otherwise it is empty.
    senders: Vec<Sender>,
    /// The records that are no ordinary rows, by index. They do not move stream time.
    pub specials: BTreeMap<usize, Special>,
    /// The rows for which the source's `timestamp` gave no time, in ascending order.
    pub untimed: Vec<usize>,
    /// The first row that a newer deployment wrote. From there on, none is read.
    pub newer: Option<usize>,
    /// Whether an earlier deployment decoded the records, so that they must be decoded again.
    pub is_stale: bool,
    /// The decoders that are still fetching a schema, if the records are not decoded yet for that
    /// reason.
    pub awaited: Option<Decoders>,
    raw: Raw,
    pub bytes: usize,
}

/// Where a repartitioned row comes from.
#[derive(Clone, Copy)]
struct Sender {
    writer: u32,
    cause: Option<RecordId>,
    /// Whether the row was made of its cause, and not by the time that this brought.
    has_source: bool,
}

/// What decoding replaces, kept for another deployment to decode in its own way.
struct Raw {
    keys: Arc<Column>,
    values: Arc<Column>,
    headers: Option<Arc<Column>>,
    timestamps: Vec<i64>,
    unreadable_headers: Vec<usize>,
    turns: Vec<i64>,
}

/// What a record is, if it is no ordinary row.
pub(crate) enum Special {
    /// A record that could not be read. It waits for its turn, since `fail` must first finish all
    /// before it.
    Fault {
        function: Option<FunctionId>,
        message: String,
    },
    Closed(ClosedMark),
    /// A row that returns from a detour, to the operator's input that this number stands for.
    Detoured(u32),
    /// Stream time that returns from a detour.
    Time(i64),
    Nothing,
}

/// Makes the error for a record in a repartition topic that has no envelope.
pub(super) fn foreign_record(
    topology: &Topology,
    topic: TopicId,
    partition: u32,
    offset: i64,
) -> TaskError {
    TaskError::Fatal(format!(
        "topic `{}`, partition {partition}, offset {offset} was not written by this weir: is a newer version, or another producer, writing to it?",
        topology.topics[topic].name
    ))
}

impl Arrival {
    /// Decodes `input` for the operator that reads `topic`. `decoders` are those that an earlier
    /// try with the same input waited for.
    pub fn new(
        config: &TaskConfig,
        reader_id: OperatorId,
        topic: TopicId,
        input: Input,
        decoders: Option<Decoders>,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<Self, TaskError> {
        let topology = &*config.topology;
        let reader = &config.topology.operators[reader_id];
        let Input { partition, records, offsets, ranks, unreadable_headers, round, turns } = input;
        let bytes = records.bytes();
        let Records { keys, values, headers, timestamps } = records;
        let rows = Batch {
            keys: Arc::new(keys),
            values: Arc::new(values),
            headers: (!headers.data().is_empty()).then(|| Arc::new(headers)),
            places: (0..timestamps.len()).map(Place::of_input).collect(),
            timestamps,
            ..Batch::default()
        };
        let source_values = rows.values.clone();
        let senders = Vec::new();
        let specials = BTreeMap::new();
        let raw = Raw {
            keys: rows.keys.clone(),
            values: rows.values.clone(),
            headers: rows.headers.clone(),
            timestamps: rows.timestamps.clone(),
            unreadable_headers: unreadable_headers.clone(),
            turns,
        };
        let mut arrival = Self {
            topic,
            partition,
            provisional_from: offsets.len(),
            offsets,
            ranks,
            turns: Vec::new(),
            round,
            rows,
            source_values,
            senders,
            specials,
            untimed: Vec::new(),
            newer: None,
            is_stale: false,
            awaited: None,
            raw,
            bytes,
        };
        for row in unreadable_headers {
            arrival.fault(row, None, "its headers are corrupt, or too many to read".into());
        }
        match &reader.op {
            Op::Source(_) => {
                let decoders = decoders
                    .unwrap_or_else(|| Decoders::new(config, reader_id, topic, &arrival.rows));
                if !decoders.are_ready() {
                    return Ok(Self { awaited: Some(decoders), ..arrival });
                }
                arrival.decode(reader.shape, &decoders);
                let timed = arrival.give_times(config, reader_id, &decoders, guest, now);
                timed.map_err(Interrupt::into_error)?;
                arrival.give_turns(now);
            }
            _ => arrival.unwrap_envelopes(topology)?,
        }
        Ok(arrival)
    }

    /// The records from row `first` on, as they were pushed.
    pub fn input_from(&self, first: usize) -> Input {
        let mut input = Input::new(self.partition);
        for row in first..self.len() {
            let record = Record {
                key: self.raw.keys.get(row),
                value: self.raw.values.get(row),
                headers: self.source_headers(row),
                timestamp: self.raw.timestamps[row],
            };
            input.push(self.offsets[row], record);
        }
        input.round = self.round;
        input.turns = self.raw.turns.get(first..).unwrap_or_default().to_vec();
        input.ranks = self.ranks.get(first..).unwrap_or_default().to_vec();
        let unreadable = self.raw.unreadable_headers.iter();
        input.unreadable_headers = unreadable.filter_map(|row| row.checked_sub(first)).collect();
        input
    }

    pub fn source_key(&self, row: usize) -> Option<&[u8]> {
        self.raw.keys.get(row)
    }

    pub fn source_timestamp(&self, row: usize) -> i64 {
        self.raw.timestamps[row]
    }

    pub fn source_headers(&self, row: usize) -> &[u8] {
        self.raw.headers.as_ref().and_then(|headers| headers.get(row)).unwrap_or_default()
    }

    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    /// The part of [`Self::bytes`] that the rows before `row` take.
    pub fn bytes_before(&self, row: usize) -> usize {
        let size = |row| {
            let cells =
                [self.source_key(row), self.rows.values.get(row), Some(self.source_headers(row))];
            ROW_BYTES + cells.iter().flatten().map(|cell| cell.len()).sum::<usize>()
        };
        self.bytes.saturating_sub((row..self.len()).map(size).sum())
    }

    /// Whether it must be decoded before it can be read.
    pub fn is_raw(&self) -> bool {
        self.is_stale || self.awaited.is_some()
    }

    /// How far the row moves stream time.
    #[inline]
    pub fn time(&self, row: usize) -> i64 {
        let has_none =
            self.specials.contains_key(&row) || (self.senders.is_empty() && self.is_untimed(row));
        if has_none { NO_TIME } else { self.rows.timestamps[row] }
    }

    #[inline]
    pub fn is_untimed(&self, row: usize) -> bool {
        !self.untimed.is_empty() && self.untimed.binary_search(&row).is_ok()
    }

    #[inline]
    pub fn is_provisional(&self, row: usize) -> bool {
        row >= self.provisional_from
    }

    /// The turn of the first row that has a time.
    pub fn first_timed_turn(&self) -> Option<i64> {
        (0..self.turns.len()).find(|&row| self.time(row) != NO_TIME).map(|row| self.turns[row])
    }

    /// Makes the provisional turns final, and no later than `turn`.
    pub fn bound_provisional(&mut self, turn: i64) {
        self.turns.iter_mut().skip(self.provisional_from).for_each(|it| *it = turn.min(*it));
        self.provisional_from = self.len();
    }

    /// Sets the turns of a source's records. A record's turn is its time. One without a time goes
    /// by its Kafka timestamp, but no later than the next that has a time. No turn is later than
    /// the clock.
    fn give_turns(&mut self, now: i64) {
        let mut next = None;
        self.turns = vec![NO_TIME; self.len()];
        for row in (0..self.len()).rev() {
            if self.is_untimed(row) {
                let own = stream_time_of(self.raw.timestamps[row], now);
                self.turns[row] = own.min(next.unwrap_or(own)).max(NO_TIME);
                self.provisional_from = next.map_or(row, |_| self.provisional_from);
            } else if !self.specials.contains_key(&row) {
                self.turns[row] = *next.insert(stream_time_of(self.rows.timestamps[row], now));
            }
        }
    }

    /// The task that wrote a repartitioned row.
    #[inline]
    pub fn writer(&self, row: usize) -> u32 {
        self.senders.get(row).map_or(V1_WRITER, |sender| sender.writer)
    }

    fn own_position(&self, row: usize) -> RecordId {
        let offset = self.offsets[row];
        let offset = if self.senders.is_empty() { offset } else { record_of(offset) };
        RecordId { topic: self.topic, partition: self.partition, offset }
    }

    /// The record in a user's topic that led to the row.
    #[inline]
    pub fn cause(&self, row: usize) -> Option<RecordId> {
        self.senders.get(row).map_or_else(|| Some(self.own_position(row)), |sender| sender.cause)
    }

    /// Whether the row was made of its cause.
    #[inline]
    pub fn has_source(&self, row: usize) -> bool {
        self.senders.get(row).is_none_or(|sender| sender.has_source)
    }

    /// The record that the row was made of, or else its own position.
    pub fn origin(&self, row: usize) -> RecordId {
        let source = self.cause(row).filter(|_| self.has_source(row));
        source.unwrap_or_else(|| self.own_position(row))
    }

    fn fault(&mut self, row: usize, function: Option<FunctionId>, message: String) {
        self.specials.entry(row).or_insert(Special::Fault { function, message });
    }

    fn decode(&mut self, shape: Shape, decoders: &Decoders) {
        let (faults, added_bytes) = decoders.decode(&mut self.rows);
        self.bytes += added_bytes;
        for (row, message) in faults {
            self.fault(row, None, message);
        }
        let keys = self.rows.keys.clone();
        let values = self.rows.values.clone();
        if format::held(shape.key) != shape.key.plain() {
            let mut scratch = Vec::new();
            for (row, key) in keys.iter().enumerate() {
                scratch.clear();
                if let Some(Err(cause)) =
                    key.map(|key| format::to_json(shape.key, key, &mut scratch))
                {
                    self.fault(row, None, format!("the key cannot be read: {cause}"));
                }
            }
        }
        if format::held(shape.value) != shape.value.plain() {
            let mut decoded = Column::default();
            for (row, value) in values.iter().enumerate() {
                let convert = |out: &mut _| {
                    value.map_or(Ok(false), |value| {
                        format::convert(shape.value, Format::Json, value, out)
                    })
                };
                if let Err(cause) = decoded.try_push_with(convert) {
                    self.fault(row, None, format!("the value cannot be read: {cause}"));
                }
            }
            self.rows.values = Arc::new(decoded);
        }
    }

    fn unwrap_envelopes(&mut self, topology: &Topology) -> Result<(), TaskError> {
        let hashes = TopicHashes::new(topology);
        let mut values = Column::with_capacity(self.len(), self.source_values.data().len());
        self.senders.reserve(self.len());
        self.turns.reserve(self.len());
        for (row, wrapped) in self.source_values.iter().enumerate() {
            let Envelope { deployment, stamp, content } =
                envelope::read(wrapped.unwrap_or_default(), &hashes).map_err(|_| {
                    foreign_record(
                        topology,
                        self.topic,
                        self.partition,
                        record_of(self.offsets[row]),
                    )
                })?;
            if deployment > topology.deployment {
                self.newer = Some(row);
                (row..self.offsets.len()).for_each(|_| values.push(None));
                break;
            }
            let mut sender = Sender { writer: stamp.writer, cause: stamp.cause, has_source: false };
            match content {
                Content::Row { value, timestamp, window, has_source, target } => {
                    values.push(value);
                    sender.has_source = has_source;
                    self.specials.extend(target.map(|target| (row, Special::Detoured(target))));
                    self.rows.timestamps[row] =
                        timestamp.unwrap_or(self.rows.timestamps[row]).max(0);
                    if window.is_some() {
                        self.rows.windows.resize(self.offsets.len(), None);
                        self.rows.windows[row] = window;
                    }
                }
                Content::Time(time) => {
                    values.push(None);
                    self.specials.insert(row, Special::Time(time));
                }
                Content::Closed(closed) => {
                    values.push(None);
                    self.specials.insert(row, Special::Closed(closed));
                }
                Content::Nothing => {
                    values.push(None);
                    self.specials.insert(row, Special::Nothing);
                }
            }
            self.senders.push(sender);
            self.turns.push(self.raw.turns.get(row).copied().unwrap_or(stamp.turn));
            self.untimed.extend(stamp.is_untimed.then_some(row));
        }
        self.bytes += values.bytes();
        self.rows.values = Arc::new(values);
        self.source_values = self.rows.values.clone();
        Ok(())
    }
}
