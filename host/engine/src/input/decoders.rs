//! Turns a source's keys and values from a registry format into JSON, and unwraps change events.

use std::cell::RefCell;
use std::sync::Arc;

use weir_pipeline::topology::{Format, Op, OperatorId, Part, TimeUnit, TopicId};

use crate::batch::Batch;
use crate::column::Column;
use crate::config::TaskConfig;
use crate::format::codec::{Decoder, Found, Incoming};
use crate::format::debezium::{Decoded, Unwrapper};
use crate::provenance::{self, Recorder};
use crate::{headers, json};

/// The decoders for one batch of a source's records.
pub(crate) struct Decoders {
    /// One for the keys and one for the values, where they have a registry format or are unwrapped.
    parts: Vec<PartDecoder>,
    /// Whether any sink or source has a registry format. Private headers that a producer set must
    /// then go, or they would be believed.
    has_codecs: bool,
}

/// Decodes the keys, or the values. Without a codec they are JSON.
struct PartDecoder {
    part: Part,
    codec: Option<(Box<dyn Decoder>, Recorder)>,
    unwrapper: Option<RefCell<Unwrapper>>,
    /// The format that unwrapped keys take.
    key_format: Format,
}

/// Buffers that last from one cell to the next.
#[derive(Default)]
struct Scratch {
    json: Vec<u8>,
    found: Found,
}

fn cells(rows: &Batch, part: Part) -> &Column {
    if part == Part::Key { &rows.keys } else { &rows.values }
}

impl Decoders {
    pub fn new(config: &TaskConfig, source: OperatorId, topic: TopicId, rows: &Batch) -> Self {
        let topology = &*config.topology;
        let reader = &topology.operators[source];
        let unwraps = matches!(&reader.op, Op::Source(source) if source.unwrap.is_some());
        let decoder = |part| {
            let codec = topology.codec(source, topic, part).map(|codec| {
                let mut incoming = (cells(rows, part).iter().zip(rows.rows()))
                    .filter_map(|(cell, row)| Some(provenance::incoming(part, cell?, row.headers)));
                let recorder = Recorder::new(topology, source, part, topology.codecs[codec].format);
                (config.codecs.decoder(codec, &mut incoming), recorder)
            });
            let unwrapper = unwraps.then(RefCell::default);
            let key_format = reader.shape.key;
            (unwraps || codec.is_some()).then_some(PartDecoder {
                part,
                codec,
                unwrapper,
                key_format,
            })
        };
        let parts = [Part::Key, Part::Value].into_iter().filter_map(decoder).collect();
        Self { parts, has_codecs: !topology.codecs.is_empty() }
    }

    fn codecs(&self) -> impl Iterator<Item = &(Box<dyn Decoder>, Recorder)> {
        self.parts.iter().filter_map(|it| it.codec.as_ref())
    }

    pub fn are_ready(&self) -> bool {
        self.codecs().all(|(decoder, _)| decoder.is_ready())
    }

    /// Returns the unit of the time at `path` in a decoded value, if its schema says. `value` and
    /// `headers` are as their topic has them.
    pub fn time_unit(&self, value: &[u8], headers: &[u8], path: &[String]) -> Option<TimeUnit> {
        let values = self.parts.iter().find(|it| it.part == Part::Value)?;
        let of_codec = |path: &[String]| {
            let (decoder, _) = values.codec.as_ref()?;
            let cell = provenance::incoming(Part::Value, value, headers);
            decoder.logical_type(cell, path)?.time_unit()
        };
        let Some(unwrapper) = &values.unwrapper else { return of_codec(path) };
        let path = [&["after".to_owned()], path].concat();
        of_codec(&path).or_else(|| unwrapper.borrow_mut().time_unit(value, &path))
    }

    /// Decodes `rows` in place. Returns the rows that are bad, and how many bytes it has added.
    pub fn decode(&self, rows: &mut Batch) -> (Vec<(usize, String)>, usize) {
        if self.parts.is_empty() && (!self.has_codecs || rows.headers.is_none()) {
            return Default::default();
        }
        let is_kept = |name: &[u8]| {
            !provenance::is_private(name) && !self.codecs().any(|it| it.1.replaces(name))
        };
        let column = |part| Column::with_capacity(rows.len(), 2 * cells(rows, part).data().len());
        let mut decoded: Vec<_> = self.parts.iter().map(|it| column(it.part)).collect();
        let mut faults = Vec::new();
        let mut all_headers = Column::default();
        let mut cell = Vec::new();
        let mut scratch = Scratch::default();
        for (index, row) in rows.rows().enumerate() {
            cell.clear();
            headers::copy(row.headers, is_kept, &mut cell);
            for (decoder, column) in self.parts.iter().zip(&mut decoded) {
                let part = decoder.part;
                let outcome = column.try_push_with(|out| {
                    let Some(bytes) = cells(rows, part).get(index) else { return Ok(false) };
                    let read = provenance::incoming(part, bytes, row.headers);
                    decoder.decode(read, &mut scratch, &mut cell, out)
                });
                if let Err(cause) = outcome {
                    faults.push((index, format!("the {} cannot be read: {cause}", part.name())));
                }
            }
            all_headers.push(Some(&cell));
        }
        let added = all_headers.data().len() + decoded.iter().map(Column::bytes).sum::<usize>();
        rows.headers = (!all_headers.data().is_empty()).then(|| Arc::new(all_headers));
        for (&PartDecoder { part, .. }, column) in self.parts.iter().zip(decoded) {
            *if part == Part::Key { &mut rows.keys } else { &mut rows.values } = Arc::new(column);
        }
        (faults, added)
    }
}

impl PartDecoder {
    /// Appends one cell to `out`, and its provenance to `headers`. Returns false if it is null.
    fn decode(
        &self,
        read: Incoming<'_>,
        Scratch { json, found }: &mut Scratch,
        headers: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Result<bool, String> {
        let Some((decoder, recorder)) = &self.codec else {
            json::validate(read.bytes).map_err(|cause| match read.bytes {
                [0 | 1, ..] => format!(
                    "it starts as the Schema Registry's formats do; give the `{}_format`",
                    self.part.name()
                ),
                _ => cause,
            })?;
            return self.unwrap(read.bytes, None, out);
        };
        json.clear();
        found.schema.clear();
        found.type_name.clear();
        found.is_projected = false;
        if self.unwrapper.is_some() {
            // No provenance is noted, since neither the bytes nor the schema are the row's.
            decoder.decode(read, json, found)?;
            // One Protobuf schema may have several messages.
            found.schema.extend_from_slice(found.type_name.as_bytes());
            let logical_type = &|path: &[String]| decoder.logical_type(read, path);
            return self.unwrap(json, Some(Decoded { identity: &found.schema, logical_type }), out);
        }
        let start = out.len();
        if self.part == Part::Key {
            decoder.decode(read, json, found)?;
            json::canonical(json, out)?;
        } else {
            decoder.decode(read, out, found)?;
        }
        recorder.note(read, found, headers);
        Ok(out[start..].trim_ascii() != b"null")
    }

    fn unwrap(
        &self,
        json: &[u8],
        decoded: Option<Decoded<'_>>,
        out: &mut Vec<u8>,
    ) -> Result<bool, String> {
        let Some(mut unwrapper) = self.unwrapper.as_ref().map(RefCell::borrow_mut) else {
            out.extend_from_slice(json);
            return Ok(true);
        };
        match self.part {
            Part::Key => unwrapper.key(json, decoded, self.key_format, out),
            Part::Value => unwrapper.row(json, decoded, out),
        }
    }
}
