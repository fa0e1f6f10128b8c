//! Adds guest functions, selectors and partitioners, with the bindings that `wit/plugin.wit`
//! documents.

use serde_json::{Value as Json, json};

use super::Lowering;
use super::keys::KeyType;
use crate::spec::{FunctionName, Partitioning, Selection};
use crate::topology::{Format, Function, FunctionId, Partitioner, Selector, Shape};
use crate::usage::Usage;

/// The formats of a key and a value.
pub(super) type Row = (Format, Format);

pub(super) fn row(shape: Shape) -> Row {
    (shape.key, shape.value)
}

impl Lowering<'_> {
    pub(super) fn function(
        &mut self,
        name: &FunctionName,
        kinds: &'static [&'static str],
        inputs: &[Row],
        output: Row,
    ) -> FunctionId {
        let input = |&(key, value): &Row| -> Json {
            json!({ "key": key.encoding().name(), "value": value.encoding().name() })
        };
        let binding = json!({
            "name": self.node.name,
            "inputs": inputs.iter().map(input).collect::<Vec<_>>(),
            "output": {
                "key": output.0.computed_key_encoding().name(),
                "value": output.1.encoding().name(),
            },
            "stores": [],
            "ports": [],
        });
        self.topology.functions.push(Function {
            plugin: name.plugin,
            name: name.name.clone(),
            label: name.label.clone(),
            node: self.node.name.clone(),
            binding,
        });
        self.usages.push(Usage { span: name.span, kinds, requirements: Vec::new() });
        self.usages.len() - 1
    }

    pub(super) fn bind_ports(&mut self, function: FunctionId, ports: &[String]) {
        let ports = ports.iter().map(|name| json!({ "name": name })).collect();
        self.topology.functions[function].binding["ports"] = Json::Array(ports);
    }

    /// A selector that gives a key in the format `key`.
    pub(super) fn selector(&mut self, selection: &Selection, input: Row, key: Format) -> Selector {
        self.selector_of_kind(selection, &["key"], input, key)
    }

    pub(super) fn selector_of_kind(
        &mut self,
        selection: &Selection,
        kinds: &'static [&'static str],
        input: Row,
        key: Format,
    ) -> Selector {
        match selection {
            Selection::Function(name) => {
                Selector::Function(self.function(name, kinds, &[input], (key, input.1)))
            }
            Selection::Field(path) => {
                if input.1.plain() != Format::Json {
                    self.report.add(
                        path.span,
                        format!("`field` needs JSON values, but these are {}", input.1.name()),
                        "use a function, as `PLUGIN.FUNCTION`, or correct the `value_format`",
                    );
                }
                Selector::Field(path.value.clone())
            }
        }
    }

    pub(super) fn partitioner_of(&mut self, key: KeyType) -> Partitioner {
        self.partitioner(self.keys.partitioning(key), self.keys.format(key))
    }

    /// Lowers a partitioner. One function serves every use, so that equal partitioners compare
    /// equal.
    pub(super) fn partitioner(&mut self, partitioning: &Partitioning, key: Format) -> Partitioner {
        let name = match partitioning {
            Partitioning::Builtin(_, partitioner) => return *partitioner,
            Partitioning::Function(name) => name,
        };
        let known = (name.label.clone(), key);
        let function = self.partitioners.get(&known).copied().unwrap_or_else(|| {
            self.function(name, &["partitioner"], &[(key, Format::Json)], (key, Format::Json))
        });
        self.partitioners.insert(known, function);
        Partitioner::Function(function)
    }
}
