//! Windows, joins and processors behind a repartition: on history, after a stop, and live.

use serde_json::json;

use super::events::{self, DAY, Event, MINUTE, SECOND, START, merged, split_at};
use super::results::{Results, Shape};
use super::trial::Trial;
use super::with_one_instance_and_three;

with_one_instance_and_three!(
    windows_on_history,
    windows_after_a_stop,
    a_left_join_after_a_stop,
    a_join_in_one_partition_on_history,
    a_processor_on_history,
    a_processor_live,
);

const SPEND: &str = "
plugins:
  rules: { path: shop.wasm, settings: { min_amount: 100 } }
nodes:
  orders: { stream: IN-orders, timestamp: { field: placed_at } }
  large: { from: orders, filter: rules.is_large }
  by_customer: { from: large, key_by: { field: customer.id } }
  spend:
    from: by_customer
    aggregate: rules.total
    window: { tumbling: 5m, grace: 30s }
    emit: final
    to: OUT-spend";

const GROUPED: &str = "
nodes:
  orders: { stream: IN-orders }
  counts:
    from: orders
    count: {}
    group_by: { field: customer.id }
    window: { tumbling: 1m, grace: 30s }
    emit: final
    to: OUT-counts";

/// Each record sets or cancels a timer a few milliseconds off. A timer reports the stream time,
/// and a digest of all its key's records in the order in which they came.
const ALARMS: &str = "
plugins:
  conformance: { path: conformance.wasm }
nodes:
  attempts: { stream: IN-attempts }
  by_user: { from: attempts, key_by: { field: '0' } }
  alarms:
    from: by_user
    process: { using: conformance.alarm, stores: { notes: {} } }
    to: OUT-alarms";

fn paying(within: &str) -> String {
    format!(
        "
nodes:
  orders: {{ stream: IN-orders }}
  payments: {{ stream: IN-payments }}
  by_order: {{ from: payments, key_by: {{ field: order }} }}
  paid:
    from: orders
    join: {{ with: by_order, type: left, within: {within}, grace: 30s }}
    to: OUT-paid"
    )
}

/// Each order is paid `delay` later.
fn paid_orders(count: i64, step: i64, delay: i64) -> Vec<Event> {
    let orders = (0..count).map(|n| events::order(n, START + n * step));
    let payments = (0..count).map(|n| Event {
        topic: "payments",
        key: format!("p{n}"),
        value: json!({ "order": format!("o{n}") }),
        timestamp: START + n * step + delay,
    });
    merged(orders.collect(), payments)
}

fn paid_and_unpaid(results: &Results) -> (usize, usize) {
    let unpaid = results.values("paid").filter(|pair| pair["right"].is_null()).count();
    (results.values("paid").count() - unpaid, unpaid)
}

fn attempts(count: i64) -> Vec<Event> {
    let attempt = |n| Event {
        topic: "attempts",
        key: format!("a{n}"),
        value: json!([format!("u{}", n % 11), n]),
        timestamp: START + n,
    };
    (0..count).map(attempt).collect()
}

/// Runs the events before `time`, stops, and starts again on the rest.
fn with_a_stop(mut trial: Trial, instances: usize, events: &[Event], time: i64) -> Results {
    let (before, during) = split_at(events, time);
    trial.start_on_backlog(instances, before);
    trial.await_results(&trial.over_files(before, &[]));
    trial.stop();
    trial.start_on_backlog(instances, during);
    trial.finish()
}

fn windows_on_history(instances: usize) {
    let events = events::orders(8000, 5 * SECOND);
    let mut trial = Trial::new(4, SPEND, &[("spend", Shape::Log)], &events);
    trial.start_on_backlog(instances, &events);
    assert_eq!(trial.finish().sum("spend", "/orders"), 8000);
}

fn windows_after_a_stop(instances: usize) {
    let events = events::orders(3000, 100);
    let trial = Trial::new(3, GROUPED, &[("counts", Shape::Log)], &events);
    let results = with_a_stop(trial, instances, &events, START + 2 * MINUTE);
    assert_eq!(results.sum("counts", ""), 3000);
}

fn a_left_join_after_a_stop(instances: usize) {
    let events = paid_orders(2400, 2 * SECOND, 5 * MINUTE + 1);
    let trial = Trial::new(3, &paying("30m"), &[("paid", Shape::Log)], &events);
    let results = with_a_stop(trial, instances, &events, START + 20 * MINUTE);
    assert_eq!(paid_and_unpaid(&results), (2400, 0));
}

fn a_join_in_one_partition_on_history(instances: usize) {
    // The last order moves time on, so that the one before it shows as unpaid.
    let unpaid = [events::order(-1, START + DAY), events::order(-2, START + 2 * DAY)];
    let events = merged(paid_orders(3000, SECOND, 10 * SECOND + 1), unpaid);
    let mut trial = Trial::new(1, &paying("1m"), &[("paid", Shape::Log)], &events);
    trial.start_on_backlog(instances, &events);
    assert_eq!(paid_and_unpaid(&trial.finish()), (3000, 1));
}

fn a_processor_on_history(instances: usize) {
    let events = attempts(4000);
    let mut trial = Trial::new(3, ALARMS, &[("alarms", Shape::Log)], &events);
    trial.start_on_backlog(instances, &events);
    assert_eq!(trial.finish().values("alarms").count(), 4295);
}

fn a_processor_live(instances: usize) {
    let events = attempts(400);
    let mut trial = Trial::new(3, ALARMS, &[("alarms", Shape::Log)], &events);
    trial.start(instances, &[]);
    trial.write_live(&events);
    assert_eq!(trial.finish().values("alarms").count(), 444);
}
