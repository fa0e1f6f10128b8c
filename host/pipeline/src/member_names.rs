//! Checks the members that expressions name against the schema files of their sources.

use weir_expr::{Expression, MemberPath, Variable};

use crate::diagnostic::{Report, Span};
use crate::suggest;
use crate::topology::{
    CodecId, Destination, Fold, FunctionId, LATE_PORT, Op, OperatorId, Part, Selector, Topology,
};
use crate::usage::Usage;

/// The members that a schema gives an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KnownMembers {
    /// Their names in JSON.
    pub names: Vec<String>,
    /// Whether a record may have others too.
    pub is_open: bool,
}

/// Gives the members of the object at a path, in the schema file of a codec. `None` where there is
/// no file, or any name may stand.
pub type MemberLookup<'a> = &'a dyn Fn(CodecId, &[&str]) -> Option<KnownMembers>;

/// A schema, and the path in it at which a value starts.
type Described = (CodecId, &'static [&'static str]);

pub(crate) fn check(
    topology: &Topology,
    usages: &[Usage],
    lookup: MemberLookup<'_>,
    report: &Report,
) {
    let schemas = value_schemas(topology);
    for id in 0..topology.operators.len() {
        for (function, left, right) in calls(topology, id, &schemas) {
            let Some(inline) = topology.functions[function].inline() else { continue };
            for (expression, &span) in inline.expressions.iter().zip(&usages[function].expressions)
            {
                for path in expression.paths() {
                    let schema = match path.variable {
                        Variable::Value | Variable::Left => left,
                        Variable::Right => right,
                        _ => None,
                    };
                    if let Some(schema) = schema {
                        check_path(topology, schema, lookup, (expression, span), path, report);
                    }
                }
            }
        }
    }
}

fn check_path(
    topology: &Topology,
    (codec, root): Described,
    lookup: MemberLookup<'_>,
    (expression, span): (&Expression, Span),
    path: &MemberPath,
    report: &Report,
) {
    let mut parent = root.to_vec();
    for step in &path.steps {
        let Some(KnownMembers { names, is_open }) = lookup(codec, &parent) else { return };
        if !names.contains(&step.name) {
            if !(is_open && step.is_guarded) {
                let file = topology.codecs[codec].settings.file.as_deref().unwrap_or_default();
                let message = format!("the schema in `{file}` has no member `{}` here", step.name);
                let mut help =
                    suggest::instead_of(&step.name, &Vec::from_iter(names.iter().map(|it| &**it)));
                if is_open {
                    help +=
                        &format!(" (for a member that the schema omits, use `.?{}`)", step.name);
                }
                report.add_within(span, expression.source(), step.span.clone(), message, help);
            }
            return;
        }
        parent.push(&step.name);
    }
}

/// By operator: the schema of the values that it passes on as a source read them.
fn value_schemas(topology: &Topology) -> Vec<Option<Described>> {
    let mut schemas: Vec<Option<Described>> = Vec::new();
    for (id, operator) in topology.operators.iter().enumerate() {
        let schema = match &operator.op {
            Op::Source(source) => topology
                .codec(id, source.topic, Part::Value)
                .map(|codec| (codec, if source.unwrap.is_some() { &["after"][..] } else { &[] })),
            Op::Merge | Op::Filter(_) | Op::KeyBy(_) | Op::Branch { .. } | Op::Send(_) => {
                input_schema(topology, id, &schemas)
            }
            Op::Receive { .. } | Op::Materialize(_) | Op::Throttle { .. } => {
                input_schema(topology, id, &schemas)
            }
            Op::Identify(_) | Op::Deduplicate(_) => input_schema(topology, id, &schemas),
            _ => None,
        };
        schemas.push(schema);
    }
    schemas
}

/// The schema that all of an operator's inputs have, if they have one.
fn input_schema(
    topology: &Topology,
    id: OperatorId,
    schemas: &[Option<Described>],
) -> Option<Described> {
    let mut inputs = topology.feeders(id).into_iter().map(|(from, port)| {
        let is_late = matches!(topology.operators[from].op, Op::Aggregate(_)) && port == LATE_PORT;
        if is_late { input_schema(topology, from, schemas) } else { schemas[from] }
    });
    let settings = |(codec, root): Described| (&topology.codecs[codec].settings, root);
    let first = inputs.next()??;
    inputs.all(|other| other.map(settings) == Some(settings(first))).then_some(first)
}

/// The functions that an operator calls, each with the schemas of its value and its right value.
fn calls(
    topology: &Topology,
    id: OperatorId,
    schemas: &[Option<Described>],
) -> Vec<(FunctionId, Option<Described>, Option<Described>)> {
    let operator = &topology.operators[id];
    let input = input_schema(topology, id, schemas);
    let side = |side: usize| schemas[operator.inputs[side].from];
    let stored = |store: usize| schemas[topology.stores[store].owner];
    let selected = |by: &Selector| if let Selector::Function(id) = by { Some(*id) } else { None };
    let (functions, left, right) = match &operator.op {
        Op::Source(source) => (
            [source.timestamp.as_ref().and_then(|it| selected(&it.selector)), None],
            schemas[id],
            None,
        ),
        Op::Sink(sink) => match &sink.destination {
            Destination::Selected { selector, .. } => ([selected(selector), None], input, None),
            Destination::Topic(_) => return Vec::new(),
        },
        Op::Filter(function)
        | Op::MapValues(function)
        | Op::FlatMap { function, .. }
        | Op::Branch { function, .. } => ([Some(*function), None], input, None),
        Op::KeyBy(by) | Op::Identify(by) => ([selected(by), None], input, None),
        Op::Subscribe(subscribe) => ([selected(&subscribe.by), None], input, None),
        Op::Regroup(regroup) => ([selected(&regroup.selector), regroup.contribution], input, None),
        Op::Aggregate(aggregate) => match aggregate.folds[..] {
            [Fold::Function(function)] => ([Some(function), None], input, None),
            _ => return Vec::new(),
        },
        Op::LookupJoin(join) => {
            ([join.joiner.function, join.by.as_ref().and_then(selected)], input, stored(join.table))
        }
        Op::StreamJoin(join) => ([join.joiner.function, None], side(0), side(1)),
        Op::TableJoin(join) => ([join.joiner.function, None], side(0), side(1)),
        Op::Resolve(resolve) => {
            // The answers come by way of a `Send` and a `Receive`.
            let answer = &topology.operators[operator.inputs[0].from - 2];
            ([resolve.joiner.function, None], stored(resolve.left), schemas[answer.inputs[1].from])
        }
        _ => return Vec::new(),
    };
    functions.into_iter().flatten().map(|function| (function, left, right)).collect()
}
