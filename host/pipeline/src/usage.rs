//! Checks that each plugin function can do what its node asks, once the plugins are loaded.

use crate::diagnostic::{Report, Span};
use crate::manifest::{Definition, Manifest};
use crate::suggest;
use crate::topology::{Function, FunctionId};

/// Each kind of function, and where it is used.
const KINDS: [(&str, &str); 12] = [
    ("filter", "`filter`"),
    ("map-values", "`map_values`"),
    ("map", "`map`"),
    ("flat-map", "`flat_map`"),
    ("branch", "`branch`"),
    ("key", "`key_by`, `group_by` or `by`"),
    ("timestamp", "`timestamp`"),
    ("partitioner", "`partitioner`"),
    ("joiner", "`join`"),
    ("aggregator", "`aggregate` or `cogroup`"),
    ("reducer", "`reduce`"),
    ("processor", "`process`"),
];

/// What a node asks of one [`Function`] of the topology.
#[derive(Clone)]
pub(crate) struct Usage {
    pub span: Span,
    pub kinds: &'static [&'static str],
    pub requirements: Vec<Requirement>,
    /// The position of each of its expressions, if it is no plugin's.
    pub expressions: Vec<Span>,
}

/// An ability that a function must have at its node.
#[derive(Clone, Copy)]
pub(crate) enum Requirement {
    Subtract,
    Merge,
    OptionalLeft,
    OptionalRight,
    /// The function must have no `finish`, since a processor `reads` its store at this span.
    NoFinish(Span),
    /// The function must keep its accumulator as this other function of its cogroup does.
    SameState(FunctionId),
}

pub(crate) fn check(
    functions: &[Function],
    usages: &[Usage],
    manifests: &[Manifest],
    report: &Report,
) {
    let definitions: Vec<_> = functions
        .iter()
        .zip(usages)
        .map(|(function, usage)| {
            let offered = manifests.get(function.plugin()?).map_or(&[][..], |m| &m.definitions);
            find(function, usage, offered, report)
        })
        .collect();
    for ((function, usage), definition) in functions.iter().zip(usages).zip(&definitions) {
        let Some(definition) = definition else { continue };
        for &requirement in &usage.requirements {
            if let Some((problem, help)) = unmet(requirement, definition, &definitions) {
                let span =
                    if let Requirement::NoFinish(span) = requirement { span } else { usage.span };
                report.add(span, format!("`{}` {problem}", function.label), help);
            }
        }
    }
}

fn find<'a>(
    function: &Function,
    usage: &Usage,
    offered: &'a [Definition],
    report: &Report,
) -> Option<&'a Definition> {
    let fits = |definition: &&Definition| usage.kinds.contains(&definition.kind.as_str());
    let named = || offered.iter().filter(|definition| definition.name == function.name);
    if let Some(definition) = named().find(fits) {
        return Some(definition);
    }
    let expected = format!("a function of kind {}", suggest::one_of(usage.kinds));
    if let Some(Definition { kind, .. }) = named().next() {
        let hint = KINDS.iter().find(|known| known.0 == kind);
        let hint = hint.map_or(String::new(), |(_, place)| format!("; this one goes with {place}"));
        let message = format!("`{}` is of kind `{kind}`", function.label);
        return report.fail(usage.span, message, format!("expected {expected}{hint}"));
    }
    let fitting: Vec<_> = offered.iter().filter(fits).map(|found| found.name.as_str()).collect();
    let help = if fitting.is_empty() {
        format!("the plugin lacks {expected}: add one, and run `weir build`")
    } else if let Some(nearest) = suggest::nearest(&function.name, &fitting) {
        let plugin = function.label.strip_suffix(&function.name).unwrap_or_default();
        format!("did you mean `{plugin}{nearest}`?")
    } else {
        suggest::instead_of(&function.name, &fitting)
    };
    report.fail(usage.span, format!("unknown function `{}`", function.label), help)
}

fn unmet(
    requirement: Requirement,
    definition: &Definition,
    all: &[Option<&Definition>],
) -> Option<(&'static str, &'static str)> {
    let traits = definition.traits;
    match requirement {
        Requirement::Subtract if !traits.subtract => Some((
            "has no `subtract`, which aggregating a table needs",
            "add `subtract` to it, which takes out a row that changed or left its group",
        )),
        Requirement::Merge if !traits.merge => Some((
            "has no `merge`, which a session window needs",
            "add `merge` to it, which combines two sessions when a record bridges them",
        )),
        Requirement::OptionalLeft if traits.needs_value => Some((
            "needs a left value, which this join may lack",
            "make its left parameter optional, or change the join's `type`",
        )),
        Requirement::OptionalRight if traits.needs_right => Some((
            "needs a right value, which this join may lack",
            "make its right parameter optional, or use `type: inner`",
        )),
        Requirement::NoFinish(_) if traits.finish => Some((
            "has `finish`, so this table stores accumulators, which a processor cannot read",
            "add a node `{ from: TABLE, store: {} }`, which stores the results, and read that",
        )),
        Requirement::SameState(first) => all[first]
            .filter(|first| {
                (first.traits.finish, first.state_version)
                    != (traits.finish, definition.state_version)
            })
            .map(|_| {
                (
                    "keeps its accumulator differently from the cogroup's first aggregator",
                    "give them the same state version, and `finish` to all or none",
                )
            }),
        _ => None,
    }
}
