//! Key formats, partitioners, and where repartitions go.

use weir_pipeline::topology::{Format, Partitioner};

use crate::support::Plan;

#[test]
fn only_operations_that_may_change_keys_cause_a_repartition() {
    let repartitions = |operation: &str| {
        let plan = Plan::new(&format!(
            "s: {{ stream: s }}
             n: {{ from: s, {operation} }}
             merged: {{ from: [s, n] }}
             c: {{ from: merged, count: {{}} }}"
        ));
        plan.internal_topics().contains(&"merged.repartition")
    };
    for marking in ["key_by: p.f", "map: p.f", "flat_map: p.f", "process: { using: p.f }"] {
        assert!(repartitions(marking), "{marking}");
    }
    for keeping in [
        "filter: p.f",
        "map_values: p.f",
        "repartition: {}",
        "flat_map: p.f, keep_key: true",
        "process: { using: p.f }, keep_key: true",
    ] {
        assert!(!repartitions(keeping), "{keeping}");
    }
}

#[test]
fn ports_lists_and_groupings_have_topics_of_their_own() {
    let plan = Plan::new(
        "
        s: { stream: s }
        k: { from: s, key_by: p.f }
        n: { from: [k, s], process: { using: p.f, stores: { a: {} }, ports: [side] } }
        both: { cogroup: { n: p.add, n.side: p.add } }
        grouped: { from: k, count: {}, group_by: p.f }",
    );
    assert_eq!(
        plan.internal_topics(),
        ["n._input.repartition", "n.repartition", "n.side.repartition", "grouped.repartition"]
    );
}

#[test]
fn a_computed_key_takes_after_a_join_partner_however_far_downstream() {
    let plan = Plan::new(
        "
        s: { stream: s }
        k: { from: s, key_by: p.f }
        c: { from: k, count: {} }
        updates: { from: c, to_stream: {} }
        j: { from: updates, join: { with: t } }
        t: { table: t, key_format: long, partitioner: crc32 }
        alone: { from: s, key_by: p.f }
        stated: { from: s, key_by: p.f, key_format: json }",
    );
    let formats = ["k", "alone", "stated"].map(|key| plan.operator(key).shape.key);
    assert_eq!(formats, [Format::Long, Format::String, Format::Json]);
    assert_eq!(plan.send("k/send").partitioner, Partitioner::Crc32);
    assert_eq!(plan.store("c").partitioner, Some(Partitioner::Crc32));
}

#[test]
fn a_repartition_node_bridges_two_partitioners() {
    let plan = Plan::new(
        "
        s: { stream: s, partitioner: fnv1a }
        t: { table: t, partitioner: p.place }
        moved: { from: s, repartition: {} }
        j: { from: moved, join: { with: t } }",
    );
    assert_eq!(plan.send("moved/send").partitioner, Partitioner::Function(0));
    assert_eq!(plan.store("t").partitioner, Some(Partitioner::Function(0)));
}

#[test]
fn streams_that_are_partitioned_differently_are_repartitioned_once_merged() {
    let plan = Plan::new(
        "
        a: { stream: a, partitioner: crc32 }
        b: { stream: b }
        c: { from: [a, b], count: {} }",
    );
    assert_eq!(plan.send("c/_input/send").partitioner, Partitioner::Murmur2);
}

#[test]
fn a_merge_downstream_does_not_move_state() {
    let plan = Plan::new(
        "
        a: { stream: a, partitioner: crc32 }
        c: { from: a, count: {}, group_by: p.f }
        updates: { from: c, to_stream: {} }
        merged: { from: [a, updates] }",
    );
    assert_eq!(plan.store("c").partitioner, Some(Partitioner::Murmur2));
}

#[test]
fn null_keys_cross_a_repartition_only_for_a_left_or_outer_join_downstream() {
    let drops = |join_type: &str| {
        let plan = Plan::new(&format!(
            "s: {{ stream: s }}
             t: {{ table: t }}
             first: {{ from: s, repartition: {{}} }}
             k: {{ from: first, key_by: p.f }}
             c: {{ from: k, count: {{}} }}
             j: {{ from: k, join: {{ with: t, type: {join_type} }} }}"
        ));
        ["first/send", "k/send"].map(|key| plan.send(key).drop_null_keys)
    };
    assert_eq!(drops("inner"), [true, true]);
    assert_eq!(drops("left"), [false, false]);
}

#[test]
fn a_stage_that_reads_its_own_repartition_does_not_wait_for_itself() {
    let plan = Plan::new(
        "
        ^idle: 1m
        s: { stream: s }
        c: { from: s, count: {} }
        k: { from: s, key_by: p.f }
        j: { from: k, join: { with: c } }",
    );
    assert_eq!(plan.stages(), ["s c k k/send k/receive j"]);
    assert!(!plan.send("k/send").announce_idle);
}
