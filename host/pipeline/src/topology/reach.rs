//! Works out where an operator's rows can go.

use super::{Op, OperatorId, StoreId, TopicId, Topology};

/// The most rows that merges may make of one record.
pub const MAX_COPIES: usize = 1_000_000;

/// A table that is nothing but a copy of a user's topic.
#[derive(Clone, Copy, Debug)]
pub struct Mirror {
    /// The store that holds the table.
    pub store: StoreId,
    /// The operator that reads the topic.
    pub source: OperatorId,
    /// The user's topic that is copied.
    pub topic: TopicId,
    /// Whether a task's rows may have come from any of the topic's partitions.
    pub is_gathered: bool,
}

impl Topology {
    /// Whether any store is made of what `source` reads, also by way of a topic that is read back.
    pub fn feeds_state(&self, source: OperatorId) -> bool {
        let reached = self.reach(|id| id == source, false);
        // A processor has a store for its timers, whether it sets any or not.
        let is_state = |store: StoreId| match &self.operators[self.stores[store].owner].op {
            Op::Process(process) => process.timers != store,
            _ => true,
        };
        (0..self.stores.len()).any(|store| reached[self.stores[store].owner] && is_state(store))
    }

    /// Whether the node may show anything of a store that has `query: false`.
    pub fn shows_secret(&self, node: &str) -> bool {
        let secret: Vec<_> =
            self.stores.iter().filter(|it| it.is_secret).map(|it| it.owner).collect();
        let reached = self.reach(|id| secret.contains(&id), true);
        self.operators.iter().zip(reached).any(|(it, is_reached)| is_reached && it.node == node)
    }

    /// Tells for each operator whether it gets rows of the operators that are `chosen`.
    fn reach(&self, chosen: impl Fn(OperatorId) -> bool, by_lookups: bool) -> Vec<bool> {
        let mut readers = vec![Vec::new(); self.operators.len()];
        let mut topic_readers = vec![Vec::new(); self.topics.len()];
        for (id, operator) in self.operators.iter().enumerate() {
            let tables = operator.op.stores_read().into_iter().filter(|_| by_lookups);
            let tables = tables.map(|store| self.stores[store].owner);
            for from in operator.inputs.iter().map(|edge| edge.from).chain(tables) {
                readers[from].push(id);
            }
            operator.op.topic_read().into_iter().for_each(|topic| topic_readers[topic].push(id));
        }
        let mut reached = vec![false; self.operators.len()];
        let mut next: Vec<_> = (0..self.operators.len()).filter(|&id| chosen(id)).collect();
        while let Some(id) = next.pop() {
            if !std::mem::replace(&mut reached[id], true) {
                next.extend(&readers[id]);
                for topic in self.operators[id].topics_written() {
                    next.append(&mut topic_readers[topic]);
                }
            }
        }
        reached
    }

    /// Lists the tables that only copy a topic, leaving global tables out.
    pub fn mirrors(&self) -> impl Iterator<Item = Mirror> {
        self.operators.iter().filter_map(|operator| {
            let Op::Materialize(table) = &operator.op else { return None };
            self.stores[table.store].changelog.as_ref()?;
            let source = self.source_before(operator)?;
            let topic = self.operators[source].op.topic_read()?;
            let is_gathered = operator.inputs[0].from != source;
            Some(Mirror { store: table.store, source, topic, is_gathered })
        })
    }

    /// Returns the store in which a table remembers where its keys' last updates came from, if it does.
    pub fn origins_of(&self, table: StoreId) -> Option<StoreId> {
        let Op::Materialize(table) = &self.operators[self.stores[table].owner].op else {
            return None;
        };
        table.origins
    }

    /// Finds the first operator that gets every record more than [`MAX_COPIES`] times.
    pub(crate) fn flooded(&self) -> Option<OperatorId> {
        let mut copies: Vec<usize> = Vec::new();
        for (id, operator) in self.operators.iter().enumerate() {
            let taken: usize = self.feeders(id).iter().map(|&(from, _)| copies[from]).sum();
            if taken > MAX_COPIES {
                return Some(id);
            }
            copies.push(match operator.op {
                Op::Source(_) => 1,
                Op::Merge | Op::MapValues(_) | Op::KeyBy(_) | Op::Send(_) | Op::Receive { .. } => {
                    taken
                }
                // What the others pass on shows only when they run.
                _ => 0,
            });
        }
        None
    }
}
