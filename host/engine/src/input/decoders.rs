//! Turns a source's keys and values from a registry format into JSON.

use std::sync::Arc;

use weir_pipeline::topology::{OperatorId, Part, TimeUnit, TopicId};

use crate::batch::Batch;
use crate::column::Column;
use crate::config::TaskConfig;
use crate::format::codec::{Decoder, Found};
use crate::provenance::{self, Recorder};
use crate::{headers, json};

/// The decoders for one batch of a source's records.
pub(crate) struct Decoders {
    /// One for the keys and one for the values, where they have a registry format.
    parts: Vec<(Part, Box<dyn Decoder>, Recorder)>,
    /// Whether any sink or source has a registry format. Private headers that a producer set must
    /// then go, or they would be believed.
    has_codecs: bool,
}

fn cells(rows: &Batch, part: Part) -> &Column {
    if part == Part::Key { &rows.keys } else { &rows.values }
}

impl Decoders {
    pub fn new(config: &TaskConfig, source: OperatorId, topic: TopicId, rows: &Batch) -> Self {
        let topology = &*config.topology;
        let decoder = |part| {
            let codec = topology.codec(source, topic, part)?;
            let mut incoming = (cells(rows, part).iter().zip(rows.rows()))
                .filter_map(|(cell, row)| Some(provenance::incoming(part, cell?, row.headers)));
            let recorder = Recorder::new(topology, source, part, topology.codecs[codec].format);
            Some((part, config.codecs.decoder(codec, &mut incoming), recorder))
        };
        let parts = [Part::Key, Part::Value].into_iter().filter_map(decoder).collect();
        Self { parts, has_codecs: !topology.codecs.is_empty() }
    }

    pub fn are_ready(&self) -> bool {
        self.parts.iter().all(|(_, decoder, _)| decoder.is_ready())
    }

    /// See [`Decoder::time_unit`]. `value` and `headers` are as their topic has them.
    pub fn time_unit(&self, value: &[u8], headers: &[u8], path: &[String]) -> Option<TimeUnit> {
        let (part, decoder, _) = self.parts.iter().find(|(part, ..)| *part == Part::Value)?;
        decoder.time_unit(provenance::incoming(*part, value, headers), path)
    }

    /// Decodes `rows` in place. Returns the rows that are bad, and how many bytes it has added.
    pub fn decode(&self, rows: &mut Batch) -> (Vec<(usize, String)>, usize) {
        if !self.has_codecs || (self.parts.is_empty() && rows.headers.is_none()) {
            return Default::default();
        }
        let is_kept = |name: &[u8]| {
            !provenance::is_private(name) && !self.parts.iter().any(|it| it.2.replaces(name))
        };
        let column = |part| Column::with_capacity(rows.len(), 2 * cells(rows, part).data().len());
        let mut decoded: Vec<_> = self.parts.iter().map(|&(part, ..)| column(part)).collect();
        let mut faults = Vec::new();
        let mut all_headers = Column::default();
        let mut cell = Vec::new();
        let mut key = Vec::new();
        let mut found = Found::default();
        for (index, row) in rows.rows().enumerate() {
            cell.clear();
            headers::copy(row.headers, is_kept, &mut cell);
            for (&(part, ref decoder, ref recorder), column) in self.parts.iter().zip(&mut decoded)
            {
                let outcome = column.try_push_with(|out| {
                    let Some(bytes) = cells(rows, part).get(index) else { return Ok(false) };
                    let read = provenance::incoming(part, bytes, row.headers);
                    let start = out.len();
                    found.schema.clear();
                    found.type_name.clear();
                    found.is_projected = false;
                    if part == Part::Key {
                        key.clear();
                        decoder.decode(read, &mut key, &mut found)?;
                        json::canonical(&key, out)?;
                    } else {
                        decoder.decode(read, out, &mut found)?;
                    }
                    recorder.note(read, &found, &mut cell);
                    Ok::<_, String>(out[start..].trim_ascii() != b"null")
                });
                if let Err(cause) = outcome {
                    faults.push((index, format!("the {} cannot be read: {cause}", part.name())));
                }
            }
            all_headers.push(Some(&cell));
        }
        let added = all_headers.data().len() + decoded.iter().map(Column::bytes).sum::<usize>();
        rows.headers = (!all_headers.data().is_empty()).then(|| Arc::new(all_headers));
        for (&(part, ..), column) in self.parts.iter().zip(decoded) {
            *if part == Part::Key { &mut rows.keys } else { &mut rows.values } = Arc::new(column);
        }
        (faults, added)
    }
}
