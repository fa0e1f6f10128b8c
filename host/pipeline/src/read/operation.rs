//! Reads the value of each operation's key.

use std::collections::HashSet;

use super::item::{Fields, Item, every};
use super::names::Names;
use super::options::store_options;
use super::scalar::{NAME_RULE, is_name};
use crate::spec::{
    Aggregation, Cogroup, Folding, FunctionForm, FunctionSpec, Join, Located, Operation,
    Partitioning, ProcessNode, ProcessorStore, SourceKind, SourceNode, Unwrap,
};
use crate::topology::{Format, JoinType};

const MAX_PORTS: usize = 1000;
const RESERVED: &str = "names that start with `_` are weir's own";

impl Names<'_> {
    /// Reads the operation that `item` names. `node` holds the options that stand beside it.
    pub fn operation(&self, item: Item<'_>, node: &Fields<'_>) -> Option<Operation> {
        let keep_key = node.read("keep_key", Item::flag).unwrap_or(false);
        if keep_key {
            refuse_key_format(node, "`keep_key` keeps the input's key");
        }
        match item.key {
            "stream" => self.source(SourceKind::Stream, item, node),
            "table" => self.source(SourceKind::Table, item, node),
            "global" => self.source(SourceKind::Global, item, node),
            "filter" => self.function(item).map(Operation::Filter),
            "map_values" => self.function(item).map(Operation::MapValues),
            "select" => item.select().map(Operation::MapValues),
            "set" => item.set(node).map(Operation::MapValues),
            "map" | "flat_map" => {
                let one_to_one = item.key == "map";
                let gives_only_values = item.is_map() && !one_to_one;
                if gives_only_values && !keep_key {
                    refuse_key_format(node, "the expression gives only values");
                }
                let keep_key = keep_key || gives_only_values;
                Some(Operation::FlatMap { function: self.function(item)?, one_to_one, keep_key })
            }
            "key_by" => self.selection(item).map(Operation::KeyBy),
            "branch" => self.branch(item),
            "deduplicate" => self.deduplicate(item),
            "repartition" => self.repartition(item),
            "to_stream" => item.fields(&[]).map(|_| Operation::ToStream),
            "to_table" => item.fields(&[]).map(|_| Operation::ToTable),
            "cogroup" => self.cogroup(item, node),
            "join" => self.join(item, node),
            "process" => self.process(item, keep_key),
            "count" | "reduce" | "aggregate" => self.aggregation(item, node),
            other => item.fail(format!("`{other}` has no reader"), "this is a fault in weir"),
        }
    }

    fn source(&self, kind: SourceKind, item: Item<'_>, node: &Fields<'_>) -> Option<Operation> {
        let timestamp = node.read("timestamp", |item| self.timestamp(item));
        let start =
            node.read("start", |item| item.choice(&[("earliest", false), ("latest", true)]));
        let partitioner = node.read("partitioner", |item| self.source_partitioning(item));
        let unwrap = node.read("unwrap", |item| unwrap(item, node));
        let (topics, pattern) = item.source_topics(kind)?;
        Some(Operation::Source(Box::new(SourceNode {
            kind,
            topics,
            pattern,
            timestamp,
            start_at_latest: start.unwrap_or(false),
            partitioner: partitioner.unwrap_or(Partitioning::DEFAULT),
            unwrap,
        })))
    }

    fn branch(&self, item: Item<'_>) -> Option<Operation> {
        let fields = item.fields(&["using", "ports", "when"])?;
        if let Some(when) = fields.get("when") {
            for other in ["using", "ports"].into_iter().filter_map(|key| fields.get(key)) {
                let message = format!("`{}` cannot stand beside `when`", other.key);
                other.refuse_key(message, "remove it: `when` names the ports, and chooses one");
            }
            return conditions(when);
        }
        let function =
            fields.require("using", "PLUGIN.FUNCTION").and_then(|i| self.plugin_function(i));
        let ports = ports(fields.require("ports", "[a, b]")?)?;
        Some(Operation::Branch { function: function?, ports })
    }

    fn deduplicate(&self, item: Item<'_>) -> Option<Operation> {
        let fields = item.fields(&["by", "within"])?;
        let by = fields.require("by", "{ expr: value.id }").and_then(|item| self.selection(item));
        let within = fields.require("within", "10m")?.positive_millis()?;
        Some(Operation::Deduplicate { by: by?, within })
    }

    fn repartition(&self, item: Item<'_>) -> Option<Operation> {
        let fields = item.fields(&["partitions", "partitioner"])?;
        Some(Operation::Repartition {
            partitions: fields.read("partitions", |i| Some(i.located(i.number(1..=10_000)?))),
            partitioner: fields.read("partitioner", |item| self.partitioning(item)),
        })
    }

    fn aggregation(&self, item: Item<'_>, node: &Fields<'_>) -> Option<Operation> {
        let group_by = node.read("group_by", |item| self.selection(item));
        let window = node.read("window", Item::window);
        if node.get("group_by").is_none() {
            refuse_key_format(node, "without `group_by`, this node keeps its input's key");
        }
        let folding = match item.key {
            "count" => item.fields(&[]).map(|_| Folding::Count),
            "reduce" => self.plugin_function(item).map(Folding::Reduce),
            _ if item.is_map() => item.aggregates().map(Folding::Aggregate),
            _ => self.plugin_function(item).map(Folding::Aggregate),
        }?;
        Some(Operation::Aggregate(Box::new(Aggregation { folding, group_by, window })))
    }

    fn cogroup(&self, item: Item<'_>, node: &Fields<'_>) -> Option<Operation> {
        let expected = "`{ NODE: PLUGIN.AGGREGATOR, ... }`";
        let window = node.read("window", Item::window);
        let entries = item.entries(expected)?;
        let inputs = every(
            entries.into_iter().map(|i| self.key_as_reference(i).zip(self.plugin_function(i))),
        )?;
        let Some((_, first)) = inputs.first() else {
            return item.fail("`cogroup` has no inputs", format!("expected {expected}"));
        };
        if let Some((_, other)) = inputs.iter().find(|input| input.1.plugin() != first.plugin()) {
            return item.reader.report.fail(
                other.span,
                format!("`{}` and `{}` are in different plugins", first.label, other.label),
                "a cogroup's aggregators share one accumulator, so put them in one plugin",
            );
        }
        Some(Operation::Cogroup(Box::new(Cogroup { inputs, window })))
    }

    fn join(&self, item: Item<'_>, node: &Fields<'_>) -> Option<Operation> {
        let types =
            [("inner", JoinType::Inner), ("left", JoinType::Left), ("outer", JoinType::Outer)];
        let fields = item.fields(&["with", "type", "using", "within", "grace", "by"])?;
        if let (None, Some(format)) = (fields.get("using"), node.get("value_format")) {
            let help = "remove it, or add `using: PLUGIN.FUNCTION` to the join";
            format.refuse_key("without `using`, a join's result is always JSON", help);
        }
        let inner =
            Located { value: JoinType::Inner, span: item.key_span, written: "inner".into() };
        Some(Operation::Join(Box::new(Join {
            join_type: fields.read("type", |i| Some(i.located(i.choice(&types)?))).unwrap_or(inner),
            using: fields.read("using", |item| self.function(item)),
            within: fields.read("within", within),
            grace: fields.read("grace", Item::millis),
            by: fields.read("by", |item| self.selection(item)),
            with: self.reference(fields.require("with", "NODE")?)?,
        })))
    }

    fn process(&self, item: Item<'_>, keep_key: bool) -> Option<Operation> {
        let fields = item.fields(&["using", "stores", "reads", "ports"])?;
        let stores = fields.read("stores", |stores| {
            every(
                stores.entries("stores by name: `{ seen: {} }`")?.into_iter().map(processor_store),
            )
        });
        let reads =
            fields.read("reads", |i| every(i.items().into_iter().map(|i| self.reference(i))));
        let ports = fields.get("ports").filter(|item| !item.items().is_empty()).and_then(ports);
        let stores = stores.unwrap_or_default();
        let reads = reads.unwrap_or_default();
        let mut seen: HashSet<_> = stores.iter().map(|s| &s.name).collect();
        if let Some(again) = reads.iter().find(|table| !seen.insert(&table.written)) {
            let message = format!("the processor would have two stores named `{}`", again.written);
            item.reader.report.add(again.span, message, "rename or remove one of them");
        }
        Some(Operation::Process(ProcessNode {
            function: self.plugin_function(fields.require("using", "PLUGIN.FUNCTION")?)?,
            stores,
            reads,
            ports: ports.unwrap_or_default(),
            keep_key,
        }))
    }
}

fn unwrap(item: Item<'_>, node: &Fields<'_>) -> Option<Unwrap> {
    item.choice(&[("debezium", ())])?;
    if let Some(partitioner) = node.get("partitioner") {
        let help = "remove it: weir repartitions by the unwrapped key";
        partitioner.refuse_key("`partitioner` has no effect beside `unwrap`", help);
    }
    let format = |item: Item<'_>| {
        match item.format()? {
        stated if stated.value.plain() == Format::Json => Some(stated),
        _ => item.fail(
            "`unwrap: debezium` cannot read this format",
            "expected `json`, `avro`, `protobuf` or `json-schema`, as the connector's converter writes",
        ),
    }
    };
    Some(Unwrap {
        key_format: node.read("key_format", format),
        value_format: node.read("value_format", format),
    })
}

/// Reads a branch's `when`.
fn conditions(item: Item<'_>) -> Option<Operation> {
    let (ports, conditions): (Vec<_>, Vec<_>) = item.named_expressions()?.into_iter().unzip();
    if ports.is_empty() {
        return item.fail("`when` has no ports", "expected `{ PORT: EXPRESSION, ... }`");
    }
    for port in item.entries("")? {
        if let Some((message, help)) = fault_in_port(port.key) {
            port.refuse_key(message, help);
        }
    }
    let form = FunctionForm::When(conditions);
    let function = FunctionSpec { form, label: "by conditions".into(), span: item.value.span };
    Some(Operation::Branch { function, ports })
}

fn fault_in_port(name: &str) -> Option<(String, &'static str)> {
    if !is_name(name) {
        return Some((format!("`{name}` is not a valid name for a port"), NAME_RULE));
    }
    name.starts_with('_').then(|| (format!("a port cannot be named `{name}`"), RESERVED))
}

fn refuse_key_format(node: &Fields<'_>, because: &str) {
    if let Some(format) = node.get("key_format") {
        let help = "to change what is written, use `to: { topic: NAME, key_format: ... }`";
        format.refuse_key(format!("`key_format` has no effect: {because}"), help);
    }
}

fn within(item: Item<'_>) -> Option<Located<(i64, i64)>> {
    if !item.is_map() {
        return item.millis().map(|millis| item.located((millis.value, millis.value)));
    }
    let fields = item.fields(&["before", "after"])?;
    let [before, after] = ["before", "after"].map(|key| fields.require(key, "0s")?.millis());
    let before = before?;
    let after = after?;
    let written = format!("{} before and {} after", before.written, after.written);
    Some(Located { written, ..item.located((before.value, after.value)) })
}

fn ports(item: Item<'_>) -> Option<Vec<String>> {
    if item.items().len() > MAX_PORTS {
        return item.fail("there are too many ports", format!("a node may have {MAX_PORTS}"));
    }
    let mut seen = HashSet::new();
    item.one_or_more(|port| match port.literal("a port's name")? {
        name if let Some((message, help)) = fault_in_port(name) => port.fail(message, help),
        name if !seen.insert(name) => {
            port.fail(format!("the port `{name}` is listed twice"), "remove one")
        }
        name => Some(name.to_owned()),
    })
}

fn processor_store(item: Item<'_>) -> Option<ProcessorStore> {
    if item.key.starts_with('_') {
        item.refuse_key(format!("a store cannot be named `{}`", item.key), RESERVED);
    }
    let fields = item.fields(&["key_format", "value_format", "ttl", "kind", "query"])?;
    let format = |key, default| fields.read(key, Item::store_format).unwrap_or(default);
    Some(ProcessorStore {
        key_format: format("key_format", Format::String),
        value_format: format("value_format", Format::Json),
        options: store_options(item, &fields),
        name: item.key_as_name("a store")?,
    })
}
