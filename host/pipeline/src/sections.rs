//! Splits a file into what a deployment ships and what each instance keeps to itself.

use crate::yaml::{self, Entry, Kind, Value};

/// The sections that are not shipped, since they hold credentials or describe one machine.
const LOCAL: [&str; 4] = ["kafka", "schema_registry", "http", "cache_memory"];

/// Two YAML texts with `${..}` unresolved, which make a file again when one follows the other.
#[derive(Clone)]
pub(crate) struct Sections {
    pub shipped: String,
    pub local: String,
}

impl Sections {
    pub fn of(file: &Value) -> Self {
        // An `x-` key may hold a password for a local section, and its aliases are written out.
        let entries = file.entries().iter().filter(|entry| !entry.key.starts_with("x-"));
        let (local, shipped): (Vec<_>, Vec<_>) =
            entries.partition(|entry| LOCAL.contains(&&*entry.key));
        let shipped = shipped.into_iter().map(|entry| match &*entry.key {
            "plugins" => map_entries(entry, |plugin| Some(without_path(plugin))),
            _ => entry.clone(),
        });
        Self { shipped: yaml::document(&Vec::from_iter(shipped)), local: yaml::document(local) }
    }
}

/// Replaces the file's `kafka` and `topics`, to suit a lone broker at `address`.
pub(crate) fn with_broker(file: Value, address: &str) -> Value {
    let Kind::Map(entries) = &file.kind else { return file };
    let span = file.span;
    let entry =
        |key: &str, kind| Entry { key: key.into(), key_span: span, value: Value { span, kind } };
    let section = |name: &str, key: &str, text: &str| {
        let only = entry(key, Kind::Scalar { text: text.into(), plain: false });
        entry(name, Kind::Map([only].into()))
    };
    let added = [
        section("kafka", "bootstrap.servers", address),
        section("topics", "replication_factor", "1"),
    ];
    let kept = entries.iter().filter(|entry| !matches!(&*entry.key, "kafka" | "topics")).cloned();
    Value { span, kind: Kind::Map(kept.chain(added).collect()) }
}

/// Replaces a plugin's path with a fixed one, and drops its `sha256`. Components travel by digest,
/// and their paths mean nothing on another machine.
fn without_path(plugin: &Entry) -> Entry {
    map_entries(plugin, |entry| {
        let mut entry = entry.clone();
        if &*entry.key == "path" {
            let text = format!("{}.wasm", plugin.key).into();
            entry.value.kind = Kind::Scalar { text, plain: false };
        }
        (&*entry.key != "sha256").then_some(entry)
    })
}

fn map_entries(parent: &Entry, change: impl Fn(&Entry) -> Option<Entry>) -> Entry {
    let kind = Kind::Map(parent.value.entries().iter().filter_map(change).collect());
    Entry { value: Value { kind, span: parent.value.span }, ..parent.clone() }
}
