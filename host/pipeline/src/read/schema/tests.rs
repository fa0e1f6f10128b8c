//! Holds the schema against the reader, in both directions, at every place that the schema has.
//!
//! A key that only the reader knows shows in its parent's list, so no place is left out.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::json_schema;
use crate::read::node_keys::{COMMON, OPERATIONS};
use crate::{Diagnostic, FixedEnvironment, parse};

/// A word that is like no valid name, so that the reader lists all valid names.
const STRANGE: &str = "qqqqqqqq";

type Words = BTreeSet<String>;

/// What the schema allows at one place in a file.
#[derive(Default)]
struct Slot {
    path: Vec<String>,
    /// The keys, if the value may be a mapping with fixed keys.
    keys: Option<Words>,
    /// The fixed choices, if there are any.
    choices: Words,
}

/// Lists a schema and the alternatives within it, which all describe one place.
fn forms(schema: &Value) -> Vec<&Value> {
    let branches = ["then", "else", "items"].into_iter().filter_map(|key| schema.get(key));
    let alternatives = schema["anyOf"].as_array().into_iter().flatten();
    branches.chain(alternatives).flat_map(forms).chain([schema]).collect()
}

fn slots(schema: &Value, path: &[String]) -> Vec<Slot> {
    let mut slot = Slot { path: path.to_vec(), ..Slot::default() };
    let mut all = Vec::new();
    let mut descend = |key: &str, child| all.extend(slots(child, &[path, &[key.into()]].concat()));
    for form in forms(schema) {
        let choices = form["enum"].as_array().into_iter().flatten();
        slot.choices.extend(choices.map(|it| it.as_str().unwrap().to_owned()));
        if let Some(properties) = form["properties"].as_object() {
            assert_eq!(form["additionalProperties"], false, "{path:?}");
            slot.keys = Some(properties.keys().cloned().collect());
            properties.iter().for_each(|(key, child)| descend(key, child));
        } else if form["additionalProperties"].is_object() {
            descend("a", &form["additionalProperties"]);
        }
    }
    all.push(slot);
    all
}

/// Reads a file with `value` at `path`, and returns the mistakes that are found in `value`.
fn mistakes(path: &[String], value: &str) -> Vec<Diagnostic> {
    let mut text = String::new();
    for (depth, key) in path.iter().enumerate() {
        text.push('{');
        // A node's option is read only beside an operation that takes it.
        let taker = OPERATIONS.iter().find(|operation| operation.1.contains(&key.as_str()));
        if let Some((operation, _)) = taker.filter(|_| depth == 2 && path[0] == "nodes") {
            text += &format!("{operation}: {{}}, ");
        }
        text += &format!("{key}: ");
    }
    text += &format!("\n {value}{}", "}".repeat(path.len()));
    let parsed = parse("p.yaml".as_ref(), text.as_bytes(), &FixedEnvironment::default());
    let found = parsed.err().map_or(Vec::new(), |all| all.items().to_vec());
    found.into_iter().filter(|mistake| mistake.line == 2).collect()
}

/// Collects every word that the crate's source has in quotes, and so any that the reader knows.
fn quoted_words(directory: &Path, words: &mut Words) {
    for path in directory.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            quoted_words(&path, words);
        } else {
            let is_letter = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
            let source = fs::read_to_string(path).unwrap();
            let found = source.split('"').filter(|it| !it.is_empty() && it.chars().all(is_letter));
            words.extend(found.map(String::from));
        }
    }
}

#[test]
fn each_mapping_has_the_same_keys_in_both() {
    let slots = slots(&json_schema(), &[]);
    for Slot { path, keys, .. } in &slots {
        let known = if *path == ["nodes", "a"] {
            // A message lists only one operation's keys, so these come from the reader's tables.
            let options =
                OPERATIONS.iter().flat_map(|(name, options)| options.iter().chain([name]));
            Some(options.chain(&COMMON).map(|key| key.to_string()).collect())
        } else {
            let mut found = mistakes(path, &format!("{{ {STRANGE}: 1 }}")).into_iter();
            let unknown = found.find(|it| it.message.starts_with("unknown key"));
            unknown.map(|it| it.help.split('`').skip(1).step_by(2).map(String::from).collect())
        };
        assert_eq!(&known, keys, "the reader and the schema at {path:?}");
    }
    assert!(slots.iter().filter(|slot| slot.keys.is_some()).count() > 30);
}

#[test]
fn each_choice_has_the_same_values_in_both() {
    let mut words = Words::new();
    quoted_words(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &mut words);
    let slots = slots(&json_schema(), &[]);
    for Slot { path, choices, .. } in &slots {
        let messages = |word: &str| {
            Vec::from_iter(mistakes(path, &format!("{word:?}")).into_iter().map(|it| it.message))
        };
        let unknown = messages(STRANGE);
        if choices.is_empty() {
            let refusal = format!("`{STRANGE}` is not a valid `");
            assert!(!unknown.iter().any(|it| it.starts_with(&refusal)), "a choice at {path:?}");
            continue;
        }
        // The reader knows a word if it does not answer as it does to nonsense. It may still
        // refuse one for a reason of its own, as it does a registry format in a processor's store.
        let is_known = |word: &&String| {
            messages(word) != Vec::from_iter(unknown.iter().map(|it| it.replace(STRANGE, word)))
        };
        let known: Words = words.union(choices).filter(is_known).cloned().collect();
        assert_eq!(&known, choices, "the reader and the schema at {path:?}");
    }
    assert!(slots.iter().filter(|slot| !slot.choices.is_empty()).count() > 20);
}
