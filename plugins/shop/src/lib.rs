//! The functions of `pipeline.yaml`: keep large orders, add their customers, and total them.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    min_amount: i64,
}

/// A function reads only the fields that its type names, and skips the rest cheaply.
#[derive(Deserialize)]
struct Priced {
    amount: i64,
}

#[derive(Serialize, Deserialize)]
struct Order {
    customer: Customer,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

type Customer = Map<String, Value>;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Total {
    amount: i64,
    orders: u64,
}

#[weir::plugin]
mod rules {
    #[filter]
    fn is_large(order: Priced, settings: &Settings) -> bool {
        order.amount >= settings.min_amount
    }

    /// Adds what is known about the customer to the order's `customer`.
    #[joiner]
    fn enrich(mut order: Order, customer: Option<Customer>) -> Order {
        for (name, value) in customer.unwrap_or_default() {
            order.customer.entry(name).or_insert(value);
        }
        order
    }

    #[aggregator]
    fn total(total: &mut Total, order: Priced) -> weir::Result {
        total.amount = total.amount.checked_add(order.amount).ok_or("the total is too large")?;
        total.orders += 1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn the_minimum_itself_is_large() {
        let settings = Settings { min_amount: 100 };
        assert!(rules::is_large(Priced { amount: 100 }, &settings));
        assert!(!rules::is_large(Priced { amount: 99 }, &settings));
    }

    #[test]
    fn enriching_keeps_every_field_of_the_order() {
        let order = json!({"customer": {"id": "alice"}, "amount": 120, "coupon": "WELCOME"});
        let enrich = |customer| {
            json!(rules::enrich(from_value(order.clone()).unwrap(), from_value(customer).unwrap()))
        };
        assert_eq!(enrich(Value::Null), order);
        assert_eq!(
            enrich(json!({"id": 7, "tier": "gold"})),
            json!({"customer": {"id": "alice", "tier": "gold"}, "amount": 120, "coupon": "WELCOME"})
        );
    }

    #[test]
    fn a_total_never_wraps_around() {
        let mut total = Total::default();
        rules::total(&mut total, Priced { amount: 120 }).unwrap();
        assert!(rules::total(&mut total, Priced { amount: i64::MAX }).is_err());
        assert_eq!(total, Total { amount: 120, orders: 1 });
    }
}
