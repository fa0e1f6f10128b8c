//! Input records, decoded and given their times, waiting for their turn.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_pipeline::topology::{Format, FunctionId, Op, OperatorId, Shape, TopicId, Topology};

use super::TaskConfig;
use super::decoders::Decoders;
use crate::batch::Batch;
use crate::call::Origin;
use crate::column::Column;
use crate::envelope::{self, Envelope, Mark};
use crate::failure::{Interrupt, TaskError};
use crate::format;
use crate::guest::Guest;
use crate::lineage::Place;
use crate::progress::NO_TIME;
use crate::record::{Input, Record, Records};

pub(crate) struct Arrival {
    pub topic: TopicId,
    pub partition: u32,
    pub offsets: Vec<i64>,
    pub ranks: Vec<u64>,
    pub rows: Batch,
    /// What a dead letter keeps, with [`Self::source_key`].
    pub source_values: Arc<Column>,
    /// Of repartitioned rows; otherwise empty.
    origins: Vec<Option<Origin>>,
    /// The records that are no ordinary rows. They do not move stream time.
    pub notes: BTreeMap<usize, Note>,
    /// The rows for which the source's `timestamp` gave no time, in ascending order.
    pub untimed: Vec<usize>,
    /// The first row that a newer deployment wrote. From there on, none is read.
    pub newer: Option<usize>,
    /// An earlier deployment decoded it.
    pub is_stale: bool,
    /// It is not decoded yet, since these are still fetching a schema.
    pub awaited: Option<Decoders>,
    raw: Raw,
    pub bytes: usize,
}

/// What decoding replaces, kept for another deployment to decode in its own way.
struct Raw {
    keys: Arc<Column>,
    values: Arc<Column>,
    timestamps: Vec<i64>,
    unreadable_headers: Vec<usize>,
}

pub(crate) enum Note {
    /// Waits for the record's turn, since `fail` must first finish all before it.
    Fault {
        function: Option<FunctionId>,
        message: String,
    },
    Mark(Mark),
}

impl Arrival {
    /// `decoders` are those that an earlier try with the same input waited for.
    pub fn new(
        config: &TaskConfig,
        reader_id: OperatorId,
        topic: TopicId,
        input: Input,
        decoders: Option<Decoders>,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<Self, TaskError> {
        let (topology, reader) = (&*config.topology, &config.topology.operators[reader_id]);
        let Input { partition, records, offsets, ranks, unreadable_headers } = input;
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
        let (source_values, origins, notes) = (rows.values.clone(), Vec::new(), BTreeMap::new());
        let raw = Raw {
            keys: rows.keys.clone(),
            values: rows.values.clone(),
            timestamps: rows.timestamps.clone(),
            unreadable_headers: unreadable_headers.clone(),
        };
        let mut arrival = Self {
            topic,
            partition,
            offsets,
            ranks,
            rows,
            source_values,
            origins,
            notes,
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
                headers: self.rows.row(row).headers,
                timestamp: self.raw.timestamps[row],
            };
            input.push(self.offsets[row], record);
        }
        input.ranks = self.ranks.get(first..).unwrap_or_default().to_vec();
        let unreadable = self.raw.unreadable_headers.iter();
        input.unreadable_headers = unreadable.filter_map(|row| row.checked_sub(first)).collect();
        input
    }

    pub fn source_key(&self, row: usize) -> Option<&[u8]> {
        self.raw.keys.get(row)
    }

    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    #[inline]
    pub fn time(&self, row: usize) -> i64 {
        if self.notes.contains_key(&row) { NO_TIME } else { self.rows.timestamps[row] }
    }

    pub fn origin(&self, row: usize) -> Origin {
        let own =
            Origin { topic: self.topic, partition: self.partition, offset: self.offsets[row] };
        self.origins.get(row).copied().flatten().unwrap_or(own)
    }

    pub(super) fn fault(&mut self, row: usize, function: Option<FunctionId>, message: String) {
        self.notes.entry(row).or_insert(Note::Fault { function, message });
    }

    fn decode(&mut self, shape: Shape, decoders: &Decoders) {
        let (faults, added_bytes) = decoders.decode(&mut self.rows);
        self.bytes += added_bytes;
        for (row, message) in faults {
            self.fault(row, None, message);
        }
        let (keys, values) = (self.rows.keys.clone(), self.rows.values.clone());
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
        let hashes = envelope::topic_hashes(topology);
        let mut values = Column::with_capacity(self.len(), self.source_values.data().len());
        for (row, wrapped) in self.source_values.iter().enumerate() {
            match envelope::read(wrapped.unwrap_or_default(), topology.deployment) {
                Ok(Envelope::Row { value, timestamp, window, source }) => {
                    values.push(value);
                    self.rows.timestamps[row] =
                        timestamp.unwrap_or(self.rows.timestamps[row]).max(0);
                    if window.is_some() {
                        self.rows.windows.resize(self.offsets.len(), None);
                        self.rows.windows[row] = window;
                    }
                    self.origins.push(source.and_then(|source| {
                        let topic = hashes.iter().position(|&hash| hash == source.topic_hash)?;
                        Some(Origin { topic, partition: source.partition, offset: source.offset })
                    }));
                }
                Ok(Envelope::Mark(mark)) => {
                    values.push(None);
                    self.origins.push(None);
                    self.notes.insert(row, Note::Mark(mark));
                }
                Ok(Envelope::Newer) => {
                    self.newer = Some(row);
                    (row..self.offsets.len()).for_each(|_| values.push(None));
                    break;
                }
                Err(_) => {
                    return Err(TaskError::Fatal(format!(
                        "topic `{}`, partition {}, offset {} was not written by this weir: is a newer version, or another producer, writing to it?",
                        topology.topics[self.topic].name, self.partition, self.offsets[row]
                    )));
                }
            }
        }
        self.bytes += values.bytes();
        self.rows.values = Arc::new(values);
        self.source_values = self.rows.values.clone();
        Ok(())
    }
}
