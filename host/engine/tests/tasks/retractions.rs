//! A table's aggregate stays the sum of the rows that it accepted, whichever of them fail.

use weir_engine::TaskError;

use crate::cluster::Cluster;

const SUMS: &str = "on_error: { dead_letter: dead }
nodes:
  in: { table: in }
  sums: { from: in, aggregate: p.sum, group_by: { field: g }, emit: every, to: out }";

fn update(cluster: &mut Cluster, key: &str, number: Option<i64>) {
    let value = number.map_or(String::new(), |number| format!(r#"{{"g":"x","n":{number}}}"#));
    cluster.send("in", key, &value, 1);
}

#[test]
fn a_value_that_was_never_added_is_never_subtracted() {
    let updates = [
        ("a", Some(100)),
        ("b", Some(5)),
        ("b", Some(13)),
        ("b", Some(7)),
        ("c", Some(13)),
        ("c", Some(13)),
        ("c", None),
        ("b", None),
    ];
    for crash_after_each in [false, true] {
        let mut cluster = Cluster::new(SUMS, 1);
        for (key, number) in updates {
            update(&mut cluster, key, number);
            if crash_after_each {
                cluster.settle();
                cluster.crash();
            }
        }
        cluster.settle();
        assert_eq!(cluster.read("out"), [100, 105, 100, 107, 100].map(|sum| format!("x={sum}@1")));
        assert_eq!(
            cluster.read("dead"),
            ["b", "c", "c"].map(|key| format!(r#"{key}={{"g":"x","n":13}}@1"#))
        );
    }
}

#[test]
fn a_failed_subtraction_halts_whatever_the_pipeline_says() {
    let mut cluster = Cluster::new(SUMS, 1);
    update(&mut cluster, "a", Some(66));
    cluster.settle();
    update(&mut cluster, "a", Some(1));
    cluster.step().unwrap();
    cluster.commit();
    let Err(TaskError::Halted(failure)) = cluster.step() else { panic!("it did not halt") };
    assert_eq!(
        failure.to_string(),
        "node `sums` (p.sum) failed at topic `in`, partition 0, offset 1: not 66"
    );
    assert!(!failure.can_skip);
    cluster.members[0].task.skip(failure.source.into_iter().collect());
    assert!(matches!(cluster.step(), Err(TaskError::Halted(_))));
}

#[test]
fn a_value_that_was_skipped_is_never_subtracted() {
    let mut cluster = Cluster::new(&SUMS.replace("to: out", "on_error: fail, to: out"), 1);
    update(&mut cluster, "a", Some(5));
    cluster.settle();
    update(&mut cluster, "b", Some(13));
    cluster.step().unwrap();
    cluster.commit();
    let Err(TaskError::Halted(failure)) = cluster.step() else { panic!("it did not halt") };
    assert!(failure.can_skip);
    cluster.members[0].task.skip(failure.source.into_iter().collect());
    update(&mut cluster, "b", Some(2));
    cluster.settle();
    assert_eq!(cluster.read("out").last().unwrap(), "x=7@1");
    assert_eq!(cluster.read("dead").len(), 1);
}
