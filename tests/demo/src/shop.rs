//! A quarter of an hour in a small shop.

use serde_json::json;
use weir_test_support::Record;

/// 10:00 UTC on 2 January 2025.
const OPENING_MS: i64 = 1_735_812_000_000;
const ORDER_INTERVAL_MS: i64 = 15_000;
const ORDERS: i64 = 60;

// As in plugins/shop/pipeline.yaml.
pub const MIN_AMOUNT: i64 = 100;
const WINDOW_MS: i64 = 5 * 60_000;

/// Each customer's id and tier.
const CUSTOMERS: [(&str, &str); 3] = [("alice", "gold"), ("bob", "silver"), ("carol", "bronze")];

pub struct Order {
    number: i64,
    pub customer: &'static str,
    amount: i64,
    placed_at: i64,
}

impl Order {
    /// A large one, a second after the one before, once all of [`orders`] have been placed.
    pub fn alice_again(nth: i64) -> Self {
        let placed_at = OPENING_MS + ORDERS * ORDER_INTERVAL_MS + nth * 1000;
        Self { number: ORDERS + nth, customer: "alice", amount: MIN_AMOUNT + nth, placed_at }
    }

    pub fn is_large(&self) -> bool {
        self.amount >= MIN_AMOUNT
    }

    pub fn window(&self) -> i64 {
        self.placed_at / WINDOW_MS
    }

    pub fn record(&self) -> Record {
        let Self { number, customer, amount, placed_at } = self;
        let value = json!({"customer": {"id": customer}, "amount": amount, "placed_at": placed_at});
        Record::new(format!("order-{number}"), value.to_string())
    }
}

pub fn customers() -> impl Iterator<Item = Record> {
    let record = |(id, tier)| Record::new(id, json!({"tier": tier}).to_string()).at(OPENING_MS - 1);
    CUSTOMERS.into_iter().map(record)
}

/// Irregular enough to look real, and the same on every run.
pub fn orders() -> Vec<Order> {
    let order = |number: i64| Order {
        number,
        customer: CUSTOMERS[(number * 5 % 7) as usize % CUSTOMERS.len()].0,
        amount: 20 + number * number * 37 % 311,
        placed_at: OPENING_MS + (number - 1) * ORDER_INTERVAL_MS,
    };
    (1..=ORDERS).map(order).collect()
}
