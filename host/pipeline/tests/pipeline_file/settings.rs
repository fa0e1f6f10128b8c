//! The keys around `nodes`.

use std::path::Path;
use std::time::Duration;

use serde_json::json;
use weir_pipeline::config::{Guarantee, Limits};
use weir_pipeline::parse_millis;

use crate::support::{file, parse, refused, refused_file};

const MINIMAL: &str = "application: app\nnodes: { s: { stream: s } }\n";

#[test]
fn defaults() {
    let parsed = parse(MINIMAL).unwrap();
    let pipeline = parsed.pipeline();
    assert_eq!(
        (pipeline.guarantee, pipeline.standbys, pipeline.idle),
        (Guarantee::ExactlyOnce, 0, None)
    );
    assert_eq!(pipeline.commit_interval, Duration::from_millis(100));
    assert_eq!(pipeline.failover_timeout, Duration::from_secs(6));
    assert_eq!(pipeline.cache_memory_bytes, 512 << 20);
    assert_eq!(pipeline.topology.max_clock_skew, 3_600_000);
    assert!(pipeline.topics.create);
}

#[test]
fn every_setting_is_read() {
    let settings = "
guarantee: at-least-once
commit_interval: 1s
failover_timeout: 1m
standbys: 2
cache_memory: 1.5GiB
idle: 30s
max_clock_skew: 0s
topics: { create: false, replication_factor: 3, config: { min.insync.replicas: 2 } }
http: { token: abc, tls: { cert: cert.pem, key: /keys/key.pem } }
plugins: { p: { path: ../p.wasm, limits: { memory: 16MiB, timeout: 250ms } } }
";
    let parsed = parse(format!("{MINIMAL}{settings}")).unwrap();
    let pipeline = parsed.pipeline();
    assert_eq!((pipeline.guarantee, pipeline.standbys), (Guarantee::AtLeastOnce, 2));
    let durations = [pipeline.commit_interval, pipeline.failover_timeout, pipeline.idle.unwrap()];
    assert_eq!(durations, [1, 60, 30].map(Duration::from_secs));
    assert_eq!((pipeline.cache_memory_bytes, pipeline.topology.max_clock_skew), (1536 << 20, 0));
    assert_eq!((pipeline.topics.create, pipeline.topics.replication_factor), (false, Some(3)));
    assert_eq!(pipeline.topics.config["min.insync.replicas"], "2");
    assert_eq!(pipeline.http.token.as_deref(), Some("abc"));
    let tls = pipeline.http.tls.as_ref().unwrap();
    assert_eq!([&tls.cert, &tls.key], ["conf/cert.pem", "/keys/key.pem"].map(Path::new));
    assert_eq!(pipeline.plugins[0].path, Path::new("conf/../p.wasm"));
    let limits = Limits { memory_bytes: 16 << 20, timeout: Duration::from_millis(250) };
    assert_eq!(pipeline.plugins[0].limits, limits);
}

#[test]
fn kafka_properties_keep_their_spelling() {
    let kafka = "kafka: { linger.ms: 5, check.crcs: true, sasl.password: 007, bootstrap.servers: ['a:1', 'b:2'], acks: all }";
    let parsed = parse(format!("{MINIMAL}{kafka}")).unwrap();
    assert_eq!(
        json!(parsed.pipeline().kafka),
        json!({ "bootstrap.servers": "a:1,b:2", "check.crcs": "true", "linger.ms": "5", "sasl.password": "007" })
    );
}

#[test]
fn properties_that_would_break_the_guarantee_are_refused() {
    for property in [
        "group.id: g",
        "transactional.id: t",
        "isolation.level: read_uncommitted",
        "enable.auto.commit: true",
        "enable.idempotence: false",
        "acks: 1",
        "topic.request.required.acks: 0",
        "auto.offset.reset: latest",
        "partition.assignment.strategy: range",
        "group.protocol: consumer",
    ] {
        refused(&format!("^kafka: {{ »{property} }}"), "cannot be set here", "remove it: ");
    }
    refused("^topics: { config: { »retention.ms: 1000 } }", "cannot be set here", "delete state");
    refused("^kafka: { sasl: »{ username: u } }", "cannot be a mapping", "with dots");
}

#[test]
fn plugin_settings_become_json() {
    let settings = "{ n: 100, big: 18446744073709551615, x: -1.5, on: true, country: NO, zip: 01234, quoted: '1', none: ~, list: [1, { a: b }] }";
    let plugins =
        |settings| format!("{MINIMAL}plugins: {{ p: {{ path: p, settings: {settings} }} }}");
    let expected = json!({
        "n": 100, "big": u64::MAX, "x": -1.5, "on": true, "country": "NO", "zip": "01234",
        "quoted": "1", "none": null, "list": [1, { "a": "b" }],
    });
    assert_eq!(parse(plugins(settings)).unwrap().pipeline().plugins[0].settings, expected);
    refused_file(&plugins("{ n: »18446744073709551616 }"), "64 bits", "quote it");
}

#[test]
fn durations() {
    let valid =
        ["0", "250ms", "30s", "5 m", "1h30m", "7d", "36500d"].map(|d| parse_millis(d).unwrap());
    assert_eq!(valid, [0, 250, 30_000, 300_000, 5_400_000, 604_800_000, 3_153_600_000_000]);
    for invalid in
        ["", "5", "s", "-1s", "1.5s", "5M", "5m5m", "1s1", "36501d", "9223372036854775807d"]
    {
        assert_eq!(parse_millis(invalid), None, "{invalid}");
    }
}

#[test]
fn wrong_settings() {
    refused_file("»nodes: { s: { stream: s } }", "needs `application`", "add");
    refused_file("application: a\n»nodes: {}", "no nodes", "source");
    refused_file("»- application: a", "cannot be a list", "`application` and `nodes`");
    refused_file(&format!("{MINIMAL}plugins: {{ »p: {{}} }}"), "needs `path`", "p.wasm");
    refused("^commit_interval: »100", "not a valid value", "250ms");
    refused("^commit_interval: »1h", "too long", "5m");
    refused("^»idle:", "has no value", "duration");
    refused("^standbys: »-1", "not a valid value", "0 to 100");
    refused("^cache_memory: »512", "not a valid value", "256MiB");
    refused("^guarantee: »exactly_once", "not a valid", "`exactly-once`?");
    refused("^on_error: »dead_letter", "not a valid value", "{ dead_letter: TOPIC }");
    refused("^http: { token: »'' }", "not a valid value", "printable");
    refused("^http: { »tls: { cert: c } }", "needs `key`", "add");
}

#[test]
fn at_least_once_is_for_pipelines_without_state() {
    let stateless = "^guarantee: at-least-once\ns: { stream: s }\ng: { global: g }\n";
    assert!(parse(file(&format!("{stateless}j: {{ from: s, join: {{ with: g }} }}"))).is_ok());
    refused_file(
        &file(&format!("{stateless}»c: {{ from: s, count: {{}} }}")),
        "keeps state",
        "remove",
    );
}
