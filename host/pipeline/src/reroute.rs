//! Sends a source's records through a topic of weir's own, which brings each key to its state.
//!
//! Only a cluster shows which sources need that. So it is done to a finished topology, after the
//! stored names are given out, and changes no id of a store, function, codec or user's topic.

use std::sync::Arc;

use crate::config::Pipeline;
use crate::digest::digest;
use crate::read::MAX_TOPIC_LENGTH;
use crate::topology::{
    Edge, Format, Op, Operator, OperatorId, Partitioner, Send, Source, StoreKind, StoreSpec, Topic,
    TopicId, TopicRole, Topology,
};
use crate::{order, stages};

impl Pipeline {
    /// Names the topic through which `source` is rerouted, if it ever is.
    pub fn reroute_topic(&self, source: TopicId) -> String {
        let named = |stem: &str| format!("{}.{stem}.reroute", self.application);
        let source = &self.topology.topics[source].name;
        Some(named(source))
            .filter(|name| name.len() <= MAX_TOPIC_LENGTH)
            .unwrap_or_else(|| named(&digest(source)))
    }

    /// Digests all that a record waiting in the source's reroute topic depends on.
    ///
    /// The digest is stored, so its text is a stored format and must not change.
    pub fn reroute_form(&self, source: OperatorId) -> String {
        let operator = &self.topology.operators[source];
        let function = match operator.op {
            Op::Source(Source { partitioner: Partitioner::Function(id), .. }) => {
                &*self.topology.functions[id].name
            }
            _ => "",
        };
        digest(&format!("{} {} {function}", operator.shape.key.name(), operator.shape.value.name()))
    }

    /// Returns the pipeline as it runs on Kafka, where the sources of `topics` are rerouted.
    pub fn rerouted(&self, topics: &[TopicId]) -> Self {
        let mut topology = Topology::clone(&self.topology);
        let stage_of = topology.stage_of_operators();
        let mut global: Vec<_> = stage_of.iter().map(|&it| topology.stages[it].global).collect();
        for id in (0..topology.operators.len()).rev() {
            match &topology.operators[id].op {
                Op::Source(source) if !global[id] && topics.contains(&source.topic) => {
                    let name = self.reroute_topic(source.topic);
                    let partitioner = source.partitioner;
                    topology.insert_reroute(id, name, partitioner);
                    global.splice(id..id, [false; 2]);
                }
                _ => {}
            }
        }
        (0..global.len()).for_each(|id| topology.order_updates(id, global[id], &self.application));
        stages::assign(&mut topology, &global, self.idle.is_some());
        order::settle(&mut topology);
        topology.group_keys();
        Self { topology: Arc::new(topology), ..self.clone() }
    }
}

impl Topology {
    /// Puts a `Send` and its `Receive` between `source` and all that read it.
    fn insert_reroute(&mut self, source: OperatorId, name: String, partitioner: Partitioner) {
        let shift = |id: &mut OperatorId| *id += if *id > source { 2 } else { 0 };
        for operator in &mut self.operators {
            for edge in &mut operator.inputs {
                edge.from += if edge.from >= source { 2 } else { 0 };
            }
            operator.shape.window.iter_mut().for_each(|window| shift(&mut window.closed_by));
        }
        self.stores.iter_mut().for_each(|store| shift(&mut store.owner));
        self.codecs.iter_mut().for_each(|codec| shift(&mut codec.operator));

        let topic = self.topics.len();
        let send = Send {
            topic,
            partitioner,
            drop_null_keys: false,
            announce_closed: false,
            mark_closed: false,
            announce_idle: false,
            carries_table: false,
            reroutes: true,
        };
        let operator = |role: &str, op, inputs| Operator {
            key: format!("{name}/{role}"),
            op,
            inputs,
            ..self.operators[source].clone()
        };
        let ends = [
            operator("send", Op::Send(send), vec![Edge { from: source, port: 0, order: 0 }]),
            operator("receive", Op::Receive { topic }, Vec::new()),
        ];
        self.operators.splice(source + 1..source + 1, ends);
        self.topics.push(Topic { name, role: TopicRole::Repartition { partitions: None } });
    }

    /// Has a table remember where each key's last update came from, if it takes a key's updates
    /// from more than one partition.
    fn order_updates(&mut self, id: OperatorId, is_global: bool, application: &str) {
        let operator = &self.operators[id];
        let Op::Materialize(table) = &operator.op else { return };
        let spec = &self.stores[table.store];
        let input = operator.inputs[0].from;
        let is_gathered = is_global || !matches!(self.operators[input].op, Op::Source(_));
        // A versioned table orders its updates by time anyway.
        if table.origins.is_some()
            || spec.kind != StoreKind::KeyValue
            || !is_gathered
            || self.source_before(operator).is_none()
        {
            return;
        }
        let name = format!("{}._origins", spec.name);
        let origins = StoreSpec {
            label: format!("{}._origins", spec.label),
            changelog: (!is_global).then(|| format!("{application}.{name}.changelog")),
            name,
            kind: StoreKind::Private,
            ttl: None,
            queryable: false,
            value_format: Format::Bytes,
            partitioner: None,
            ..spec.clone()
        };
        if let Op::Materialize(table) = &mut self.operators[id].op {
            table.origins = Some(self.stores.len());
        }
        self.stores.push(origins);
    }
}
