//! Reads event files into batches of records.

mod decode;
mod event;
mod scanner;
mod survey;

use std::fs::File;
use std::io::{self, Cursor, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use weir_common::progress;
use weir_engine::record::{Record, Records};
use weir_pipeline::topology::{Format, TopicId};

use self::scanner::{Framing, Item, Next, Scanner};
use super::topics::{SourceTopic, Topics};

pub use event::EventParser;
pub(crate) use survey::topic_name;

const BATCH_RECORDS: usize = 4096;
const BATCH_BYTES: usize = 2 << 20;
const LONG_FILE_BYTES: u64 = 16 << 20;

/// Something wrong at a line of a file.
#[derive(Debug, PartialEq, Eq)]
pub struct Problem {
    /// The line's number, from 1.
    pub line: u64,
    /// What is wrong there.
    pub message: String,
}

impl Problem {
    fn new(line: u64, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

/// Consecutive records of one file.
#[derive(Clone, Default)]
pub struct Batch {
    /// The file's name, as messages give it.
    pub file: Arc<str>,
    /// The records, in the file's order.
    pub records: Records,
    /// The topic of each record.
    pub topics: Vec<TopicId>,
    pub(crate) lines: Vec<u64>,
}

impl Batch {
    pub(crate) fn of(file: Arc<str>) -> Self {
        Self { file, ..Self::default() }
    }

    pub(crate) fn push(&mut self, topic: TopicId, record: Record<'_>, line: u64) {
        self.records.push(record);
        self.topics.push(topic);
        self.lines.push(line);
    }
}

/// A file of events, as one `--input` names it.
pub struct EventFile {
    /// The file's path, or `None` for standard input.
    path: Option<PathBuf>,
    name: Arc<str>,
    /// The topic of the file's records, if it holds bare values.
    topic: Option<SourceTopic>,
    /// That topic as the argument names it.
    topic_name: Option<String>,
    /// All that a pipe gave, if it has been read ahead.
    held: Option<Arc<[u8]>>,
}

impl EventFile {
    /// Finds `FILE` or `TOPIC=FILE` under `directory`.
    pub fn find(argument: &str, directory: &Path, topics: &Topics) -> Result<Self, String> {
        if let (Some(topic), _) = split(argument, directory) {
            topics.source(topic.as_bytes())?;
        }
        Self::locate(argument, directory)?.among(topics)
    }

    /// Finds the file before the pipeline's topics are known. Call [`Self::among`] before reading.
    pub(crate) fn locate(argument: &str, directory: &Path) -> Result<Self, String> {
        let (topic, name) = split(argument, directory);
        let topic_name = topic.map(str::to_owned);
        let stdin =
            Self { path: None, name: "<stdin>".into(), topic: None, topic_name, held: None };
        if name == "-" {
            return Ok(stdin);
        }
        let path = directory.join(name);
        match path.metadata() {
            Ok(found) if found.is_dir() => Err(format!("{} is a directory", path.display())),
            Ok(_) => Ok(Self { name: path.to_string_lossy().into(), path: Some(path), ..stdin }),
            Err(error) => Err(format!("cannot read {}: {error}", path.display())),
        }
    }

    /// Looks up the topic that the argument names, if it names one.
    pub(crate) fn among(self, topics: &Topics) -> Result<Self, String> {
        let topic = self.topic_name.as_ref().map(|name| topics.source(name.as_bytes()));
        Ok(Self { topic: topic.transpose()?, ..self })
    }

    pub(crate) fn is_stdin(&self) -> bool {
        self.path.is_none()
    }

    /// Hands `deliver` each batch before waiting for more input, until it returns false.
    /// Every record before a mistake is delivered. The error names the file and the line.
    pub fn read(
        &self,
        parser: &mut EventParser,
        deliver: &mut dyn FnMut(Batch) -> bool,
    ) -> Result<(), String> {
        let source = self.open().map_err(|error| format!("cannot read {}: {error}", self.name))?;
        self.read_from(source, parser, deliver)
            .map_err(|Problem { line, message }| format!("{}:{line}: {message}", self.name))
    }

    fn is_on_disk(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path.is_file())
    }

    fn open(&self) -> io::Result<Box<dyn Read>> {
        if let Some(held) = &self.held {
            return Ok(Box::new(Cursor::new(Arc::clone(held))));
        }
        match &self.path {
            Some(path) => self.with_progress(File::open(path)?),
            None => Ok(Box::new(io::stdin())),
        }
    }

    /// Results that go to the terminal show the progress themselves.
    fn with_progress(&self, file: File) -> io::Result<Box<dyn Read>> {
        let size = file.metadata()?.len();
        if size < LONG_FILE_BYTES || io::stdout().is_terminal() {
            return Ok(Box::new(file));
        }
        Ok(Box::new(progress::bytes(&self.name, size).wrap_read(file)))
    }

    /// Does what [`Self::read`] does, with `source` for the file's bytes.
    pub fn read_from(
        &self,
        source: Box<dyn Read>,
        parser: &mut EventParser,
        deliver: &mut dyn FnMut(Batch) -> bool,
    ) -> Result<(), Problem> {
        let source = decode::as_utf8(source).map_err(|error| Problem::new(1, error.to_string()))?;
        let mut scanner = Scanner::new(source, self.framing());
        loop {
            let mut batch = Batch::of(self.name.clone());
            let stop = self.fill_batch(&mut scanner, parser, &mut batch);
            if !batch.records.is_empty() && !deliver(batch) {
                return Ok(());
            }
            match stop? {
                Stop::Full => {}
                Stop::Starved => scanner.fill()?,
                Stop::End => return Ok(()),
            }
        }
    }

    fn framing(&self) -> Framing {
        match self.topic.map(|topic| topic.value) {
            None => Framing::Objects,
            Some(Format::String | Format::Bytes) => Framing::Lines,
            Some(_) => Framing::Values,
        }
    }

    fn fill_batch(
        &self,
        scanner: &mut Scanner,
        parser: &mut EventParser,
        batch: &mut Batch,
    ) -> Result<Stop, Problem> {
        while batch.records.len() < BATCH_RECORDS {
            let Item { text, members, line } = match scanner.next()? {
                Next::Item(item) => item,
                // Unlike a pipe, a file keeps no one waiting, and workers share full batches better.
                Next::Starved if self.is_on_disk() && batch.records.bytes() < BATCH_BYTES => {
                    scanner.fill()?;
                    continue;
                }
                Next::Starved => return Ok(Stop::Starved),
                Next::End => return Ok(Stop::End),
            };
            if line == 1 && text.starts_with(b"[") && self.framing() == Framing::Values {
                let name = &self.name;
                tracing::warn!("{name}:1: this array is one value; `jq -c '.[]'` would split it");
            }
            let parsed = match self.topic {
                None => parser.event(text, members),
                Some(topic) => parser.bare_value(topic, text),
            };
            let (topic, record) = parsed.map_err(|mistake| Problem::new(line, mistake.message))?;
            batch.push(topic, record, line);
        }
        Ok(Stop::Full)
    }
}

/// Splits `TOPIC=FILE`, unless a file has that whole name.
fn split<'a>(argument: &'a str, directory: &Path) -> (Option<&'a str>, &'a str) {
    match argument.split_once('=') {
        Some((topic, name)) if !topic.contains('/') && !directory.join(argument).exists() => {
            (Some(topic), name)
        }
        _ => (None, argument),
    }
}

/// Why a batch takes no more records for now.
enum Stop {
    Full,
    Starved,
    End,
}
