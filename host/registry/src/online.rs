//! Codecs for topics in Kafka. They never wait: what they lack becomes an lookup for a thread.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, mpsc};

use parking_lot::Mutex;
use weir_engine::format::codec::{self, Codecs, Decoder, Found, Incoming};
use weir_pipeline::config::SchemaRegistry;
use weir_pipeline::topology::{CodecId, TimeUnit};

use crate::Edge;
use crate::cache::Cache;
use crate::encoder::Encoder;
use crate::lookups::{self, Lookup, Recipient};
use crate::schema::Reading;
use crate::subjects::{Answer, Request};
use crate::wire::{self, SchemaName, Unframed};

/// How to read a schema's records, or why they are all bad.
pub type Verdict = Arc<Result<Reading, String>>;
/// Where a verdict arrives. A batch keeps its own, so the cache is free to forget.
pub type Slot = Arc<OnceLock<Verdict>>;
pub type AnswerSlot = Arc<OnceLock<Answer>>;

/// What the lookups have brought.
pub struct Known {
    pub(super) edges: Arc<[Edge]>,
    pub readings: Mutex<Cache<(CodecId, SchemaName), Verdict>>,
}

pub(super) struct Online {
    known: Arc<Known>,
    answers: Mutex<Cache<(CodecId, Request), AnswerSlot>>,
    lookups: mpsc::Sender<(Lookup, Recipient)>,
}

pub(super) fn start(edges: Arc<[Edge]>, registry: Option<SchemaRegistry>) -> Arc<dyn Codecs> {
    let known = Arc::new(Known { edges, readings: Mutex::default() });
    let lookups = lookups::start(Arc::clone(&known), registry);
    Arc::new(Online { known, answers: Mutex::default(), lookups })
}

impl Online {
    pub fn edge(&self, codec: CodecId) -> &Edge {
        &self.known.edges[codec]
    }

    fn ask(&self, lookup: Lookup, recipient: Recipient) {
        // If its thread could not start, that is in the log.
        let _ = self.lookups.send((lookup, recipient));
    }

    /// The registry is asked once for all tasks.
    pub fn answer(&self, codec: CodecId, request: &Request) -> AnswerSlot {
        let key = (codec, request.clone());
        let mut answers = self.answers.lock();
        answers.get(&key).unwrap_or_else(|| {
            let slot = AnswerSlot::default();
            self.ask(Lookup::Write(codec, request.clone()), Recipient::Writer(Arc::clone(&slot)));
            answers.insert(key, Arc::clone(&slot), 0);
            slot
        })
    }
}

impl Codecs for Online {
    fn decoder(
        &self,
        codec: CodecId,
        cells: &mut dyn Iterator<Item = Incoming<'_>>,
    ) -> Box<dyn Decoder> {
        let mut slots = BTreeMap::new();
        let frames = cells.map(|cell| cell.schema_header.unwrap_or(cell.bytes));
        for (schema, _) in frames.filter_map(|frame| wire::split(frame).ok()) {
            slots.entry(schema).or_insert_with(|| {
                let known = self.known.readings.lock().get(&(codec, schema));
                let slot = Arc::new(known.map_or_else(OnceLock::new, OnceLock::from));
                if slot.get().is_none() {
                    self.ask(Lookup::Read(codec, schema), Recipient::Reader(Arc::clone(&slot)));
                }
                slot
            });
        }
        Box::new(Slots(slots))
    }

    fn prepare(&self, codec: CodecId) {
        if self.edge(codec).file.is_some() {
            self.answer(codec, &Request::Stated { of: None, after: None, is_optional: false });
        }
    }

    fn encoder<'a>(
        &'a self,
        codec: CodecId,
        pins: &'a mut Vec<String>,
    ) -> Box<dyn codec::Encoder + 'a> {
        Box::new(Encoder::new(self, codec, pins))
    }
}

struct Slots(BTreeMap<SchemaName, Slot>);

impl Slots {
    fn reading(&self, schema: SchemaName) -> Result<&Reading, String> {
        let verdict = self.0.get(&schema).and_then(|slot| slot.get());
        Ok((**verdict.ok_or("its schema is not known")?).as_ref()?)
    }
}

impl Decoder for Slots {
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
        let reading = self.reading(schema)?;
        (reading.decode(&payload, out))
            .map_err(|misfit| format!("it does not fit its schema, {schema}: {misfit}"))?;
        found.schema.extend_from_slice(frame);
        reading.describe(&payload, found);
        Ok(())
    }

    fn time_unit(&self, cell: Incoming<'_>, path: &[String]) -> Option<TimeUnit> {
        self.reading(wire::unframe(cell).ok()?.schema).ok()?.time_unit(path)
    }
}
