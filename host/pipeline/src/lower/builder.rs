//! Adds operators and stores to the topology, on behalf of the current node.

use super::keys::KeyType;
use super::{Flow, Lowering};
use crate::spec::{ErrorPolicy, Node, NodeId};
use crate::topology::{
    Edge, Format, OnError, Op, Operator, Send, Shape, StoreId, StoreKind, StoreSpec, TopicId,
    WindowOrigin,
};

impl<'a> Lowering<'a> {
    pub(super) fn enter(&mut self, id: NodeId, node: &'a Node) {
        self.id = id;
        self.node = node;
        self.on_error = match node.on_error.as_ref().unwrap_or(&self.graph.on_error) {
            ErrorPolicy::Fail => OnError::Fail,
            ErrorPolicy::Skip => OnError::Skip,
            ErrorPolicy::DeadLetter(topic) => OnError::DeadLetter(self.topics.external(topic)),
        };
        self.on_skip = match &self.graph.on_error {
            ErrorPolicy::DeadLetter(topic) if self.on_error == OnError::Fail => {
                OnError::DeadLetter(self.topics.external(topic))
            }
            _ => OnError::Skip,
        };
    }

    /// The key of the current node's result.
    pub(super) fn key(&self) -> KeyType {
        self.keys.outputs[self.id]
    }

    pub(super) fn key_format(&self) -> Format {
        self.keys.format(self.key())
    }

    /// Adds an operator to the current node. `role` is empty for the operator that does the node's
    /// own work.
    pub(super) fn add(&mut self, role: &str, op: Op, inputs: &[&Flow], shape: Shape) -> Flow {
        let name = &self.node.name;
        let edge = |flow: &&Flow| Edge { from: flow.from, port: flow.port, order: self.rank(flow) };
        let operator = Operator {
            node: name.clone(),
            key: if role.is_empty() { name.clone() } else { format!("{name}/{role}") },
            op,
            inputs: inputs.iter().map(edge).collect(),
            shape,
            on_error: self.on_error,
            on_skip: self.on_skip,
        };
        self.topology.operators.push(operator);
        self.owners.push(self.id);
        Flow {
            from: self.owners.len() - 1,
            port: 0,
            shape,
            key: self.key(),
            store: None,
            delayed: shape.window.is_some() && inputs.iter().any(|flow| flow.delayed),
            owner: self.id,
            name: name.clone(),
            span: self.node.operation.span,
        }
    }

    /// Sorts the current node among the readers of `flow`. Ranks become distinct orders at the end.
    fn rank(&self, flow: &Flow) -> u32 {
        if self.owners[flow.from] == self.id { 0 } else { self.id as u32 + 1 }
    }

    /// Adds a store in weir's own layout, named `NODE._ROLE`, for the next operator to be added.
    pub(super) fn private_store(&mut self, role: &str, kind: StoreKind, key: Format) -> StoreId {
        let store = self.new_store(format!("{}._{role}", self.node.name), kind, key, Format::Bytes);
        self.add_store(store)
    }

    /// Describes a store that the next operator to be added will own.
    pub(super) fn new_store(
        &mut self,
        name: String,
        kind: StoreKind,
        key: Format,
        value: Format,
    ) -> StoreSpec {
        let options = self.node.store.as_ref();
        StoreSpec {
            changelog: (!self.node.is_global())
                .then(|| self.topics.changelog(&name, self.node.span)),
            label: name.clone(),
            name,
            owner: self.topology.operators.len(),
            stage: 0,
            kind,
            in_memory: options.and_then(|options| options.in_memory).unwrap_or(false),
            ttl: None,
            queryable: false,
            is_secret: options.and_then(|it| it.query.as_ref()).is_some_and(|query| !query.value),
            key_format: key,
            value_format: value,
            partitioner: None,
        }
    }

    pub(super) fn add_store(&mut self, store: StoreSpec) -> StoreId {
        self.topology.stores.push(store);
        self.topology.stores.len() - 1
    }

    /// Sends rows through `topic`, placed as `key` says. `prefix` starts the operators' roles.
    /// A `Receive` always directly follows its `Send`.
    pub(super) fn send_through(
        &mut self,
        prefix: &str,
        flow: &Flow,
        topic: TopicId,
        key: KeyType,
    ) -> Flow {
        let send = Send {
            topic,
            partitioner: self.partitioner_of(key),
            // These depend on what lies downstream, and are settled at the end.
            drop_null_keys: true,
            announce_closed: false,
            mark_closed: false,
            announce_idle: false,
            // `source` sets this.
            carries_table: false,
            reroutes: false,
        };
        self.add(&format!("{prefix}send"), Op::Send(send), &[flow], flow.shape);
        let closed_by = self.topology.operators.len();
        let window = flow.shape.window.map(|window| WindowOrigin { closed_by, ..window });
        let shape = Shape { window, ..flow.shape };
        let received = self.add(&format!("{prefix}receive"), Op::Receive { topic }, &[], shape);
        Flow { from: received.from, port: 0, shape, key: key.placed(), ..flow.clone() }
    }

    /// Sends rows through the current node's own topic, `APP.NODE.repartition`.
    pub(super) fn shuffle(&mut self, flow: &Flow, partitions: Option<u32>) -> Flow {
        let suffix = format!("{}.repartition", self.node.name);
        let topic = self.topics.repartition(&suffix, partitions, self.node.span);
        self.send_through("", flow, topic, self.key())
    }

    /// Brings each row to its key's partition, unless it is there. All readers of a flow share one
    /// topic.
    pub(super) fn placed(&mut self, flow: Flow) -> Option<Flow> {
        if !flow.key.needs_repartition {
            return Some(flow);
        }
        let rank = self.rank(&flow);
        if !self.repartitions.contains_key(&flow.name) {
            let reader = (self.id, self.node);
            self.enter(flow.owner, self.spec(flow.owner)?);
            let suffix = format!("{}.repartition", flow.name);
            let topic = self.topics.repartition(&suffix, None, self.node.span);
            let prefix = flow.name.split_once('.').map_or(String::new(), |(_, p)| format!("{p}/"));
            let send = self.topology.operators.len();
            let received = self.send_through(&prefix, &flow, topic, flow.key);
            self.topology.operators[send].inputs[0].order = rank;
            self.repartitions.insert(flow.name.clone(), (send, received));
            self.enter(reader.0, reader.1);
        }
        let (send, received) = &self.repartitions[&flow.name];
        let order = &mut self.topology.operators[*send].inputs[0].order;
        *order = rank.min(*order);
        Some(Flow { span: flow.span, ..received.clone() })
    }
}
