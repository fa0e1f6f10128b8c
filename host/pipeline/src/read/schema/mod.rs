//! A JSON Schema for pipeline files, for editors. It knows every key and fixed choice, but leaves
//! what depends on other nodes, or on `${..}`, to the parser.

#[cfg(test)]
mod tests;

use serde_json::{Map, Value, json};

use super::node_keys::{COMMON, OPERATIONS};

/// Builds the JSON Schema of pipeline files, in draft 7, which most editors read.
pub fn json_schema() -> Value {
    let mut schema = mapping(settings(), &["application", "nodes"]);
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!("weir pipeline");
    schema["patternProperties"] = json!({ "^x-": true });
    schema
}

/// A key of a mapping, with its description and its value's schema.
type Property = (&'static str, &'static str, Value);

/// Describes a mapping with fixed keys. An absent value counts as an empty mapping.
fn mapping(keys: impl IntoIterator<Item = Property>, required: &[&str]) -> Value {
    let described = keys.into_iter().map(|(key, description, mut schema)| {
        schema["description"] = json!(description);
        (key.to_owned(), schema)
    });
    json!({
        "type": if required.is_empty() { json!(["object", "null"]) } else { json!("object") },
        "properties": Map::from_iter(described),
        "required": required,
        "additionalProperties": false,
    })
}

fn by_name(schema: Value) -> Value {
    json!({ "type": ["object", "null"], "additionalProperties": schema })
}

/// Chooses a schema by the value's type. Unlike `anyOf`, this lets an editor report the one form
/// that was meant.
fn when(kind: &str, then: Value, otherwise: Value) -> Value {
    json!({ "if": { "type": kind }, "then": then, "else": otherwise })
}

fn one_or_more(schema: Value) -> Value {
    when("array", json!({ "items": schema }), schema)
}

/// Allows any scalar: weir reads each as text, and a number or a boolean may come from `${..}`.
fn scalar() -> Value {
    json!({ "type": ["string", "number", "boolean"] })
}

fn choice(names: &[&str]) -> Value {
    json!({ "enum": names })
}

fn duration() -> Value {
    json!({ "type": ["string", "integer"], "pattern": r"^(0|([0-9]+ *(ms|[dhms]) *)+)$|\$\{" })
}

fn function() -> Value {
    json!({ "type": "string", "pattern": r"^[^.]+\..+$" })
}

/// A function without state.
fn stateless() -> Value {
    when("object", mapping([expr()], &["expr"]), function())
}

fn expression() -> Value {
    json!({ "type": ["string", "number", "boolean", "null"] })
}

fn expr() -> Property {
    ("expr", "A CEL expression, such as value.amount >= 10", expression())
}

fn zone() -> Property {
    ("zone", "A time zone, such as Europe/Berlin", scalar())
}

fn aggregate_member() -> Value {
    let keys = [
        (
            "count",
            "The rows, or the inputs that are not null",
            when("object", mapping([], &[]), expression()),
        ),
        ("sum", "The exact sum", expression()),
        ("avg", "The mean", expression()),
        ("min", "The least", expression()),
        ("max", "The greatest", expression()),
        ("first", "The input with the earliest timestamp", expression()),
        ("last", "The input with the latest timestamp", expression()),
        ("count_distinct", "How many inputs differ", expression()),
        ("approx_distinct", "An estimate of how many inputs differ", expression()),
        ("approx_percentile", "An estimate of a percentile", expression()),
        ("top", "The inputs that rank highest", expression()),
        ("where", "Which rows count", expression()),
        ("at", "The percentile, such as 95", scalar()),
        ("by", "What ranks the inputs of top. Default: themselves", expression()),
        ("n", "How many inputs top gives", scalar()),
    ];
    mapping(keys, &[])
}

fn field() -> Property {
    ("field", "A path into the JSON value, such as customer.id", one_or_more(scalar()))
}

fn selector() -> Value {
    when("object", mapping([field(), expr()], &[]), function())
}

fn settings() -> [Property; 15] {
    let limits = [
        ("memory", "For each instance of the plugin. Default: 256MiB", scalar()),
        ("timeout", "For each call. Default: 5s", duration()),
    ];
    let plugin = [
        ("path", "The component, relative to this file", scalar()),
        ("sha256", "The digest that the component must have", scalar()),
        ("settings", "What its functions receive", by_name(json!(true))),
        ("limits", "What it may use", mapping(limits, &[])),
    ];
    let topics = [
        ("create", "Whether weir creates them. Default: true", scalar()),
        ("replication_factor", "Default: the broker's", scalar()),
        ("config", "Topic settings", by_name(one_or_more(scalar()))),
    ];
    let ca = || ("ca", "A PEM file of authorities to trust", scalar());
    let tls = [("cert", "A PEM file", scalar()), ("key", "A PEM file", scalar()), ca()];
    let http = [
        ("token", "The bearer token that requests need", scalar()),
        ("read_token", "A second token, which allows queries and metrics but no taps", scalar()),
        ("cors", "The origins whose pages may query and subscribe", one_or_more(scalar())),
        ("tls", "Serves HTTPS", mapping(tls, &["cert", "key"])),
    ];
    let registry = [
        ("url", "Where it is", one_or_more(scalar())),
        ("username", "For basic authentication", scalar()),
        ("password", "For basic authentication", scalar()),
        ca(),
    ];
    [
        ("application", "The consumer group, and the prefix of internal topics", scalar()),
        ("kafka", "librdkafka properties", by_name(one_or_more(scalar()))),
        ("plugins", "Components, by name", by_name(mapping(plugin, &["path"]))),
        ("nodes", "The graph, by name", by_name(node())),
        ("guarantee", "Default: exactly-once", choice(&["exactly-once", "at-least-once"])),
        ("commit_interval", "How often results become visible. Default: 100ms", duration()),
        ("failover_timeout", "How long a silent instance keeps its tasks. Default: 6s", duration()),
        ("standbys", "Warm copies of each task's state. Default: 0", scalar()),
        ("cache_memory", "For caches, buffers and queues. Default: 512MiB", scalar()),
        on_error(),
        ("idle", "After this long without input, stream time follows the clock", duration()),
        ("max_clock_skew", "How far ahead a timestamp may be. Default: 1h", duration()),
        ("topics", "For internal topics", mapping(topics, &[])),
        ("schema_registry", "For avro, protobuf and json-schema", mapping(registry, &["url"])),
        ("http", "For queries and metrics", mapping(http, &[])),
    ]
}

fn on_error() -> Property {
    let dead_letter = mapping([("dead_letter", "A topic for it", scalar())], &["dead_letter"]);
    let schema = when("object", dead_letter, choice(&["fail", "skip"]));
    ("on_error", "What happens to a record that fails", schema)
}

/// Describes a node, in which each operation allows its own keys.
fn node() -> Value {
    let only = |keys: &[&[&str]]| {
        let allowed = keys.concat().into_iter().map(|key| (key.to_owned(), json!(true)));
        let required = Vec::from_iter(keys.concat().into_iter().filter(|&key| key == "from"));
        json!({ "properties": Map::from_iter(allowed), "required": required, "additionalProperties": false })
    };
    let has = OPERATIONS.map(|(operation, _)| json!({ "required": [operation] }));
    let mut rules = vec![json!({ "if": { "anyOf": has }, "else": only(&[&["from"], &COMMON]) })];
    for ((operation, options), has) in OPERATIONS.into_iter().zip(has) {
        rules.push(json!({ "if": has, "then": only(&[&[operation], options, &COMMON]) }));
    }
    let mut node = mapping(operations().into_iter().chain(options()), &[]);
    node["allOf"] = json!(rules);
    node
}

fn operations() -> [Property; 21] {
    let using = || ("using", "PLUGIN.FUNCTION", function());
    let ports = || ("ports", "The names of its outputs", one_or_more(scalar()));
    let nothing = || mapping([], &[]);
    let within = [
        ("before", "How long before the left record", duration()),
        ("after", "How long after it", duration()),
    ];
    let within = when("object", mapping(within, &["before", "after"]), duration());
    let join = [
        ("with", "The right side", scalar()),
        ("type", "Default: inner", choice(&["inner", "left", "outer"])),
        ("using", "Makes one value of the two", stateless()),
        ("within", "How far apart two streams' records may be", within),
        ("grace", "How long to wait for late records", duration()),
        ("by", "The foreign key, or the key to look up in a global table", selector()),
    ];
    let store = mapping(formats().into_iter().chain(storage()), &[]);
    let process = [
        using(),
        ("stores", "Its own, by name", by_name(store)),
        ("reads", "Tables that it can look up", one_or_more(scalar())),
        ports(),
    ];
    let conditions =
        ("when", "Each port's condition. The first that holds wins", by_name(expression()));
    let mut branch = mapping([using(), ports(), conditions], &[]);
    branch["anyOf"] = json!([{ "required": ["when"] }, { "required": ["using", "ports"] }]);
    let deduplicate = [
        ("by", "The record's id", selector()),
        ("within", "How long an id is remembered", duration()),
    ];
    let aggregate = when("object", by_name(aggregate_member()), function());
    let pattern = ("pattern", "A regular expression for the whole names of topics", scalar());
    let pattern = mapping([pattern], &["pattern"]);
    let repartition = [("partitions", "Default: as needed", scalar()), partitioner()];
    [
        ("stream", "Reads topics as a stream", when("object", pattern, one_or_more(scalar()))),
        ("table", "Reads a topic as a table", one_or_more(scalar())),
        ("global", "Copies a topic to every instance", one_or_more(scalar())),
        ("filter", "Keeps some records", stateless()),
        ("map_values", "Changes each value", stateless()),
        ("select", "Makes each value of these members", by_name(expression())),
        ("set", "Changes these members of each value", by_name(expression())),
        ("map", "Changes each record", stateless()),
        ("flat_map", "Makes any number of records of each", stateless()),
        ("key_by", "Gives each record a new key", selector()),
        ("branch", "Sends each record to a port", branch),
        (
            "deduplicate",
            "Passes the first record of each id",
            mapping(deduplicate, &["by", "within"]),
        ),
        ("repartition", "Passes records through a topic", mapping(repartition, &[])),
        ("to_stream", "A table's updates", nothing()),
        ("to_table", "Each key's latest value", nothing()),
        ("count", "Counts by key", nothing()),
        ("reduce", "Combines each key's values", function()),
        ("aggregate", "Folds each key's values into an accumulator", aggregate),
        ("cogroup", "One accumulator for several streams, by node", by_name(function())),
        ("join", "Joins with another node", mapping(join, &["with"])),
        ("process", "Runs a processor, with stores and timers", mapping(process, &["using"])),
    ]
}

fn options() -> Vec<Property> {
    let window = [
        ("tumbling", "The size of back-to-back windows", duration()),
        ("hopping", "The size of overlapping windows", duration()),
        ("advance", "How far apart hopping windows start", duration()),
        ("sliding", "How far apart a window's records may be", duration()),
        ("session", "The gap that ends a session", duration()),
        ("calendar", "Local days, ISO weeks or months", choice(&["day", "week", "month"])),
        zone(),
        ("grace", "How much longer a window accepts records", duration()),
        ("retention", "How long a window can be queried", duration()),
    ];
    let timestamp = [
        field(),
        expr(),
        zone(),
        ("using", "PLUGIN.FUNCTION", function()),
        ("unit", "Of numbers. Default: an Avro schema's, or ms", choice(&["s", "ms", "us", "ns"])),
        ("format", "A strftime pattern. Default: RFC 3339", scalar()),
    ];
    let throttled = mapping([("at_most_every", "For each key", duration())], &["at_most_every"]);
    let emit = when("object", throttled, choice(&["coalesced", "every", "final"]));
    let history = ("history", "How long old versions are kept", duration());
    let placed = json!({ "anyOf": [choice(&["murmur2", "crc32", "fnv1a", "none"]), stateless()] });
    let own = [
        ("from", "A node, a port, or streams to merge", one_or_more(scalar())),
        ("was", "The node's name in the running deployment", scalar()),
        ("to", "Topics to write", one_or_more(target())),
        ("emit", "Which updates a table passes on. Default: coalesced", emit),
        ("store", "How a table is stored", mapping(storage().into_iter().chain([history]), &[])),
        ("group_by", "The key to aggregate by", selector()),
        ("window", "Aggregates by time", mapping(window, &["grace"])),
        ("timestamp", "Default: the record's", when("object", mapping(timestamp, &[]), function())),
        ("start", "Where a new stream starts. Default: earliest", choice(&["earliest", "latest"])),
        ("unwrap", "Reads change events as the rows that they carry", choice(&["debezium"])),
        ("drop", "Members that set leaves out", one_or_more(scalar())),
        ("keep_key", "Promises that keys stay the same", scalar()),
        ("partitioner", "Where the topic's keys are expected. Default: weir finds out", placed),
        on_error(),
    ];
    own.into_iter().chain(formats()).collect()
}

fn target() -> Value {
    let chosen = [
        ("using", "Gives each record's topic", selector()),
        ("allow", "The topics that it may give", one_or_more(scalar())),
    ];
    let topic = when("object", mapping(chosen, &["using", "allow"]), scalar());
    let own = [
        ("topic", "Its name, or how to choose it", topic),
        ("window_key", "Appends the window to the key, as Kafka Streams does", scalar()),
        partitioner(),
    ];
    when("object", mapping(own.into_iter().chain(formats()), &["topic"]), scalar())
}

fn storage() -> [Property; 3] {
    [
        ("kind", "Default: rocksdb", choice(&["rocksdb", "memory"])),
        ("ttl", "How long a row lasts after its last write, in stream time", duration()),
        ("query", "Whether HTTP serves it. Default: true", scalar()),
    ]
}

fn partitioner() -> Property {
    let schema = json!({ "anyOf": [choice(&["murmur2", "crc32", "fnv1a"]), stateless()] });
    ("partitioner", "Places keys. Default: murmur2", schema)
}

fn formats() -> [Property; 2] {
    let name = || choice(&super::formats::FORMATS.map(|format| format.name()));
    let settings = [
        ("format", "Its name", name()),
        ("schema", "A schema file, relative to this one", scalar()),
        ("subject", "In the registry", scalar()),
        ("register", "Whether weir registers the schema", scalar()),
        ("registry", "Whether records name a schema in a registry. Default: true", scalar()),
        ("message", "A protobuf message in the schema", scalar()),
        ("references", "Avro files that the schema refers to", one_or_more(scalar())),
    ];
    let format = when("object", mapping(settings, &["format"]), name());
    [("key_format", "Of keys", format.clone()), ("value_format", "Of values", format)]
}
