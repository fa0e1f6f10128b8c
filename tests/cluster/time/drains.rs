//! A deployment that must empty a repartition topic, while its writers are at different times.

use serde_json::json;
use weir_test_support::Process;

use super::MINUTELY;
use super::events::{self, MINUTE, SECOND, START, split_at};
use super::results::Shape;
use super::transaction::Transaction;
use super::trial::Trial;
use super::with_one_instance_and_three;
use crate::deploy::Ended;

with_one_instance_and_three!(a_drain_on_a_backlog);

fn a_drain_on_a_backlog(instances: usize) {
    let old = MINUTELY.replace("from: by_customer", "from: moved")
        + "\n  moved: { from: by_customer, repartition: {} }";
    let events = events::orders(6000, SECOND);
    let mut trial = Trial::new(3, &old, &[("counts", Shape::Log)], &events);

    // When the drain begins, task 0 is at the start of the backlog and the others are halfway.
    let (first_half, second_half) = split_at(&events, START + 50 * MINUTE);
    let gate = Transaction::begin(trial.app.broker);
    gate.block(&trial.input("orders"), [0]);
    trial.write(first_half);
    gate.block(&trial.input("orders"), [1, 2]);
    trial.write(second_half);
    trial.start(instances, &[]);
    trial.await_waiting(&json!({ "node": "counts", "held_by": 0 }));

    let deploy = Process::spawn(&mut trial.app.deploying(MINUTELY, &[]));
    trial.app.await_messages("draining", 1);
    gate.abort();
    Ended::wait(deploy).succeeded();
    assert_eq!(trial.finish().sum("counts", ""), 6000);
}
