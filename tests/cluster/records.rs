//! What is read, and what arrives.

use serde_json::json;
use weir_test_support::rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use weir_test_support::{PATIENCE, Record, wait_until};

use crate::app::{App, COPY, COUNT, numbered, query, stop};

#[test]
fn aborted_and_open_transactions_upstream_are_not_read() {
    let app = App::new(1, COPY);
    let upstream: BaseProducer =
        app.broker.client_config().set("transactional.id", &app.input).create().unwrap();
    upstream.init_transactions(PATIENCE).unwrap();
    let write = |number: usize| {
        upstream.begin_transaction().unwrap();
        let value = json!({ "n": number }).to_string();
        upstream.send(BaseRecord::to(&app.input).key("k").payload(&value)).unwrap();
        upstream.flush(PATIENCE).unwrap();
    };
    let instance = app.start();
    for number in 0..6 {
        write(number);
        match number % 2 {
            0 => upstream.commit_transaction(PATIENCE).unwrap(),
            _ => upstream.abort_transaction(PATIENCE).unwrap(),
        }
    }
    write(6);
    // Six records and six markers, so that lag tools see no lag behind the open transaction.
    wait_until("the offset to pass the markers", || {
        app.broker.committed_offsets(&app.name, &app.input) == [Some(12)]
    });
    stop(instance);
    assert_eq!(app.numbers(3), [0, 2, 4]);
}

#[test]
fn a_global_table_is_whole_before_the_first_record_and_keeps_following() {
    let app = App::new(
        3,
        "
nodes:
  events: { stream: IN }
  names: { global: OTHER }
  named: { from: events, join: { with: names, by: { field: n } }, to: OUT }",
    );
    let name = |number: usize, name: &str| Record::new(number.to_string(), json!(name).to_string());
    app.send(4900..5000);
    app.send_to(&app.other, (0..5000).map(|number| name(number, "old")));
    let instance = app.start();
    let joined = app.broker.wait_for_records(&app.output, 100);
    assert!(joined.iter().all(|record| record.json()["right"] == "old"));

    app.send_to(&app.other, [name(7, "new")]);
    wait_until("the update", || query(&instance, "/v1/stores/names/keys/7")["value"] == "new");
    stop(instance);
    let instance = app.start();
    assert_eq!(query(&instance, "/v1/stores/names/keys/7")["value"], "new");
    assert!(stop(instance).contains("loaded the global tables records=0 "));
}

#[test]
fn idle_closes_the_windows_of_a_quiet_partition() {
    let app = App::new(
        2,
        "
idle: 500ms
nodes:
  events: { stream: IN }
  moved: { from: events, repartition: {} }
  recent: { from: moved, count: {}, window: { tumbling: 1s, grace: 0s }, emit: final, to: OUT }",
    );
    app.send_to(&app.input, [numbered(0)]);
    let _instance = app.start();
    assert_eq!(app.broker.wait_for_records(&app.output, 1)[0].json(), json!(1));
}

#[test]
fn a_commit_of_many_batches_keeps_each_partitions_order() {
    // The first line continues the file's `kafka` section.
    let app = App::new(3, &format!("  batch.size: 2000\ncommit_interval: 1s\n{COUNT}"));
    app.send(0..30_000);
    let _instance = app.start();
    app.assert_counted(30_000);
}
