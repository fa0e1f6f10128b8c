//! Works out which operators depend on which, for a run that computes only some of them.

use std::collections::BTreeSet;

use super::{Op, OperatorId, StoreId, StoreKind, TopicId, Topology};

impl Op {
    /// Returns a word for the kind of operator. Dead letters and exports store it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Source(_) => "source",
            Self::Receive { .. } => "receive",
            Self::Send(_) => "send",
            Self::Sink(_) => "sink",
            Self::Merge => "merge",
            Self::Filter(_) => "filter",
            Self::MapValues(_) => "map_values",
            Self::FlatMap { .. } => "flat_map",
            Self::KeyBy(_) => "key_by",
            Self::Branch { .. } => "branch",
            Self::Materialize(_) => "table",
            Self::Throttle { .. } => "throttle",
            Self::Regroup(_) => "regroup",
            Self::Identify(_) => "identify",
            Self::Deduplicate(_) => "deduplicate",
            Self::Aggregate(_) => "aggregate",
            Self::LookupJoin(_) => "lookup_join",
            Self::StreamJoin(_) => "stream_join",
            Self::TableJoin(_) => "table_join",
            Self::Subscribe(_) => "subscribe",
            Self::Answer(_) => "answer",
            Self::Resolve(_) => "resolve",
            Self::Process(_) => "process",
        }
    }
}

impl Topology {
    /// Returns a name for the operator that holds in any application with the same node:
    /// `NODE/KIND`, and a number from the node's second operator of that kind on.
    pub fn role(&self, id: OperatorId) -> String {
        let operator = &self.operators[id];
        let (node, kind) = (&operator.node, operator.op.name());
        let earlier = self.operators[..id].iter();
        match earlier.filter(|it| it.node == *node && it.op.name() == kind).count() {
            0 => format!("{node}/{kind}"),
            count => format!("{node}/{kind}/{count}"),
        }
    }

    /// Lists the operators whose rows an operator takes or looks up.
    fn suppliers(&self, id: OperatorId) -> impl Iterator<Item = OperatorId> {
        let tables = self.operators[id].op.stores_read().into_iter();
        let feeders = self.feeders(id).into_iter().map(|(from, _)| from);
        feeders.chain(tables.map(|store| self.stores[store].owner))
    }

    /// Tells for each operator whether it is `chosen`, or its results depend on one that is. A
    /// user's topic ends that, even if the pipeline reads it back.
    pub fn dependents(&self, chosen: impl Fn(OperatorId) -> bool) -> Vec<bool> {
        let mut reached = vec![false; self.operators.len()];
        for id in 0..reached.len() {
            reached[id] = chosen(id) || self.suppliers(id).any(|from| reached[from]);
        }
        reached
    }

    /// Tells for each operator whether it is `chosen`, or one that is depends on it.
    pub fn prerequisites(&self, chosen: impl Fn(OperatorId) -> bool) -> Vec<bool> {
        let mut reached = vec![false; self.operators.len()];
        for id in (0..reached.len()).rev() {
            if reached[id] || chosen(id) {
                self.suppliers(id).chain([id]).for_each(|from| reached[from] = true);
            }
        }
        reached
    }

    /// Whether the state among the `needed` operators depends only on the last record of each key
    /// that `source` reads, so that compaction changes nothing.
    pub fn needs_only_latest(&self, source: OperatorId, needed: &[bool]) -> bool {
        let dependents = self.dependents(|id| id == source);
        let mut operators = (0..needed.len()).filter(|&id| needed[id] && dependents[id]);
        operators.all(|id| {
            let operator = &self.operators[id];
            let mut owned = self.stores.iter().filter(|store| store.owner == id);
            match &operator.op {
                Op::Source(_) | Op::Send(_) | Op::Receive { .. } => true,
                _ if !operator.shape.table && self.stores.iter().all(|it| it.owner != id) => {
                    matches!(operator.op, Op::Subscribe(_) | Op::Answer(_))
                }
                Op::Materialize(_) => owned
                    .all(|store| matches!(store.kind, StoreKind::KeyValue | StoreKind::Private)),
                Op::Aggregate(aggregate) => aggregate.regrouped.is_some(),
                Op::LookupJoin(_) | Op::StreamJoin(_) | Op::Process(_) | Op::Deduplicate(_) => {
                    false
                }
                _ => true,
            }
        })
    }

    /// Lists the sources that must stand at one time for the `needed` operators to go on from there
    /// with nothing waiting. Those are the ones whose partitions a stage merges by time.
    pub fn sources_to_align(&self, needed: &[bool]) -> BTreeSet<TopicId> {
        let merging = self.stages.iter().filter(|stage| {
            let is_fed = |(_, topic): (_, TopicId)| self.sender(topic).is_some();
            !stage.global
                && stage.is_ordered
                && stage.operators.iter().any(|&id| needed[id])
                && (self.inputs(stage).nth(1).is_some() || self.inputs(stage).any(is_fed))
        });
        let inputs = merging.flat_map(|stage| self.inputs(stage).map(|(_, topic)| topic));
        self.awaited_by(inputs).into_iter().filter(|&it| self.sender(it).is_none()).collect()
    }

    /// Whether the store holds a table's rows, which its owner also passes on.
    pub fn is_table_store(&self, store: StoreId) -> bool {
        match &self.operators[self.stores[store].owner].op {
            Op::Materialize(table) => table.store == store,
            Op::Aggregate(aggregate) => aggregate.store == store,
            _ => false,
        }
    }

    /// Whether the store's owner holds each window's result back until that closes.
    pub fn emits_final(&self, store: StoreId) -> bool {
        self.is_table_store(store)
            && match &self.operators[self.stores[store].owner].op {
                Op::Materialize(table) => table.emit_final,
                Op::Aggregate(aggregate) => aggregate.emit_final,
                _ => false,
            }
    }

    /// Whether the store is weir's own bookkeeping, whose rows mean nothing to a user.
    pub fn is_bookkeeping(&self, store: StoreId) -> bool {
        match &self.operators[self.stores[store].owner].op {
            Op::Process(process) => process.timers == store,
            _ => !self.is_table_store(store),
        }
    }
}
