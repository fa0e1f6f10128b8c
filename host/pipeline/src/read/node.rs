//! Reads one node: its operation, and the keys that stand beside that.

use super::item::{Fields, Item};
use super::names::Names;
use super::node_keys::{COMMON, OPERATIONS, is_operation, options_of};
use super::scalar::{NAME_RULE, is_name};
use crate::spec::{Located, Node, Operation};
use crate::suggest;

const FORMATS: [&str; 2] = ["key_format", "value_format"];

/// Keys that are often put beside their operation rather than inside it.
const NESTED: [(&str, &[&str]); 6] = [
    ("join", &["with", "type", "using", "within", "grace", "by"]),
    ("process", &["using", "stores", "reads", "ports"]),
    ("branch", &["using", "ports", "when"]),
    ("deduplicate", &["by", "within"]),
    (
        "window",
        &[
            "tumbling",
            "hopping",
            "sliding",
            "session",
            "calendar",
            "zone",
            "advance",
            "grace",
            "retention",
        ],
    ),
    ("store", &["ttl", "history", "query"]),
];

pub(super) fn node(item: Item<'_>, names: &Names<'_>) -> Option<Node> {
    let name = item.key_as_name("a node");
    let entries = item.entries("a mapping, such as `{ from: orders, to: copies }`")?;
    let operation = only_operation(&entries)?;
    let options = operation.map_or(&["from"][..], |operation| options_of(operation.key));
    let (known, stray): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| {
        is_operation(entry.key) || options.contains(&entry.key) || COMMON.contains(&entry.key)
    });
    for &entry in &stray {
        refuse(entry, operation, options, &entries);
    }
    let takes_input = options.contains(&"from");
    if operation.is_none() && !stray.is_empty() {
        return None;
    }
    let from = takes_input.then(|| {
        Fields::of(item, entries).require("from", "NODE")?.one_or_more(|i| names.reference(i))
    });

    let fields = Fields::of(item, known);
    fields.read("was", |was| check_former_name(was, item.key));
    let operation = match operation {
        Some(item) => names.operation(item, &fields).map(|value| Located {
            value,
            span: item.key_span,
            written: item.key.to_owned(),
        }),
        None => {
            Some(Located { value: Operation::Pass, span: item.key_span, written: "from".into() })
        }
    };
    // With `unwrap`, the formats are those of the topic, which the operation has read.
    let format =
        |key| fields.read(key, |item| fields.get("unwrap").map_or_else(|| item.format(), |_| None));
    Some(Node {
        key_format: format("key_format"),
        value_format: format("value_format"),
        emit: fields.read("emit", Item::emit),
        store: fields.read("store", Item::store),
        to: fields.read("to", |to| to.one_or_more(|i| names.target(i))).unwrap_or_default(),
        on_error: fields.read("on_error", Item::error_policy),
        name: name?,
        span: item.key_span,
        from: from.unwrap_or(Some(Vec::new()))?,
        operation: operation?,
    })
}

/// Checks `was` without keeping it, since only a deployment's plan has a use for the old name.
fn check_former_name(was: Item<'_>, own: &str) -> Option<()> {
    match was.literal("the node's old name")? {
        name if name == own => was.fail("`was` gives the node's own name", "give its old name"),
        name if !is_name(name) => was.fail(format!("`{name}` is no node's name"), NAME_RULE),
        _ => Some(()),
    }
}

fn only_operation<'a>(entries: &[Item<'a>]) -> Option<Option<Item<'a>>> {
    let mut operations = entries.iter().copied().filter(|entry| is_operation(entry.key));
    let first = operations.next();
    let second = operations.next();
    if let (Some(first), Some(second)) = (first, second) {
        let help = if second.key == "key_by" && options_of(first.key).contains(&"group_by") {
            "did you mean `group_by`?".to_owned()
        } else {
            format!("a node has one operation: move `{}` to a node that reads this one", second.key)
        };
        second.refuse_key(format!("this node has both `{}` and `{}`", first.key, second.key), help);
        return None;
    }
    Some(first)
}

fn refuse(entry: Item<'_>, operation: Option<Item<'_>>, options: &[&str], all: &[Item<'_>]) {
    let key = entry.key;
    let is_present = |parent: &str| all.iter().any(|entry| entry.key == parent);
    let home = NESTED
        .iter()
        .find(|(parent, keys)| keys.contains(&key) && (is_present(parent) || *parent == "store"));
    if let Some((parent, _)) = home {
        let help = format!("move it there: `{parent}: {{ {key}: ... }}`");
        return entry.refuse_key(format!("`{key}` belongs inside `{parent}`"), help);
    }
    let takers: Vec<_> = OPERATIONS.iter().filter(|o| o.1.contains(&key)).map(|o| o.0).collect();
    if takers.is_empty() {
        let mut keys = [options, &COMMON].concat();
        if operation.is_none() {
            keys.extend(OPERATIONS.map(|operation| operation.0));
        }
        let help = suggest::instead_of(key, &keys);
        return entry.refuse_key(format!("unknown key `{key}` in a node"), help);
    }
    // Beside a misspelt operation, its options are not mistakes of their own.
    let is_misspelt = |other: &Item<'_>| suggest::nearest(other.key, &takers).is_some();
    if operation.is_none() && all.iter().any(is_misspelt) {
        return;
    }
    let help = match key {
        "from" => "remove it: this operation names its own input".to_owned(),
        _ if FORMATS.contains(&key) => {
            format!("to change what is written, use `to: {{ topic: NAME, {key}: ... }}`")
        }
        _ => format!("it goes with {}", suggest::one_of(&takers)),
    };
    let subject =
        operation.map_or("a node without an operation".into(), |o| format!("`{}`", o.key));
    entry.refuse_key(format!("{subject} does not take `{key}`"), help);
}
