//! Codecs for topics in Kafka. They never wait: what they lack becomes an errand for a thread.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, mpsc};

use parking_lot::Mutex;
use weir_engine::column::Column;
use weir_engine::format::codec::{Codecs, Decoder};
use weir_pipeline::config::SchemaRegistry;
use weir_pipeline::topology::{CodecId, TimeUnit};

use super::Edge;
use super::cache::Cache;
use super::errands::{self, Errand};
use super::json::Strangers;
use super::schema::{Reading, SchemaId, Writing, split_header, write_header};

/// How to read a schema id's records, or why they are all bad.
pub type Verdict = Arc<Result<Reading, String>>;
/// Where a verdict arrives. A batch keeps its own, so the cache is free to forget.
pub type Slot = Arc<OnceLock<Verdict>>;

/// What the errands have brought.
pub struct Known {
    pub(super) edges: Arc<[Edge]>,
    pub readings: Mutex<Cache<(CodecId, SchemaId), Verdict>>,
    /// By [`CodecId`]. They never change, since a key's partition depends on its id.
    pub writings: Vec<OnceLock<(SchemaId, Writing)>>,
}

struct Online {
    known: Arc<Known>,
    errands: mpsc::Sender<(Errand, Option<Slot>)>,
    has_asked_for_writings: OnceLock<()>,
}

pub(super) fn start(edges: Arc<[Edge]>, registry: Option<SchemaRegistry>) -> Arc<dyn Codecs> {
    let writings = edges.iter().map(|_| OnceLock::new()).collect();
    let known = Arc::new(Known { edges, readings: Mutex::default(), writings });
    let errands = errands::start(Arc::clone(&known), registry);
    Arc::new(Online { known, errands, has_asked_for_writings: OnceLock::new() })
}

impl Online {
    fn ask(&self, errand: Errand, slot: Option<Slot>) {
        // If its thread could not start, that is in the log.
        let _ = self.errands.send((errand, slot));
    }
}

impl Codecs for Online {
    fn decoder(&self, codec: CodecId, cells: &Column) -> Box<dyn Decoder> {
        let mut slots = BTreeMap::new();
        for (id, _) in cells.iter().flatten().filter_map(|cell| split_header(cell).ok()) {
            slots.entry(id).or_insert_with(|| {
                let known = self.known.readings.lock().get((codec, id));
                let slot = Arc::new(known.map_or_else(OnceLock::new, OnceLock::from));
                if slot.get().is_none() {
                    self.ask(Errand::Read(codec, id), Some(Arc::clone(&slot)));
                }
                slot
            });
        }
        Box::new(Slots(slots))
    }

    fn can_encode(&self, codec: CodecId) -> bool {
        self.has_asked_for_writings.get_or_init(|| {
            let written = self.known.edges.iter().enumerate().filter(|(_, edge)| edge.is_written);
            written.for_each(|(codec, _)| self.ask(Errand::Write(codec), None));
        });
        self.known.writings[codec].get().is_some()
    }

    fn encode(&self, codec: CodecId, json: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let (id, writing) = self.known.writings[codec].get().ok_or("its schema is not known")?;
        write_header(*id, out);
        writing.encode(json, Strangers::Refused, out).map_err(|misfit| {
            let subject = self.known.edges[codec].subject();
            format!("it does not fit schema {id} of the subject `{subject}`: {misfit}")
        })
    }
}

struct Slots(BTreeMap<SchemaId, Slot>);

impl Decoder for Slots {
    fn is_ready(&self) -> bool {
        self.0.values().all(|slot| slot.get().is_some())
    }

    fn decode(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let (id, payload) = split_header(bytes)?;
        let verdict = self.0.get(&id).and_then(|slot| slot.get());
        let reading = (**verdict.ok_or("its schema is not known")?).as_ref()?;
        (reading.decode(payload, out))
            .map_err(|misfit| format!("it does not fit its schema, {id}: {misfit}"))
    }

    fn time_unit(&self, bytes: &[u8], path: &[String]) -> Option<TimeUnit> {
        let (id, _) = split_header(bytes).ok()?;
        (**self.0.get(&id)?.get()?).as_ref().ok()?.time_unit(path)
    }
}
