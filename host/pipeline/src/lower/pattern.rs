//! Lowers a `stream` that has a pattern.

use super::{Flow, Lowering};
use crate::pattern::STAND_IN;
use crate::spec::{Node, Pattern, SourceNode};
use crate::topology::{Op, Shape, TopicPattern};

impl Lowering<'_> {
    /// Merges the topics that match. Each source's key has its topic's name, and so stays with that
    /// topic when others come and go.
    pub(super) fn pattern(
        &mut self,
        source: &SourceNode,
        pattern: &Pattern,
        shape: Shape,
    ) -> Option<Flow> {
        let mut names = self.matches.of(pattern, self.graph);
        let is_unmatched = names.is_empty();
        if is_unmatched {
            names.push(self.topics.stand_in(&format!("{}.{STAND_IN}", self.node.name), pattern));
        }
        let mut lowered = TopicPattern {
            node: self.node.name.clone(),
            written: pattern.written.clone(),
            topics: Vec::new(),
            later: Vec::new(),
            stand_in: None,
        };
        let mut flows = Vec::new();
        for name in &names {
            let role =
                if is_unmatched { STAND_IN.into() } else { format!("topic/{}", name.written) };
            let flow = self.read_topic(&role, source, name, shape)?;
            let topic = self.topics.external(name);
            let sources = self.graph.nodes.iter().flatten().filter_map(Node::source);
            if !sources.flat_map(|source| &source.topics).any(|it| it.value == name.value) {
                lowered.topics.push(topic);
            }
            if self.matches.appeared_later(&name.value)
                && let Op::Source(source) = &mut self.topology.operators[flow.from].op
            {
                source.start_at_latest = false;
                lowered.later.push(topic);
            }
            lowered.stand_in = is_unmatched.then_some(topic);
            flows.push(flow);
        }
        self.topology.patterns.push(lowered);
        Some(self.add("", Op::Merge, &Vec::from_iter(&flows), shape))
    }
}
