//! Lowers the operations that look at one row at a time.

use super::row::row;
use super::{Flow, Lowering, Outputs, table};
use crate::spec::{FunctionSpec, Selection};
use crate::topology::{Op, Shape};

impl Lowering<'_> {
    pub(super) fn pass(&mut self) -> Option<Flow> {
        let input = self.input()?;
        if self.node.from.len() > 1 {
            return Some(Flow { key: self.key(), ..input });
        }
        let passed = self.add("", Op::Merge, &[&input], input.shape);
        Some(Flow { store: input.store.filter(|_| table::is_alias(self.node)), ..passed })
    }

    pub(super) fn filter(&mut self, function: &FunctionSpec) -> Option<Flow> {
        let input = self.input()?;
        let function = self.function(function, &["filter"], &[row(input.shape)], row(input.shape));
        let filtered = self.add("", Op::Filter(function), &[&input], input.shape);
        if !input.shape.table {
            return Some(filtered);
        }
        self.materialize("store", &filtered, self.history(&input).is_none())
    }

    pub(super) fn map_values(&mut self, function: &FunctionSpec) -> Option<Flow> {
        let input = self.input()?;
        let shape = Shape { value: self.node.result_format(), ..input.shape };
        let function = self.function(function, &["map-values"], &[row(input.shape)], row(shape));
        Some(self.add("", Op::MapValues(function), &[&input], shape))
    }

    pub(super) fn flat_map(
        &mut self,
        function: &FunctionSpec,
        one_to_one: bool,
        keep_key: bool,
    ) -> Option<Flow> {
        let input = self.stream_input()?;
        let shape =
            Shape { key: self.key_format(), value: self.node.result_format(), ..input.shape };
        let kinds: &[&str] = if one_to_one { &["map"] } else { &["flat-map", "map"] };
        let function = self.function(function, kinds, &[row(input.shape)], row(shape));
        Some(self.add("", Op::FlatMap { function, keep_key }, &[&input], shape))
    }

    pub(super) fn key_by(&mut self, role: &str, input: &Flow, selection: &Selection) -> Flow {
        let shape = Shape { key: self.key_format(), ..input.shape };
        let selector = self.selector(selection, row(input.shape), shape.key);
        self.add(role, Op::KeyBy(selector), &[input], shape)
    }

    pub(super) fn branch(&mut self, function: &FunctionSpec, ports: &[String]) -> Option<Outputs> {
        let input = self.stream_input()?;
        let function = self.function(function, &["branch"], &[row(input.shape)], row(input.shape));
        self.bind_ports(function, ports);
        let op = Op::Branch { function, ports: ports.len() as u32 };
        Some(with_ports(self.add("", op, &[&input], input.shape), ports))
    }

    pub(super) fn table_to_stream(&mut self) -> Option<Flow> {
        let input = self.input()?;
        if !input.shape.table {
            let message = format!("`to_stream` needs a table, but `{}` is a stream", input.name);
            return self.report.fail(input.span, message, "remove `to_stream`");
        }
        Some(self.add("", Op::Merge, &[&input], Shape { table: false, ..input.shape }))
    }

    pub(super) fn stream_to_table(&mut self) -> Option<Flow> {
        let input = self.stream_input()?;
        let input = self.placed(input)?;
        self.materialize("", &input, false)
    }
}

pub(super) fn with_ports(main: Flow, ports: &[String]) -> Outputs {
    let ports = (1..).zip(ports).map(|(port, name)| (name.clone(), Flow { port, ..main.clone() }));
    Outputs { ports: ports.collect(), main }
}
