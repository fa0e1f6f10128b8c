//! Topic patterns, while topics come and go.

use std::ops::Range;

use serde_json::json;
use weir_test_support::{Broker, wait_until};

use crate::app::{App, numbered, ready, stop};

/// The pattern also matches the sink, and the application's own topics.
const COUNT_ALL: &str = "
nodes:
  events: { stream: { pattern: 'APP.*' }, start: latest }
  counts: { from: events, count: {}, emit: every, to: OUT }";

fn add_topic(app: &App<'_>, region: &str, partitions: u16, numbers: Range<usize>) -> String {
    let topic = format!("{}-{region}", app.name);
    app.broker.create_topic(&topic, partitions);
    app.send_to(&topic, numbers.map(numbered));
    topic
}

/// The number, the command and the topics removed, of each deployment that is listed.
fn listed(app: &App<'_>) -> Vec<serde_json::Value> {
    let mut listing = app.deployments();
    let rows = listing["deployments"].as_array_mut().unwrap().drain(..);
    rows.map(|it| json!([it["number"], it["command"], it["removed"]])).collect()
}

#[test]
fn each_matching_topic_is_counted_once_as_topics_come_and_go() {
    let app = App::without_topics(Broker::shared(), COUNT_ALL);
    let file = std::fs::read_to_string(app.file()).unwrap().replace("APP", &app.name);
    std::fs::write(app.file(), file).unwrap();
    app.broker.create_topic(&app.output, 2);
    let mut instances = ["a", "b"].map(|name| app.launch(name).start());
    instances.iter_mut().for_each(|it| it.wait_for_log("no topic matches the pattern"));

    let first = add_topic(&app, "eu", 2, 0..48);
    let instances = instances.map(ready);
    app.assert_counted(48);
    let wider = add_topic(&app, "us", 3, 48..96);
    app.assert_counted(96);
    assert_eq!(listed(&app), [json!([2, "topics", 0]), json!([1, "run", null])]);

    // Its reroute topic must be drained, by tasks that can no longer read it.
    app.broker.delete_topic(&wider);
    app.send_to(&first, (96..120).map(numbered));
    let settled = [json!([3, "topics", 1]), json!([1, "run", null])];
    wait_until("the deleted topic to be dropped", || {
        app.deployments()["current"] == 3 && listed(&app) == settled
    });
    app.assert_counted(120);

    drop(instances.map(stop));
    app.send_to(&first, (120..144).map(numbered));
    let instance = app.start();
    app.assert_counted(144);
    assert_eq!(listed(&app), settled);
    assert!(!stop(instance).contains("drift"));
}

#[test]
fn a_rollback_passes_over_changes_of_topics() {
    let tagging = |tag: &str| {
        format!(
            "nodes:
  events: {{ stream: {{ pattern: 'IN-.*' }} }}
  tagged: {{ from: events, select: {{ topic: topic, tag: '{tag}' }}, to: OUT }}"
        )
    };
    let app = App::new(1, &tagging("1"));
    let _instance = app.start();
    app.deploy(&tagging("2"), &[]).succeeded();
    let topic = add_topic(&app, "in-eu", 1, 0..1);
    app.broker.wait_for_records(&app.output, 1);
    app.roll_back(&[]).succeeded();
    assert_eq!(app.deployments()["deployments"][0]["to"], 1);
    app.send_to(&topic, [numbered(1)]);
    let values = app.broker.wait_for_records(&app.output, 2).into_iter().map(|it| it.json());
    assert_eq!(Vec::from_iter(values), [2, 1].map(|tag| json!({ "topic": topic, "tag": tag })));
}
