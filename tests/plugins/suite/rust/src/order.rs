//! The work of `edit`. The benchmark also compiles this file natively, as its baseline.

use serde::{Deserialize, Serialize};

/// `tests/languages/order.json` is one.
#[derive(Serialize, Deserialize)]
pub struct Order {
    id: String,
    customer: String,
    amount: i64,
    currency: String,
    status: String,
    tags: Vec<String>,
    placed_at: i64,
    note: String,
}

impl Order {
    pub fn edited(self) -> Self {
        Self { amount: self.amount * 2, status: "checked".into(), ..self }
    }
}
