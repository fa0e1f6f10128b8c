//! Lowers `count`, `reduce`, `aggregate` and `cogroup`.

use super::inputs::common_window;
use super::row::{Row, row};
use super::{Flow, Lowering, Outputs, table};
use crate::spec::{Aggregation, Cogroup, Emit, Folding, FunctionSpec, Located, Selection};
use crate::topology::{
    Aggregate, Code, Fold, Format, FunctionId, Inline, LATE_PORT, OnError, Op, Regroup, Regrouped,
    Shape, StoreKind, WindowKind, WindowOrigin, Windowing,
};
use crate::usage::Requirement;

/// Chooses the kind of a store that has an entry for some of a table's rows, and must expire with
/// them.
fn kind_by_row(table: Shape) -> StoreKind {
    table.window.map_or(StoreKind::Private, |origin| StoreKind::Windowed(origin.windowing))
}

impl Lowering<'_> {
    pub(super) fn aggregation(&mut self, aggregation: &Aggregation) -> Option<Outputs> {
        let input = self.input()?;
        let window = aggregation.window.as_ref();
        if window.is_none() {
            self.require_timely(&input)?;
        }
        let (rows, regrouped) = if input.shape.table {
            let grouped = self.regroup(&input, aggregation)?;
            let on_subtract_error =
                if self.node.on_error.is_some() { self.on_error } else { OnError::Fail };
            let refused = (!matches!(aggregation.folding, Folding::Count))
                .then(|| self.private_store("refused", kind_by_row(input.shape), input.shape.key));
            (grouped, Some(Regrouped { row_key: input.shape.key, on_subtract_error, refused }))
        } else if let Some(selection) = &aggregation.group_by {
            let keyed = self.key_by("key", &input, selection);
            (self.shuffle(&keyed, None), None)
        } else {
            (self.placed(input)?, None)
        };

        let key = regrouped.map_or(rows.shape.key, |table| table.row_key);
        let seen = Row { key, ..row(rows.shape) };
        let (fold, value) = match &aggregation.folding {
            Folding::Count => (Fold::Count, self.node.result_format()),
            Folding::Reduce(name) => {
                let slots = row(rows.shape);
                (
                    Fold::Function(self.function(name, &["reducer"], &[seen, slots], slots)),
                    slots.value,
                )
            }
            Folding::Aggregate(name) => {
                (Fold::Function(self.aggregator(name, seen, window)), self.node.result_format())
            }
        };
        if let (Fold::Function(function), Some(_)) = (fold, regrouped) {
            self.usages[function].requirements.push(Requirement::Subtract);
            // The `Send` and the `Receive` lie between.
            if let Op::Regroup(regroup) = &mut self.topology.operators[rows.from - 2].op
                && let Code::Inline(inline) = &mut self.topology.functions[function].code
            {
                regroup.contribution = Some(function);
                inline.of_table = true;
            }
        }
        let shape = Shape { value, ..rows.shape };
        Some(self.aggregate(&[rows], vec![fold], window, regrouped, shape))
    }

    pub(super) fn cogroup(&mut self, cogroup: &Cogroup) -> Option<Outputs> {
        let window = cogroup.window.as_ref();
        let mut inputs = Vec::<Flow>::new();
        let mut functions = Vec::new();
        for (reference, name) in &cogroup.inputs {
            let input = self.read(reference)?;
            self.require_stream(&input, "`cogroup`")?;
            let input = self.placed(input)?;
            let function = self.aggregator(name, row(input.shape), window);
            if window.is_none() {
                self.require_timely(&input)?;
            }
            if let Some(first) = inputs.first() {
                self.require_same_keys(first, &input)?;
                self.usages[function].requirements.push(Requirement::SameState(functions[0]));
                if window.is_none() && first.shape.window != input.shape.window {
                    let message =
                        format!("`{}` and `{}` carry different windows", first.name, input.name);
                    return self.report.fail(
                        input.span,
                        message,
                        "give the cogroup its own `window`",
                    );
                }
            }
            inputs.push(input);
            functions.push(function);
        }
        let shape = Shape { value: self.node.result_format(), ..inputs.first()?.shape };
        let folds = functions.into_iter().map(Fold::Function).collect();
        Some(self.aggregate(&inputs, folds, window, None, shape))
    }

    fn aggregator(
        &mut self,
        name: &FunctionSpec,
        rows: Row,
        window: Option<&Located<Windowing>>,
    ) -> FunctionId {
        let slots = Row { key: self.key_format(), value: self.node.result_format(), ..rows };
        if let Some(format) = self.node.value_format.as_ref().filter(|_| name.plugin().is_none())
            && format.value.plain() != Format::Json
        {
            let help = "remove `value_format`, or follow this node with a `map_values`";
            self.report.add(format.span, "built-in aggregates give a JSON object", help);
        }
        let function = self.function(name, &["aggregator"], &[rows, slots], slots);
        if window.is_some_and(|window| matches!(window.value.kind, WindowKind::Session { .. })) {
            self.usages[function].requirements.push(Requirement::Merge);
        }
        function
    }

    /// Packs a table's changes, and brings them to their groups' partitions.
    fn regroup(&mut self, table: &Flow, aggregation: &Aggregation) -> Option<Flow> {
        let selection = self.table_grouping(table, aggregation)?;
        let shape = Shape { table: false, key: self.key_format(), ..table.shape };
        let selector = self.selector(selection, row(table.shape), shape.key);
        let store = self.private_store("rows", kind_by_row(table.shape), table.shape.key);
        let op = Op::Regroup(Regroup { selector, store, contribution: None });
        let changes = self.add("regroup", op, &[table], shape);
        Some(self.shuffle(&changes, None))
    }

    fn table_grouping<'s>(
        &self,
        table: &Flow,
        aggregation: &'s Aggregation,
    ) -> Option<&'s Selection> {
        let name = &table.name;
        if let Some(window) = &aggregation.window {
            return self.report.fail(
                window.span,
                format!("`window` needs a stream, but `{name}` is a table"),
                format!("to window its updates, put `{{ from: {name}, to_stream: {{}} }}` between"),
            );
        }
        aggregation.group_by.as_ref().or_else(|| {
            self.report.fail(
                self.node.operation.span,
                format!("`{name}` is a table, with one row for each key, so this needs `group_by`"),
                "add `group_by: { field: NAME }`, or aggregate its updates after a `to_stream`",
            )
        })
    }

    /// Adds the aggregate and its store. `shape` has the result's formats, and the inputs' window.
    fn aggregate(
        &mut self,
        inputs: &[Flow],
        folds: Vec<Fold>,
        window: Option<&Located<Windowing>>,
        regrouped: Option<Regrouped>,
        shape: Shape,
    ) -> Outputs {
        let window = window.map(|window| window.value);
        let closed_by = self.topology.operators.len();
        let own = window.map(|windowing| WindowOrigin { windowing, closed_by });
        let shape = Shape { table: true, window: own.or(shape.window), ..shape };
        let store = self.node_store(shape, false);
        let emit_final = table::emit(self.node) == Emit::Final;
        let inline = match folds[..] {
            [Fold::Function(function)] => self.topology.functions[function].inline(),
            _ => None,
        };
        if let Some(ttl) = self.node.store.as_ref().and_then(|store| store.ttl.as_ref())
            && inline.is_some()
            && regrouped.is_some()
        {
            let help = "its rows would still be retracted from it: a group goes with its last row";
            self.report.add(ttl.span, "a group of a table's rows cannot expire", help);
        }
        let mut members = inline.into_iter().flat_map(Inline::members);
        let keeps_inputs = members.any(|member| member.kind.keeps_inputs(regrouped.is_some()));
        let spill =
            keeps_inputs.then(|| self.private_store("inputs", StoreKind::Private, shape.key));
        let op = Op::Aggregate(Aggregate { folds, window, store, emit_final, regrouped, spill });
        let added = self.add("", op, &Vec::from_iter(inputs), shape);

        let mut ports = Vec::new();
        let shape = Shape { window: common_window(inputs), ..inputs[0].shape };
        if window.is_some() && inputs.iter().all(|input| input.shape.value == shape.value) {
            let delayed = shape.window.is_some() && added.delayed;
            ports.push((
                "late".to_owned(),
                Flow { port: LATE_PORT, shape, delayed, ..added.clone() },
            ));
        }
        Outputs { main: Flow { store: Some(store), delayed: false, ..added }, ports }
    }
}
