//! What `make demo` swaps in for the shop's `enrich`: it also awards points.

use serde_json::{Map, Value};

#[weir::plugin]
mod loyalty {
    /// A point for every 10 spent, and twice that for gold customers.
    #[joiner]
    fn enrich(mut order: Map<String, Value>, customer: Option<Value>) -> Map<String, Value> {
        let tier = customer.and_then(|customer| customer.get("tier").cloned()).unwrap_or_default();
        let amount = order.get("amount").and_then(Value::as_i64).unwrap_or(0);
        order.insert("points".into(), (amount / 10 * if tier == "gold" { 2 } else { 1 }).into());
        if let Some(Value::Object(customer)) = order.get_mut("customer") {
            customer.insert("tier".into(), tier);
        }
        order
    }
}
