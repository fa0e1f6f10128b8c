//! Checks a test file against its pipeline, and turns its cases into steps that can run.

use super::state_rows;
use crate::files::run::FileRun;
use crate::files::state::InitialState;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use weir_engine::export;

use weir_application::{Application, ProcessEnvironment};
use weir_common::{Error, read_bounded};
use weir_engine::json;
use weir_librdkafka::check_properties;
use weir_pipeline::cases::{self, CaseFile, Contents, Input, Mistake, Object, Place, Placed};
use weir_pipeline::topology::{Format, StoreId, TopicId};
use weir_pipeline::{MAX_FILE_BYTES, suggest};

use super::row::Row;
use crate::files::input::{Batch, EventFile, EventParser, topic_name};
use crate::files::timestamp;
use crate::files::topics::Topics;

/// The wall clock of a case, 2100-01-01T00:00:00Z. It is fixed so that runs repeat, and late so
/// that no event is in the future.
const DEFAULT_CLOCK_MS: i64 = 4_102_444_800_000;

/// One test file.
pub struct Suite {
    pub(super) path: PathBuf,
    pub(super) topics: Arc<Topics>,
    /// The file's cases, in its order.
    pub cases: Vec<Case>,
}

/// One test case, checked and ready to run.
pub struct Case {
    /// The name that the file gives it.
    pub name: String,
    pub(super) line: u64,
    /// The application, with this case's settings.
    pub(super) application: Application,
    pub(super) partitions: u32,
    pub(super) clock_ms: i64,
    pub(super) state: Option<InitialState>,
    pub(super) steps: Vec<Step>,
}

/// Some input and some passing of time, with what is expected of them.
pub(super) struct Step {
    pub input: Vec<Batch>,
    pub advance_to: Option<i64>,
    pub wait_ms: i64,
    pub drain: bool,
    /// The error that is expected, with its line.
    pub error: Option<(String, u64)>,
    pub output: Vec<Expected<TopicId>>,
    pub stores: Vec<Expected<StoreId>>,
}

/// The rows that are expected in one topic or store.
pub(super) struct Expected<Id> {
    pub id: Id,
    pub line: u64,
    pub rows: Vec<Row>,
}

impl Suite {
    /// Loads one test file and its pipeline, and reports all of its mistakes.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let bytes =
            read_bounded(path, MAX_FILE_BYTES).map_err(|error| super::unreadable(path, &error))?;
        let file = CaseFile::parse(path, &bytes, &ProcessEnvironment)
            .map_err(|diagnostics| Error::Invalid(diagnostics.to_string()))?;
        let refuse = |mistakes| Error::Invalid(file.refuse(mistakes).to_string());
        if !file.pipeline.value.exists() {
            return Err(refuse(vec![Mistake {
                place: file.pipeline.place,
                message: format!("there is no pipeline at {}", file.pipeline.value.display()),
                help: "name it with `pipeline: PATH`, relative to this file".into(),
            }]));
        }
        let application = Application::load(&file.pipeline.value, check_properties)?;
        let application = match application.pipeline().topology.patterns.is_empty() {
            true => application,
            false => application.among_topics(&input_topics(&file, path))?,
        };
        let topics = Arc::new(Topics::of(&application.pipeline().topology));
        let mut planner =
            Planner { path, file: &file, application: &application, topics, mistakes: Vec::new() };
        let cases = file.cases.iter().map(|case| planner.case(case)).collect();
        let Planner { topics, mistakes, .. } = planner;
        if !mistakes.is_empty() {
            return Err(refuse(mistakes));
        }
        Ok(Self { path: path.into(), topics, cases })
    }
}

/// Lists the topics that the cases' events name. Planning the cases reports any mistake in them.
fn input_topics(file: &CaseFile, path: &Path) -> BTreeSet<String> {
    let directory = path.parent().unwrap_or(Path::new(""));
    let mut names = BTreeSet::new();
    for input in file.cases.iter().flat_map(|case| &case.steps).flat_map(|step| &step.input) {
        match input {
            Input::Event(event) => {
                let topic = event.value.iter().find(|(name, _)| name == "topic");
                names.extend(topic.and_then(|(_, json)| topic_name(json.value.as_bytes())));
            }
            Input::File(name) => {
                let found = EventFile::locate(&name.value, directory).ok();
                if let Some(mut events) = found.filter(|events| !events.is_stdin()) {
                    drop(events.survey(&mut names));
                }
            }
        }
    }
    names
}

/// Turns a test file into cases, and leaves out whatever it finds a mistake in.
struct Planner<'a> {
    path: &'a Path,
    file: &'a CaseFile,
    application: &'a Application,
    topics: Arc<Topics>,
    mistakes: Vec<Mistake>,
}

impl Planner<'_> {
    /// What follows the first `; ` in the error is its help.
    fn check<T>(&mut self, place: Place, result: Result<T, String>) -> Option<T> {
        let report = |error: String| {
            let (message, help) = error.split_once("; ").unwrap_or((&error, ""));
            self.mistakes.push(Mistake { place, message: message.into(), help: help.into() });
        };
        result.map_err(report).ok()
    }

    /// The index of the candidate called `name`.
    fn find<'n>(
        &mut self,
        name: &Placed<String>,
        complaint: &str,
        candidates: impl Iterator<Item = Option<&'n str>>,
    ) -> Option<usize> {
        let candidates: Vec<_> = candidates.collect();
        let index = candidates.iter().position(|&candidate| candidate == Some(&name.value));
        let names: Vec<_> = candidates.into_iter().flatten().collect();
        let help = suggest::instead_of(&name.value, &names);
        self.check(name.place, index.ok_or(format!("{complaint} `{}`; {help}", name.value)))
    }

    fn case(&mut self, case: &cases::Case) -> Case {
        let mut parser = EventParser::new(self.topics.clone());
        let mut application = self.application.clone();
        for (name, changes) in &case.settings {
            application = self.with_settings(&application, name, changes).unwrap_or(application);
        }
        let state = case
            .state
            .as_ref()
            .and_then(|state| self.state(state, &mut application, case.partitions));
        Case {
            state,
            name: case.name.value.clone(),
            line: self.file.line(case.name.place),
            application,
            partitions: case.partitions,
            clock_ms: case.clock.as_ref().and_then(|at| self.time(at)).unwrap_or(DEFAULT_CLOCK_MS),
            steps: case.steps.iter().map(|step| self.step(step, &mut parser)).collect(),
        }
    }

    /// Reads the state that a case starts with, and fits `application` to it.
    fn state(
        &mut self,
        state: &cases::State,
        application: &mut Application,
        partitions: u32,
    ) -> Option<InitialState> {
        let stores = match state {
            cases::State::Rows(stores) => stores,
            cases::State::Directory(path) => {
                let opened =
                    InitialState::open(&path.value, application).and_then(|(state, fitted)| {
                        FileRun::start(&fitted, partitions, 1, Some(&state))
                            .map(|_| (state, fitted))
                    });
                let words =
                    |error: Error| error.to_string().trim_start_matches("error: ").to_owned();
                let (state, fitted) = self.check(path.place, opened.map_err(words))?;
                *application = fitted;
                return Some(state);
            }
        };
        let topology = &*application.pipeline().topology;
        let lines_of = |(name, contents): &(Placed<String>, Contents)| {
            let is_shown = |&id: &StoreId| {
                topology.stores[id].changelog.is_some() && !topology.is_bookkeeping(id)
            };
            let labels = (0..topology.stores.len())
                .map(|id| Some(id).filter(is_shown).map(|id| &*topology.stores[id].label));
            let store = self.find(name, "the pipeline has no store with a changelog", labels)?;
            let lines = state_rows::lines(contents, topology.stores[store].key_format)
                .into_iter()
                .filter_map(|(place, line)| {
                    self.check(
                        place,
                        line.and_then(|line| {
                            export::check_line(topology, store, line.as_bytes()).map(|()| line)
                        }),
                    )
                });
            Some((store, lines.collect()))
        };
        Some(InitialState::Lines(stores.iter().filter_map(lines_of).collect()))
    }

    /// `application`, with some of one plugin's settings changed.
    fn with_settings(
        &mut self,
        application: &Application,
        name: &Placed<String>,
        changes: &serde_json::Value,
    ) -> Option<Application> {
        let plugins = &application.pipeline().plugins;
        let names = plugins.iter().map(|plugin| Some(&*plugin.name));
        let index = self.find(name, "the pipeline has no plugin", names)?;
        let mut settings = plugins[index].settings.as_object()?.clone();
        settings.extend(changes.as_object()?.clone());
        // The rest of that report points into the pipeline file, which is not at fault.
        let headline = |error: Error| {
            let report = error.to_string();
            let line = report.trim_start_matches("error: ").lines().next().unwrap_or_default();
            format!("{line}; give the names and types that the plugin reads")
        };
        self.check(
            name.place,
            application.with_settings(&name.value, settings.into()).map_err(headline),
        )
    }

    fn step(&mut self, step: &cases::Step, parser: &mut EventParser) -> Step {
        Step {
            input: self.input(&step.input, parser),
            advance_to: step.advance_to.as_ref().and_then(|to| self.time(to)),
            wait_ms: step.wait_ms,
            drain: step.drain,
            error: step.error.as_ref().map(|text| (text.value.clone(), self.file.line(text.place))),
            output: step.output.iter().filter_map(|(name, rows)| self.output(name, rows)).collect(),
            stores: step.stores.iter().filter_map(|(name, rows)| self.store(name, rows)).collect(),
        }
    }

    fn time(&mut self, json: &cases::Json) -> Option<i64> {
        self.check(json.place, timestamp::parse(json.value.as_bytes())).map(|time| time.epoch_ms)
    }

    fn input(&mut self, inputs: &[Input], parser: &mut EventParser) -> Vec<Batch> {
        let mut batches = Vec::new();
        for run in inputs.chunk_by(|a, b| matches!((a, b), (Input::Event(_), Input::Event(_)))) {
            let mut batch = Batch::of(self.path.to_string_lossy().into());
            for input in run {
                match input {
                    Input::Event(event) => self.event(event, parser, &mut batch),
                    Input::File(name) => self.event_file(name, parser, &mut batches),
                };
            }
            batches.push(batch);
        }
        batches
    }

    fn event(&mut self, event: &Object, parser: &mut EventParser, batch: &mut Batch) -> Option<()> {
        let members = event.value.iter().map(|(name, json)| format!("\"{name}\":{}", json.value));
        let text = format!("{{{}}}", members.collect::<Vec<_>>().join(","));
        let mut members = Vec::new();
        let parsed = json::parse(text.as_bytes(), &mut members);
        self.check(event.place, parsed.map_err(|error| error.error_type.to_string()))?;
        match parser.event(text.as_bytes(), &members) {
            Ok((topic, record)) => batch.push(topic, record, self.file.line(event.place)),
            Err(mistake) => {
                let field =
                    event.value.iter().find(|field| Some(&field.0) == mistake.field.as_ref());
                self.check(field.map_or(event.place, |field| field.1.place), Err(mistake.message))?
            }
        }
        Some(())
    }

    fn event_file(
        &mut self,
        name: &Placed<String>,
        parser: &mut EventParser,
        batches: &mut Vec<Batch>,
    ) -> Option<()> {
        let directory = self.path.parent().unwrap_or(Path::new(""));
        let mut keep = |batch| {
            batches.push(batch);
            true
        };
        let read = match EventFile::find(&name.value, directory, &self.topics) {
            Ok(file) if file.is_stdin() => Err("a case cannot read stdin; name a file".into()),
            found => found.and_then(|file| file.read(parser, &mut keep)),
        };
        self.check(name.place, read)
    }

    fn output(&mut self, name: &Placed<String>, records: &[Object]) -> Option<Expected<TopicId>> {
        let topics = self.topics.clone();
        let names = topics.all().iter().map(|topic| topic.is_output().then_some(&*topic.name));
        let id = self.find(name, "the pipeline writes no topic", names)?;
        let rows = records.iter().map(|record| self.row(record)).collect();
        Some(Expected { id, line: self.file.line(name.place), rows })
    }

    fn store(&mut self, name: &Placed<String>, contents: &Contents) -> Option<Expected<StoreId>> {
        let stores = &self.application.pipeline().topology.stores;
        let names = stores.iter().map(|store| store.queryable.then_some(&*store.name));
        let id = self.find(name, "the pipeline has no queryable store", names)?;
        let mut rows: Vec<_> = match contents {
            Contents::Entries(entries) => entries.iter().map(|entry| self.row(entry)).collect(),
            Contents::ByKey(entries) => {
                let format = stores[id].key_format;
                entries.iter().map(|(key, json)| entry(format, &key.value, &json.value)).collect()
            }
        };
        rows.sort();
        Some(Expected { id, line: self.file.line(name.place), rows })
    }

    fn row(&mut self, object: &Object) -> Row {
        let mut row = Row::default();
        for (name, cell) in &object.value {
            let written = cell.value.as_bytes();
            let json = match name.as_str() {
                "timestamp" => timestamp::parse(written).map(|time| time.epoch_ms.to_string()),
                "window" => timestamp::parse_window(written)
                    .map(|[start, end]| format!(r#"{{"start":{start},"end":{end}}}"#)),
                "headers" if !written.starts_with(b"{") => {
                    Err("`headers` is not a mapping; expected values by name".into())
                }
                _ => Ok(cell.value.clone()),
            };
            if let Some(json) = self.check(cell.place, json) {
                row.set(name, json.as_bytes());
            }
        }
        row
    }
}

fn entry(key_format: Format, key: &str, value: &str) -> Row {
    let mut row = Row::default();
    if matches!(key_format, Format::String | Format::Bytes) || !json::is_valid(key.as_bytes()) {
        row.set("key", serde_json::Value::from(key).to_string().as_bytes());
    } else {
        row.set("key", key.as_bytes());
    }
    row.set("value", value.as_bytes());
    row
}
