//! Lowers the sources: `stream`, `table` and `global`.

use super::row::row;
use super::{Flow, Lowering};
use crate::spec::{Node, SourceKind, SourceNode, StatedFormat, TimestampRule, TopicName};
use crate::topology::{Debezium, Format, Op, Shape, Source, TimeUnit, Timestamp};

impl Lowering<'_> {
    pub(super) fn source(&mut self, source: &SourceNode) -> Option<Flow> {
        let key = self.key_format();
        let value = self.node.result_format();
        let shape = Shape { table: false, key, value, window: None, coalesce: false };
        if let Some(pattern) = &source.pattern {
            return self.pattern(source, pattern, shape);
        }
        if let ([topic], SourceKind::Stream) = (&source.topics[..], source.kind)
            && !self.is_shared(topic)
        {
            return self.read_topic("", source, topic, shape);
        }
        let mut flows = Vec::new();
        for (index, topic) in source.topics.iter().enumerate() {
            let role = if index == 0 { "source".into() } else { format!("source-{}", index + 1) };
            flows.push(self.read_topic(&role, source, topic, shape)?);
        }
        match source.kind {
            SourceKind::Stream => Some(self.add("", Op::Merge, &Vec::from_iter(&flows), shape)),
            SourceKind::Table if key.is_registry() || source.unwrap.is_some() => {
                let placed = self.shuffle(&flows[0], None);
                if let Op::Send(send) = &mut self.topology.operators[placed.from - 1].op {
                    send.carries_table = true;
                }
                self.materialize("", &placed, false)
            }
            SourceKind::Table | SourceKind::Global => self.materialize("", &flows[0], false),
        }
    }

    fn is_shared(&self, topic: &TopicName) -> bool {
        let readers = self.graph.nodes.iter().flatten().filter(|node| !node.is_global());
        let topics = readers.filter_map(Node::source).flat_map(|source| &source.topics);
        let mut patterns = self.graph.nodes.iter().flatten().filter_map(Node::pattern);
        topics.filter(|other| other.value == topic.value).count() > 1
            || patterns.any(|pattern| pattern.value.is_match(&topic.value))
    }

    pub(super) fn read_topic(
        &mut self,
        role: &str,
        source: &SourceNode,
        name: &TopicName,
        shape: Shape,
    ) -> Option<Flow> {
        let topic = self.topics.external(name);
        let is_global = source.kind == SourceKind::Global;
        if let Some(flow) = self.sources.get(&topic).filter(|_| !is_global) {
            self.require_same_reading(flow, source, name, shape)?;
            // Where only one of the nodes says `unit: ms`, that holds for both.
            if let Op::Source(Source { timestamp: Some(shared), .. }) =
                &mut self.topology.operators[flow.from].op
            {
                shared.unit = shared.unit.or(source.timestamp.as_ref().and_then(|rule| rule.unit));
            }
            return Some(flow.clone());
        }
        let timestamp = source.timestamp.as_ref().map(|rule| Timestamp {
            selector: self.selector_of_kind(
                &rule.selection,
                &["timestamp"],
                row(shape),
                Format::Json,
            ),
            unit: rule.unit,
            format: rule.format.clone(),
            zone: rule.zone,
        });
        let partitioner = self.partitioner(&source.partitioner, shape.key);
        let start_at_latest = source.start_at_latest;
        let unwrap = debezium(self.node);
        let op = Source { topic, timestamp, start_at_latest, reload_in: 0, partitioner, unwrap };
        let flow = self.add(role, Op::Source(op), &[], shape);
        let [key, value] = self.node.topic_formats();
        self.add_codecs(flow.from, topic, key, value);
        if !is_global {
            self.sources.insert(topic, flow.clone());
        }
        Some(flow)
    }

    /// Checks that two nodes read a topic alike, since a task reads it once for both.
    fn require_same_reading(
        &self,
        first: &Flow,
        ours: &SourceNode,
        name: &TopicName,
        shape: Shape,
    ) -> Option<()> {
        let other = self.spec(first.owner)?;
        let theirs = other.source()?;
        let rule = |source: &SourceNode| {
            let parts = |r: &TimestampRule| {
                (
                    r.selection.written(),
                    r.unit.unwrap_or(TimeUnit::Milliseconds),
                    r.format.clone(),
                    r.zone,
                )
            };
            source.timestamp.as_ref().map(parts)
        };
        let [their_key, their_value] = other.topic_formats().map(reader);
        let [our_key, our_value] = self.node.topic_formats().map(reader);
        let agreements = [
            ("unwrap", debezium(other) == debezium(self.node)),
            ("key_format", first.shape.key == shape.key),
            ("value_format", first.shape.value == shape.value),
            ("key_format", their_key == our_key),
            ("value_format", their_value == our_value),
            ("timestamp", rule(ours) == rule(theirs)),
            ("start", ours.start_at_latest == theirs.start_at_latest),
            ("partitioner", ours.partitioner == theirs.partitioner),
            ("on_error", self.on_error == self.topology.operators[first.from].on_error),
        ];
        let Some((key, _)) = agreements.iter().find(|agreement| !agreement.1) else {
            return Some(());
        };
        self.report.fail(
            name.span,
            format!("`{}` also reads `{}`, with a different `{key}`", other.name, name.written),
            format!("a topic is read once, so give both nodes the same `{key}`"),
        )
    }
}

fn debezium(node: &Node) -> Option<Debezium> {
    node.source()?.unwrap.as_ref()?;
    let [key, value] =
        node.topic_formats().map(|it| it.map_or(Format::Json, |stated| stated.value));
    Some(Debezium { key, value })
}

/// Returns all that decides a reader's schema.
fn reader(format: Option<&StatedFormat>) -> Option<(&String, &[String], Option<&String>, bool)> {
    let settings = &format?.settings;
    Some((
        settings.file.as_ref()?,
        &settings.references,
        settings.message.as_ref(),
        settings.registry,
    ))
}
