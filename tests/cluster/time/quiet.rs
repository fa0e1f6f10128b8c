//! Partitions that send nothing into a repartition delay no one, and cost nothing.

use serde_json::json;

use super::MINUTELY;
use super::events::{self, DAY, Event, SECOND, START, split_at};
use super::results::{Results, Shape};
use super::trial::Trial;

const PARTITIONS: u16 = 4;
const SILENT: u16 = 1;

/// The first events are a backlog. Those that close the last windows come live.
fn run(body: &str, events: &[Event]) -> Results {
    let (backlog, live) = split_at(events, START + DAY);
    let mut trial = Trial::new(PARTITIONS, body, &[("counts", Shape::Log)], events);
    trial.start_on_backlog(2, backlog);
    trial.await_results(&trial.over_files(backlog, &[]));
    trial.write_live(live);
    trial.finish()
}

#[test]
fn a_partition_that_never_gets_a_record() {
    let mut events = events::orders(4000, SECOND);
    events.retain(|event| event.partition(PARTITIONS) != SILENT);
    assert_eq!(run(MINUTELY, &events).sum("counts", ""), 2979);
}

#[test]
fn a_filter_that_drops_everything_in_one_partition() {
    let plugins = "plugins: { rules: { path: shop.wasm, settings: { min_amount: 100 } } }";
    let nodes = MINUTELY.replace("from: orders", "from: large");
    let body = format!("{plugins}{nodes}\n  large: {{ from: orders, filter: rules.is_large }}");
    let mut events = events::orders(4000, SECOND);
    for event in events.iter_mut().filter(|event| event.partition(PARTITIONS) == SILENT) {
        event.value["amount"] = json!(1);
    }
    assert_eq!(run(&body, &events).sum("counts", ""), 2979);
}

#[test]
fn idle_closes_windows_and_writes_nothing_to_repartition_topics() {
    let body = format!("idle: 500ms{}", MINUTELY.replace("1m, grace: 30s", "1s, grace: 0s"));
    // Most of the partitions get none, and no later order closes the last windows.
    let events = Vec::from_iter((0..20).map(|n| events::order(n, START + n * 300)));
    let mut trial = Trial::new(32, &body, &[("counts", Shape::Log)], &events);
    trial.expected = trial.over_files(&events, &["--drain"]);
    trial.start_on_backlog(1, &events);
    trial.await_all_results();

    let (broker, topic) = (trial.app.broker, trial.app.internal("by_customer.repartition"));
    let written = || broker.watermarks(&topic).iter().map(|offsets| offsets.end).sum::<i64>();
    let mut await_closed_before = |time: i64| {
        trial.await_status("windows to close by the clock", |status| {
            status["windows"][0]["closed_before"].as_i64().filter(|&closed| closed >= time)
        })
    };
    let (idle_since, before) = (await_closed_before(START + DAY), written());
    await_closed_before(idle_since + 3 * SECOND);
    assert_eq!(written(), before);
    assert_eq!(trial.finish().sum("counts", ""), 20);
}
