//! The keys that a node may have. The reader and the JSON Schema both follow these tables.

/// The keys that any node may have.
pub(super) const COMMON: [&str; 5] = ["to", "on_error", "emit", "store", "was"];
const SOURCE: &[&str] = &["key_format", "value_format", "timestamp", "partitioner", "unwrap"];
const MAPPING: &[&str] = &["from", "key_format", "value_format", "keep_key"];

/// Each operation, with the keys that it takes besides [`COMMON`].
pub(super) const OPERATIONS: [(&str, &[&str]); 21] = [
    ("stream", &["key_format", "value_format", "timestamp", "partitioner", "unwrap", "start"]),
    ("table", SOURCE),
    ("global", SOURCE),
    ("filter", &["from"]),
    ("map_values", &["from", "value_format"]),
    ("select", &["from", "value_format"]),
    ("set", &["from", "value_format", "drop"]),
    ("map", MAPPING),
    ("flat_map", MAPPING),
    ("key_by", &["from", "key_format"]),
    ("branch", &["from"]),
    ("deduplicate", &["from"]),
    ("repartition", &["from"]),
    ("to_stream", &["from"]),
    ("to_table", &["from"]),
    ("count", &["from", "group_by", "window", "key_format"]),
    ("reduce", &["from", "group_by", "window", "key_format"]),
    ("aggregate", &["from", "group_by", "window", "key_format", "value_format"]),
    ("cogroup", &["window", "value_format"]),
    ("join", &["from", "value_format"]),
    ("process", MAPPING),
];

/// Whether `key` is an option of nodes that have `operation`.
pub(super) fn stands_beside(operation: &str, key: &str) -> bool {
    is_operation(operation) && (options_of(operation).contains(&key) || COMMON.contains(&key))
}

pub(super) fn is_operation(key: &str) -> bool {
    OPERATIONS.iter().any(|operation| operation.0 == key)
}

pub(super) fn options_of(key: &str) -> &'static [&'static str] {
    OPERATIONS.iter().find(|operation| operation.0 == key).map_or(&[], |operation| operation.1)
}
