//! A `*.test.yaml` file: what to feed a pipeline, and what to expect of it.
//!
//! Only its form is checked here. Whoever loads the pipeline checks topics, stores and records
//! against it, and reports through [`CaseFile::refuse`].

use std::path::PathBuf;

use crate::diagnostic::{Diagnostics, Report, Span};

pub struct CaseFile {
    /// Already joined to this file's directory.
    pub pipeline: Placed<PathBuf>,
    pub cases: Vec<Case>,
    pub(crate) path: PathBuf,
    pub(crate) text: String,
}

/// Where something stands in the file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place(pub(crate) Span);

#[derive(Clone, Debug)]
pub struct Placed<T> {
    pub value: T,
    pub place: Place,
}

pub struct Case {
    pub name: Placed<String>,
    /// By plugin: the settings that replace the pipeline's of the same name.
    pub settings: Vec<(Placed<String>, serde_json::Value)>,
    pub partitions: u32,
    /// Where the wall clock starts.
    pub clock: Option<Json>,
    pub steps: Vec<Step>,
}

/// Its parts happen in this order.
#[derive(Default)]
pub struct Step {
    pub input: Vec<Input>,
    pub advance_to: Option<Json>,
    pub wait_ms: i64,
    pub drain: bool,
    pub error: Option<Placed<String>>,
    /// By topic.
    pub output: Vec<(Placed<String>, Vec<Object>)>,
    pub stores: Vec<(Placed<String>, Contents)>,
}

pub enum Input {
    Event(Object),
    /// `FILE` or `TOPIC=FILE`.
    File(Placed<String>),
}

pub enum Contents {
    Entries(Vec<Object>),
    /// The short form, `KEY: VALUE`. The store's format decides whether a key is text.
    ByKey(Vec<(Placed<String>, Json)>),
}

/// JSON text, with its numbers as they were written.
pub type Json = Placed<String>;

/// Names and values.
pub type Object = Placed<Vec<(String, Json)>>;

pub struct Mistake {
    pub place: Place,
    pub message: String,
    pub help: String,
}

impl CaseFile {
    /// From 1.
    pub fn line(&self, place: Place) -> u64 {
        self.text.bytes().take(place.0.start).filter(|&byte| byte == b'\n').count() as u64 + 1
    }

    pub fn refuse(&self, mistakes: Vec<Mistake>) -> Diagnostics {
        let report = Report::default();
        for Mistake { place, message, help } in mistakes {
            report.add(place.0, message, help);
        }
        report.into_diagnostics(&self.path, &self.text)
    }
}
