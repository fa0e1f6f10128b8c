//! `weir run --input`: the engine over files of events, with no broker.
//!
//! One thread reads and parses while the workers run the pipeline and print. The queue between
//! them is short, so memory does not grow with the input.

pub mod input;
pub mod output;
pub(crate) mod state;
pub mod timestamp;
pub mod topics;

pub(crate) mod run;

mod printer;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Context;
use crossbeam_channel::{Receiver, RecvTimeoutError};
use weir_application::{Application, LateLog};
use weir_common::Error;

use self::input::{Batch, EventFile, EventParser};
use self::printer::Printer;
use self::run::FileRun;
use self::state::InitialState;
use self::topics::Topics;

const QUEUED_BATCHES: usize = 2;
/// How often wall-clock timers are looked at while no input arrives.
const TICK: Duration = Duration::from_millis(100);

/// The options of a run over files.
#[derive(clap::Args)]
#[command(next_help_heading = "Running over files")]
#[group(id = "files")]
pub struct Options {
    /// Read events from FILE (`-` for stdin) and print the results, with no broker.
    /// TOPIC=FILE holds bare values. Repeat it to read several files in turn
    #[arg(long, value_name = "[TOPIC=]FILE")]
    pub input: Vec<String>,

    /// Shard the events over N partitions, which exposes keying mistakes
    #[arg(long, value_name = "N", default_value_t = 1, requires = "input")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1024))]
    pub partitions: u32,

    /// Start from the state in this directory, as `weir state export` writes it
    #[arg(long, value_name = "DIR", requires = "input")]
    pub state: Option<PathBuf>,

    /// Close every window after the last event
    #[arg(long, requires = "input")]
    pub drain: bool,
}

/// Runs `application` over the files in `options` on `workers` threads, and prints its results.
pub fn run(application: &Application, options: Options, workers: usize) -> Result<(), Error> {
    let (application, topics, files) = find_files(&options.input, application)?;
    let opened = options.state.map(|path| InitialState::open(&path, &application)).transpose()?;
    let (state, application) = opened.map_or((None, application), |(state, it)| (Some(state), it));
    let application = &application;
    let batch_rows = run::LARGE_BATCH * options.partitions as usize;
    let mut file_run = FileRun::start(application, options.partitions, batch_rows, state.as_ref())?;
    if workers > options.partitions as usize {
        tracing::warn!("only as many workers are busy as there are --partitions");
    }
    (1..workers.min(options.partitions as usize))
        .try_for_each(|_| file_run.add_worker(application))?;
    let (batches, reader) = start_reading(files, topics.clone())?;
    let mut printer = Printer::new(topics, workers);
    let mut late = LateLog::default();

    loop {
        let result = match batches.recv_timeout(TICK) {
            Ok(batch) => {
                file_run.feed(&batch, now_ms(), &mut |topic, record| printer.print(topic, record))
            }
            Err(RecvTimeoutError::Timeout) => {
                file_run.tick(now_ms(), &mut |topic, record| printer.print(topic, record))
            }
            Err(RecvTimeoutError::Disconnected) => break,
        };
        late.report(file_run.take_late());
        if !printer.finish_step(result)? {
            return Ok(());
        }
    }
    reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(invalid)?;
    if let Some(doubt) = file_run.time_unit_warning() {
        tracing::warn!("{doubt}");
    }
    if options.drain {
        let result = file_run.drain(now_ms(), &mut |topic, record| printer.print(topic, record));
        if !printer.finish_step(result)? {
            return Ok(());
        }
    }
    late.report(file_run.take_late());
    late.finish();
    tracing::info!(
        "read {}, wrote {}",
        records(file_run.records_fed()),
        records(printer.printed())
    );
    for drop in file_run.drops() {
        tracing::info!("{drop}");
    }
    if !options.drain && file_run.holds_results_back() {
        tracing::info!("some results may be waiting for time to pass; --drain releases them");
    }
    Ok(())
}

fn invalid(message: String) -> Error {
    Error::Invalid(format!("error: {message}"))
}

fn records(count: u64) -> String {
    format!("{count} record{}", if count == 1 { "" } else { "s" })
}

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// Returns the files, with the application whose patterns read the topics in them.
fn find_files(
    arguments: &[String],
    application: &Application,
) -> Result<(Application, Arc<Topics>, Vec<EventFile>), Error> {
    let has_patterns = !application.pipeline().topology.patterns.is_empty();
    let named = Topics::of(&application.pipeline().topology);
    let find = |argument: &String| match has_patterns {
        true => EventFile::locate(argument, Path::new("")),
        false => EventFile::find(argument, Path::new(""), &named),
    };
    let mut files: Vec<_> =
        arguments.iter().map(find).collect::<Result<_, _>>().map_err(invalid)?;
    if files.iter().filter(|file| file.is_stdin()).count() > 1 {
        return Err(invalid("only one --input can be `-`".into()));
    }
    let mut names = BTreeSet::new();
    if has_patterns {
        files.iter_mut().try_for_each(|file| file.survey(&mut names)).map_err(invalid)?;
    }
    let application = application.among_topics(&names)?;
    let topics = Topics::of(&application.pipeline().topology);
    let files = files.into_iter().map(|file| file.among(&topics)).collect::<Result<_, _>>();
    Ok((application, Arc::new(topics), files.map_err(invalid)?))
}

/// The thread that reads and parses the files.
type Reader = JoinHandle<Result<(), String>>;

/// The thread may be blocked on stdin, so wait for it only once the channel has closed.
fn start_reading(
    files: Vec<EventFile>,
    topics: Arc<Topics>,
) -> anyhow::Result<(Receiver<Batch>, Reader)> {
    let (sender, batches) = crossbeam_channel::bounded(QUEUED_BATCHES);
    let read = move || {
        let mut parser = EventParser::new(topics);
        let mut deliver = |batch| sender.send(batch).is_ok();
        files.iter().try_for_each(|file| file.read(&mut parser, &mut deliver))
    };
    let reader = thread::Builder::new().name("input".into()).spawn(read);
    Ok((batches, reader.context("cannot start a thread to read the input")?))
}
