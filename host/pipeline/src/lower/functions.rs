//! Adds guest functions, selectors and partitioners, with the bindings that `wit/plugin.wit`
//! documents.

use serde_json::{Value as Json, json};

use super::keys::KeyType;
use super::row::Row;
use super::{Lowering, expressions};
use crate::spec::{FunctionForm, FunctionSpec, Partitioning, Selection};
use crate::topology::{Code, Format, Function, FunctionId, Partitioner, Selector};
use crate::usage::Usage;

impl Lowering<'_> {
    pub(super) fn function(
        &mut self,
        name: &FunctionSpec,
        kinds: &'static [&'static str],
        inputs: &[Row],
        output: Row,
    ) -> FunctionId {
        let input = |&Row { key, value, .. }: &Row| -> Json {
            json!({ "key": key.encoding().name(), "value": value.encoding().name() })
        };
        let binding = json!({
            "name": self.node.name,
            "inputs": inputs.iter().map(input).collect::<Vec<_>>(),
            "output": {
                "key": output.key.computed_key_encoding().name(),
                "value": output.value.encoding().name(),
            },
            "stores": [],
            "ports": [],
        });
        let span = name.span;
        let mut usage = Usage { span, kinds, requirements: Vec::new(), expressions: Vec::new() };
        let (code, name, label) = match &name.form {
            FunctionForm::Plugin { plugin, name: own } => {
                (Code::Plugin(*plugin), own.clone(), name.label.clone())
            }
            _ => match expressions::compile(name, kinds[0], inputs, output, self.report) {
                Some((inline, spans)) => {
                    usage.expressions = spans;
                    let texts = Vec::from_iter(inline.expressions.iter().map(|it| it.canonical()));
                    let name = texts.join("; ");
                    (Code::Inline(Box::new(inline)), name, "expression".into())
                }
                // Its mistake is reported, and this stands in so that later nodes are checked too.
                None => (Code::Plugin(0), String::new(), String::new()),
            },
        };
        let node = self.node.name.clone();
        self.topology.functions.push(Function { code, name, label, node, binding });
        self.usages.push(usage);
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
                Selector::Function(self.function(name, kinds, &[input], Row { key, ..input }))
            }
            Selection::Field(path) => {
                if input.value.plain() != Format::Json {
                    self.report.add(
                        path.span,
                        format!("`field` needs JSON values, but these are {}", input.value.name()),
                        "use `expr` or a function, or correct the `value_format`",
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
            let keys = Row { key, value: Format::Json, has_window: false };
            self.function(name, &["partitioner"], &[keys], keys)
        });
        self.partitioners.insert(known, function);
        Partitioner::Function(function)
    }
}
