//! What the engine assumes of every topology. Each file that a test parses is held to this.

use std::collections::HashSet;
use std::hash::Hash;

use weir_pipeline::topology::{
    LATE_PORT, OnError, Op, Operator, OperatorId, Part, REPEATED_PORT, StageId, StoreId, StoreKind,
    TopicRole, Topology,
};

pub fn check(topology: &Topology) {
    for topic in 0..topology.topics.len() {
        let upstream = topology.upstream_of([topic].into_iter());
        assert!(!upstream.contains(&topic), "{:?} would wait for itself", topology.topics[topic]);
    }
    let mut placed: Vec<_> = topology.stages.iter().flat_map(|s| s.operators.clone()).collect();
    placed.sort_unstable();
    assert_eq!(placed, Vec::from_iter(0..topology.operators.len()), "one stage for each operator");
    assert!(topology.stages.is_sorted_by_key(|stage| !stage.global));
    assert_distinct(topology.operators.iter().map(|operator| &operator.key));
    assert_distinct(topology.stores.iter().map(|store| &store.name));
    assert_distinct(topology.topics.iter().map(|topic| &topic.name));
    let edges = topology.operators.iter().flat_map(|operator| &operator.inputs);
    assert_distinct(edges.map(|edge| (edge.from, edge.order)));
    let tasks = topology.stages.iter().filter(|stage| !stage.global);
    assert_distinct(tasks.flat_map(|stage| topology.inputs(stage)).map(|(_, topic)| topic));

    for (stage, members) in topology.stages.iter().enumerate() {
        for (position, &id) in members.operators.iter().enumerate() {
            let operator = &topology.operators[id];
            let so_far = &members.operators[..=position];
            check_inputs(topology, operator, &so_far[..position]);
            check_stores(topology, id, stage, so_far);
            assert!(operator.shape.window.is_none_or(|window| so_far.contains(&window.closed_by)));
        }
    }
    for (id, operator) in topology.operators.iter().enumerate() {
        let (topics, formats) = match &operator.op {
            Op::Source(source) => (vec![source.topic], [operator.shape.key, operator.shape.value]),
            Op::Sink(sink) => {
                let operator = Operator { on_error: OnError::Fail, ..operator.clone() };
                (operator.topics_written(), [sink.key_format, sink.value_format])
            }
            _ => continue,
        };
        for (part, format) in [Part::Key, Part::Value].into_iter().zip(formats) {
            for &topic in &topics {
                let codec = topology.codec(id, topic, part).map(|id| topology.codecs[id].format);
                assert_eq!(codec, format.is_registry().then_some(format), "{}", operator.key);
            }
        }
    }
    for (id, topic) in
        topology.topics.iter().enumerate().filter(|t| t.1.role != TopicRole::External)
    {
        let find = |is: &dyn Fn(&Op) -> bool| {
            Vec::from_iter(topology.operators.iter().filter(|o| is(&o.op)))
        };
        let sends = find(&|op| matches!(op, Op::Send(send) if send.topic == id));
        let receives = find(&|op| *op == Op::Receive { topic: id });
        let ([send], [receive]) = (&sends[..], &receives[..]) else { panic!("{}", topic.name) };
        assert_eq!((send.shape.key, send.shape.value), (receive.shape.key, receive.shape.value));
    }
}

fn assert_distinct<T: Eq + Hash + std::fmt::Debug>(items: impl Iterator<Item = T>) {
    let mut seen = HashSet::new();
    for item in items {
        assert!(!seen.contains(&item), "{item:?} appears twice");
        seen.insert(item);
    }
}

fn check_inputs(topology: &Topology, operator: &Operator, earlier: &[OperatorId]) {
    let expected = match &operator.op {
        Op::Source(_) | Op::Receive { .. } => 0,
        Op::Merge => operator.inputs.len().max(1),
        Op::Aggregate(aggregate) => aggregate.folds.len(),
        Op::StreamJoin(_) | Op::TableJoin(_) | Op::Answer(_) => 2,
        _ => 1,
    };
    assert_eq!(operator.inputs.len(), expected, "{}", operator.key);
    for edge in &operator.inputs {
        assert!(earlier.contains(&edge.from), "{} follows its inputs", operator.key);
        let from = &topology.operators[edge.from];
        let ports = match &from.op {
            Op::Branch { ports, .. } => 1..=*ports,
            Op::Process(process) => 0..=process.ports,
            Op::Deduplicate(_) => 0..=REPEATED_PORT,
            Op::Aggregate(aggregate) if aggregate.window.is_some() => 0..=LATE_PORT,
            _ => 0..=0,
        };
        assert!(ports.contains(&edge.port));
        assert!(!from.shape.coalesce || edge.port != 0 || operator.shape.coalesce, "{}", from.key);
    }
}

fn check_stores(topology: &Topology, id: OperatorId, stage: StageId, so_far: &[OperatorId]) {
    let operator = &topology.operators[id];
    let (written, read): (Vec<StoreId>, Vec<StoreId>) = match &operator.op {
        Op::Materialize(table) => {
            ([table.store].into_iter().chain(table.origins).collect(), vec![])
        }
        Op::Aggregate(aggregate) => (vec![aggregate.store], vec![]),
        Op::Deduplicate(it) => (vec![it.store], vec![]),
        Op::Regroup(it) => (vec![it.store], vec![]),
        Op::Throttle { store, .. } => (vec![*store], vec![]),
        Op::LookupJoin(join) => (Vec::from_iter(join.grace.map(|g| g.1)), vec![join.table]),
        Op::StreamJoin(join) => (join.stores.to_vec(), vec![]),
        Op::TableJoin(join) => (vec![], vec![join.left, join.right]),
        Op::Subscribe(subscribe) => (vec![subscribe.store], vec![]),
        Op::Answer(answer) => (vec![answer.store], vec![answer.right]),
        Op::Resolve(resolve) => (vec![], vec![resolve.left, resolve.subscribed]),
        Op::Process(process) => (vec![process.timers], process.stores.clone()),
        _ => return,
    };
    for store in written.into_iter().map(|store| &topology.stores[store]) {
        assert_eq!((store.owner, store.stage), (id, stage), "{}", store.name);
        assert_eq!(store.changelog.is_none(), topology.stages[stage].global);
        if matches!(operator.op, Op::Materialize(_) | Op::Aggregate(_) | Op::Regroup(_)) {
            let windowed =
                operator.shape.window.map(|window| StoreKind::Windowed(window.windowing));
            assert_eq!(store.kind.is_trimmed().then_some(store.kind), windowed);
        }
    }
    for store in read.into_iter().map(|store| &topology.stores[store]) {
        assert!(topology.stages[store.stage].global || so_far.contains(&store.owner));
        assert!(!store.kind.is_trimmed(), "{} is looked up by key", store.name);
    }
}
