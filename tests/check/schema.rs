//! `weir schema` agrees with the parser on every key and every fixed choice.

use std::collections::BTreeSet;
use std::process::Command;

use boon::{Compiler, ErrorKind, SchemaIndex, Schemas, ValidationError};
use serde_json::{Value, json};
use weir_pipeline::{Diagnostic, FixedEnvironment};
use weir_test_support::weir_binary;

/// Like no valid name, so that the parser lists all of them.
const STRANGE: &str = "qqqqqqqq";

/// Has each key and each form of value at least once.
fn everything() -> Value {
    let avro = json!({"format": "avro", "schema": "a.avsc", "subject": "a", "register": false, "references": ["b.avsc"]});
    let store = json!({"key_format": "long", "value_format": "bytes", "ttl": "1h", "kind": "memory", "query": false});
    let chosen = json!({"using": {"field": "a"}, "allow": ["x", "y"]});
    let target = json!({"topic": chosen, "key_format": "bytes", "value_format": "string", "partitioner": "fnv1a", "window_key": true});
    let nodes = json!({
        "s": {"stream": ["s"], "start": "latest", "timestamp": {"field": "t", "unit": "s", "format": "%s"}},
        "u": {"stream": "u", "timestamp": {"using": "p.f"}, "on_error": "skip", "was": "old"},
        "t": {"table": "t", "store": {"history": "1d", "kind": "rocksdb", "query": true}},
        "g": {"global": "g", "value_format": avro, "partitioner": "p.f"},
        "proto": {"stream": "proto", "value_format": {"format": "protobuf", "schema": "a.proto", "message": "A"}},
        "merged": {"from": ["s", "u"], "to": ["x", {"topic": "y"}]},
        "filtered": {"from": "s", "filter": "p.f"},
        "valued": {"from": "s", "map_values": "p.f"},
        "mapped": {"from": "s", "map": "p.f", "keep_key": true},
        "many": {"from": "s", "flat_map": "p.f"},
        "keyed": {"from": "s", "key_by": {"field": ["a", "b"]}},
        "routed": {"from": "s", "branch": {"using": "p.f", "ports": ["a"]}},
        "moved": {"from": "s", "repartition": {"partitions": 2, "partitioner": "crc32"}},
        "updates": {"from": "t", "to_stream": {}},
        "latest": {"from": "s", "to_table": {}, "store": {"ttl": "1h30m"}, "emit": {"at_most_every": "1s"}},
        "counted": {"from": "s", "count": {}, "window": {"tumbling": "1m", "grace": 0}, "to": target},
        "reduced": {"from": "s", "reduce": "p.f", "window": {"sliding": "1m", "grace": "0s"}, "emit": "final"},
        "summed": {"from": "s", "aggregate": "p.f", "group_by": "p.f", "window": {"session": "1m", "grace": "1s"}},
        "both": {"cogroup": {"s": "p.f"}, "window": {"hopping": "2m", "advance": "1m", "grace": "1s", "retention": "1d"}},
        "paired": {"from": "s", "join": {"with": "u", "type": "left", "using": "p.f", "within": {"before": "1s", "after": "0s"}, "grace": "1s"}},
        "found": {"from": "s", "join": {"with": "g", "by": "p.f"}},
        "run": {"from": "s", "process": {"using": "p.f", "stores": {"a": store}, "reads": ["t"], "ports": ["b"]}},
    });
    let members = json!({
        "a": {"count": {}, "where": "value.a"}, "b": {"sum": "value.b"}, "c": {"avg": "value.b"},
        "d": {"min": "value.b"}, "e": {"max": "value.b"}, "f": {"first": "value.b"}, "g": {"last": "value.b"},
        "h": {"count_distinct": "value.b"}, "i": {"approx_distinct": "value.b"},
        "j": {"approx_percentile": "value.b", "at": 95}, "k": {"top": "value.c", "by": "value.b", "n": 3},
    });
    let plain = json!({"format": "avro", "schema": "a.avsc", "registry": false});
    let without_plugins = json!({
        "matched": {"stream": {"pattern": "logs-.*"}, "timestamp": {"expr": "value.t", "zone": "UTC", "format": "%F %T"}},
        "changes": {"table": "changes", "unwrap": "debezium", "value_format": plain},
        "kept": {"from": "s", "filter": {"expr": "value.a"}},
        "picked": {"from": "s", "select": {"a": "value.a"}},
        "edited": {"from": "s", "set": {"a": "value.b"}, "drop": ["b"]},
        "split": {"from": "s", "branch": {"when": {"a": "value.a"}}},
        "once": {"from": "s", "deduplicate": {"by": {"expr": "value.id"}, "within": "1h"}},
        "daily": {"from": "s", "aggregate": members, "window": {"calendar": "day", "zone": "UTC", "grace": "1s"}},
    });
    let nodes = [nodes, without_plugins].into_iter().flat_map(|it| it.as_object().unwrap().clone());
    json!({
        "application": "app", "x-anchors": [1], "kafka": {"linger.ms": 5}, "nodes": Value::from_iter(nodes),
        "plugins": {"p": {"path": "p.wasm", "sha256": "a".repeat(64), "settings": {"a": [1]}, "limits": {"memory": "1GiB", "timeout": "${T:-1s}"}}},
        "guarantee": "exactly-once", "commit_interval": "1s", "failover_timeout": "9s", "standbys": 1,
        "cache_memory": "1GiB", "on_error": {"dead_letter": "dead"}, "idle": "1m", "max_clock_skew": "1m",
        "topics": {"create": true, "replication_factor": 3, "config": {"min.insync.replicas": 2}},
        "schema_registry": {"url": "http://127.0.0.1:1", "username": "a", "password": "b", "ca": "ca.pem"},
        "http": {"token": "a", "read_token": "b", "cors": ["https://a.example"], "tls": {"cert": "a.pem", "key": "b.pem", "ca": "ca.pem"}},
    })
}

struct Schema(Schemas, SchemaIndex, Value);

impl Schema {
    fn printed() -> Self {
        let output = Command::new(weir_binary()).arg("schema").output().unwrap();
        let schema: Value = serde_json::from_slice(&output.stdout).unwrap();
        let (mut schemas, mut compiler) = (Schemas::new(), Compiler::new());
        compiler.add_resource("urn:pipeline", schema.clone()).unwrap();
        let index = compiler.compile("urn:pipeline", &mut schemas).unwrap();
        Self(schemas, index, schema)
    }

    fn check(&self, file: &Value) -> Result<(), String> {
        self.0.validate(file, self.1).map_err(|error| format!("{error:#}"))
    }

    /// The keys that it finds out of place.
    fn strays(&self, file: &Value) -> BTreeSet<String> {
        fn strays(error: &ValidationError) -> Vec<String> {
            match &error.kind {
                ErrorKind::AdditionalProperties { got } => {
                    got.iter().map(|key| key.to_string()).collect()
                }
                _ => error.causes.iter().flat_map(strays).collect(),
            }
        }
        self.0.validate(file, self.1).err().iter().flat_map(strays).collect()
    }
}

fn mistakes(file: &Value) -> Vec<Diagnostic> {
    let text = file.to_string();
    let parsed =
        weir_pipeline::parse("p.yaml".as_ref(), text.as_bytes(), &FixedEnvironment::default());
    parsed.err().map_or(Vec::new(), |mistakes| mistakes.items().to_vec())
}

/// Each value's JSON pointer.
fn places(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(members) => members.iter().map(|(key, value)| (key.clone(), value)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(at, it)| (at.to_string(), it)).collect()
        }
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(key, value)| places(value, &format!("{at}/{key}")));
    below.chain([at.to_owned()]).collect()
}

/// The names that the parser expected instead of [`STRANGE`].
fn expected(file: &Value) -> Option<Vec<String>> {
    let is_about_it = |it: &Diagnostic| {
        it.message.starts_with(&format!("unknown key `{STRANGE}`"))
            || it.message.starts_with(&format!("`{STRANGE}` is not a valid `"))
    };
    let help = mistakes(file).into_iter().find(is_about_it)?.help;
    Some(help.split('`').skip(1).step_by(2).map(String::from).collect())
}

/// The names under any `properties`.
fn known_keys(schema: &Value) -> BTreeSet<String> {
    let named = places(schema, "").into_iter();
    let keys = named.filter_map(|place| Some(place.rsplit_once("/properties/")?.1.to_owned()));
    keys.filter(|key| !key.contains('/')).collect()
}

#[test]
fn both_accept_a_file_with_every_key() {
    let (schema, file) = (Schema::printed(), everything());
    assert_eq!(mistakes(&file), []);
    schema.check(&file).unwrap();
    let used = places(&file, "");
    for key in known_keys(&schema.2) {
        assert!(used.iter().any(|place| place.ends_with(&format!("/{key}"))), "`{key}` is unused");
    }
}

#[test]
fn each_mapping_takes_the_keys_that_the_parser_lists() {
    let (schema, file) = (Schema::printed(), everything());
    let mut closed = 0;
    for place in places(&file, "").iter().filter(|at| file.pointer(at).unwrap().is_object()) {
        let with = |keys: &BTreeSet<String>| {
            let mut file = file.clone();
            let members = file.pointer_mut(place).unwrap().as_object_mut().unwrap();
            keys.iter().for_each(|key| _ = members.entry(key).or_insert(Value::Null));
            file
        };
        let strange = with(&[STRANGE.to_owned()].into());
        let Some(listed) = expected(&strange) else {
            assert_eq!(schema.strays(&strange), [].into(), "{place}");
            continue;
        };
        closed += 1;
        let mut tried = known_keys(&schema.2);
        tried.extend(listed.iter().cloned().chain([STRANGE.to_owned()]));
        if place.starts_with("/nodes/") && place.matches('/').count() == 2 {
            // A second operation would make the first one's keys strays too.
            let operations =
                schema.2["properties"]["nodes"]["additionalProperties"]["allOf"].as_array();
            tried.retain(|key| {
                operations.unwrap().iter().all(|rule| rule["if"]["required"][0] != **key)
            });
        }
        let strays = schema.strays(&with(&tried));
        for key in &tried {
            assert_eq!(!strays.contains(key), listed.contains(key), "`{key}` in {place}");
        }
    }
    assert!(closed > 50, "{closed}");
}

#[test]
fn each_choice_has_the_values_that_the_parser_lists() {
    let (schema, file) = (Schema::printed(), everything());
    let mut choices = 0;
    for place in places(&file, "").iter().filter(|at| file.pointer(at).unwrap().is_string()) {
        let with = |value: &str| {
            let mut file = file.clone();
            *file.pointer_mut(place).unwrap() = json!(value);
            file
        };
        let Some(listed) = expected(&with(STRANGE)) else { continue };
        choices += 1;
        assert!(schema.check(&with(STRANGE)).is_err(), "{place}");
        listed.iter().for_each(|value| schema.check(&with(value)).unwrap());
    }
    assert!(choices > 10, "{choices}");
}
