//! The thread that asks the registry, again and again until it has an answer.
//!
//! Only the registry's own word makes a record bad. Every other trouble makes it wait.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use weir_pipeline::config::SchemaRegistry;
use weir_pipeline::topology::CodecId;

use super::Edge;
use super::client::Client;
use super::online::{Known, Slot, Verdict};
use super::schema::{Reading, Schema, SchemaId, Writing};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(2);
/// A replica of the registry may lag behind a producer, so an id must stay missing this long.
const REPLICATION_TIME: Duration = Duration::from_secs(3);
const REMINDER_INTERVAL: Duration = Duration::from_secs(30);
/// Of missing ids, and of logged troubles.
const MOST_REMEMBERED: usize = 10_000;
/// Schemas are parsed by recursion.
const STACK_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Errand {
    Read(CodecId, SchemaId),
    Write(CodecId),
}

struct Open {
    slots: Vec<Slot>,
    due: Instant,
    delay: Duration,
    has_warned: bool,
    missing_since: Option<Instant>,
}

struct Runner {
    known: Arc<Known>,
    settings: Option<SchemaRegistry>,
    client: Option<Client>,
    open: BTreeMap<Errand, Open>,
    missing_since: HashMap<SchemaId, Instant>,
    /// By reason, and not by id, of which bad records may have any number.
    warned_at: HashMap<(CodecId, String), Instant>,
}

/// The thread ends when the sender is dropped.
pub fn start(
    known: Arc<Known>,
    settings: Option<SchemaRegistry>,
) -> Sender<(Errand, Option<Slot>)> {
    let (sender, errands) = mpsc::channel();
    let run = move || {
        let (open, missing_since, warned_at) = Default::default();
        Runner { known, settings, client: None, open, missing_since, warned_at }.run(&errands);
    };
    let thread = thread::Builder::new().name("weir-registry".into()).stack_size(STACK_BYTES);
    if let Err(error) = thread.spawn(run) {
        tracing::error!("cannot start the thread that asks the schema registry: {error}");
    }
    sender
}

impl Runner {
    fn run(&mut self, errands: &Receiver<(Errand, Option<Slot>)>) {
        loop {
            let next = self.open.iter().map(|(&errand, open)| (open.due, errand)).min();
            let wait = |(due, _): (Instant, _)| due.saturating_duration_since(Instant::now());
            match (errands.recv_timeout(next.map_or(Duration::MAX, wait)), next) {
                (Ok((errand, slot)), _) => {
                    let (slots, due) = (Vec::new(), Instant::now());
                    let new = Open {
                        slots,
                        due,
                        delay: FIRST_DELAY,
                        has_warned: false,
                        missing_since: None,
                    };
                    self.open.entry(errand).or_insert(new).slots.extend(slot);
                }
                (Err(RecvTimeoutError::Timeout), Some((_, errand))) => self.attempt(errand),
                (Err(_), _) => return,
            }
        }
    }

    fn attempt(&mut self, errand: Errand) {
        let Some(mut open) = self.open.remove(&errand) else { return };
        // A task that has closed no longer holds its slot.
        open.slots.retain(|slot| Arc::strong_count(slot) > 1);
        let (codec, outcome) = match errand {
            Errand::Read(..) if open.slots.is_empty() => return,
            Errand::Read(codec, id) => {
                let deliver = |verdict: Verdict| {
                    open.slots.iter().for_each(|slot| drop(slot.set(Arc::clone(&verdict))));
                };
                (
                    codec,
                    self.read(codec, id, &mut open.missing_since)
                        .map(|verdict| verdict.map(deliver)),
                )
            }
            Errand::Write(codec) => (codec, self.write(codec).map(Some)),
        };
        let topic = &self.known.edges[codec].topic;
        match outcome {
            Ok(Some(())) if open.has_warned => {
                return tracing::info!("the schema registry has answered; topic `{topic}` goes on");
            }
            Ok(Some(())) => return,
            Ok(None) => {}
            Err(reason) => {
                open.has_warned |= self.warn(codec, errand, reason);
                open.missing_since = None;
            }
        }
        (open.due, open.delay) = (Instant::now() + open.delay, LONGEST_DELAY.min(2 * open.delay));
        self.open.insert(errand, open);
    }

    fn warn(&mut self, codec: CodecId, errand: Errand, reason: String) -> bool {
        let (key, edge) = ((codec, reason), &self.known.edges[codec]);
        if self.warned_at.get(&key).is_some_and(|at| at.elapsed() < REMINDER_INTERVAL) {
            return false;
        }
        let (topic, reason) = (&edge.topic, &key.1);
        let what = match errand {
            Errand::Read(_, id) => format!("reading topic `{topic}` waits for schema {id}"),
            Errand::Write(_) => {
                format!("writing topic `{topic}` waits for the subject `{}`", edge.subject())
            }
        };
        tracing::warn!("{what}: {reason}; no record is lost, and weir keeps trying");
        if self.warned_at.len() == MOST_REMEMBERED {
            self.warned_at.clear();
        }
        self.warned_at.insert(key, Instant::now());
        true
    }

    fn client(&mut self) -> Result<&Client, String> {
        let settings = self.settings.as_ref().ok_or("this instance has no `schema_registry`")?;
        let client = self.client.take().map_or_else(|| Client::new(settings), Ok)?;
        Ok(self.client.insert(client))
    }

    /// `None` while it is too early to believe that the id is missing.
    fn read(
        &mut self,
        codec: CodecId,
        id: SchemaId,
        missing_since: &mut Option<Instant>,
    ) -> Result<Option<Verdict>, String> {
        let known = Arc::clone(&self.known);
        if let Some(verdict) = known.readings.lock().get((codec, id)) {
            return Ok(Some(verdict));
        }
        let (edge, client) = (&known.edges[codec], self.client()?);
        let Some(entry) = client.by_id(id)? else { return Ok(self.missing(id, missing_since)) };
        let (verdict, bytes) = match entry.require(edge.codec.format) {
            Ok(()) => {
                let documents = client.documents(entry)?;
                let reader = edge.file.as_ref().map(|file| &file.schema);
                let reading = Reading::new(edge.codec.format, &documents, reader)
                    .map_err(|cause| format!("weir cannot use the schema: {cause}"))?;
                (Ok(reading), documents.iter().map(|document| document.text.len()).sum())
            }
            Err(complaint) => (Err(format!("its schema, {id}, {complaint}")), 0),
        };
        let verdict = Arc::new(verdict);
        known.readings.lock().insert((codec, id), Arc::clone(&verdict), bytes);
        Ok(Some(verdict))
    }

    /// This verdict is never cached: the id may be given to a schema at any moment. But a run of
    /// batches with one bad id need not each wait for the registry's replicas.
    fn missing(&mut self, id: SchemaId, since: &mut Option<Instant>) -> Option<Verdict> {
        let recent = self.missing_since.get(&id).filter(|at| at.elapsed() < 20 * REPLICATION_TIME);
        let since = *since.get_or_insert(recent.copied().unwrap_or_else(Instant::now));
        if self.missing_since.len() == MOST_REMEMBERED {
            self.missing_since.clear();
        }
        self.missing_since.insert(id, since);
        let verdict = || Arc::new(Err(format!("the registry has no schema with its id, {id}")));
        (since.elapsed() >= REPLICATION_TIME).then(verdict)
    }

    fn write(&mut self, codec: CodecId) -> Result<(), String> {
        let known = Arc::clone(&self.known);
        let (edge, client) = (&known.edges[codec], self.client()?);
        let (subject, codec_spec) = (edge.subject(), &edge.codec);
        let (id, schema) = match &edge.file {
            Some(file) => {
                let (format, may_register) = (codec_spec.format, codec_spec.settings.register);
                let id = client.identify(&subject, format, &file.documents, may_register)?;
                (id, file.schema.clone())
            }
            None => latest(client, edge)?,
        };
        let writing = Writing::new(&schema, edge.is_key())?;
        known.writings[codec].get_or_init(|| (id, writing));
        let (part, topic) = (codec_spec.part.name(), &edge.topic);
        tracing::info!(
            "the {part}s of topic `{topic}` are written with schema {id} of `{subject}`"
        );
        Ok(())
    }
}

fn latest(client: &Client, edge: &Edge) -> Result<(SchemaId, Schema), String> {
    let (format, part) = (edge.codec.format, edge.codec.part.name());
    let entry = client.latest(&edge.subject())?.ok_or_else(|| {
        format!(
            "the registry has no such subject; register a schema under it, or give `to` a \
             `{part}_format` with a `schema` file or another `subject`"
        )
    })?;
    entry.require(format).map_err(|complaint| format!("its latest version {complaint}"))?;
    let id = entry.id.ok_or("the registry's answer has no `id`")?;
    let message = edge.codec.settings.message.as_deref();
    let schema = Schema::parse(format, &client.documents(entry)?, message);
    Ok((id, schema.map_err(|cause| format!("weir cannot use its latest version: {cause}"))?))
}
