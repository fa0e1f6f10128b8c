//! `weir state import --kafka-streams`, from a real Kafka Streams application on a broker.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};
use std::time::SystemTime;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use weir_test_support::{
    Broker, Launch, Process, Record, unique_name, wait_for, wait_until, weir_binary,
};

use crate::oracle::class_path;

const OUTPUTS: [&str; 3] = ["views", "windows", "sessions"];
const VISITS: usize = 2000;
/// The same as `Predecessor.java`.
const PIPELINE: &str = "
application: OLD-weir
kafka: { bootstrap.servers: '${KAFKA_BOOTSTRAP}' }
nodes:
  visits: { stream: INPUT, value_format: string }
  views: { from: visits, group_by: { expr: value }, count: {}, emit: every, to: OLD-views }
  windows: { from: visits, count: {}, window: { tumbling: 10s, grace: 2s }, emit: final, to: OLD-windows }
  sessions: { from: visits, count: {}, window: { session: 3s, grace: 2s }, emit: every, to: OLD-sessions }";

/// Each row's values in order, by output and by key and window.
type Results = BTreeMap<(&'static str, String), Vec<Option<Vec<u8>>>>;

fn visits() -> Vec<Record> {
    let mut random = StdRng::seed_from_u64(18);
    let start = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 - 3_600_000;
    let visit = |n: usize| {
        let (user, page) = (random.random_range(0..20), random.random_range(0..9));
        // Some are out of order, and none is late.
        Record::new(format!("u{user}"), format!("p{page}"))
            .at(start + 100 * n as i64 - random.random_range(0..1500))
    };
    (0..VISITS).map(visit).collect()
}

fn start_streams(broker: &Broker, id: &str, input: &str, state: &Path) -> Process {
    OUTPUTS.iter().for_each(|output| broker.create_topic(&format!("{id}-{output}"), 1));
    let mut java = Command::new("java");
    java.args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", class_path()]);
    Process::spawn(java.args(["weir.oracle.Predecessor", broker.bootstrap(), id, input]).arg(state))
}

fn results(broker: &Broker, id: &str) -> Results {
    let mut results = Results::new();
    for output in OUTPUTS {
        for record in broker.read_committed(&format!("{id}-{output}")) {
            let bounds =
                ["weir.window.start", "weir.window.end"].map(|name| record.header_text(name));
            let row: Vec<_> =
                [record.key_text()].into_iter().chain(bounds.into_iter().flatten()).collect();
            results.entry((output, row.join(" "))).or_default().push(record.value.clone());
        }
    }
    results
}

fn import(broker: &Broker, file: &Path, id: &str, stores: &[&str]) -> Output {
    let mut weir = Command::new(weir_binary());
    weir.args(["state", "import"]).arg(file).args(["--kafka-streams", id]);
    weir.args(stores.iter().flat_map(|store| ["--store", store]));
    weir.env("KAFKA_BOOTSTRAP", broker.bootstrap()).output().unwrap()
}

#[test]
fn a_kafka_streams_application_is_stopped_midway_and_taken_over() {
    let broker = Broker::shared();
    let directory = tempfile::tempdir().unwrap();
    let [input, whole, old] = ["visits", "whole", "old"].map(unique_name);
    broker.create_topic(&input, 3);
    let file = directory.path().join("pipeline.yaml");
    fs::write(&file, PIPELINE.replace("OLD", &old).replace("INPUT", &input)).unwrap();
    let (visits, producer) = (visits(), broker.producer());
    let send = |part: &[Record]| {
        part.iter().for_each(|visit| producer.send(&input, visit));
        producer.flush();
    };
    let stores = ["views=views", "windows=windows", "sessions=sessions"];
    let refusal =
        |stores: &[&str]| String::from_utf8(import(broker, &file, &old, stores).stderr).unwrap();

    send(&visits[..VISITS / 2]);
    let _uninterrupted = start_streams(broker, &whole, &input, directory.path());
    let mut predecessor = start_streams(broker, &old, &input, directory.path());
    broker.wait_for_records(&format!("{old}-views"), VISITS / 2);
    assert!(refusal(&stores).contains("still has 1 member"));
    assert!(refusal(&["veiws=views"]).contains("`views`"));
    predecessor.terminate();
    send(&visits[VISITS / 2..]);

    wait_until("its group to empty", || !refusal(&["windows=sessions"]).contains("still has"));
    assert!(refusal(&["windows=sessions"]).contains("does not end with a window"));
    let imported = import(broker, &file, &old, &stores);
    assert!(imported.status.success(), "{}", String::from_utf8_lossy(&imported.stderr));
    let _weir = Launch::new(&file, broker.bootstrap(), directory.path().join("weir")).start();

    // A view is counted only once its visit's other results are committed.
    for id in [&whole, &old] {
        broker.wait_for_records(&format!("{id}-views"), VISITS);
    }
    let expected = results(broker, &whole);
    let joined = wait_for("the results", || {
        Some(results(broker, &old)).filter(|it| it.len() >= expected.len())
    });
    assert_eq!(expected.iter().find(|(row, values)| joined.get(row) != Some(values)), None);
    assert_eq!(joined.len(), expected.len());
    assert!(
        OUTPUTS.iter().all(|output| expected.keys().filter(|row| row.0 == *output).count() >= 9)
    );
}
