//! Order holds over two repartitions in a row, whatever lies between them.

use super::events::{self, SECOND, START, customer_row, merged};
use super::results::Shape;
use super::trial::Trial;
use super::with_one_instance_and_three;

with_one_instance_and_three!(two_repartitions_in_a_row);

/// Between the two lies nothing, a join, or a window. `ledger.chain` depends on its input's order.
const CHAINS: &str = "
plugins:
  ledger: { path: ledger.wasm }
  rules: { path: shop.wasm, settings: { min_amount: 0 } }
x-minutely: &minutely { window: { tumbling: 1m, grace: 0s }, emit: final }
nodes:
  orders: { stream: IN-orders }
  customers: { table: IN-customers }

  keyed: { from: orders, key_by: { field: customer.id } }
  moved: { from: keyed, repartition: {} }
  digests:
    <<: *minutely
    from: moved
    aggregate: ledger.chain
    group_by: { field: region }
    to: OUT-digests

  by_customer: { from: orders, key_by: { field: customer.id } }
  joined: { from: by_customer, join: { with: customers } }
  versions:
    <<: *minutely
    from: joined
    count: {}
    group_by: { field: right.version }
    to: OUT-versions

  spend: { <<: *minutely, from: orders, aggregate: rules.total, group_by: { field: customer.id } }
  habits: { from: spend, count: {}, group_by: { field: orders }, emit: final, to: OUT-habits }";

fn two_repartitions_in_a_row(instances: usize) {
    // Each customer has a row before the first order, and then a new one every 400 seconds.
    let row = |n| customer_row(n, n % 9, START + (n - events::CUSTOMERS) * 10 * SECOND + 1);
    let events = merged(events::orders(3000, SECOND), (0..340).map(row));
    let outputs = ["digests", "versions", "habits"].map(|output| (output, Shape::Log));
    let mut trial = Trial::new(4, CHAINS, &outputs, &events);
    trial.start_on_backlog(instances, &events);
    let results = trial.finish();
    // In each of 50 minutes, all 13 regions and all 40 customers have orders.
    assert_eq!(results.values("digests").count(), 650);
    assert_eq!(results.sum("versions", ""), 3000);
    assert_eq!(results.sum("habits", ""), 2000);
}
