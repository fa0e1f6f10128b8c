//! A task says how late records were, and the least setting that would have kept them.

use weir_engine::late::{Late, LateByNode, Remedy};

use crate::cluster::Cluster;

/// Node `n` has `setting` for its `SETTING`, and gets records at these times.
fn late(node: &str, setting: i64, times: &[i64]) -> Option<Late> {
    let node = node.replace("SETTING", &format!("{setting}ms"));
    let nodes = format!("nodes: {{ a: {{ stream: a }}, b: {{ stream: b }}, n: {{ {node} }} }}");
    let mut cluster = Cluster::new(&nodes, 1);
    for (key, &time) in times.iter().enumerate() {
        cluster.send("a", &key.to_string(), r#"{"n":1}"#, time);
    }
    cluster.settle();
    let [mut first, mut second] = [LateByNode::new(), LateByNode::new()];
    cluster.members[0].task.take_late(&mut first);
    cluster.members[0].task.take_late(&mut second);
    assert!(second.is_empty());
    first.remove("n")
}

#[test]
fn the_remedy_is_the_least_that_keeps_every_record() {
    let count = |window| format!("from: a, count: {{}}, window: {{ {window}, grace: SETTING }}");
    let cogroup = "cogroup: { a: p.sum }, window: { tumbling: 100ms, grace: SETTING }";
    let join = "from: a, join: { with: b, within: 100ms, grace: SETTING }";
    for (node, remedy) in [
        (count("tumbling: 100ms"), Remedy::Grace(3701)),
        (count("hopping: 100ms, advance: 20ms"), Remedy::Grace(3681)),
        (count("sliding: 100ms"), Remedy::Grace(3766)),
        (count("session: 100ms"), Remedy::Grace(3666)),
        (cogroup.into(), Remedy::Grace(3701)),
        (join.into(), Remedy::Grace(3567)),
        ("from: a, to_table: {}, store: { history: SETTING }".into(), Remedy::History(3766)),
    ] {
        let times = [5000, 3000, 1234, 2000, 4999];
        let expected = Late { records: 3, behind: 3766, remedy: Some(remedy) };
        assert_eq!(late(&node, 50, &times), Some(expected), "{node}");
        let (Remedy::Grace(enough) | Remedy::History(enough)) = remedy;
        assert_eq!(late(&node, enough, &times), None, "{node}");
        assert_eq!(
            late(&node, enough - 1, &times),
            Some(Late { records: 1, ..expected }),
            "{node}"
        );
    }
}
