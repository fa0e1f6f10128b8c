//! Reads a test file's YAML tree into the types of [`crate::cases`].

use std::path::{Path, PathBuf};

use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::item::{Fields, Item, Reader, every};
use super::plugins;
use crate::cases::{self, Case, CaseFile, Contents, Input, Object, Place, Placed, State, Step};
use crate::diagnostic::{Diagnostics, Report};
use crate::environment::Environment;
use crate::yaml::{self, Kind, Value};

const CASE_KEYS: [&str; 6] = ["name", "settings", "partitions", "clock", "state", "steps"];
const STEP_KEYS: [&str; 7] = ["input", "advance_to", "wait", "drain", "error", "output", "stores"];
const CELL_KEYS: [&str; 6] =
    ["key", "value", "key_text", "value_text", "key_base64", "value_base64"];

impl CaseFile {
    /// Reads a test file and checks its form. `path` names the file in messages, and relative paths
    /// start from its directory.
    pub fn parse(
        path: &Path,
        bytes: &[u8],
        environment: &dyn Environment,
    ) -> Result<Self, Diagnostics> {
        let report = Report::default();
        let text = yaml::decode(bytes, &report);
        let reader = Reader::new(path, &report, environment);
        let read = || file(&reader, &yaml::parse(&text, &report)?);
        match (report.count() == 0).then(|| report.unless_faulty(read)).flatten() {
            Some((pipeline, cases)) => Ok(Self { pipeline, cases, path: path.into(), text }),
            None => Err(report.into_diagnostics(path, &text)),
        }
    }
}

fn file(reader: &Reader<'_>, value: &Value) -> Option<(Placed<PathBuf>, Vec<Case>)> {
    let root = Item { reader, value, key: "test file", key_span: value.span };
    let mut items = root.entries("a mapping with `cases`")?;
    // Keys that start with `x-` are a home for anchors.
    items.retain(|item| !item.key.starts_with("x-"));
    let fields = Fields::of(root, items);
    fields.allow_only(&["pipeline", "cases"]);
    let pipeline = match fields.get("pipeline") {
        Some(item) => item.path().map(|path| placed(item, path)),
        None => Some(placed(root, reader.directory.join("pipeline.yaml"))),
    };
    let cases = fields.require("cases", "[{ name: ..., input: [...], output: {...} }]")?;
    let cases = cases.one_or_more(case);
    Some((pipeline?, cases?))
}

fn case(item: Item<'_>) -> Option<Case> {
    let item = Item { key: "case", key_span: item.value.span, ..item };
    let report = item.reader.report;
    let mistakes = report.count();
    let fields = item.fields(&[&CASE_KEYS[..], &STEP_KEYS].concat())?;
    let name = fields.require("name", "what it shows").and_then(text);
    let steps = match fields.get("steps") {
        None => vec![step(&fields)],
        Some(steps) => {
            for stray in STEP_KEYS.iter().filter_map(|key| fields.get(key)) {
                let message = format!("`{}` cannot stand beside `steps`", stray.key);
                stray.refuse_key(message, "move it into a step");
            }
            steps.one_or_more(|item| Some(step(&item.fields(&STEP_KEYS)?)))?
        }
    };
    for error in steps.iter().rev().skip(1).filter_map(|step| step.error.as_ref()) {
        report.add(error.place.0, "nothing runs after an error", "make this step the last");
    }
    let expects =
        |step: &Step| !step.output.is_empty() || step.error.is_some() || !step.stores.is_empty();
    if report.count() == mistakes && !steps.iter().any(expects) {
        item.refuse_key("this case expects nothing", "add `output`, `stores` or `error`");
    }
    Some(Case {
        settings: fields.read("settings", settings).unwrap_or_default(),
        partitions: fields.read("partitions", |item| item.number(1..=1024)).unwrap_or(1),
        clock: fields.get("clock").map(json),
        state: fields.read("state", state),
        name: name?,
        steps,
    })
}

fn state(item: Item<'_>) -> Option<State> {
    match item.is_map() {
        true => by_key(item, "the rows of each store", contents).map(State::Rows),
        false => item.path().map(|path| State::Directory(placed(item, path))),
    }
}

fn settings(item: Item<'_>) -> Option<Vec<(Placed<String>, Json)>> {
    by_key(item, "settings by plugin", |item| plugins::object(item.entries("settings by name")?))
}

fn step(fields: &Fields<'_>) -> Step {
    let output = |item: Item<'_>| {
        by_key(item, "a list of records for each topic", |item| {
            records(item, &["timestamp", "window", "headers"])
        })
    };
    let stores = |item: Item<'_>| by_key(item, "the contents of each store", contents);
    Step {
        input: fields.read("input", |item| item.one_or_more(input)).unwrap_or_default(),
        advance_to: fields.get("advance_to").map(json),
        wait_ms: fields.read("wait", Item::positive_millis).map_or(0, |millis| millis.value),
        drain: fields.read("drain", Item::boolean).unwrap_or(false),
        error: fields.read("error", text),
        output: fields.read("output", output).unwrap_or_default(),
        stores: fields.read("stores", stores).unwrap_or_default(),
    }
}

fn input(item: Item<'_>) -> Option<Input> {
    if !item.is_map() {
        let file = item.text("an event, or the name of a file of events")?;
        return Some(Input::File(placed(item, file)));
    }
    item.fields(&[&["topic", "timestamp", "window", "headers"], &CELL_KEYS[..]].concat())?;
    object(item).map(Input::Event)
}

fn contents(item: Item<'_>) -> Option<Contents> {
    match item.value.kind {
        Kind::Map(_) => by_key(item, "values", |item| Some(json(item))).map(Contents::ByKey),
        _ => records(item, &["timestamp", "window"]).map(Contents::Entries),
    }
}

/// A list of mappings, each with a key, a value or any of `extras`.
fn records(item: Item<'_>, extras: &[&str]) -> Option<Vec<Object>> {
    if !matches!(item.value.kind, Kind::List(_)) {
        return item.expected("a list such as `[{ key: a, value: 1 }]`, or `[]` for none");
    }
    let keys = [&CELL_KEYS, extras].concat();
    every(item.items().into_iter().map(|item| item.fields(&keys).and_then(|_| object(item))))
}

fn by_key<'a, T>(
    item: Item<'a>,
    expected: &str,
    read: impl Fn(Item<'a>) -> Option<T>,
) -> Option<Vec<(Placed<String>, T)>> {
    let name = |item: Item<'_>| Placed { value: item.key.to_owned(), place: Place(item.key_span) };
    every(item.entries(expected)?.into_iter().map(|item| Some((name(item), read(item)?))))
}

fn object(item: Item<'_>) -> Option<Object> {
    let members = item.entries("a mapping")?.into_iter().map(|item| (item.key.into(), json(item)));
    Some(placed(item, members.collect()))
}

fn placed<T>(item: Item<'_>, value: T) -> Placed<T> {
    Placed { value, place: Place(item.value.span) }
}

fn text(item: Item<'_>) -> Option<Placed<String>> {
    match &item.value.kind {
        Kind::Scalar { text, .. } if !item.value.is_null() && !text.is_empty() => {
            Some(placed(item, text.to_string()))
        }
        _ => item.expected("text"),
    }
}

/// Reads a value as JSON. Records are data, so `${..}` in them is left alone.
fn json(item: Item<'_>) -> cases::Json {
    placed(item, to_json(item.value))
}

fn to_json(value: &Value) -> String {
    let quote = |text: &str| Json::from(text).to_string();
    match &value.kind {
        _ if value.is_null() => "null".into(),
        Kind::List(values) => {
            format!("[{}]", values.iter().map(to_json).collect::<Vec<_>>().join(","))
        }
        Kind::Map(entries) => {
            let members =
                entries.iter().map(|e| format!("{}:{}", quote(&e.key), to_json(&e.value)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(","))
        }
        Kind::Scalar { text, plain: false } => quote(text),
        Kind::Scalar { text, plain: true } => match &**text {
            "true" | "True" | "TRUE" | "false" | "False" | "FALSE" => text.to_lowercase(),
            // Only a number can be both plain YAML and JSON, so `007` stays text.
            _ if serde_json::from_str::<&RawValue>(text).is_ok() => text.to_string(),
            _ => quote(text),
        },
    }
}
