//! Turns a sink's keys and values from JSON into a registry format.

use std::sync::Arc;

use weir_pipeline::topology::{Codec, Part, TopicId, Topology};

use crate::batch::{Batch, BatchBuilder, Row};
use crate::column::Column;
use crate::failure::Interrupt;
use crate::format::codec::{Encoder, Outgoing, Unwritten, Written};
use crate::partition::murmur2;
use crate::step::Context;
use crate::{headers, provenance};

/// Encodes the rows for `topic`, and takes off the headers that are only for use inside the
/// pipeline. If it encodes keys, it returns them as JSON too.
pub(super) fn encode(
    ctx: &mut Context<'_, '_>,
    topic: TopicId,
    rows: Batch,
) -> Result<(Batch, Option<Arc<Column>>), Interrupt> {
    let config = ctx.step.config;
    let topology = ctx.topology;
    let [keys, values] = [Part::Key, Part::Value].map(|part| topology.codec(ctx.id, topic, part));
    if topology.codecs.is_empty() || (keys.or(values).is_none() && rows.headers.is_none()) {
        return Ok((rows, None));
    }
    let pins_name = keys.map(|codec| pins_name(topology, &topology.codecs[codec]));
    let pins = pins_name.as_ref().and_then(|name| ctx.step.key_schemas.get(name));
    let mut pins = pins.cloned().unwrap_or_default();
    let mut no_pins = Vec::new();
    let mut key = PartEncoder::new(Part::Key, keys.map(|it| config.codecs.encoder(it, &mut pins)));
    let mut value =
        PartEncoder::new(Part::Value, values.map(|it| config.codecs.encoder(it, &mut no_pins)));

    let mut out = BatchBuilder::default();
    let mut json_keys = Column::default();
    let mut cell = vec![];
    for row in rows.rows() {
        let is_kept = |name: &[u8]| {
            let is_internal = provenance::is_private(name) || name == headers::TYPE.as_bytes();
            !(is_internal || key.owns(name) || value.owns(name))
        };
        cell.clear();
        headers::copy(row.headers, is_kept, &mut cell);
        let written = (key.write(row.key, row.headers, &mut cell))
            .and_then(|key| Ok((key, value.write(row.value, row.headers, &mut cell)?)));
        match written {
            Ok((key, value)) => {
                out.push(Row { key, value, headers: &cell, ..row });
                json_keys.push(row.key);
            }
            Err(Unwritten::Misfit(message)) => ctx.fail(row, None, message)?,
            // The records before it need not wait.
            Err(Unwritten::Pending(_)) if row.place.input > 0 => {
                return Err(Interrupt::Shorten(row.place.input as usize));
            }
            Err(Unwritten::Pending(fetch)) => return Err(Interrupt::Await(fetch)),
        }
    }
    drop(key);
    ctx.step.key_schemas.extend(pins_name.filter(|_| !pins.is_empty()).map(|name| (name, pins)));
    Ok((out.finish(), keys.map(|_| Arc::new(json_keys))))
}

/// Returns the name under which the task record keeps a sink's key schemas. A sink keeps its pinned
/// key schemas until the pipeline asks for other keys: by another subject or message, or by a
/// schema file with other fields.
fn pins_name(topology: &Topology, Codec { topic, settings, shape, .. }: &Codec) -> String {
    let shape = (!shape.is_empty()).then(|| format!("{:08x}", murmur2(shape.as_bytes())));
    let stated = [&settings.subject, &settings.message, &shape].into_iter().flatten();
    stated.fold(topology.topics[*topic].name.clone(), |name, part| name + " " + part)
}

/// Encodes either the keys or the values of a batch. Without an encoder they stay as they are.
struct PartEncoder<'a> {
    part: Part,
    encoder: Option<Box<dyn Encoder + 'a>>,
    bytes: Vec<u8>,
}

impl<'a> PartEncoder<'a> {
    fn new(part: Part, encoder: Option<Box<dyn Encoder + 'a>>) -> Self {
        Self { part, encoder, bytes: Vec::new() }
    }

    /// Returns whether the sink must replace this header. One that names some other schema would be
    /// believed before the bytes.
    fn owns(&self, header: &[u8]) -> bool {
        self.encoder.is_some() && header == provenance::names(self.part).schema.as_bytes()
    }

    fn write<'w>(
        &'w mut self,
        cell: Option<&'w [u8]>,
        row_headers: &[u8],
        out_headers: &mut Vec<u8>,
    ) -> Result<Option<&'w [u8]>, Unwritten> {
        let (Some(encoder), Some(json)) = (&mut self.encoder, cell) else { return Ok(cell) };
        let part = self.part;
        let origin = provenance::origin(self.part, row_headers);
        let type_name = provenance::type_name(part, row_headers);
        self.bytes.clear();
        let written = encoder.encode(Outgoing { json, origin, type_name }, &mut self.bytes);
        if let Err(Unwritten::Misfit(cause)) = written {
            let message = format!("the {} cannot be written: {cause}", part.name());
            return Err(Unwritten::Misfit(message));
        }
        if let (Written::Copied, Some(origin)) = (written?, origin.filter(|it| it.is_in_header)) {
            let name = provenance::names(part).schema;
            headers::append(out_headers, name.as_bytes(), Some(origin.schema));
        }
        Ok(Some(&self.bytes))
    }
}
