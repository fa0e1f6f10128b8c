//! Compares two shipped files key by key, as they are written.

use std::collections::{BTreeMap, BTreeSet};

use super::Edit;
use crate::diagnostic::Report;
use crate::secrets;
use crate::yaml::{self, Entry, Kind};

/// Values written on one line, by their keys' paths, such as `window.grace`.
pub(super) type FlatKeys = BTreeMap<String, String>;

/// A shipped file, flattened so that it can be compared key by key.
#[derive(Default)]
pub(super) struct Outline {
    /// Every key outside `nodes`.
    pub settings: FlatKeys,
    /// Each node's name and keys, in the file's order and without `was`.
    pub nodes: Vec<(String, FlatKeys)>,
    /// The old name of each node that says `was`.
    pub was: BTreeMap<String, String>,
}

impl Outline {
    pub fn of(shipped: &str) -> Self {
        let mut outline = Self::default();
        let Some(file) = yaml::parse(shipped, &Report::default()) else { return outline };
        for section in file.entries() {
            match &*section.key {
                "nodes" => section.value.entries().iter().for_each(|node| outline.add_node(node)),
                "plugins" => {
                    for plugin in section.value.entries() {
                        let entries = plugin.value.entries().iter();
                        for entry in entries.filter(|entry| &*entry.key != "path") {
                            let prefix = format!("plugins.{}.", plugin.key);
                            flatten(&prefix, entry, &mut outline.settings);
                        }
                    }
                }
                _ => flatten("", section, &mut outline.settings),
            }
        }
        outline
    }

    fn add_node(&mut self, node: &Entry) {
        let mut keys = FlatKeys::new();
        for entry in node.value.entries() {
            match (&*entry.key, &entry.value.kind) {
                ("was", Kind::Scalar { text, .. }) => {
                    self.was.insert(node.key.to_string(), text.to_string());
                }
                _ => flatten("", entry, &mut keys),
            }
        }
        self.nodes.push((node.key.to_string(), keys));
    }

    pub fn node(&self, name: &str) -> Option<&FlatKeys> {
        self.nodes.iter().find(|node| node.0 == name).map(|node| &node.1)
    }

    /// The application's name, as a plan may show it.
    pub fn application(&self) -> &str {
        self.settings.get("application").map_or("", |name| name.trim_matches('"'))
    }
}

fn flatten(prefix: &str, entry: &Entry, keys: &mut FlatKeys) {
    let path = format!("{prefix}{}", entry.key);
    match entry.value.entries() {
        [] => drop(keys.insert(path, yaml::line(&entry.value))),
        entries => entries.iter().for_each(|entry| flatten(&format!("{path}."), entry, keys)),
    }
}

pub(super) fn edits(old: &FlatKeys, new: &FlatKeys) -> Vec<Edit> {
    let changed = BTreeSet::from_iter(old.keys().chain(new.keys()))
        .into_iter()
        .filter(|&key| old.get(key) != new.get(key));
    let edit = |key: &String| {
        let shown = |keys: &FlatKeys| keys.get(key).map(|value| masked(key, value));
        Edit { key: key.clone(), from: shown(old), to: shown(new) }
    };
    changed.map(edit).collect()
}

/// Hides a secret value. A plan ends up in the logs of whatever deploys, and a setting may be a
/// password written out.
fn masked(key: &str, value: &str) -> String {
    let lead = format!("{}: ", key.replace([':', '\n', '{'], "_"));
    secrets::mask(&format!("{lead}{value}")).split_off(lead.len())
}
