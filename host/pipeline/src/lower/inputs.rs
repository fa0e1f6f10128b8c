//! Finds what the current node reads, and checks that its inputs go together.

use std::collections::HashSet;

use super::{Flow, Lowering};
use crate::spec::{Operation, Partitioning, Reference};
use crate::suggest;
use crate::topology::{Op, Shape, WindowOrigin};

impl Lowering<'_> {
    /// Finds the rows of a node or port, which may be a global table.
    pub(super) fn lookup(&self, reference: &Reference) -> Option<Flow> {
        let node = self.spec(reference.node)?;
        let outputs = self.outputs[reference.node].as_ref()?;
        let ports: Vec<_> = outputs.ports.iter().map(|port| port.0.as_str()).collect();
        let flow = match &reference.port {
            Some(port) => outputs.ports.iter().find(|known| known.0 == *port).map(|known| &known.1),
            None if matches!(node.operation.value, Operation::Branch { .. }) => {
                let help = format!("read one of its ports, such as `{}.{}`", node.name, ports[0]);
                let message = format!("`{}` is a branch, which has only ports", node.name);
                return self.report.fail(reference.span, message, help);
            }
            None => Some(&outputs.main),
        };
        flow.map(|flow| Flow { span: reference.span, ..flow.clone() }).or_else(|| {
            let port = reference.port.as_deref().unwrap_or_default();
            let help = match &node.operation.value {
                Operation::Cogroup(cogroup) if cogroup.window.is_some() && ports.is_empty() => {
                    "a cogroup has a `late` port only if its inputs have one value format".into()
                }
                _ if ports.is_empty() => {
                    "ports come from `branch`, `process`, `window` and `deduplicate`".into()
                }
                _ => suggest::instead_of(port, &ports),
            };
            self.report.fail(reference.span, format!("`{}` has no port `{port}`", node.name), help)
        })
    }

    /// Finds the rows of a node or port that flow into the current node, which a global table's
    /// cannot.
    pub(super) fn read(&self, reference: &Reference) -> Option<Flow> {
        if self.keys.is_global(reference) {
            return self.report.fail(
                reference.span,
                format!("`{}` is a global table, which can only be looked up", reference.written),
                "use it in a join's `with` or a processor's `reads`, or make it a `table`",
            );
        }
        self.lookup(reference)
    }

    /// Finds the rows of the current node's `from`, and merges them if it lists several.
    pub(super) fn input(&mut self) -> Option<Flow> {
        let flows: Vec<_> = self.node.from.iter().map(|input| self.read(input)).collect();
        let mut flows = flows.into_iter().collect::<Option<Vec<_>>>()?;
        let mut names = HashSet::new();
        if let Some(again) = flows.iter().find(|flow| !names.insert(&flow.name)) {
            let message = format!("`from` lists `{}` twice", again.name);
            return self.report.fail(
                again.span,
                message,
                "remove one, or each record would count twice",
            );
        }
        if flows.len() == 1 { flows.pop() } else { self.merge(&flows) }
    }

    pub(super) fn stream_input(&mut self) -> Option<Flow> {
        let input = self.input()?;
        self.require_stream(&input, &format!("`{}`", self.node.operation.written))?;
        Some(input)
    }

    pub(super) fn require_stream(&self, flow: &Flow, reader: &str) -> Option<()> {
        if !flow.shape.table {
            return Some(());
        }
        let name = &flow.name;
        let help = match self.node.operation.value {
            Operation::KeyBy(_) => "to aggregate a table by another key, use `group_by`".into(),
            Operation::ToTable => "it is a table already: remove `to_table`".into(),
            _ => format!("to read its updates, put `{{ from: {name}, to_stream: {{}} }}` between"),
        };
        self.report.fail(
            flow.span,
            format!("{reader} needs a stream, but `{name}` is a table"),
            help,
        )
    }

    fn merge(&mut self, flows: &[Flow]) -> Option<Flow> {
        let first = flows.first()?;
        self.report.unless_faulty(|| {
            for flow in flows {
                self.require_stream(flow, "a list in `from`");
                self.require_key_format(first, flow, "merged");
                self.require_value_format(first, flow);
            }
            Some(())
        })?;
        let role = if matches!(self.node.operation.value, Operation::Pass) { "" } else { "merge" };
        let shape = Shape { window: common_window(flows), ..first.shape };
        let merged = self.add(role, Op::Merge, &Vec::from_iter(flows), shape);
        Some(Flow {
            key: self.keys.inputs[self.id],
            name: format!("{}._input", self.node.name),
            ..merged
        })
    }

    fn require_value_format(&self, first: &Flow, second: &Flow) {
        let ours = first.shape.value.name();
        let theirs = second.shape.value.name();
        if ours != theirs {
            self.report.add(
                second.span,
                format!("`{}` has {ours} values, but `{}` has {theirs}", first.name, second.name),
                "to be merged they need one format: convert one with `map_values` and `value_format`",
            );
        }
    }

    pub(super) fn require_key_format(&self, first: &Flow, second: &Flow, verb: &str) -> Option<()> {
        let ours = first.shape.key.name();
        let theirs = second.shape.key.name();
        if ours == theirs {
            return Some(());
        }
        self.report.fail(
            second.span,
            format!("`{}` has {ours} keys, but `{}` has {theirs}", first.name, second.name),
            format!("to be {verb} they need one format: correct a `key_format`, or use `key_by`"),
        )
    }

    /// Checks that equal keys of two flows can meet. Among the built-in partitioners, weir sees to
    /// that.
    pub(super) fn require_same_keys(&self, first: &Flow, second: &Flow) -> Option<()> {
        self.require_key_format(first, second, "joined")?;
        self.require_placed(first, second)?;
        let sides = [first, second].map(|flow| self.keys.partitioning(flow.key));
        if sides[0] == sides[1] || sides.iter().all(|it| matches!(it, Partitioning::Builtin(..))) {
            return Some(());
        }
        let [ours, theirs] = sides.map(Partitioning::name);
        self.report.fail(
            second.span,
            format!(
                "`{}` is partitioned by `{ours}`, but `{}` by `{theirs}`",
                first.name, second.name
            ),
            "give both the same `partitioner`, and weir brings misplaced keys to their state",
        )
    }

    /// Checks that a key's partition is known on both sides of a join.
    pub(super) fn require_placed(&self, first: &Flow, second: &Flow) -> Option<()> {
        let is_unplaced = |flow: &&Flow| *self.keys.partitioning(flow.key) == Partitioning::NONE;
        // A computed key takes after its partner, which is the one to name.
        let mut sides = [first, second].into_iter().filter(|flow| !flow.key.needs_repartition);
        sides.find(is_unplaced).map_or(Some(()), |flow| {
            self.report.fail(
                second.span,
                format!("`{}` has `partitioner: none`, so equal keys would not meet", flow.name),
                "remove that, or pass it through a node with `repartition: {}` (a table goes \
                 through `to_stream` before it and `to_table` after it)",
            )
        })
    }
}

pub(super) fn common_window(flows: &[Flow]) -> Option<WindowOrigin> {
    let window = flows.first()?.shape.window;
    window.filter(|_| flows.iter().all(|flow| flow.shape.window == window))
}
