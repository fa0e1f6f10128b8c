//! Stages whose records come back to them. They must neither wait for themselves nor lose order.

use serde_json::{Value, json};

use super::events::{self, CUSTOMERS, Event, SECOND, START, customer_row, merged};
use super::results::{Results, Shape};
use super::trial::Trial;

/// The table is looked up by each transfer's sender, and after a repartition by its recipient.
const LOOKED_UP_TWICE: &str = "
nodes:
  transfers: { stream: IN-transfers }
  customers: { table: IN-customers }
  sent: { from: transfers, join: { with: customers } }
  by_recipient: { from: sent, key_by: { field: left.to } }
  received: { from: by_recipient, join: { with: customers } }";

/// On two instances, so that some records go round within one and some between them.
fn run(body: &str, outputs: &[(&'static str, Shape)], events: &[Event]) -> Results {
    let mut trial = Trial::new(4, body, outputs, events);
    trial.start_on_backlog(2, events);
    trial.finish()
}

/// One a second, keyed by the sender, who is never the recipient. As in [`events::orders`], more
/// follow that only close windows.
fn transfers(count: i64) -> Vec<Event> {
    let transfer = |(n, order): (i64, Event)| Event {
        topic: "transfers",
        key: events::customer(n),
        value: json!({ "n": n, "to": events::customer(n + 1 + n % 7) }),
        ..order
    };
    (0..).zip(events::orders(count, SECOND)).map(transfer).collect()
}

/// The table is whole before the first transfer, since a lookup on a cycle may meet a newer row.
fn customers_then_transfers(count: i64) -> Vec<Event> {
    merged(transfers(count), (0..CUSTOMERS).map(|n| customer_row(n, 0, START - CUSTOMERS + n)))
}

#[test]
fn a_foreign_key_join_ends_in_the_same_table() {
    let body = "
nodes:
  orders: { table: IN-orders }
  customers: { table: IN-customers }
  joined: { from: orders, join: { with: customers, by: { field: customer.id } }, to: OUT-joined }
  regions: { from: joined, count: {}, group_by: { field: left.region }, to: OUT-regions }";
    // Each of 301 orders moves from customer to customer, and the first 50 are deleted in the end.
    let update = |n| Event { key: format!("o{}", n % 301), ..events::order(n, START + 2 * n) };
    let deletion =
        |n| Event { value: Value::Null, timestamp: START + 10 * SECOND + n, ..update(n) };
    let rows = (0..300).map(|n| customer_row(n, n, START + 20 * n + 1));
    let events = merged((0..3000).map(update).chain((0..50).map(deletion)).collect(), rows);
    let results = run(body, &[("joined", Shape::Table), ("regions", Shape::Table)], &events);
    assert_eq!(results.values("joined").count(), 251);
    assert_eq!(results.sum("regions", ""), 251);
}

#[test]
fn a_window_after_a_table_that_is_looked_up_twice() {
    let body = format!(
        "{LOOKED_UP_TWICE}
  counts:
    from: received
    count: {{}}
    window: {{ tumbling: 1m, grace: 30s }}
    emit: final
    to: OUT-counts"
    );
    let results = run(&body, &[("counts", Shape::Log)], &customers_then_transfers(3000));
    assert_eq!(results.sum("counts", ""), 3000);
}

#[test]
fn a_stage_after_a_cycle_waits_for_what_is_inside_it() {
    let body = format!(
        "{LOOKED_UP_TWICE}
  counts:
    from: received
    count: {{}}
    group_by: {{ field: left.right.name }}
    window: {{ tumbling: 1m, grace: 30s }}
    emit: final
    to: OUT-counts"
    );
    let results = run(&body, &[("counts", Shape::Log)], &customers_then_transfers(3000));
    assert_eq!(results.sum("counts", ""), 3000);
}

/// What several tasks write to one of the user's topics is not in time order. So the grace is
/// long, and what this shows is that two stages that need order do not wait for each other.
#[test]
fn a_pipeline_that_reads_what_it_writes() {
    let body = "
x-minutely: &minutely { count: {}, window: { tumbling: 1m, grace: 7d } }
nodes:
  transfers: { stream: IN-transfers }
  receipts: { stream: IN-receipts }
  activity: { <<: *minutely, from: [transfers, receipts], to: OUT-activity }
  by_recipient: { from: transfers, key_by: { field: to } }
  moved: { from: by_recipient, repartition: {}, to: IN-receipts }
  received: { <<: *minutely, from: moved, to: OUT-received }";
    let outputs = [("activity", Shape::Table), ("received", Shape::Table)];
    let results = run(body, &outputs, &transfers(2000)[..2000]);
    assert_eq!((results.sum("activity", ""), results.sum("received", "")), (4000, 2000));
}

#[test]
fn a_topic_joined_with_a_rekeyed_branch_of_itself() {
    let body = "
nodes:
  transfers: { stream: IN-transfers }
  incoming: { from: transfers, key_by: { field: to } }
  passed_on:
    from: transfers
    join: { with: incoming, type: left, within: { before: 5s, after: 0s }, grace: 0s }
    to: OUT-passed_on";
    // A record and its re-keyed copy share a timestamp, so their results may come in either order.
    let results = run(body, &[("passed_on", Shape::Bag)], &transfers(3000));
    let of_first = |pair: &&Value| pair["left"]["n"].as_i64().unwrap() < 3000;
    let (alone, paired): (Vec<_>, Vec<_>) =
        results.values("passed_on").filter(of_first).partition(|pair| pair["right"].is_null());
    assert_eq!((paired.len(), alone.len()), (2142, 858));
}
