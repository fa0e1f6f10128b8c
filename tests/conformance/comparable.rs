//! Which cases have a single right answer, and one that the `TopologyTestDriver` can give.

use std::collections::BTreeSet;

use weir_pipeline::topology::{Op, OperatorId, Stage, TopicId, Topology};

use crate::case::Case;

pub fn is_comparable(case: &Case, topology: &Topology) -> bool {
    !merges_a_stream_with_itself(case)
        && !has_race(topology)
        && schedules_agree(case, topology)
        && !outruns_the_clock(case, topology)
}

/// What a wall-clock schedule emits can be shifted into the future, where only Kafka Streams'
/// stream time follows it.
fn outruns_the_clock(case: &Case, topology: &Topology) -> bool {
    let calls = |id: OperatorId, function| {
        case.callers(function).any(|node| node.name == topology.operators[id].node)
    };
    let clocks = (0..topology.operators.len()).filter(|&id| calls(id, "clock"));
    let mut reached = clocks.flat_map(|clock| reached_from(topology, clock));
    reached.any(|id| calls(id, "shift") || calls(id, "stamp"))
}

/// Only shrinking makes this. Kafka Streams keeps one of the two edges.
fn merges_a_stream_with_itself(case: &Case) -> bool {
    let mut lists = case.nodes.iter().filter_map(|node| node.spec["from"].as_array());
    lists.any(|names| (1..names.len()).any(|index| names[..index].contains(&names[index])))
}

/// One record can reach a stage by two topics that the pipeline writes. On a cluster, which of
/// them is read first is up to the network.
fn has_race(topology: &Topology) -> bool {
    let operators = 0..topology.operators.len();
    let origins = operators.filter(|&id| is_input(topology, id) || is_processor(topology, id));
    origins.map(|origin| reached_from(topology, origin)).any(|reached| {
        topology.stages.iter().any(|stage| {
            let arrivals = stage.operators.iter().filter(|&&id| {
                reached.contains(&id)
                    && topic_read(topology, id).is_some()
                    && !is_input(topology, id)
            });
            arrivals.count() > 1
        })
    })
}

/// The test driver has one stream time for all stages, and no order for schedules that fall due
/// together. So there may be one schedule of each kind, in a stage that sees the latest timestamp.
fn schedules_agree(case: &Case, topology: &Topology) -> bool {
    let calls = |function| case.callers(function).count();
    let Some(ticker) = case.callers("ticker").next() else { return calls("clock") <= 1 };
    let holds_ticker =
        |&id: &OperatorId| is_processor(topology, id) && topology.operators[id].node == ticker.name;
    let local = topology.stages.iter().filter(|stage| !stage.global);
    let others: Vec<&Stage> =
        local.filter(|stage| !stage.operators.iter().any(holds_ticker)).collect();
    let others_have_input =
        others.iter().flat_map(|stage| &stage.operators).any(|&id| is_input(topology, id));
    let makes_timestamps = calls("shift") + calls("stamp") + calls("clock") > 0;
    calls("ticker") == 1
        && calls("clock") <= 1
        && (others.is_empty() || !(others_have_input || makes_timestamps))
}

fn reached_from(topology: &Topology, origin: OperatorId) -> BTreeSet<OperatorId> {
    let mut reached = BTreeSet::new();
    let mut next = vec![origin];
    while let Some(from) = next.pop() {
        if reached.insert(from) {
            next.extend((0..topology.operators.len()).filter(|&to| wakes(topology, from, to)));
        }
    }
    reached
}

/// By an edge, by a topic, or by moving the stream time of a processor's schedule.
fn wakes(topology: &Topology, from: OperatorId, to: OperatorId) -> bool {
    let together = |stage: &Stage| stage.operators.contains(&from) && stage.operators.contains(&to);
    topology.operators[to].inputs.iter().any(|edge| edge.from == from)
        || topic_read(topology, to).is_some_and(|topic| writes(topology, from, topic))
        || (is_processor(topology, to) && topology.stages.iter().any(together))
}

fn is_processor(topology: &Topology, id: OperatorId) -> bool {
    matches!(topology.operators[id].op, Op::Process(_))
}

/// Reads a topic that only the test writes.
fn is_input(topology: &Topology, id: OperatorId) -> bool {
    topic_read(topology, id)
        .is_some_and(|topic| !(0..topology.operators.len()).any(|id| writes(topology, id, topic)))
}

fn topic_read(topology: &Topology, id: OperatorId) -> Option<TopicId> {
    topology.operators[id].op.topic_read()
}

fn writes(topology: &Topology, id: OperatorId, topic: TopicId) -> bool {
    topology.operators[id].topics_written().contains(&topic)
}
