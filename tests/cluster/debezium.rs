//! Tables of Debezium's change events, whose keys a connector has placed by their wrapped bytes.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use weir_test_support::{Record, wait_until};

use crate::app::{App, query, stop};

const PARTITIONS: u16 = 3;
const CUSTOMERS: i32 = 6;
const ORDERS: i32 = 12;

fn change(id: i32, op: &str, after: Value) -> Record {
    let wrapped = |payload| json!({ "schema": { "type": "struct" }, "payload": payload });
    let key = wrapped(json!({ "id": id }));
    let value = wrapped(json!({ "before": null, "after": after, "op": op }));
    Record::new(key.to_string(), value.to_string()).on_partition(id % i32::from(PARTITIONS))
}

/// Waits until the results, taken as a table, give each order that customer's name.
fn await_names(app: &App, expected: &BTreeMap<i32, String>) {
    let mut reader = app.broker.reader(&app.output);
    let mut names = BTreeMap::new();
    wait_until("the orders to have their customers' names", || {
        for record in reader.available() {
            let order: i32 = record.key_text().parse().unwrap();
            match record.json()["right"]["name"].as_str() {
                Some(name) => names.insert(order, name.to_owned()),
                None => names.remove(&order),
            };
        }
        names == *expected
    });
}

#[test]
fn a_foreign_key_join_follows_updates_and_deletes_across_a_restart() {
    let app = App::new(
        PARTITIONS,
        "nodes:
  orders: { table: IN, unwrap: debezium }
  customers: { table: OTHER, unwrap: debezium }
  joined: { from: orders, join: { with: customers, by: { field: customer } }, to: OUT }",
    );
    let customer = |id| change(id, "r", json!({ "name": format!("c{id}") }));
    app.send_to(&app.other, (0..CUSTOMERS).map(customer));
    let order = |id| change(id, "c", json!({ "customer": id % CUSTOMERS }));
    app.send_to(&app.input, (0..ORDERS).map(order));
    let mut expected: BTreeMap<_, _> =
        (0..ORDERS).map(|id| (id, format!("c{}", id % CUSTOMERS))).collect();
    let instance = app.start();
    await_names(&app, &expected);
    stop(instance);

    let deleted = change(1, "d", Value::Null);
    let tombstone = Record { value: None, ..deleted.clone() };
    app.send_to(&app.other, [deleted, tombstone, change(2, "u", json!({ "name": "Ann" }))]);
    app.send_to(
        &app.input,
        [change(3, "d", Value::Null), change(4, "u", json!({ "customer": 5 }))],
    );
    expected.retain(|order, _| ![1, 3, 7].contains(order));
    expected.extend([(2, "Ann".into()), (8, "Ann".into()), (4, "c5".into())]);
    let instance = app.start();
    await_names(&app, &expected);
    assert_eq!(query(&instance, "/v1/stores/customers/keys/2")["value"], json!({ "name": "Ann" }));
    stop(instance);
}
