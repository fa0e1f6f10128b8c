//! Codecs for topics in Kafka. They never wait: a schema that they lack becomes a lookup on another
//! thread.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_engine::format::codec::{self, Codecs, Decoder, Found, Incoming};
use weir_engine::format::logical::LogicalType;
use weir_pipeline::config::SchemaRegistry;
use weir_pipeline::topology::CodecId;

use crate::config::CodecConfig;
use crate::encoder::Encoder;
use crate::lookups::{DeserializerSlot, Lookups};
use crate::schema::Deserializer;
use crate::subjects::Request;
use crate::wire::{self, SchemaName, Unframed};

/// The codecs of all of a pipeline's sources and sinks.
struct Online(Lookups);

/// Starts the lookup thread, and returns the codecs that it serves.
pub(super) fn start(
    configs: Arc<[CodecConfig]>,
    registry: Option<SchemaRegistry>,
) -> Arc<dyn Codecs> {
    Arc::new(Online(Lookups::start(configs, registry)))
}

impl Codecs for Online {
    fn decoder(
        &self,
        codec: CodecId,
        cells: &mut dyn Iterator<Item = Incoming<'_>>,
    ) -> Box<dyn Decoder> {
        if let Some(unregistered) = &self.0.config(codec).unregistered {
            return Box::new(unregistered.clone());
        }
        let mut slots = BTreeMap::new();
        let frames = cells.map(|cell| cell.schema_header.unwrap_or(cell.bytes));
        for (schema, _) in frames.filter_map(|frame| wire::split(frame).ok()) {
            slots.entry(schema).or_insert_with(|| self.0.deserializer(codec, schema));
        }
        Box::new(BatchDecoder(slots))
    }

    fn prepare(&self, codec: CodecId) {
        let config = self.0.config(codec);
        if config.file.is_some() && config.unregistered.is_none() {
            self.0.answer(codec, &Request::Stated { of: None, after: None, is_optional: false });
        }
    }

    fn encoder<'a>(
        &'a self,
        codec: CodecId,
        pins: &'a mut Vec<String>,
    ) -> Box<dyn codec::Encoder + 'a> {
        match &self.0.config(codec).unregistered {
            Some(unregistered) => Box::new(unregistered.clone()),
            None => Box::new(Encoder::new(&self.0, codec, pins)),
        }
    }
}

/// Decodes one batch, with a slot for each schema that its records name.
struct BatchDecoder(BTreeMap<SchemaName, DeserializerSlot>);

impl BatchDecoder {
    fn deserializer(&self, schema: SchemaName) -> Result<&Deserializer, String> {
        let resolved = self.0.get(&schema).and_then(|slot| slot.get());
        Ok((**resolved.ok_or("its schema is not known")?).as_ref()?)
    }
}

impl Decoder for BatchDecoder {
    fn is_ready(&self) -> bool {
        self.0.values().all(|slot| slot.get().is_some())
    }

    fn decode(
        &self,
        cell: Incoming<'_>,
        out: &mut Vec<u8>,
        found: &mut Found,
    ) -> Result<(), String> {
        let Unframed { schema, frame, payload } = wire::unframe(cell)?;
        let deserializer = self.deserializer(schema)?;
        (deserializer.decode(&payload, out))
            .map_err(|error| format!("it does not fit its schema, {schema}: {error}"))?;
        found.schema.extend_from_slice(frame);
        deserializer.describe(&payload, found);
        Ok(())
    }

    fn logical_type(&self, cell: Incoming<'_>, path: &[String]) -> Option<LogicalType> {
        let Unframed { schema, payload, .. } = wire::unframe(cell).ok()?;
        self.deserializer(schema).ok()?.logical_type(&payload, path)
    }
}
