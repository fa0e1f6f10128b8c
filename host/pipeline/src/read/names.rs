//! Reads references to nodes and plugin functions, and the selectors and partitioners built on
//! them.

use super::item::{Fields, Item};
use crate::diagnostic::Span;
use crate::spec::{FunctionForm, FunctionSpec, Located, Partitioning, Reference, Selection};
use crate::suggest;
use crate::topology::Partitioner;

const PARTITIONERS: [(&str, Partitioner); 3] = [
    ("murmur2", Partitioner::Murmur2),
    ("crc32", Partitioner::Crc32),
    ("fnv1a", Partitioner::Fnv1a),
];

/// The names of the nodes and plugins that the file declares, in its order.
pub(super) struct Names<'a> {
    pub nodes: Vec<&'a str>,
    pub plugins: Vec<&'a str>,
}

impl Names<'_> {
    pub fn reference(&self, item: Item<'_>) -> Option<Reference> {
        self.find_node(item, item.literal("`NODE` or `NODE.PORT`")?, item.value.span)
    }

    pub fn key_as_reference(&self, item: Item<'_>) -> Option<Reference> {
        self.find_node(item, item.key, item.key_span)
    }

    fn find_node(&self, item: Item<'_>, written: &str, span: Span) -> Option<Reference> {
        let (name, port) = written.split_once('.').map_or((written, None), |(n, p)| (n, Some(p)));
        let Some(node) = self.nodes.iter().position(|&known| known == name) else {
            let help = suggest::instead_of(name, &self.nodes);
            return item.reader.report.fail(span, format!("unknown node `{name}`"), help);
        };
        Some(Reference { node, port: port.map(str::to_owned), span, written: written.to_owned() })
    }

    /// Reads a function without state, which may be an expression.
    pub fn function(&self, item: Item<'_>) -> Option<FunctionSpec> {
        if item.is_map() {
            return item.fields(&["expr"])?.require("expr", "EXPRESSION")?.expression_function();
        }
        self.function_or(item, "a function, as `PLUGIN.FUNCTION` or `{ expr: EXPRESSION }`")
    }

    pub fn plugin_function(&self, item: Item<'_>) -> Option<FunctionSpec> {
        self.function_or(item, "a function, as `PLUGIN.FUNCTION`")
    }

    fn function_or(&self, item: Item<'_>, expected: &str) -> Option<FunctionSpec> {
        let label = item.literal(expected)?;
        let Some((plugin, name)) = label.split_once('.').filter(|(_, name)| !name.is_empty())
        else {
            return item.fail(format!("`{label}` names no plugin"), format!("expected {expected}"));
        };
        let Some(index) = self.plugins.iter().position(|&known| known == plugin) else {
            let help = match suggest::nearest(plugin, &self.plugins) {
                Some(known) => format!("did you mean `{known}.{name}`?"),
                None if matches!(plugin, "value" | "key" | "left") && expected.contains("expr") => {
                    format!(
                        "for an expression, write `{{ expr: '{}' }}`",
                        label.replace('\'', "''")
                    )
                }
                None => format!("declare it under `plugins`; expected {expected}"),
            };
            return item.fail(format!("unknown plugin `{plugin}`"), help);
        };
        let form = FunctionForm::Plugin { plugin: index, name: name.to_owned() };
        Some(FunctionSpec { form, label: label.to_owned(), span: item.value.span })
    }

    pub fn selection(&self, item: Item<'_>) -> Option<Selection> {
        if item.is_map() {
            return field_or_expression(&item.fields(&["field", "expr"])?, "a.b");
        }
        self.function_or(item, "`{ field: a.b }`, `{ expr: EXPRESSION }` or `PLUGIN.FUNCTION`")
            .map(Selection::Function)
    }

    /// Reads a source's `partitioner`. Only a source may say `none`, and leave it to its producers.
    pub fn source_partitioning(&self, item: Item<'_>) -> Option<Partitioning> {
        if item.is_map() {
            return self.partitioning(item);
        }
        match item.literal("`murmur2`, `crc32`, `fnv1a`, `none` or `PLUGIN.FUNCTION`")? {
            "none" => Some(Partitioning::NONE),
            _ => self.partitioning(item),
        }
    }

    pub fn partitioning(&self, item: Item<'_>) -> Option<Partitioning> {
        let expected = "`murmur2`, `crc32`, `fnv1a` or `PLUGIN.FUNCTION`";
        if item.is_map() || item.literal(expected)?.contains('.') {
            return self.function(item).map(Partitioning::Function);
        }
        let (name, builtin) = item.choice(&PARTITIONERS.map(|known| (known.0, known)))?;
        Some(Partitioning::Builtin(name, builtin))
    }
}

/// Reads whichever of `field` and `expr` is there.
pub(super) fn field_or_expression(fields: &Fields<'_>, example: &str) -> Option<Selection> {
    match (fields.get("field"), fields.get("expr")) {
        (Some(_), Some(expr)) => {
            expr.refuse_key("`expr` cannot stand beside `field`", "keep one");
            None
        }
        (None, Some(expr)) => expr.expression_function().map(Selection::Function),
        (None, None) if fields.has_misspelt(&["expr"]) => None,
        _ => field(fields.require("field", example)?),
    }
}

/// Reads a field's path: `a.b`, or `[a, b]` for names that have dots in them.
fn field(item: Item<'_>) -> Option<Selection> {
    let expected = "a path such as `customer.id`, or a list of its names";
    let names = item.one_or_more(|name| name.literal(expected))?;
    let written = names.join(".");
    let path: Vec<String> = if item.located(()).written.is_empty() {
        names.into_iter().map(str::to_owned).collect()
    } else if written.starts_with("$.") || written.contains('[') {
        return item
            .fail("a field's path is not JSONPath", "write `$.items[0].id` as `items.0.id`");
    } else {
        written.split('.').map(str::to_owned).collect()
    };
    if path.iter().any(String::is_empty) {
        return item.fail("this path has an empty name", format!("expected {expected}"));
    }
    Some(Selection::Field(Located { value: path, span: item.value.span, written }))
}
