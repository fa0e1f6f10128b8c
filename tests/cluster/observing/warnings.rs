//! Records that time makes disappear do not go unnoticed.

use std::process::Command;

use serde_json::json;
use weir_test_support::rdkafka::admin::{AdminOptions, AlterConfig, ResourceSpecifier};
use weir_test_support::{Broker, Record, wait_for, wait_until, weir_binary};

use super::app;
use crate::app::{App, block_on, query, stop};

const HOUR: i64 = 3_600_000;

#[test]
fn a_late_record_is_logged_with_the_grace_that_it_needed() {
    let app = app(1);
    app.send_to(&app.input, [5000, 200].map(|time| Record::new("k", "{}").at(time)));
    app.start().wait_for_log(
        "node `secondly` turned away 1 late record, 4s800ms behind its stream time; \
         `grace: 4s1ms` would have kept it",
    );
}

#[test]
fn results_older_than_their_topics_retention_are_reported_until_it_is_raised() {
    let nodes = "nodes: { events: { stream: IN, to: [OUT, OUT-long, OUT-compact, OUT-stamped] } }";
    let app = App::without_topics(Broker::shared(), nodes);
    app.broker.create_topic(&app.input, 1);
    let short = ("retention.ms", "3600000");
    for (suffix, settings) in [
        ("", &[short][..]),
        ("-long", &[("retention.ms", "86400000")]),
        ("-compact", &[short, ("cleanup.policy", "compact")]),
        ("-stamped", &[short, ("message.timestamp.type", "LogAppendTime")]),
    ] {
        app.broker.create_topic_with(&format!("{}{suffix}", app.output), 1, settings);
    }
    let mut instance = app.start();
    let send = |age: i64, total: usize| {
        let time = jiff::Timestamp::now().as_millisecond() - age;
        app.send_to(&app.input, [Record::new("k", "1").at(time)]);
        app.broker.wait_for_records(&format!("{}-long", app.output), total);
    };
    send(0, 1);
    send(2 * HOUR, 2);
    let start = format!("Kafka may delete results in topic `{}` within minutes", app.output);
    instance.wait_for_log(&start);
    send(3 * HOUR, 3);

    let expiring = || query(&instance, "/v1/status")["instances"][0]["expiring"].take();
    let found = wait_for("the oldest result", || {
        Some(expiring()).filter(|found| found[0]["age_ms"].as_i64() >= Some(3 * HOUR))
    });
    let entry = json!({ "topic": app.output, "retention_ms": HOUR, "age_ms": found[0]["age_ms"] });
    assert_eq!(found, json!([entry]));
    let status = Command::new(weir_binary()).args(["status", "--url", instance.address()]).output();
    let status = String::from_utf8(status.unwrap().stdout).unwrap();
    assert!(status.contains(&start) && status.contains("retention.ms=3600000."), "{status}");

    let raised = AlterConfig::new(ResourceSpecifier::Topic(&app.output)).set("retention.ms", "-1");
    let altered = block_on(app.admin().alter_configs([&raised], &AdminOptions::new())).unwrap();
    assert!(altered[0].is_ok(), "{altered:?}");
    wait_until("the status to clear", || expiring() == json!([]));
    send(4 * HOUR, 4);
    let log = stop(instance);
    assert_eq!(log.matches("Kafka may delete").count(), 1, "{log}");
}
