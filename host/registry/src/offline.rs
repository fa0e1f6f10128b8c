//! Codecs for records in files. JSON passes through a schema file and back, so that a test meets
//! the defaults and the refusals that a run on Kafka would.

use std::sync::Arc;

use weir_engine::format::codec::{
    Codecs, Decoder, Encoder, Found, Incoming, Outgoing, Plain, Unwritten, Written,
};
use weir_pipeline::topology::{CodecId, Format, TimeUnit};

use crate::Edge;
use crate::files::SchemaFile;
use crate::record_type::{self, Certainty, RecordType};
use crate::schema::Reading;
use crate::value::Strangers;

struct Offline(Vec<Option<RoundTrip>>);

#[derive(Clone)]
struct RoundTrip {
    file: Arc<SchemaFile>,
    path: Arc<str>,
    reading: Arc<Reading>,
    format: Format,
    is_key: bool,
}

pub(super) fn codecs(edges: &[Edge]) -> Arc<dyn Codecs> {
    let round_trip = |edge: &Edge| {
        let file = edge.file.clone()?;
        Some(RoundTrip {
            path: edge.codec.settings.file.as_deref()?.into(),
            reading: Arc::new(Reading::of(&file.schema, None)),
            format: edge.codec.format,
            is_key: edge.is_key(),
            file,
        })
    };
    Arc::new(Offline(edges.iter().map(round_trip).collect()))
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

impl RoundTrip {
    /// Returns the payload that `json` was on the way.
    fn pass(
        &self,
        json: &[u8],
        of: Option<RecordType>,
        strangers: Strangers,
        out: &mut Vec<u8>,
    ) -> Result<Vec<u8>, String> {
        let mut payload = Vec::new();
        let writing = record_type::writing(&self.file.schema, of.as_ref(), self.is_key);
        let passed = writing.and_then(|writing| {
            (writing.encode(json, strangers, &mut payload))
                .and_then(|()| self.reading.decode(&payload, out))
                .map_err(|misfit| misfit.to_string())
        });
        passed
            .map_err(|cause| format!("it does not fit the schema in `{}`: {cause}", self.path))?;
        Ok(payload)
    }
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
        // Only its header can say which of several messages a line of JSON is.
        if cell.type_name.is_none() && self.file.schema.is_ambiguous() {
            return Plain.decode(cell, out, found);
        }
        let certain = |name: &str| RecordType { name: name.into(), certainty: Certainty::Certain };
        // A reader's schema leaves out what it does not want.
        let payload =
            self.pass(cell.bytes, cell.type_name.map(certain), Strangers::Dropped, out)?;
        self.reading.describe(&payload, found);
        Ok(())
    }

    fn time_unit(&self, _: Incoming<'_>, path: &[String]) -> Option<TimeUnit> {
        self.reading.time_unit(path)
    }
}

impl Encoder for RoundTrip {
    fn encode(&mut self, cell: Outgoing<'_>, out: &mut Vec<u8>) -> Result<Written, Unwritten> {
        let of = RecordType::of(cell, self.format).filter(|_| !self.is_key);
        self.pass(cell.json, of, Strangers::Refused, out).map_err(Unwritten::Misfit)?;
        Ok(Written::Encoded)
    }
}
