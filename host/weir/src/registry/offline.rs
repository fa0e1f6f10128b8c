//! Codecs for records in files. JSON passes through a schema file and back, so that a test meets
//! the defaults and the refusals that a run on Kafka would.

use std::sync::Arc;

use weir_engine::column::Column;
use weir_engine::format::codec::{Codecs, Decoder, Plain};
use weir_pipeline::topology::{CodecId, TimeUnit};

use super::Edge;
use super::json::Strangers;
use super::schema::{Reading, Writing};

struct Offline(Vec<Option<RoundTrip>>);

#[derive(Clone)]
struct RoundTrip {
    ways: Arc<(Writing, Reading)>,
    strangers: Strangers,
    file: Arc<str>,
}

pub(super) fn codecs(edges: &[Edge]) -> Arc<dyn Codecs> {
    let round_trip = |edge: &Edge| {
        let schema = &edge.file.as_ref()?.schema;
        // Nothing in a line of JSON says which of several messages it is.
        if !edge.is_written && schema.is_ambiguous() {
            return None;
        }
        Some(RoundTrip {
            ways: Arc::new((Writing::new(schema, edge.is_key()).ok()?, Reading::of(schema, None))),
            // A reader's schema leaves out what it does not want.
            strangers: if edge.is_written { Strangers::Refused } else { Strangers::Dropped },
            file: edge.codec.settings.file.as_deref()?.into(),
        })
    };
    Arc::new(Offline(edges.iter().map(round_trip).collect()))
}

impl Codecs for Offline {
    fn decoder(&self, codec: CodecId, cells: &Column) -> Box<dyn Decoder> {
        match &self.0[codec] {
            Some(round_trip) => Box::new(round_trip.clone()),
            None => Plain.decoder(codec, cells),
        }
    }

    fn can_encode(&self, _: CodecId) -> bool {
        true
    }

    fn encode(&self, codec: CodecId, json: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        match &self.0[codec] {
            Some(round_trip) => round_trip.decode(json, out),
            None => Plain.encode(codec, json, out),
        }
    }
}

impl Decoder for RoundTrip {
    fn is_ready(&self) -> bool {
        true
    }

    fn decode(&self, json: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let ((writing, reading), mut payload) = (&*self.ways, Vec::new());
        (writing.encode(json, self.strangers, &mut payload))
            .and_then(|()| reading.decode(&payload, out))
            .map_err(|misfit| format!("it does not fit the schema in `{}`: {misfit}", self.file))
    }

    fn time_unit(&self, _: &[u8], path: &[String]) -> Option<TimeUnit> {
        let (_, reading) = &*self.ways;
        reading.time_unit(path)
    }
}
