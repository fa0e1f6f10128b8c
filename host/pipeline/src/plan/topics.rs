//! Decides which repartition topics stay.
//!
//! A record that waits in one has been through the old operators before it, and will meet the new
//! ones after it. If only one side changes, that makes a whole old or a whole new pipeline. If both
//! do, it could pass a moved node twice or never, so the topic is drained first.
//! So is one behind an aggregate that migrates, whose rows it may hold in their old form.

use std::collections::{BTreeMap, BTreeSet};

use super::discards::Discards;
use super::ledger::{TopicRecord, topic_label};
use super::renames::node_of;
use super::{Change, Drain, Fate, Plan, Planner, TopicChange};
use crate::digest::digest;
use crate::topology::{
    Destination, Fold, FunctionId, Op, OperatorId, Partitioner, Selector, Send, TopicRole,
};

impl Planner<'_> {
    /// Keeps, adds or drains each repartition topic. Call it once the stores are placed.
    pub(super) fn place_topics(&self, discards: &Discards, plan: &mut Plan) {
        let (upstream, downstream) = self.surroundings(plan);
        let application = &self.proposal.parsed.pipeline().application;
        let shown = |name: &str| format!("{}.{name}", self.new_file.application());
        let may_drop = |old: &TopicRecord| {
            let is_lost =
                |node: &String| discards.cover(node) || self.renames.new_name(node).is_none();
            self.proposal.rebuild.is_none()
                && old.feeds.iter().all(is_lost)
                && old.feeds.iter().any(|node| discards.cover(node))
        };
        let mut leaving = BTreeMap::from_iter(&self.before.topics);
        let mut drained = Vec::new();
        let migrating = self.topology.stores.iter().zip(&plan.stores).filter(|(spec, store)| {
            store.fate == Fate::Migrated
                && matches!(self.topology.operators[spec.owner].op, Op::Aggregate(_))
        });
        let follows_migration = self.reached_from(&Vec::from_iter(migrating.map(|it| it.0.owner)));
        for (id, operator) in self.topology.operators.iter().enumerate() {
            let Op::Send(send) = &operator.op else { continue };
            let label = topic_label(application, &self.topology.topics[send.topic].name);
            let mut record = TopicRecord {
                layout: self.layout(send, id),
                upstream: upstream[id].clone(),
                downstream: downstream[id].clone(),
                feeds: self.fed_by(id),
                ..TopicRecord::default()
            };
            let old = (self.renames.old_label(label))
                .and_then(|old| self.before.topics.get_key_value(&old))
                .filter(|(_, old)| old.layout == record.layout);
            let is_mixed =
                old.is_some_and(|(_, old)| old.is_mixed || old.upstream != record.upstream);
            let must_drain = follows_migration[id]
                || self.proposal.rebuild.is_some()
                || (is_mixed && old.is_some_and(|(_, old)| old.downstream != record.downstream));
            // Records that may be dropped would stay in the topic.
            match old.filter(|(_, old)| !(must_drain && may_drop(old))) {
                Some((old_label, old)) => {
                    leaving.remove(old_label);
                    record.name = old.name.clone();
                    record.is_mixed = is_mixed && !must_drain;
                    drained.extend(must_drain.then_some((old_label, old, Change::Changed)));
                }
                None => {
                    let (stem, ending) = label.rsplit_once('.').unwrap_or((label, ""));
                    record.name =
                        format!("{}.{ending}", self.unused_stem(stem, ending, false, plan));
                    plan.topics
                        .push(TopicChange { topic: shown(&record.name), change: Change::Added });
                }
            }
            plan.ledger.topics.insert(label.to_owned(), record);
        }
        drained.extend(leaving.into_iter().map(|(label, old)| (label, old, Change::Removed)));
        for (label, old, change) in drained {
            plan.topics.push(TopicChange { topic: shown(&old.name), change });
            plan.drains.push(Drain {
                topic: format!("{application}.{}", old.name),
                node: node_of(label).to_owned(),
                optional: may_drop(old),
            });
        }
    }

    /// Tells for each operator whether it is among `starts` or gets their rows.
    pub(super) fn reached_from(&self, starts: &[OperatorId]) -> Vec<bool> {
        let mut reached = vec![false; self.topology.operators.len()];
        for id in 0..reached.len() {
            reached[id] = starts.contains(&id)
                || self.topology.feeders(id).iter().any(|&(from, _)| reached[from]);
        }
        reached
    }

    /// Names the nodes behind a `Send` that have state or a sink.
    fn fed_by(&self, send: OperatorId) -> BTreeSet<String> {
        let operators = &self.topology.operators;
        let reached = self.reached_from(&[send]);
        let sinks = (0..operators.len()).filter(|&id| matches!(operators[id].op, Op::Sink(_)));
        let ends = self.topology.stores.iter().map(|store| store.owner).chain(sinks);
        ends.filter(|&id| reached[id]).map(|id| operators[id].node.clone()).collect()
    }

    /// Returns two digests for each operator: one of it with all that leads to it, and one of it
    /// with all that follows it. The digested texts are a stored format, and must not change.
    fn surroundings(&self, plan: &Plan) -> (Vec<String>, Vec<String>) {
        let operators = &self.topology.operators;
        let works: Vec<_> = (0..operators.len()).map(|id| self.work(id, plan)).collect();
        let mut upstream: Vec<String> = Vec::new();
        for (id, work) in works.iter().enumerate() {
            let input = |(from, port): (OperatorId, u32)| format!("{}:{port}", upstream[from]);
            let inputs: Vec<_> = self.topology.feeders(id).into_iter().map(input).collect();
            upstream.push(digest(&format!("{work} {}", inputs.join(" "))));
        }
        let mut readers = vec![Vec::new(); operators.len()];
        let mut downstream = vec![String::new(); operators.len()];
        for (id, work) in works.iter().enumerate().rev() {
            readers[id].sort();
            downstream[id] = digest(&format!("{work} {}", readers[id].join(" ")));
            for (side, (from, port)) in self.topology.feeders(id).into_iter().enumerate() {
                readers[from].push(format!("{}:{port}:{side}", downstream[id]));
            }
        }
        (upstream, downstream)
    }

    /// Describes what an operator does, in words that renaming its node or replacing code leaves
    /// alone. Ledgers hold digests of these words, so they are a stored format and must not change.
    fn work(&self, id: OperatorId, plan: &Plan) -> String {
        let topology = self.topology;
        let operator = &topology.operators[id];
        let function = |id: FunctionId| topology.functions[id].name.clone();
        let selector = |selector: &Selector| match selector {
            Selector::Field(path) => format!("field {}", path.join(".")),
            Selector::Function(id) => function(*id),
        };
        let joiner = |id: Option<FunctionId>| id.map(function).unwrap_or_default();
        let (kind, detail) = match &operator.op {
            Op::Source(source) => ("source", topology.topics[source.topic].name.clone()),
            Op::Receive { .. } => ("receive", String::new()),
            Op::Send(_) => ("send", String::new()),
            Op::Sink(sink) => match &sink.destination {
                Destination::Topic(topic) => ("sink", topology.topics[*topic].name.clone()),
                Destination::Selected { selector: chooser, .. } => ("sink", selector(chooser)),
            },
            Op::Merge => ("merge", String::new()),
            Op::Filter(id) => ("filter", function(*id)),
            Op::MapValues(id) => ("map_values", function(*id)),
            Op::FlatMap { function: id, .. } => ("flat_map", function(*id)),
            Op::KeyBy(by) => ("key_by", selector(by)),
            Op::Branch { function: id, .. } => ("branch", function(*id)),
            Op::Regroup(regroup) => ("regroup", selector(&regroup.selector)),
            Op::Identify(by) => ("identify", selector(by)),
            Op::Deduplicate(_) => ("deduplicate", String::new()),
            Op::Aggregate(aggregate) => {
                let fold = |fold: &Fold| match fold {
                    Fold::Count => String::new(),
                    Fold::Function(id) => function(*id),
                };
                ("aggregate", Vec::from_iter(aggregate.folds.iter().map(fold)).join(" "))
            }
            Op::LookupJoin(join) => ("join", joiner(join.joiner.function)),
            Op::StreamJoin(join) => ("join", joiner(join.joiner.function)),
            Op::TableJoin(join) => ("join", joiner(join.joiner.function)),
            Op::Resolve(join) => ("join", joiner(join.joiner.function)),
            Op::Process(process) => ("process", function(process.function)),
            Op::Materialize(_) | Op::Throttle { .. } | Op::Subscribe(_) | Op::Answer(_) => {
                ("store", String::new())
            }
        };
        let written = topology.stores.iter().filter(|store| store.owner == id);
        let read = operator.op.stores_read().into_iter().map(|store| &topology.stores[store]);
        let stores = (written.chain(read))
            .filter_map(|store| Some(plan.ledger.stores.get(&store.label)?.name.as_str()));
        format!("{kind} {detail} {}", Vec::from_iter(stores).join(" "))
    }

    /// Digests how a topic's records are written and placed. The digested text is a stored format,
    /// and must not change.
    fn layout(&self, send: &Send, id: OperatorId) -> String {
        let shape = self.topology.operators[id].shape;
        let partitioner = match send.partitioner {
            Partitioner::Murmur2 => "murmur2",
            Partitioner::Crc32 => "crc32",
            Partitioner::Fnv1a => "fnv1a",
            Partitioner::Function(id) => &self.topology.functions[id].name,
            Partitioner::None => "none",
        };
        let partitions = match self.topology.topics[send.topic].role {
            TopicRole::Repartition { partitions } => partitions.unwrap_or(0),
            TopicRole::External => 0,
        };
        let key = shape.key.name();
        let value = shape.value.name();
        let has_window = shape.window.is_some();
        digest(&format!("{key} {value} {has_window} {partitioner} {partitions}"))
    }
}
