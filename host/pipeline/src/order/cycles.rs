//! Keeps the order of time in a stage that reads a repartition which it feeds.
//!
//! The inputs that feed such a cycle cannot wait for it, or each record would take a commit. So
//! they run ahead, and what comes round the cycle is *deeper*. Where rows of different depths
//! meet, the shallower must be delayed. An input that feeds no cycle simply waits with the deeper
//! ones. The rows of one that does make a *detour*, through their own partition of the cycle's topic.

use super::StageGraph;
use crate::graph::closure;
use crate::topology::{Delay, InputOrder, Op, OperatorId, StageId, TopicId};

/// How deep each input lies behind cycles, and the delays that follow from that.
pub(super) struct Depths {
    /// Each topic's place in the order, without its feeders yet.
    pub inputs: Vec<InputOrder>,
    /// Each operator's delay.
    pub delays: Vec<Delay>,
    /// Each stage's [`crate::topology::Stage::time_detour`].
    pub time_detours: Vec<Option<TopicId>>,
}

impl StageGraph<'_> {
    /// Lists the operators of the same stage whose rows or stores `id` takes. They all come before
    /// it.
    fn dependencies(&self, id: OperatorId) -> Vec<OperatorId> {
        let operator = &self.topology.operators[id];
        let stores = &self.topology.stores;
        let owners = operator.op.stores_read().into_iter().map(|store| stores[store].owner);
        let owners = owners.filter(|&it| it < id && self.stage_of[it] == self.stage_of[id]);
        operator.inputs.iter().map(|edge| edge.from).chain(owners).collect()
    }

    /// Returns for each operator the depth of the deepest input that it depends on, and sets the
    /// depth of each cycle's topic.
    fn deepen(&self, inputs: &mut [InputOrder]) -> Vec<u32> {
        let mut depths: Vec<u32> = Vec::new();
        for (id, operator) in self.topology.operators.iter().enumerate() {
            let depth = match operator.op.topic_read().filter(|&it| self.readers[it] == Some(id)) {
                Some(topic) if inputs[topic].is_on_cycle => {
                    // It directly follows its `Send`.
                    inputs[topic].depth = depths[id - 1] + 1;
                    inputs[topic].depth
                }
                Some(topic) => inputs[topic].depth,
                None => self.dependencies(id).into_iter().map(|it| depths[it]).max().unwrap_or(0),
            };
            depths.push(depth);
        }
        depths
    }

    /// Has each input that feeds no cycle wait with the deepest that its rows meet.
    /// Returns whether any has become deeper.
    fn deepen_free(&self, inputs: &mut [InputOrder], depths: &[u32], matters: &[bool]) -> bool {
        let cycles = (0..inputs.len()).filter(|&topic| inputs[topic].is_on_cycle);
        let senders = cycles.flat_map(|topic| self.writers[topic].clone());
        let feeding = closure(senders, |id| self.dependencies(id));
        let mut wanted = vec![0; depths.len()];
        let mut has_changed = false;
        for id in (0..depths.len()).rev() {
            let depth = wanted[id].max(if matters[id] { depths[id] } else { 0 });
            self.dependencies(id).into_iter().for_each(|it| wanted[it] = wanted[it].max(depth));
            if let Some(topic) = self.topology.operators[id].op.topic_read()
                && !feeding.contains(&id)
                && !inputs[topic].is_on_cycle
                && depth > depths[id]
            {
                inputs[topic].depth = depth;
                has_changed = true;
            }
        }
        has_changed
    }

    pub(super) fn depths(&self) -> Depths {
        let topology = self.topology;
        let input = |topic| InputOrder {
            is_on_cycle: self.is_repartition(topic) && self.is_on_cycle(topic, false),
            ..InputOrder::default()
        };
        let mut inputs: Vec<_> = (0..topology.topics.len()).map(input).collect();
        let matters = self.leads_to(|id| self.sees_order(id));
        let mut depths = self.deepen(&mut inputs);
        while self.deepen_free(&mut inputs, &depths, &matters) {
            depths = self.deepen(&mut inputs);
        }
        let cycle_at = |stage: StageId, depth: u32| {
            self.inputs_of(stage).find(|&it| inputs[it].is_on_cycle && inputs[it].depth == depth)
        };
        let mut time_depths = vec![0; topology.stages.len()];
        for id in (0..depths.len()).filter(|&id| self.goes_by_stream_time(id)) {
            time_depths[self.stage_of[id]] = depths[id].max(time_depths[self.stage_of[id]]);
        }
        let delay = |id: OperatorId| {
            let stage = self.stage_of[id];
            let depth = depths[id];
            let edges = topology.operators[id].inputs.iter().enumerate();
            let shallower = edges.filter(|(_, edge)| depths[edge.from] < depth);
            let sides = shallower.filter(|_| matters[id] && self.can_take_detours(id));
            Delay {
                detours: sides
                    .filter_map(|(side, _)| Some((side, cycle_at(stage, depth)?)))
                    .collect(),
                has_delayed_time: time_depths[stage] > 0 && depth >= time_depths[stage],
            }
        };
        let delays = (0..depths.len()).map(delay).collect();
        let time_detours = time_depths.iter().enumerate().map(|(it, &depth)| cycle_at(it, depth));
        Depths { time_detours: time_detours.collect(), delays, inputs }
    }

    fn goes_by_stream_time(&self, id: OperatorId) -> bool {
        let op = &self.topology.operators[id].op;
        let stores = &self.topology.stores;
        let owned = stores.iter().filter(|store| store.owner == id);
        let mut used = owned.chain(op.stores_read().into_iter().map(|store| &stores[store]));
        matches!(op, Op::Process(_)) || used.any(|store| store.ttl.is_some())
    }

    /// Whether the operator's input may be delayed. Tables must be joined as their stores have
    /// them, and rows must not come after the word that their windows have closed.
    fn can_take_detours(&self, id: OperatorId) -> bool {
        let operator = &self.topology.operators[id];
        let takes_streams = matches!(
            operator.op,
            Op::Merge
                | Op::Aggregate(_)
                | Op::StreamJoin(_)
                | Op::LookupJoin(_)
                | Op::Process(_)
                | Op::Deduplicate(_)
        );
        takes_streams && operator.shape.window.is_none_or(|window| window.closed_by == id)
    }
}
