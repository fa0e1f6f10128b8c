//! Lowers `process`, with its stores, timers and ports.

use serde_json::{Value as Json, json};

use super::row::row;
use super::stream::with_ports;
use super::{Flow, Lowering, Outputs};
use crate::spec::{ProcessNode, ProcessorStore, Reference};
use crate::topology::{Fold, Op, Process, Shape, StoreId, StoreKind};
use crate::usage::Requirement;

impl Lowering<'_> {
    pub(super) fn process(&mut self, process: &ProcessNode) -> Option<Outputs> {
        let mut input = self.stream_input()?;
        let tables: Vec<_> =
            process.reads.iter().map(|table| self.read_store(&input, table)).collect();
        let tables = tables.into_iter().collect::<Option<Vec<_>>>()?;
        if self.keys.has_keyed_state(process) {
            input = self.placed(input)?;
        }
        let key = self.key_format();
        let value = self.node.result_format();
        let shape = Shape { key, value, window: None, ..input.shape };
        let mut stores: Vec<_> = process.stores.iter().map(|store| self.own_store(store)).collect();
        stores.extend(tables);

        let function =
            self.function(&process.function, &["processor"], &[row(input.shape)], row(shape));
        self.topology.functions[function].binding["stores"] = self.store_bindings(process, &stores);
        self.bind_ports(function, &process.ports);
        let timers = self.private_store("timers", StoreKind::Private, input.shape.key);
        let ports = process.ports.len() as u32;
        let keep_key = process.keep_key;
        let op = Op::Process(Process { function, stores, timers, ports, keep_key });
        Some(with_ports(self.add("", op, &[&input], shape), &process.ports))
    }

    fn store_bindings(&self, process: &ProcessNode, stores: &[StoreId]) -> Json {
        let own = process.stores.iter().map(|store| (&store.name, false));
        let names = own.chain(process.reads.iter().map(|table| (&table.written, true)));
        let bindings = names.zip(stores).map(|((name, read_only), &store)| {
            let store = &self.topology.stores[store];
            let key = store.key_format.encoding().name();
            let value = store.value_format.encoding().name();
            json!({ "name": name, "key": key, "value": value, "read_only": read_only })
        });
        Json::Array(bindings.collect())
    }

    fn own_store(&mut self, own: &ProcessorStore) -> StoreId {
        let name = format!("{}.{}", self.node.name, own.name);
        let mut store = self.new_store(name, StoreKind::KeyValue, own.key_format, own.value_format);
        store.in_memory = own.options.in_memory.unwrap_or(store.in_memory);
        store.ttl = own.options.ttl.as_ref().map(|ttl| ttl.value);
        store.queryable = own.options.query.as_ref().is_none_or(|query| query.value);
        store.is_secret |= !store.queryable;
        self.add_store(store)
    }

    fn read_store(&mut self, input: &Flow, reference: &Reference) -> Option<StoreId> {
        let table = self.lookup(reference)?;
        let store = self.lookup_store(&table)?;
        if !self.keys.is_global(reference) {
            self.require_same_keys(input, &table)?;
        }
        // The host cannot call `finish` while the processor runs.
        let writer = &self.topology.operators[self.topology.stores[store].owner];
        if let Op::Aggregate(aggregate) = &writer.op
            && let Some(&Fold::Function(function)) = aggregate.folds.first()
        {
            self.usages[function].requirements.push(Requirement::NoFinish(reference.span));
            if self.topology.functions[function].inline().is_some() {
                let name = &table.name;
                return self.report.fail(
                    reference.span,
                    format!("`{name}` stores accumulators, which a processor cannot read"),
                    format!("add a node `{{ from: {name}, store: {{}} }}`, which stores the results, and read that"),
                );
            }
        }
        Some(store)
    }
}
