//! `weir reset`

use std::process::Command;

use serde_json::{Value, json};
use weir_test_support::{Process, Record, weir_binary};

use crate::app::{App, COPY, COUNT, KEYS, key, numbered, query, stop};

/// Starts `weir COMMAND FILE ARGUMENTS`.
pub fn spawn(app: &App, command: &str, arguments: &[&str]) -> Process {
    let mut weir = Command::new(weir_binary());
    weir.arg(command).arg(app.file()).args(arguments);
    Process::spawn(weir.env("KAFKA_BOOTSTRAP", app.broker.bootstrap()))
}

/// Its stdout if it succeeds, and else its stderr.
#[track_caller]
pub fn finish(mut process: Process, status: i32) -> String {
    assert_eq!(process.wait_exit().code(), Some(status));
    if status == 0 { process.output() } else { process.log() }
}

#[track_caller]
fn reset(app: &App, arguments: &[&str], status: i32) -> String {
    finish(spawn(app, "reset", arguments), status)
}

fn topics_with_prefix(app: &App) -> Vec<String> {
    app.broker.topics().into_keys().filter(|name| name.starts_with(&app.internal(""))).collect()
}

#[test]
fn it_clears_only_what_the_stopped_application_recorded_and_survives_being_killed() {
    let app = App::new(2, COUNT);
    let bystanders = ["old.changelog", "reports"].map(|suffix| app.internal(suffix));
    for topic in &bystanders {
        app.broker.create_topic(topic, 1);
        app.send_to(topic, [numbered(0)]);
    }
    app.send(0..2 * KEYS);
    let instance = app.start();
    app.assert_counted(2 * KEYS);
    let before = topics_with_prefix(&app);
    assert!(reset(&app, &["--yes"], 1).contains("is running"));
    stop(instance);
    let preview = reset(&app, &[], 2);
    assert!(preview.contains(&app.internal("counts.changelog")) && preview.contains("add --yes"));
    assert_eq!(topics_with_prefix(&app), before);

    let mut doomed = spawn(&app, "reset", &["--yes"]);
    doomed.wait_for_log("deleting topic");
    doomed.kill();
    reset(&app, &["--yes"], 0);
    assert_eq!(topics_with_prefix(&app), bystanders);
    assert_eq!(app.broker.committed_offsets(&app.name, &app.input), [None, None]);

    // The state directory still holds the old counts.
    let _instance = app.start();
    let records = app.broker.wait_for_records(&app.output, 4 * KEYS);
    for key in (0..KEYS).map(key) {
        let counts = records.iter().filter(|record| record.key_text() == key).map(Record::json);
        assert_eq!(counts.collect::<Value>(), json!([1, 2, 1, 2]), "for {key}");
    }
}

#[test]
fn a_time_rewinds_streams_and_a_table_is_read_whole() {
    let body = "
nodes:
  events: { stream: IN }
  names: { table: OTHER }
  counts: { from: events, count: {}, to: OUT }";
    let app = App::new(2, body);
    let at =
        |partition, seconds: i64| Record::new("k", "1").on_partition(partition).at(1000 * seconds);
    app.send_to(&app.input, [at(0, 1), at(0, 2), at(0, 60), at(0, 3), at(1, 1)]);
    app.send_to(&app.other, [Record::new("early", "7").at(1)]);
    for refused in ["yesterday", "1700000000", "01/02/2024"] {
        reset(&app, &["--yes", "--to", refused], 2);
    }
    let report = reset(&app, &["--yes", "--json", "--to", "1970-01-01 00:01"], 0);
    assert_eq!(
        serde_json::from_str::<Value>(&report).unwrap(),
        json!({ "deleted": [], "sources": [
            { "topic": app.input, "table": false, "start": "offsets", "offsets": [2, 1] },
            { "topic": app.other, "table": true, "start": "earliest" },
        ] })
    );
    let instance = app.start();
    weir_test_support::wait_until("both topics to be read", || {
        let table = app.broker.committed_offsets(&app.name, &app.other);
        table.contains(&Some(1))
            && app.broker.committed_offsets(&app.name, &app.input)[0] == Some(4)
    });
    assert_eq!(app.broker.read_committed(&app.output).last().unwrap().json(), json!(2));
    assert_eq!(query(&instance, "/v1/stores/names/keys/early")["value"], 7);
}

#[test]
fn a_topic_of_someone_elses_under_an_internal_name_is_neither_used_nor_deleted() {
    let app = App::new(1, COPY);
    let theirs = app.internal("tokens");
    app.broker.create_topic(&theirs, 1);
    app.send_to(&theirs, [numbered(0)]);
    let mut instance = app.launch("a").start();
    assert_eq!(instance.wait_exit().code(), Some(2));
    assert!(instance.log().contains(&format!("topic `{theirs}` holds records")));
    assert!(reset(&app, &["--yes"], 1).contains(&format!("topic `{theirs}` holds records")));
    assert_eq!(app.broker.read_committed(&theirs).len(), 1);

    finish(spawn(&app, "topics", &["--adopt"]), 0);
    reset(&app, &["--yes"], 0);
    assert_eq!(topics_with_prefix(&app), [""; 0]);
}
