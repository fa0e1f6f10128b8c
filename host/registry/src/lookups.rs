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

use crate::client::Client;
use crate::online::{AnswerSlot, Known, Slot, Verdict};
use crate::schema::Reading;
use crate::subjects::{Answer, Request, Subjects};
use crate::wire::SchemaName;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(2);
/// A replica of the registry may lag behind a producer, so an id must stay missing this long.
const REPLICATION_TIME: Duration = Duration::from_secs(3);
const REMINDER_INTERVAL: Duration = Duration::from_secs(30);
/// Of missing ids, and of logged troubles.
const MOST_REMEMBERED: usize = 10_000;
/// Schemas are parsed by recursion.
const STACK_BYTES: usize = 16 << 20;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lookup {
    Read(CodecId, SchemaName),
    Write(CodecId, Request),
}

pub enum Recipient {
    Reader(Slot),
    Writer(AnswerSlot),
}

impl Recipient {
    /// A task that has closed no longer holds its slot.
    fn is_waiting(&self) -> bool {
        match self {
            Self::Reader(slot) => Arc::strong_count(slot) > 1,
            Self::Writer(slot) => Arc::strong_count(slot) > 1,
        }
    }

    fn tell(&self, verdict: &Verdict) {
        if let Self::Reader(slot) = self {
            slot.get_or_init(|| Arc::clone(verdict));
        }
    }

    fn give(&self, answer: Answer) {
        if let Self::Writer(slot) = self {
            slot.get_or_init(|| answer);
        }
    }
}

struct Open {
    recipients: Vec<Recipient>,
    due: Instant,
    delay: Duration,
    has_warned: bool,
    missing_since: Option<Instant>,
}

struct Runner {
    known: Arc<Known>,
    settings: Option<SchemaRegistry>,
    client: Option<Client>,
    open: BTreeMap<Lookup, Open>,
    missing_since: HashMap<SchemaName, Instant>,
    /// By reason, and not by id, of which bad records may have any number.
    warned_at: HashMap<(CodecId, String), Instant>,
}

/// The thread ends when the sender is dropped.
pub fn start(known: Arc<Known>, settings: Option<SchemaRegistry>) -> Sender<(Lookup, Recipient)> {
    let (sender, lookups) = mpsc::channel();
    let run = move || {
        let (open, missing_since, warned_at) = Default::default();
        Runner { known, settings, client: None, open, missing_since, warned_at }.run(&lookups);
    };
    let thread = thread::Builder::new().name("weir-registry".into()).stack_size(STACK_BYTES);
    if let Err(error) = thread.spawn(run) {
        tracing::error!("cannot start the thread that asks the schema registry: {error}");
    }
    sender
}

impl Runner {
    fn run(&mut self, lookups: &Receiver<(Lookup, Recipient)>) {
        loop {
            let next = self.open.iter().map(|(lookup, open)| (open.due, lookup)).min();
            let next = next.map(|(due, lookup)| (due, lookup.clone()));
            let wait = |(due, _): &(Instant, _)| due.saturating_duration_since(Instant::now());
            match (lookups.recv_timeout(next.as_ref().map_or(Duration::MAX, wait)), next) {
                (Ok((lookup, recipient)), _) => {
                    let new = Open {
                        recipients: Vec::new(),
                        due: Instant::now(),
                        delay: FIRST_DELAY,
                        has_warned: false,
                        missing_since: None,
                    };
                    self.open.entry(lookup).or_insert(new).recipients.push(recipient);
                }
                (Err(RecvTimeoutError::Timeout), Some((_, lookup))) => self.attempt(lookup),
                (Err(_), _) => return,
            }
        }
    }

    fn attempt(&mut self, lookup: Lookup) {
        let Some(mut open) = self.open.remove(&lookup) else { return };
        open.recipients.retain(Recipient::is_waiting);
        if open.recipients.is_empty() {
            return;
        }
        let (codec, outcome) = match lookup {
            Lookup::Read(codec, id) => {
                let verdict = self.read(codec, id, &mut open.missing_since);
                let deliver = |verdict| open.recipients.iter().for_each(|it| it.tell(&verdict));
                (codec, verdict.map(|verdict| verdict.map(deliver)))
            }
            Lookup::Write(codec, ref request) => {
                // There is only one, unless the cache forgot the request while it was open.
                let answered = open.recipients.iter().try_for_each(|recipient| {
                    self.write(codec, request).map(|answer| recipient.give(answer))
                });
                (codec, answered.map(Some))
            }
        };
        let topic = &self.known.edges[codec].topic;
        match outcome {
            Ok(Some(())) if open.has_warned => {
                return tracing::info!("the schema registry has answered; topic `{topic}` goes on");
            }
            Ok(Some(())) => return,
            Ok(None) => {}
            Err(reason) => {
                open.has_warned |= self.warn(codec, &lookup, reason);
                open.missing_since = None;
            }
        }
        (open.due, open.delay) = (Instant::now() + open.delay, LONGEST_DELAY.min(2 * open.delay));
        self.open.insert(lookup, open);
    }

    fn warn(&mut self, codec: CodecId, lookup: &Lookup, reason: String) -> bool {
        let key = (codec, reason);
        let edge = &self.known.edges[codec];
        if self.warned_at.get(&key).is_some_and(|at| at.elapsed() < REMINDER_INTERVAL) {
            return false;
        }
        let topic = &edge.topic;
        let reason = &key.1;
        let what = match lookup {
            Lookup::Read(_, id) => format!("reading topic `{topic}` waits for schema {id}"),
            Lookup::Write(..) => {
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
        id: SchemaName,
        missing_since: &mut Option<Instant>,
    ) -> Result<Option<Verdict>, String> {
        let known = Arc::clone(&self.known);
        if let Some(verdict) = known.readings.lock().get(&(codec, id)) {
            return Ok(Some(verdict));
        }
        let edge = &known.edges[codec];
        let client = self.client()?;
        let Some(entry) = client.schema(id)? else { return Ok(self.missing(id, missing_since)) };
        let (verdict, bytes) = match entry.require(edge.codec.format) {
            Ok(()) => {
                entry.check_readable()?;
                let documents = client.documents(&entry)?;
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
    fn missing(&mut self, id: SchemaName, since: &mut Option<Instant>) -> Option<Verdict> {
        let recent = self.missing_since.get(&id).filter(|at| at.elapsed() < 20 * REPLICATION_TIME);
        let since = *since.get_or_insert(recent.copied().unwrap_or_else(Instant::now));
        if self.missing_since.len() == MOST_REMEMBERED {
            self.missing_since.clear();
        }
        self.missing_since.insert(id, since);
        let verdict = || Arc::new(Err(format!("the registry has no schema with its id, {id}")));
        (since.elapsed() >= REPLICATION_TIME).then(verdict)
    }

    fn write(&mut self, codec: CodecId, request: &Request) -> Result<Answer, String> {
        let known = Arc::clone(&self.known);
        Subjects { client: self.client()?, edge: &known.edges[codec] }.answer(request)
    }
}
