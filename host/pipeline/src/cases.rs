//! The contents of a `*.test.yaml` file: what to feed a pipeline, and what to expect of it.
//!
//! Only its form is checked here. Whoever loads the pipeline checks topics, stores and records
//! against it, and reports through [`CaseFile::refuse`].

use std::path::PathBuf;

use crate::diagnostic::{Diagnostics, Report, Span};

/// A test file whose form has been checked. [`CaseFile::parse`] reads one.
pub struct CaseFile {
    /// The path of the pipeline under test, already joined to this file's directory.
    pub pipeline: Placed<PathBuf>,
    /// The test cases, in the file's order. There is at least one.
    pub cases: Vec<Case>,
    pub(crate) path: PathBuf,
    pub(crate) text: String,
}

/// The position of a value in the test file, for reporting a mistake there.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place(pub(crate) Span);

/// A value together with its position in the test file.
#[derive(Clone, Debug)]
pub struct Placed<T> {
    /// The value as it was read.
    pub value: T,
    /// Where a mistake in the value is shown.
    pub place: Place,
}

/// One test: a fresh run of the pipeline through a series of steps.
pub struct Case {
    /// The name that reports give the case.
    pub name: Placed<String>,
    /// Each plugin's name, with the settings that replace the pipeline's of the same name.
    pub settings: Vec<(Placed<String>, serde_json::Value)>,
    /// How many partitions each topic has. The default is 1.
    pub partitions: u32,
    /// The time at which the wall clock starts.
    pub clock: Option<Json>,
    /// What the stores hold before the first step.
    pub state: Option<State>,
    /// The steps in the order that they run. Only the last may expect an error.
    pub steps: Vec<Step>,
}

/// The state with which a case starts.
pub enum State {
    /// An export, whose path is already joined to the test file's directory.
    Directory(Placed<PathBuf>),
    /// Each store's name, with its rows.
    Rows(Vec<(Placed<String>, Contents)>),
}

/// One round of input and expectations. Its fields take effect in the order listed.
#[derive(Default)]
pub struct Step {
    /// The events to feed to the pipeline.
    pub input: Vec<Input>,
    /// The time to which stream time then advances.
    pub advance_to: Option<Json>,
    /// How many milliseconds the wall clock then moves on.
    pub wait_ms: i64,
    /// Whether every window is then closed.
    pub drain: bool,
    /// Text that the expected failure's message contains.
    pub error: Option<Placed<String>>,
    /// Each topic's name, with the records expected on it.
    pub output: Vec<(Placed<String>, Vec<Object>)>,
    /// Each store's name, with the rows expected in it.
    pub stores: Vec<(Placed<String>, Contents)>,
}

/// One entry of a step's `input`.
pub enum Input {
    /// An event that is written out in the test file.
    Event(Object),
    /// A file of events, named as `FILE` or `TOPIC=FILE`.
    File(Placed<String>),
}

/// The rows that a store holds, or is expected to.
pub enum Contents {
    /// The long form, with a mapping for each row.
    Entries(Vec<Object>),
    /// The short form, `KEY: VALUE`. The store's format decides whether a key is text.
    ByKey(Vec<(Placed<String>, Json)>),
}

/// JSON text, with its numbers as they were written.
pub type Json = Placed<String>;

/// A mapping's keys and values, in the file's order.
pub type Object = Placed<Vec<(String, Json)>>;

/// A mistake that the caller has found in a test file, for [`CaseFile::refuse`].
pub struct Mistake {
    /// The value that is at fault.
    pub place: Place,
    /// What is wrong.
    pub message: String,
    /// What was expected, or what to try.
    pub help: String,
}

impl CaseFile {
    /// Returns the number of the line where `place` starts, counting from 1.
    pub fn line(&self, place: Place) -> u64 {
        self.text.bytes().take(place.0.start).filter(|&byte| byte == b'\n').count() as u64 + 1
    }

    /// Shows each mistake beside its line of the file.
    pub fn refuse(&self, mistakes: Vec<Mistake>) -> Diagnostics {
        let report = Report::default();
        for Mistake { place, message, help } in mistakes {
            report.add(place.0, message, help);
        }
        report.into_diagnostics(&self.path, &self.text)
    }
}
