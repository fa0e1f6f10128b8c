//! Many rows cross a repartition in one record, and a task may stop between any two of them.

use crate::cluster::Cluster;

const ROWS: i64 = 900;

#[test]
fn each_row_counts_once_wherever_in_a_bundle_the_reader_crashes() {
    // The reader of the second merges its writers' rows, and that of the first does not.
    for window in ["", ", window: { tumbling: 1d, grace: 0s }"] {
        let nodes = format!(
            "nodes:\n  in: {{ stream: in }}\n  \
             counts: {{ from: in, count: {{}}, group_by: {{ field: group }}, emit: every, to: out{window} }}"
        );
        let mut cluster = Cluster::with(&nodes, 2, |config| config.batch_rows = 7);
        (1..=ROWS).for_each(|time| cluster.send("in", &time.to_string(), r#"{"group":"g"}"#, time));
        for _ in 0..100 {
            cluster.step().unwrap();
        }
        for _ in 0..ROWS {
            cluster.commit();
            cluster.step().unwrap();
            cluster.crash();
            cluster.step().unwrap();
        }
        cluster.settle();

        let counts = cluster.records("out").map(|record| record.value.unwrap().to_vec());
        assert!(counts.eq((1..=ROWS).map(|count| count.to_string().into_bytes())), "{window}");
        let topology = &cluster.topology;
        let repartition = (0..).find(|&topic| topology.sender(topic).is_some()).unwrap();
        let name = &topology.topics[repartition].name;
        assert!(cluster.records(name).count() < 10);
        let widest = cluster.members.iter().map(|it| it.progress.rows_per_record(name)).max();
        assert!(widest > Some(50), "lag would count {widest:?} rows for each record");
    }
}
