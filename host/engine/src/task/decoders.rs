//! Turns a source's keys and values from a registry format into JSON.

use weir_pipeline::topology::{OperatorId, Part, TimeUnit, TopicId};

use super::TaskConfig;
use crate::batch::Batch;
use crate::column::Column;
use crate::format::codec::Decoder;
use crate::format::json;

/// For one batch: of its keys and of its values, where they have such a format.
pub(crate) struct Decoders([Option<Box<dyn Decoder>>; 2]);

impl Decoders {
    pub fn new(config: &TaskConfig, source: OperatorId, topic: TopicId, rows: &Batch) -> Self {
        Self([(Part::Key, &rows.keys), (Part::Value, &rows.values)].map(|(part, cells)| {
            Some(config.codecs.decoder(config.topology.codec(source, topic, part)?, cells))
        }))
    }

    pub fn are_ready(&self) -> bool {
        self.0.iter().flatten().all(|decoder| decoder.is_ready())
    }

    /// See [`Decoder::time_unit`]. `value` is as its topic has it.
    pub fn time_unit(&self, value: &[u8], path: &[String]) -> Option<TimeUnit> {
        let [_, values] = &self.0;
        values.as_ref()?.time_unit(value, path)
    }

    /// Returns the rows that are bad, and how many bytes it has added.
    pub fn decode(&self, rows: &mut Batch) -> (Vec<(usize, String)>, usize) {
        let (mut faults, mut added, mut scratch) = (Vec::new(), 0, Vec::new());
        let columns = [(Part::Key, &mut rows.keys), (Part::Value, &mut rows.values)];
        for (decoder, (part, cells)) in self.0.iter().zip(columns) {
            let Some(decoder) = decoder else { continue };
            let mut decoded = Column::with_capacity(cells.len(), 2 * cells.data().len());
            for (row, cell) in cells.iter().enumerate() {
                let outcome = decoded.try_push_with(|out| {
                    let (Some(bytes), start) = (cell, out.len()) else { return Ok(false) };
                    if part == Part::Key {
                        scratch.clear();
                        decoder.decode(bytes, &mut scratch)?;
                        json::canonical(&scratch, out)?;
                    } else {
                        decoder.decode(bytes, out)?;
                    }
                    Ok::<_, String>(out[start..].trim_ascii() != b"null")
                });
                if let Err(cause) = outcome {
                    faults.push((row, format!("the {} cannot be read: {cause}", part.name())));
                }
            }
            added += decoded.bytes();
            *cells = decoded.into();
        }
        (faults, added)
    }
}
