//! Codecs for records in files. JSON passes through a schema file and back, so that a test meets
//! the defaults and the refusals that a run on Kafka would.

use std::sync::Arc;

use weir_engine::format::codec::{
    Codecs, Decoder, Encoder, Found, Incoming, Outgoing, Plain, Unwritten, Written,
};
use weir_engine::format::logical::LogicalType;
use weir_engine::json;
use weir_pipeline::topology::{CodecId, Format};

use crate::config::CodecConfig;
use crate::files::SchemaFile;
use crate::record_type::{self, Certainty, RecordType};
use crate::schema::Deserializer;
use crate::unregistered::Unregistered;
use crate::value::UnknownFields;

/// The codecs for files, indexed by `CodecId`. A codec without a schema file passes JSON as it is.
struct Offline(Vec<Option<RoundTrip>>);

/// Encodes JSON with a schema file and decodes it again.
#[derive(Clone)]
struct RoundTrip {
    file: Arc<SchemaFile>,
    path: Arc<str>,
    deserializer: Arc<Deserializer>,
    unregistered: Option<Unregistered>,
    format: Format,
    is_key: bool,
}

pub(super) fn codecs(configs: &[CodecConfig]) -> Arc<dyn Codecs> {
    let round_trip = |config: &CodecConfig| {
        let file = config.file.clone()?;
        Some(RoundTrip {
            path: config.codec.settings.file.as_deref()?.into(),
            deserializer: Arc::new(Deserializer::of(&file.schema, None)),
            unregistered: config.unregistered.clone(),
            format: config.codec.format,
            is_key: config.is_key(),
            file,
        })
    };
    Arc::new(Offline(configs.iter().map(round_trip).collect()))
}

impl Codecs for Offline {
    fn decoder(
        &self,
        codec: CodecId,
        _: &mut dyn Iterator<Item = Incoming<'_>>,
    ) -> Box<dyn Decoder> {
        match &self.0[codec] {
            Some(round_trip) => Box::new(round_trip.clone()),
            None => Box::new(Plain),
        }
    }

    fn encoder<'a>(&'a self, codec: CodecId, _: &'a mut Vec<String>) -> Box<dyn Encoder + 'a> {
        match &self.0[codec] {
            Some(round_trip) => Box::new(round_trip.clone()),
            None => Box::new(Plain),
        }
    }
}

/// Reads records of Kafka, and writes JSON.
pub struct ReadOnly {
    pub reader: Arc<dyn Codecs>,
    pub writer: Arc<dyn Codecs>,
}

impl Codecs for ReadOnly {
    fn decoder(
        &self,
        codec: CodecId,
        cells: &mut dyn Iterator<Item = Incoming<'_>>,
    ) -> Box<dyn Decoder> {
        self.reader.decoder(codec, cells)
    }

    fn encoder<'a>(&'a self, codec: CodecId, pins: &'a mut Vec<String>) -> Box<dyn Encoder + 'a> {
        self.writer.encoder(codec, pins)
    }
}

impl RoundTrip {
    /// Encodes `json`, decodes the payload into `out`, and returns that payload.
    fn pass(
        &self,
        json: &[u8],
        of: Option<RecordType>,
        unknown_fields: UnknownFields,
        out: &mut Vec<u8>,
    ) -> Result<Vec<u8>, String> {
        let mut payload = Vec::new();
        let serializer = record_type::serializer(&self.file.schema, of.as_ref(), self.is_key);
        let passed = serializer.and_then(|serializer| {
            (serializer.encode(json, unknown_fields, &mut payload))
                .and_then(|()| self.deserializer.decode(&payload, out))
                .map_err(|error| error.to_string())
        });
        passed
            .map_err(|cause| format!("it does not fit the schema in `{}`: {cause}", self.path))?;
        Ok(payload)
    }
}

fn certain(name: &str) -> RecordType {
    RecordType { name: name.into(), certainty: Certainty::Certain }
}

impl Decoder for RoundTrip {
    fn is_ready(&self) -> bool {
        true
    }

    fn decode(
        &self,
        cell: Incoming<'_>,
        out: &mut Vec<u8>,
        found: &mut Found,
    ) -> Result<(), String> {
        if let Some(unregistered) = &self.unregistered
            && (cell.is_verbatim || !json::is_valid(cell.bytes))
        {
            return unregistered.decode(cell, out, found);
        }
        // Only its header can say which of several messages a line of JSON is.
        if cell.type_name.is_none() && self.file.schema.is_ambiguous() {
            return Plain.decode(cell, out, found);
        }
        // A reader's schema leaves out what it does not want.
        let payload =
            self.pass(cell.bytes, cell.type_name.map(certain), UnknownFields::Dropped, out)?;
        self.deserializer.describe(&payload, found);
        Ok(())
    }

    fn logical_type(&self, cell: Incoming<'_>, path: &[String]) -> Option<LogicalType> {
        let of = cell.type_name.map(certain);
        let serializer = record_type::serializer(&self.file.schema, of.as_ref(), self.is_key);
        self.deserializer.logical_type(serializer.ok()?.indexes(), path)
    }
}

impl Encoder for RoundTrip {
    fn encode(&mut self, cell: Outgoing<'_>, out: &mut Vec<u8>) -> Result<Written, Unwritten> {
        let of = RecordType::of(cell, self.format).filter(|_| !self.is_key);
        self.pass(cell.json, of, UnknownFields::Refused, out).map_err(Unwritten::Misfit)?;
        Ok(Written::Encoded)
    }
}
