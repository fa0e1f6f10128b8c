//! Works out which stages must take their records in the order of time, and what they wait for.

mod cycles;

use std::collections::BTreeSet;

use self::cycles::Depths;
use crate::graph::closure;
use crate::topology::{Fold, Op, OperatorId, StageId, StoreKind, TopicId, TopicRole, Topology};

/// Fills in all that the topology says about order. Call it once stages and topics are settled.
pub(crate) fn settle(topology: &mut Topology) {
    let graph = StageGraph::new(topology);
    let mut depths = graph.depths();
    let ordered = graph.ordered_stages();
    graph.find_feeders(&mut depths);
    let Depths { mut inputs, delays, time_detours } = depths;
    let precedence = graph.precedence();
    let timely_closings = graph.timely_closings();
    for (rank, topic) in precedence.into_iter().enumerate() {
        inputs[topic].precedence = rank as u32;
    }
    topology.input_order = inputs;
    topology.delays = delays;
    for ((stage, is_ordered), topic) in topology.stages.iter_mut().zip(ordered).zip(time_detours) {
        stage.is_ordered = is_ordered;
        stage.time_detour = topic;
    }
    for (operator, is_timely) in topology.operators.iter_mut().zip(timely_closings) {
        if let Op::Send(send) = &mut operator.op {
            send.mark_closed = send.announce_closed && is_timely;
        }
    }
}

/// How rows move between a topology's stages. Global tables have no part in it.
struct StageGraph<'a> {
    topology: &'a Topology,
    /// Each operator's stage.
    stage_of: Vec<StageId>,
    /// The operator that reads each topic, if any does.
    readers: Vec<Option<OperatorId>>,
    /// The operators that write each topic. A topic that the pipeline does not read has none here.
    writers: Vec<Vec<OperatorId>>,
}

impl<'a> StageGraph<'a> {
    fn new(topology: &'a Topology) -> Self {
        let stages = || topology.stages.iter().filter(|stage| !stage.global);
        let mut readers = vec![None; topology.topics.len()];
        for (reader, topic) in stages().flat_map(|stage| topology.inputs(stage)) {
            readers[topic] = Some(reader);
        }
        let mut writers = vec![Vec::new(); topology.topics.len()];
        for &id in stages().flat_map(|stage| &stage.operators) {
            let written = topology.operators[id].topics_written().into_iter();
            written.filter(|&topic| readers[topic].is_some()).for_each(|it| writers[it].push(id));
        }
        Self { topology, stage_of: topology.stage_of_operators(), readers, writers }
    }

    fn is_repartition(&self, topic: TopicId) -> bool {
        self.topology.topics[topic].role != TopicRole::External
    }

    fn inputs_of(&self, stage: StageId) -> impl Iterator<Item = TopicId> {
        self.topology.inputs(&self.topology.stages[stage]).map(|(_, topic)| topic)
    }

    fn writing_stages(&self, topic: TopicId) -> impl Iterator<Item = StageId> {
        self.writers[topic].iter().map(|&writer| self.stage_of[writer])
    }

    /// Whether rows get from the topic's reader to a stage that writes it, by repartitions alone
    /// or also `by_any_topic`.
    fn is_on_cycle(&self, topic: TopicId, by_any_topic: bool) -> bool {
        let follows = |&input: &TopicId| by_any_topic || self.is_repartition(input);
        let upstream = closure(self.writing_stages(topic), |stage| {
            self.inputs_of(stage).filter(follows).flat_map(|it| self.writing_stages(it)).collect()
        });
        self.readers[topic].is_some_and(|reader| upstream.contains(&self.stage_of[reader]))
    }

    /// The inputs whose records can lead to rows of the operators in `starts`.
    fn sources_of(&self, starts: Vec<OperatorId>, depths: &Depths) -> BTreeSet<TopicId> {
        let operators = &self.topology.operators;
        let upstream =
            closure(starts, |id| operators[id].inputs.iter().map(|it| it.from).collect());
        let mut sources = BTreeSet::new();
        for id in upstream {
            sources.extend(operators[id].op.topic_read());
            sources.extend(depths.delays[id].detours.iter().map(|&(_, topic)| topic));
            if matches!(operators[id].op, Op::Process(_)) {
                // Every input of a stage moves the time by which timers fire.
                sources.extend(self.inputs_of(self.stage_of[id]));
            }
        }
        sources
    }

    fn find_feeders(&self, depths: &mut Depths) {
        let operators = &self.topology.operators;
        let topics = 0..self.writers.len();
        let mut senders = self.writers.clone();
        for (id, delay) in depths.delays.iter().enumerate() {
            delay
                .detours
                .iter()
                .for_each(|&(it, topic)| senders[topic].push(operators[id].inputs[it].from));
        }
        for (stage, topic) in depths.time_detours.iter().enumerate() {
            let readers = self.topology.inputs(&self.topology.stages[stage]).map(|(id, _)| id);
            if let &Some(topic) = topic {
                senders[topic].extend(readers);
            }
        }
        let sources: Vec<_> = senders.into_iter().map(|it| self.sources_of(it, depths)).collect();
        let on_cycles: BTreeSet<_> =
            topics.clone().filter(|&it| self.is_on_cycle(it, true)).collect();
        for topic in topics {
            let mut feeders = sources[topic].clone();
            let inputs = &mut depths.inputs;
            if !on_cycles.contains(&topic) {
                // What is still going round a cycle may yet come out of it.
                feeders = closure(feeders, |input| {
                    sources[input].iter().copied().filter(|_| on_cycles.contains(&input)).collect()
                });
            } else if inputs[topic].is_on_cycle {
                feeders.retain(|&input| inputs[input].depth < inputs[topic].depth);
            } else if !self.is_repartition(topic) {
                // It would wait for its own records.
                feeders.clear();
            }
            inputs[topic].feeders = feeders.into_iter().collect();
        }
    }

    /// Whether what the operator gives could tell in which order its stage took its records.
    fn sees_order(&self, id: OperatorId) -> bool {
        let topology = self.topology;
        let operator = &self.topology.operators[id];
        let expires = |store: usize| topology.stores[store].ttl.is_some();
        match &operator.op {
            Op::Aggregate(aggregate) => {
                aggregate.window.is_some()
                    || aggregate.folds.iter().any(|fold| *fold != Fold::Count)
                    || expires(aggregate.store)
            }
            Op::Materialize(table) => {
                // A key's updates keep their order if they have one origin.
                let from = &topology.operators[operator.inputs[0].from];
                let has_one_origin = from.shape.table || matches!(from.op, Op::Source(_));
                let is_versioned =
                    matches!(topology.stores[table.store].kind, StoreKind::Versioned { .. });
                !has_one_origin || is_versioned || expires(table.store)
            }
            Op::LookupJoin(join) => !topology.stages[topology.stores[join.table].stage].global,
            Op::Throttle { .. } | Op::StreamJoin(_) | Op::TableJoin(_) | Op::Process(_) => true,
            Op::Deduplicate(_) => true,
            _ => false,
        }
    }

    /// Tells for each stage whether it must keep the order of time, which it also must if it writes
    /// for an ordered stage.
    fn ordered_stages(&self) -> Vec<bool> {
        let stages = &self.topology.stages;
        let sees_order = |&id: &StageId| {
            !stages[id].global && stages[id].operators.iter().any(|&it| self.sees_order(it))
        };
        let ordered = closure((0..stages.len()).filter(sees_order), |stage| {
            self.inputs_of(stage).flat_map(|topic| self.writing_stages(topic)).collect()
        });
        (0..stages.len()).map(|stage| ordered.contains(&stage)).collect()
    }

    /// Tells for each operator whether it, or one downstream over any repartitions, is `wanted`.
    fn leads_to(&self, wanted: impl Fn(OperatorId) -> bool) -> Vec<bool> {
        let mut leads = vec![false; self.topology.operators.len()];
        for id in (0..leads.len()).rev() {
            if leads[id] || wanted(id) {
                leads[id] = true;
                self.topology.feeders(id).into_iter().for_each(|(from, _)| leads[from] = true);
            }
        }
        leads
    }

    /// Tells for each operator whether it leads to final results of windows that closed elsewhere,
    /// where something can tell at which moment those results come.
    fn timely_closings(&self) -> Vec<bool> {
        let operators = &self.topology.operators;
        let mut is_watched = vec![false; operators.len()];
        let leads_to_order = self.leads_to(|id| self.sees_order(id));
        for (operator, _) in operators.iter().zip(leads_to_order).filter(|(_, leads)| *leads) {
            operator.inputs.iter().for_each(|edge| is_watched[edge.from] = true);
        }
        self.leads_to(|id| match &operators[id].op {
            Op::Aggregate(it) => it.emit_final && it.window.is_none() && is_watched[id],
            Op::Materialize(it) => it.emit_final && is_watched[id],
            _ => false,
        })
    }

    /// Ranks the topics that are read. At equal times, a table's update comes before what looks it
    /// up.
    fn precedence(&self) -> Vec<TopicId> {
        let operators = &self.topology.operators;
        let stores = &self.topology.stores;
        let lookups = operators.iter().enumerate().flat_map(|(id, operator)| {
            let looks_up = matches!(operator.op, Op::LookupJoin(_) | Op::Process(_));
            let owners = operator.op.stores_read().into_iter().map(|store| stores[store].owner);
            owners.filter(move |&owner| looks_up && owner != id)
        });
        let looked_up: BTreeSet<_> = lookups.collect();
        let is_looked_up = self.leads_to(|id| looked_up.contains(&id));
        let tables = operators.iter().filter(|operator| matches!(operator.op, Op::Materialize(_)));
        let of_tables: BTreeSet<_> =
            tables.filter_map(|table| self.topology.source_before(table)).collect();
        let readers = self.readers.iter().enumerate();
        let mut read: Vec<_> = readers.filter_map(|(topic, &it)| Some((it?, topic))).collect();
        read.sort_by_key(|&(id, _)| (!is_looked_up[id], !of_tables.contains(&id), id));
        read.into_iter().map(|(_, topic)| topic).collect()
    }
}
