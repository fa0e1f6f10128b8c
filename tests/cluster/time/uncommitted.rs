//! A partition whose records are in an open transaction is behind, though it looks quiet.

use serde_json::json;

use super::MINUTELY;
use super::events::{self, Event, SECOND, START, customer_row, merged};
use super::results::Shape;
use super::transaction::Transaction;
use super::trial::Trial;

const PARTITIONS: u16 = 3;

/// Starts on the events, of which those in `topic`'s partition 1 are not committed yet.
fn start_with_open_transaction(trial: &mut Trial, events: &[Event], topic: &str) -> Transaction {
    let (uncommitted, rest): (Vec<_>, Vec<_>) =
        events.iter().partition(|event| event.topic == topic && event.partition(PARTITIONS) == 1);
    let transaction = Transaction::begin(trial.app.broker);
    transaction.write(&trial.input(topic), uncommitted.into_iter().map(Event::record));
    trial.write(rest);
    trial.start(1, &[]);
    transaction
}

#[test]
fn a_window_waits_for_the_source_of_its_repartition() {
    let events = events::orders(2000, SECOND);
    let mut trial = Trial::new(PARTITIONS, MINUTELY, &[("counts", Shape::Log)], &events);
    let transaction = start_with_open_transaction(&mut trial, &events, "orders");
    trial.await_waiting(&json!({ "task": 0, "node": "counts", "held_by": 1 }));
    transaction.commit();
    assert_eq!(trial.finish().sum("counts", ""), 2000);
}

#[test]
fn a_join_waits_for_its_own_table() {
    let body = "
nodes:
  visits: { stream: IN-visits }
  customers: { table: IN-customers }
  named: { from: visits, join: { with: customers, type: left }, to: OUT-named }";
    // Each visit follows an update of its customer's row.
    let rows = (0..400).map(|n| customer_row(n, n, START + 2 * n));
    let visit = |n| Event {
        topic: "visits",
        key: events::customer(n),
        value: json!(n),
        timestamp: START + 2 * n + 1,
    };
    let events = merged(rows.collect(), (0..400).map(visit));
    let mut trial = Trial::new(PARTITIONS, body, &[("named", Shape::Log)], &events);
    let transaction = start_with_open_transaction(&mut trial, &events, "customers");

    let mut others = trial.expected.clone();
    others.retain(|place| events::partition_of(&place.key, PARTITIONS) != 1);
    trial.await_results(&others);
    trial.await_waiting(&json!({ "task": 1, "topic": trial.input("customers"), "held_by": 1 }));
    transaction.commit();
    let results = trial.finish();
    let current = results.values("named").filter(|pair| pair["left"] == pair["right"]["version"]);
    assert_eq!(current.count(), 400);
}
