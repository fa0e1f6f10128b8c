//! A group whose coordinator moves from one of three brokers to another.

use std::fs;

use weir_test_support::{Broker, Instance, wait_until};

use crate::app::{App, COUNT, KEYS, key, ready, stop};
use crate::group::await_sharing;

/// Waits until `instance` itself answers for every key, and fails at once if it dies.
fn await_every_task(instance: &mut Instance) {
    wait_until("one instance to have every task", || {
        assert_eq!(instance.exit_status(), None, "the instance has ended");
        (0..KEYS).all(|number| {
            let answer = instance.try_get(&format!("/v1/stores/counts/keys/{}", key(number)));
            answer.is_some_and(|it| it.status == 200 && it.json()["host"] == instance.address())
        })
    });
}

#[test]
fn an_instance_takes_over_tasks_after_the_coordinator_has_moved() {
    // With one partition, its leader coordinates every group.
    let broker = Broker::cluster(3, &["--set", "offsets.topic.num.partitions=1"]);
    let app = App::without_topics(&broker, COUNT);
    // Kafka's own settings allow nothing shorter than weir's default.
    let text = fs::read_to_string(app.file()).unwrap();
    fs::write(app.file(), text.replace("failover_timeout: 4s\n", "")).unwrap();
    app.create_topics(2);
    app.send(0..10 * KEYS);
    let [leaving, mut heir] = ["a", "b"].map(|name| app.launch(name).start()).map(ready);
    app.assert_counted(10 * KEYS);
    // Each has now opened a task, and so has asked the first coordinator for its offsets.
    await_sharing(&leaving, &heir);

    broker.move_leader("__consumer_offsets");
    app.send(10 * KEYS..20 * KEYS);
    stop(leaving);
    await_every_task(&mut heir);
    app.send(20 * KEYS..30 * KEYS);
    app.assert_counted(30 * KEYS);
    stop(heir);
    app.assert_counted(30 * KEYS);
}
