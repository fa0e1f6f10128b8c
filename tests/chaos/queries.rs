//! What queries see between Kafka's commit and the instance's hearing of it.

use std::fs;

use tempfile::TempDir;
use weir_test_support::{Broker, Launch, Record, unique_name, wait_for};

use crate::rig::{Api, Link, Point};

#[test]
fn a_commit_in_doubt_holds_back_only_what_it_changes() {
    let (broker, name, directory) =
        (Broker::shared(), unique_name("doubt"), TempDir::new().unwrap());
    let [input, output] = ["in", "out"].map(|role| format!("{name}-{role}"));
    [&input, &output].iter().for_each(|topic| broker.create_topic(topic, 1));
    let file = directory.path().join("pipeline.yaml");
    let pipeline = format!(
        "application: {name}
failover_timeout: 60s
kafka:
  bootstrap.servers: ${{KAFKA_BOOTSTRAP}}
  transaction.timeout.ms: 60000
nodes:
  rows: {{ table: {input}, to: {output} }}"
    );
    fs::write(&file, pipeline).unwrap();
    let link = Link::to(broker.bootstrap());
    let instance = Launch::new(file, &link.address(), directory.path()).start();
    let producer = broker.producer();
    let value = |path: &str| {
        let answer = || instance.try_get(path).filter(|answer| answer.status != 503);
        wait_for(path, answer).json()["value"].clone()
    };
    producer.send(&input, &Record::new("changed", "1"));
    producer.send(&input, &Record::new("same", "1"));
    assert_eq!(value(&format!("/v1/stores/rows/keys/same?min_position={input}:0:1")), 1);

    let trap = link.trap(Point::After(Api::EndTxn), &name);
    producer.send(&input, &Record::new("changed", "2"));
    let caught = trap.wait();
    let same = instance.get("/v1/stores/rows/keys/same");
    assert_eq!((same.status, &same.json()["position"]), (200, &format!("{input}:0:1").into()));
    assert_eq!(broker.wait_for_records(&output, 3)[2].json(), 2);
    // An instance that gives up on the commit may open the task again, and so find the new value.
    let changed = instance.get("/v1/stores/rows/keys/changed");
    assert!(changed.status == 503 || changed.json()["value"] == 2, "{changed:?}");
    drop(caught);
    assert_eq!(value("/v1/stores/rows/keys/changed"), 2);
}
