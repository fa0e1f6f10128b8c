//! What rerouting asks of the cluster, and what stays as it is.

use serde_json::json;
use weir_test_support::{Record, wait_until};

use super::{assert_counts_are_found, by_crc32};
use crate::app::{App, COUNT, KEYS, key, numbered, query, stop, under_load};
use crate::deploy::Ended;
use crate::scaling::status;
use crate::topics::grow_input;

#[test]
fn tables_keep_the_newer_row_of_a_key_that_moved_while_nothing_ran() {
    let app = App::new(2, "nodes: { rows: { table: IN, to: OUT }, all: { global: IN } }");
    let rows =
        |value: i64| (0..KEYS).map(move |it| Record::new(key(it), value.to_string()).at(value));
    let instance = app.start();
    app.send_to(&app.input, rows(2000));
    app.broker.wait_for_records(&app.output, KEYS);
    stop(instance);

    grow_input(&app, 5);
    // Even keys get a newer row, and odd ones an older, each in a new partition.
    let moved = rows(3000).step_by(2).chain(rows(1000).skip(1).step_by(2));
    app.send_to(&app.input, moved.map(|record| record.on_partition(4)));
    let instance = app.start();
    let position = format!("min_position={}:4:{}", app.input, KEYS - 1);
    for (store, number) in
        ["rows", "all"].into_iter().flat_map(|it| (0..KEYS).map(move |n| (it, n)))
    {
        let row = query(&instance, &format!("/v1/stores/{store}/keys/{}?{position}", key(number)));
        assert_eq!(row["value"], [3000, 2000][number % 2], "{store}: {row}");
    }
}

#[test]
fn an_older_update_from_another_partition_does_not_undo_a_deletion_from_before_the_rerouting() {
    for timestamp in ["", ", timestamp: { field: at }"] {
        let app = App::new(
            2,
            &format!("nodes: {{ rows: {{ table: IN, emit: every, to: OUT{timestamp} }} }}"),
        );
        let row =
            |number, at: i64| Record::new(key(number), json!({ "at": at }).to_string()).at(at);
        let deletion = |number| Record { value: None, ..row(number, 2000) };
        let instance = app.start();
        app.send_to(&app.input, (0..KEYS).map(|it| row(it, 2000)).chain((0..KEYS).map(deletion)));
        app.broker.wait_for_records(&app.output, 2 * KEYS);
        stop(instance);

        grow_input(&app, 3);
        let moved = (0..KEYS).map(|it| row(it, [3000, 1000][it % 2]).on_partition(2));
        app.send_to(&app.input, moved);
        let instance = app.start();
        let position = format!("min_position={}:2:{}", app.input, KEYS - 1);
        let page = query(&instance, &format!("/v1/stores/rows/keys?{position}"));
        let values =
            Vec::from_iter(page["items"].as_array().unwrap().iter().map(|it| &it["value"]));
        assert_eq!(values, vec![&json!({ "at": 3000 }); KEYS / 2], "{page}");
    }
}

#[test]
fn a_task_holds_until_the_topic_that_it_may_not_create_is_there() {
    let app = App::new(2, &format!("topics: {{ create: false }}\n{COUNT}"));
    let topics = |option| Ended::of(&mut app.command("topics", &app.file(), &[option])).succeeded();
    let reroute = app.reroute_topic(&app.input);
    let listed = topics("--json").json();
    let spare = listed["internal"].as_array().unwrap().iter().filter(|it| it["on_demand"] == true);
    assert_eq!(Vec::from_iter(spare.map(|it| &it["name"])), [&json!(reroute)]);
    topics("--create");
    app.broker.delete_topic(&reroute);

    let instance = app.start();
    app.send(0..48);
    app.assert_counted(48);
    app.send_by_crc32(48..96, 2);
    wait_until("a task to name the topic", || {
        let names_it = |error: &str| error.contains(&reroute);
        status(&instance).0.iter().any(|task| task["error"].as_str().is_some_and(names_it))
    });
    assert!(app.broker.read_committed(&app.output).len() < 96);
    topics("--create");
    app.assert_counted(96);
    assert_counts_are_found(&[instance], 96);
}

#[test]
fn with_no_partitioner_records_stay_where_they_are() {
    let app = App::new(3, &COUNT.replace("stream: IN", "stream: IN, partitioner: none"));
    let instance = app.start();
    app.send_to(&app.input, (0..48).map(|number| numbered(number).on_partition(2)));
    app.assert_counted(48);
    assert!((0..KEYS).all(
        |it| query(&instance, &format!("/v1/stores/counts/keys/{}", key(it)))["partition"] == 2
    ));
    assert!(!app.reroutes(&app.input));
}

#[test]
fn a_new_join_of_state_that_lies_by_two_partitioners_is_refused() {
    let apart = "nodes:\n  a: { table: IN, to: OUT }\n  b: { table: OTHER, to: OUT }";
    let app = App::new(4, apart);
    app.send(0..KEYS);
    app.send_to(&app.other, (0..KEYS).map(|number| by_crc32(numbered(number), 4)));
    let _instance = app.start();
    let joined = format!("{apart}\n  c: {{ from: a, join: {{ with: b }} }}");
    app.deploy(&joined, &[]).failed(2, "do not lie by the same partitioner");
    app.deploy(&joined, &["--discard-state", "b"]).succeeded();
    wait_until("the table to be rerouted", || app.reroutes(&app.other));
}

#[test]
fn a_rerouted_source_changes_its_format_leaves_and_returns_with_each_record_once() {
    let app = App::new(3, COUNT);
    let _instance = app.start();
    let scattered = |number| numbered(number).on_partition(number as i32 / 7 % 3);
    let sent = under_load(app.broker, &app.input, 0, scattered, || {
        let reroute = app.reroute_topic(&app.input);
        let is_used = || app.broker.watermarks(&reroute).iter().any(|held| held.end > 0);
        wait_until("the source to be rerouted", || app.reroutes(&app.input) && is_used());
        app.deploy(&COUNT.replace("stream: IN", "stream: IN, value_format: string"), &[])
            .succeeded();
        app.deploy(&COUNT.replace("stream: IN", "stream: OTHER"), &[]).succeeded();
        app.deploy(COUNT, &[]).succeeded();
        app.await_progress();
    });
    app.assert_counted(sent);
    app.await_messages("draining", 2);
}
