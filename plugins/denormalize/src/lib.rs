//! Turns two tables' change events into one document for each order, with its customer inside.

use serde::Deserialize;
use serde_json::{Map, Value, json};

type Row = Map<String, Value>;

/// A change event as Debezium writes it, without its schema.
#[derive(Deserialize)]
struct Change {
    after: Option<Row>,
}

#[derive(Deserialize)]
struct Order {
    customer_id: Option<i64>,
}

#[weir::plugin]
mod cdc {
    /// A deletion has no `after`, and so becomes a tombstone.
    #[map_values]
    fn current_row(change: Change) -> Option<Row> {
        change.after
    }

    /// The foreign key, in the shape of the customers' keys.
    #[key]
    fn customer_key(order: Order) -> Option<Value> {
        order.customer_id.map(|id| json!({ "id": id }))
    }

    #[joiner]
    fn embed(mut order: Row, customer: Option<Row>) -> Row {
        order.insert("customer".into(), customer.into());
        order
    }
}
