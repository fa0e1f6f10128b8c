//! Settles what can only be known once every operator exists.

use std::collections::{HashMap, HashSet};

use super::{Lowered, Lowering, table};
use crate::spec::{Emit, Node, NodeId, Operation, SourceKind};
use crate::topology::{JoinType, MAX_COPIES, OnError, Op, OperatorId, Topology};
use crate::{order, stages};

impl Lowering<'_> {
    pub(super) fn finish(mut self, sorted: &[(NodeId, &Node)]) -> Lowered {
        let coalesces = self.coalescing(sorted);
        for (operator, &owner) in self.topology.operators.iter_mut().zip(&self.owners) {
            operator.shape.coalesce = operator.shape.table && coalesces[owner];
        }
        number_edges(&mut self.topology);
        settle_sends(&mut self.topology);
        self.refuse_dead_letter_loops();
        if let Some(node) = self.topology.flooded().and_then(|id| self.spec(self.owners[id])) {
            self.report.add(
                node.span,
                format!("`{}` gets each record more than {MAX_COPIES} times", node.name),
                "a record comes once by each path from its source: merge fewer paths that share one",
            );
        }
        let global: Vec<_> = self
            .owners
            .iter()
            .map(|&owner| self.spec(owner).is_some_and(Node::is_global))
            .collect();
        stages::assign(&mut self.topology, &global, self.graph.idle);
        self.topology.topics = self.topics.listed;
        order::settle(&mut self.topology);
        self.topology.group_keys();

        let results = self.outputs.into_iter().flatten().map(|outputs| {
            (outputs.main.shape, outputs.ports.into_iter().map(|port| port.0).collect())
        });
        let topology = self.topology;
        let usages = self.usages;
        let written_topics = self.topics.written;
        let schema_spans = self.schema_spans;
        let results = results.collect();
        Lowered { topology, usages, schema_spans, written_topics, results }
    }

    /// Tells for each node whether a key's earlier updates in a commit can be skipped unnoticed.
    fn coalescing(&self, sorted: &[(NodeId, &Node)]) -> Vec<bool> {
        let sources = sorted.iter().filter_map(|(_, node)| node.source());
        let read_back: HashSet<_> = sources
            .filter(|source| source.kind != SourceKind::Global)
            .flat_map(|source| &source.topics)
            .map(|topic| &topic.value)
            .collect();
        let mut coalesces = vec![true; self.graph.nodes.len()];
        for &(id, node) in sorted.iter().rev() {
            let is_plain_table = self.outputs[id].as_ref().is_some_and(|outputs| {
                outputs.main.shape.table && self.history(&outputs.main).is_none()
            });
            // A chosen topic would miss its last update, and a source here would see the gaps.
            let has_plain_sinks = node.to.iter().all(|target| {
                target.selection.is_none() && !read_back.contains(&target.topics[0].value)
            });
            coalesces[id] &= is_plain_table
                && has_plain_sinks
                && table::emit(node) == Emit::Coalesced
                && !node.is_global();
            let is_transparent = matches!(
                node.operation.value,
                Operation::Pass | Operation::Filter(_) | Operation::MapValues(_)
            );
            for input in node.references().into_iter().filter(|input| input.port.is_none()) {
                coalesces[input.node] &= is_transparent && coalesces[id];
            }
        }
        coalesces
    }

    /// Refuses a node that reads its own dead letters, since a failing record would go round for
    /// ever.
    fn refuse_dead_letter_loops(&self) {
        let upstream = upstream(&self.topology);
        let operators = &self.topology.operators;
        let topics: HashSet<_> = operators
            .iter()
            .filter_map(|operator| match operator.on_error {
                OnError::DeadLetter(topic) => Some((topic, self.sources.get(&topic)?.from)),
                _ => None,
            })
            .collect();
        for (topic, source) in topics {
            let mut reached = vec![false; operators.len()];
            let looping = (source..operators.len()).find(|&id| {
                reached[id] = id == source || upstream[id].iter().any(|&from| reached[from]);
                reached[id] && operators[id].on_error == OnError::DeadLetter(topic)
            });
            if let Some(node) = looping.and_then(|id| self.spec(self.owners[id])) {
                let topic = &self.topics.written[topic];
                self.report.add(
                    node.span,
                    format!("`{}` reads from its own dead-letter topic `{topic}`", node.name),
                    "a failing record would go round for ever: give this node another `on_error`",
                );
            }
        }
    }
}

/// Lists each operator's [`Topology::feeders`], without their ports.
fn upstream(topology: &Topology) -> Vec<Vec<OperatorId>> {
    (0..topology.operators.len())
        .map(|id| topology.feeders(id).into_iter().map(|(from, _)| from).collect())
        .collect()
}

/// Turns the ranks of each operator's readers into distinct orders.
fn number_edges(topology: &mut Topology) {
    let mut edges: Vec<_> = topology.operators.iter_mut().flat_map(|o| &mut o.inputs).collect();
    edges.sort_by_key(|edge| edge.order);
    let mut next = HashMap::new();
    for edge in edges {
        let order = next.entry(edge.from).or_insert(0);
        edge.order = *order;
        *order += 1;
    }
}

/// Walks upstream, carrying what the operators behind each `Send` need of it.
fn settle_sends(topology: &mut Topology) {
    let upstream = upstream(topology);
    let mut wants_null_keys = vec![false; upstream.len()];
    let mut closes_state = vec![false; upstream.len()];
    for id in (0..upstream.len()).rev() {
        let serves_foreign_key = upstream[id]
            .iter()
            .any(|&from| matches!(topology.operators[from].op, Op::Subscribe(_) | Op::Answer(_)));
        let operator = &mut topology.operators[id];
        let mut follows_windows = false;
        match &mut operator.op {
            Op::LookupJoin(join) => wants_null_keys[id] |= join.joiner.join_type != JoinType::Inner,
            Op::StreamJoin(join) => wants_null_keys[id] |= join.joiner.join_type != JoinType::Inner,
            Op::Deduplicate(_) => wants_null_keys[id] = true,
            Op::Send(send) => {
                send.drop_null_keys = !wants_null_keys[id] && !serves_foreign_key;
                send.announce_closed = closes_state[id + 1];
                follows_windows = send.announce_closed;
            }
            Op::Aggregate(_) | Op::Materialize(_) | Op::Regroup(_) => follows_windows = true,
            _ => {}
        }
        if let Some(window) = operator.shape.window.filter(|_| follows_windows) {
            closes_state[window.closed_by] = true;
        }
        for &from in &upstream[id] {
            wants_null_keys[from] |= wants_null_keys[id];
        }
    }
}
