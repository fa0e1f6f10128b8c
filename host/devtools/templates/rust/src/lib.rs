use serde::{Deserialize, Serialize};

/// The plugin's `settings` in pipeline.yaml.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    min_amount: u64,
}

/// Money is whole cents, since fractions are inexact. A sum that overflows fails its record.
#[derive(Deserialize)]
struct Order {
    amount: u64,
}

#[derive(Default, Deserialize, Serialize)]
struct Total {
    orders: u64,
    amount: u64,
}

#[weir::plugin]
mod rules {
    #[filter]
    fn is_large(order: Order, settings: &Settings) -> bool {
        order.amount >= settings.min_amount
    }

    #[aggregator]
    fn total(total: &mut Total, order: Order) {
        total.orders += 1;
        total.amount += order.amount;
    }
}
