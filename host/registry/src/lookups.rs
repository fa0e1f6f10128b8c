//! The thread that asks the registry, again and again until it has an answer.
//!
//! A record counts as bad only if the registry itself says so. Any other failure makes it wait.

use std::collections::{BTreeMap, HashMap};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_pipeline::config::SchemaRegistry;
use weir_pipeline::topology::CodecId;

use crate::cache::Cache;
use crate::client::Client;
use crate::config::CodecConfig;
use crate::schema::Deserializer;
use crate::subjects::{Answer, Request, Subjects};
use crate::wire::SchemaName;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(2);
/// How long an id must stay missing before that is believed, since a replica of the registry may
/// lag behind a producer.
const REPLICATION_TIME: Duration = Duration::from_secs(3);
const REMINDER_INTERVAL: Duration = Duration::from_secs(30);
/// How many missing ids, and how many logged warnings, are remembered.
const MOST_REMEMBERED: usize = 10_000;
/// The size of the thread's stack, which is large because schemas are parsed by recursion.
const STACK_BYTES: usize = 16 << 20;

/// The deserializer for a schema's records, or the reason why they are all bad.
pub type Resolved = Arc<Result<Deserializer, String>>;
/// The place where a schema's deserializer arrives. A batch keeps its own slots, so the cache is
/// free to forget.
pub type DeserializerSlot = Arc<OnceLock<Resolved>>;
/// The place where the answer to a sink's request arrives.
pub type AnswerSlot = Arc<OnceLock<Answer>>;

/// The state that the tasks and the lookup thread share.
struct Shared {
    configs: Arc<[CodecConfig]>,
    deserializers: Mutex<Cache<(CodecId, SchemaName), Resolved>>,
}

/// The handle through which tasks ask the lookup thread. The thread ends when this is dropped.
pub struct Lookups {
    shared: Arc<Shared>,
    answers: Mutex<Cache<(CodecId, Request), AnswerSlot>>,
    sender: Sender<(Lookup, Recipient)>,
}

impl Lookups {
    pub fn start(configs: Arc<[CodecConfig]>, settings: Option<SchemaRegistry>) -> Self {
        let shared = Arc::new(Shared { configs, deserializers: Mutex::default() });
        let (sender, lookups) = mpsc::channel();
        let mut state = LookupThread {
            shared: Arc::clone(&shared),
            settings,
            client: None,
            pending: BTreeMap::new(),
            missing_since: HashMap::new(),
            warned_at: HashMap::new(),
        };
        let thread = thread::Builder::new().name("weir-registry".into()).stack_size(STACK_BYTES);
        if let Err(error) = thread.spawn(move || state.run(&lookups)) {
            tracing::error!("cannot start the thread that asks the schema registry: {error}");
        }
        Self { shared, answers: Mutex::default(), sender }
    }

    pub fn config(&self, codec: CodecId) -> &CodecConfig {
        &self.shared.configs[codec]
    }

    /// Returns the slot for a schema's deserializer, which is full at once if the cache has it.
    pub fn deserializer(&self, codec: CodecId, schema: SchemaName) -> DeserializerSlot {
        let cached = self.shared.deserializers.lock().get(&(codec, schema));
        let slot = Arc::new(cached.map_or_else(OnceLock::new, OnceLock::from));
        if slot.get().is_none() {
            self.ask(Lookup::Read(codec, schema), Recipient::Reader(Arc::clone(&slot)));
        }
        slot
    }

    /// Returns the slot for the answer to a sink's request. All tasks share it, so the registry is
    /// asked only once.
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

    fn ask(&self, lookup: Lookup, recipient: Recipient) {
        // This fails if the thread could not start, which has been logged.
        let _ = self.sender.send((lookup, recipient));
    }
}

/// A question for the registry: how to read a schema's records, or how to write a sink's.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Lookup {
    Read(CodecId, SchemaName),
    Write(CodecId, Request),
}

/// The slot that waits for the result of a lookup.
enum Recipient {
    Reader(DeserializerSlot),
    Writer(AnswerSlot),
}

impl Recipient {
    /// Whether anyone still holds the slot. A task that has closed does not.
    fn is_waiting(&self) -> bool {
        match self {
            Self::Reader(slot) => Arc::strong_count(slot) > 1,
            Self::Writer(slot) => Arc::strong_count(slot) > 1,
        }
    }

    fn tell(&self, resolved: &Resolved) {
        if let Self::Reader(slot) = self {
            slot.get_or_init(|| Arc::clone(resolved));
        }
    }

    fn give(&self, answer: Answer) {
        if let Self::Writer(slot) = self {
            slot.get_or_init(|| answer);
        }
    }
}

/// A lookup that has no result yet, and when to try it again.
struct PendingLookup {
    recipients: Vec<Recipient>,
    due: Instant,
    delay: Duration,
    has_warned: bool,
    missing_since: Option<Instant>,
}

/// The state that only the lookup thread uses.
struct LookupThread {
    shared: Arc<Shared>,
    settings: Option<SchemaRegistry>,
    client: Option<Client>,
    pending: BTreeMap<Lookup, PendingLookup>,
    missing_since: HashMap<SchemaName, Instant>,
    /// When each warning was last logged. The key is the reason and not the schema id, of which bad
    /// records may have any number.
    warned_at: HashMap<(CodecId, String), Instant>,
}

impl LookupThread {
    fn run(&mut self, lookups: &Receiver<(Lookup, Recipient)>) {
        loop {
            let next = self.pending.iter().map(|(lookup, pending)| (pending.due, lookup)).min();
            let next = next.map(|(due, lookup)| (due, lookup.clone()));
            let wait = |(due, _): &(Instant, _)| due.saturating_duration_since(Instant::now());
            match (lookups.recv_timeout(next.as_ref().map_or(Duration::MAX, wait)), next) {
                (Ok((lookup, recipient)), _) => {
                    let new = PendingLookup {
                        recipients: Vec::new(),
                        due: Instant::now(),
                        delay: FIRST_DELAY,
                        has_warned: false,
                        missing_since: None,
                    };
                    self.pending.entry(lookup).or_insert(new).recipients.push(recipient);
                }
                (Err(RecvTimeoutError::Timeout), Some((_, lookup))) => self.attempt(lookup),
                (Err(_), _) => return,
            }
        }
    }

    fn attempt(&mut self, lookup: Lookup) {
        let Some(mut pending) = self.pending.remove(&lookup) else { return };
        pending.recipients.retain(Recipient::is_waiting);
        if pending.recipients.is_empty() {
            return;
        }
        let (codec, outcome) = match lookup {
            Lookup::Read(codec, id) => {
                let resolved = self.read(codec, id, &mut pending.missing_since);
                let deliver =
                    |resolved| pending.recipients.iter().for_each(|it| it.tell(&resolved));
                (codec, resolved.map(|resolved| resolved.map(deliver)))
            }
            Lookup::Write(codec, ref request) => {
                // There is only one recipient, unless the cache forgot the request while it was
                // pending.
                let answered = pending.recipients.iter().try_for_each(|recipient| {
                    self.write(codec, request).map(|answer| recipient.give(answer))
                });
                (codec, answered.map(Some))
            }
        };
        let topic = &self.shared.configs[codec].topic;
        match outcome {
            Ok(Some(())) if pending.has_warned => {
                return tracing::info!("the schema registry has answered; topic `{topic}` goes on");
            }
            Ok(Some(())) => return,
            Ok(None) => {}
            Err(reason) => {
                pending.has_warned |= self.warn(codec, &lookup, reason);
                pending.missing_since = None;
            }
        }
        (pending.due, pending.delay) =
            (Instant::now() + pending.delay, LONGEST_DELAY.min(2 * pending.delay));
        self.pending.insert(lookup, pending);
    }

    fn warn(&mut self, codec: CodecId, lookup: &Lookup, reason: String) -> bool {
        let key = (codec, reason);
        let config = &self.shared.configs[codec];
        if self.warned_at.get(&key).is_some_and(|at| at.elapsed() < REMINDER_INTERVAL) {
            return false;
        }
        let topic = &config.topic;
        let reason = &key.1;
        let what = match lookup {
            Lookup::Read(_, id) => format!("reading topic `{topic}` waits for schema {id}"),
            Lookup::Write(..) => {
                format!("writing topic `{topic}` waits for the subject `{}`", config.subject())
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

    /// Fetches and compiles a schema. Returns `None` while it is too early to believe that the id
    /// is missing.
    fn read(
        &mut self,
        codec: CodecId,
        id: SchemaName,
        missing_since: &mut Option<Instant>,
    ) -> Result<Option<Resolved>, String> {
        let shared = Arc::clone(&self.shared);
        if let Some(resolved) = shared.deserializers.lock().get(&(codec, id)) {
            return Ok(Some(resolved));
        }
        let config = &shared.configs[codec];
        let client = self.client()?;
        let Some(entry) = client.schema(id)? else { return Ok(self.missing(id, missing_since)) };
        let (resolved, bytes) = match entry.require(config.codec.format) {
            Ok(()) => {
                entry.check_readable()?;
                let documents = client.documents(&entry)?;
                let reader = config.file.as_ref().map(|file| &file.schema);
                let deserializer = Deserializer::new(config.codec.format, &documents, reader)
                    .map_err(|cause| format!("weir cannot use the schema: {cause}"))?;
                (Ok(deserializer), documents.iter().map(|document| document.text.len()).sum())
            }
            Err(complaint) => (Err(format!("its schema, {id}, {complaint}")), 0),
        };
        let resolved = Arc::new(resolved);
        shared.deserializers.lock().insert((codec, id), Arc::clone(&resolved), bytes);
        Ok(Some(resolved))
    }

    /// Declares an id missing once it has been so for [`REPLICATION_TIME`].
    ///
    /// That result is never cached, since the id may be given to a schema at any moment. Only the
    /// time is kept, so that batches with one bad id do not each wait for the registry's replicas.
    fn missing(&mut self, id: SchemaName, since: &mut Option<Instant>) -> Option<Resolved> {
        let recent = self.missing_since.get(&id).filter(|at| at.elapsed() < 20 * REPLICATION_TIME);
        let since = *since.get_or_insert(recent.copied().unwrap_or_else(Instant::now));
        if self.missing_since.len() == MOST_REMEMBERED {
            self.missing_since.clear();
        }
        self.missing_since.insert(id, since);
        let resolved = || Arc::new(Err(format!("the registry has no schema with its id, {id}")));
        (since.elapsed() >= REPLICATION_TIME).then(resolved)
    }

    fn write(&mut self, codec: CodecId, request: &Request) -> Result<Answer, String> {
        let shared = Arc::clone(&self.shared);
        Subjects { client: self.client()?, config: &shared.configs[codec] }.answer(request)
    }
}
