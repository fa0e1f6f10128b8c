//! Compiles a function's expressions, for the variables and formats of its node.

use weir_expr::{Expression, Program, Scope, Select, Set, Type, Variable};

use super::row::Row;
use crate::diagnostic::{Report, Span};
use crate::spec::{ExpressionText, FunctionForm, FunctionSpec, MemberSpec};
use crate::topology::{Body, Encoding, Format, Inline, Member};

/// Compiles the expressions of one function.
struct Compiler<'a> {
    report: &'a Report,
    scope: Scope,
    expressions: Vec<Expression>,
    spans: Vec<Span>,
}

/// Compiles a function that is no plugin's. `kind` is what a plugin's would have to be there.
/// Also gives the position of each expression.
pub(super) fn compile(
    function: &FunctionSpec,
    kind: &str,
    inputs: &[Row],
    output: Row,
    report: &Report,
) -> Option<(Inline, Vec<Span>)> {
    let scope = scope(kind, inputs);
    let mut compiler = Compiler { report, scope, expressions: Vec::new(), spans: Vec::new() };
    let body = report.unless_faulty(|| compiler.body(function, kind, inputs[0]))?;
    let Compiler { expressions, spans, .. } = compiler;
    let mut inline = Inline {
        body,
        variables: expressions.iter().flat_map(Expression::variables).collect(),
        expressions,
        inputs: inputs.iter().map(|row| (row.key, row.value)).collect(),
        output: (output.key, output.value),
        needs_value: true,
        of_table: false,
    };
    // A deletion has a key too, and must not be lost on the way to another.
    if matches!(kind, "key" | "timestamp" | "partitioner" | "joiner") {
        inline.needs_value = inline.variables.contains(&Variable::Value);
    }
    Some((inline, spans))
}

fn scope(kind: &str, inputs: &[Row]) -> Scope {
    let with = |scope: Scope, variable, format: Format| match format.encoding() {
        Encoding::Json => scope.with(variable),
        Encoding::String => scope.with_type(variable, Type::String),
        Encoding::Bytes => scope.with_type(variable, Type::Bytes),
    };
    let first = inputs[0];
    let scope = match (kind, inputs) {
        ("partitioner", _) => Scope::new([]),
        ("joiner", [left, right]) => {
            let scope = Scope::joiner().with(Variable::Headers).with(Variable::Topic);
            with(with(scope, Variable::Left, left.value), Variable::Right, right.value)
        }
        _ => with(Scope::record(), Variable::Value, first.value),
    };
    with(
        if first.has_window { scope.with(Variable::Window) } else { scope },
        Variable::Key,
        first.key,
    )
}

impl Compiler<'_> {
    fn body(&mut self, function: &FunctionSpec, kind: &str, input: Row) -> Option<Body> {
        Some(match &function.form {
            FunctionForm::Plugin { .. } => return None,
            FunctionForm::Expression(text) => {
                let expected: &[Type] = match kind {
                    "filter" => &[Type::Bool],
                    "flat-map" => &[Type::List],
                    "map" => &[Type::Map],
                    "partitioner" => &[Type::Number],
                    "timestamp" => &[Type::Timestamp, Type::Number, Type::String],
                    _ => &[],
                };
                self.add(text, expected)?;
                if kind == "map" {
                    Body::Record(self.program())
                } else {
                    Body::Single(self.program())
                }
            }
            FunctionForm::When(conditions) => {
                for condition in conditions {
                    self.add(condition, &[Type::Bool]);
                }
                Body::When(self.program())
            }
            FunctionForm::Select(members) => Body::Select(Select::new(self.named(members))),
            FunctionForm::Set { members, drop } => {
                if input.value.encoding() != Encoding::Json {
                    let message =
                        format!("`set` needs JSON values, but these are {}", input.value.name());
                    self.report.add(
                        function.span,
                        message,
                        "use `select`, or correct the `value_format`",
                    );
                }
                Body::Set(Set::new(self.named(members), drop.iter().cloned()))
            }
            FunctionForm::Aggregate(members) => {
                let members =
                    (0..).zip(members).map(|(number, it)| self.member(number, it)).collect();
                Body::Aggregate(self.program(), members)
            }
        })
    }

    fn program(&self) -> Program {
        Program::new(self.expressions.iter().cloned())
    }

    fn named(&mut self, members: &[(String, ExpressionText)]) -> Vec<(String, Expression)> {
        let mut compile = |text| self.add(text, &[]).map(|index| self.expressions[index].clone());
        members.iter().filter_map(|(name, text)| Some((name.clone(), compile(text)?))).collect()
    }

    /// Until a ledger says otherwise, a member's number is its position.
    fn member(&mut self, number: u32, spec: &MemberSpec) -> Member {
        let mut add = |text: &Option<ExpressionText>, expected| self.add(text.as_ref()?, expected);
        Member {
            name: spec.name.clone(),
            number,
            kind: spec.kind,
            input: add(&spec.input, if spec.kind.takes_numbers() { &[Type::Number] } else { &[] }),
            condition: add(&spec.condition, &[Type::Bool]),
            rank: add(&spec.rank, &[]),
        }
    }

    /// Compiles one expression, and returns its index. No `expected` types allows any.
    fn add(&mut self, written: &ExpressionText, expected: &[Type]) -> Option<usize> {
        let ExpressionText { text, span, is_quoted } = written;
        let expression = match Expression::compile(text, &self.scope) {
            Ok(expression) => expression,
            Err(error) => {
                let is_word = text.chars().all(|c| c.is_alphanumeric() || " _-@*".contains(c));
                let help = match error.help {
                    _ if *is_quoted && is_word => {
                        format!("YAML has used up these quotes: for a string, write `'\"{text}\"'`")
                    }
                    Some(help) => help,
                    None => "docs/expressions.md describes the language".into(),
                };
                self.report.add_within(*span, text, error.span, error.message, help);
                return None;
            }
        };
        if let Some(found) = expression.result_type()
            && !(expected.is_empty() || expected.contains(&found))
        {
            let expected = Vec::from_iter(expected.iter().map(Type::to_string)).join(" or ");
            self.report.add(*span, format!("this gives {found}"), format!("expected {expected}"));
        }
        self.expressions.push(expression);
        self.spans.push(*span);
        Some(self.expressions.len() - 1)
    }
}
