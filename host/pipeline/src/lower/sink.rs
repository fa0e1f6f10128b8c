//! Lowers each entry of `to` to a sink.

use super::row::row;
use super::{Flow, Lowering};
use crate::spec::{Operation, Target};
use crate::topology::{Destination, Format, Op, Sink};

impl Lowering<'_> {
    pub(super) fn sinks(&mut self, result: &Flow) {
        let node = self.node;
        if let (Operation::Branch { ports, .. }, Some(target)) =
            (&node.operation.value, node.to.first())
        {
            let help =
                format!("add a node for a port: `{{ from: {}.{}, to: ... }}`", node.name, ports[0]);
            return self.report.add(
                target.topics[0].span,
                "a branch has only ports, so it cannot have `to`",
                help,
            );
        }
        for (index, target) in node.to.iter().enumerate() {
            let role = if index == 0 { "to".into() } else { format!("to-{}", index + 1) };
            let sink = self.sink(result, target);
            let key = target.key_format.as_ref().or_else(|| self.keys.statement(self.key()));
            let value = target.value_format.as_ref().or_else(|| self.nearest_value_format());
            let value = value.filter(|stated| stated.value == sink.value_format);
            let operator = self.add(&role, Op::Sink(sink), &[result], result.shape).from;
            for name in &target.topics {
                let topic = self.topics.external(name);
                self.add_codecs(operator, topic, key, value);
            }
        }
    }

    fn sink(&mut self, result: &Flow, target: &Target) -> Sink {
        if let (Some(span), None) = (target.window_key, result.shape.window) {
            let message = format!("`window_key` needs windows, but `{}` has none", self.node.name);
            self.report.add(span, message, "remove it, or add a `window`");
        }
        let allow: Vec<_> = target.topics.iter().map(|name| self.topics.external(name)).collect();
        let destination = match &target.selection {
            Some(selection) => {
                let selector = self.selector(selection, row(result.shape), Format::String);
                Destination::Selected { selector, allow }
            }
            None => Destination::Topic(allow[0]),
        };
        let key_format = target.key_format.as_ref().map_or(result.shape.key, |key| key.value);
        Sink {
            destination,
            key_format,
            value_format: target.value_format.as_ref().map_or(result.shape.value, |v| v.value),
            partitioner: self.partitioner(&target.partitioner, key_format),
            window_key: target.window_key.is_some(),
        }
    }
}
