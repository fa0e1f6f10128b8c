//! Functions that the pipeline file states itself, as expressions.

use std::collections::BTreeSet;

use weir_expr::{Expression, Program, Select, Set, Variable};

use super::{Format, Member};

/// A function made of expressions, which the engine runs without a plugin.
#[derive(Clone, Debug)]
pub struct Inline {
    /// How the expressions make a result.
    pub body: Body,
    /// Every expression, in the order of the file.
    pub expressions: Vec<Expression>,
    /// The variables that any of them reads.
    pub variables: BTreeSet<Variable>,
    /// The key and value formats of each input. Only a joiner has two.
    pub inputs: Vec<(Format, Format)>,
    /// The key and value formats of the result.
    pub output: (Format, Format),
    /// Whether records with a null value are kept from it.
    pub needs_value: bool,
    /// Whether it aggregates a table, and so has inputs retracted.
    pub of_table: bool,
}

/// The compiled expressions of an [`Inline`] function.
#[derive(Clone, Debug)]
pub enum Body {
    /// One expression gives the result.
    Single(Program),
    /// One expression gives a map with a new `key` and `value`.
    Record(Program),
    /// Each port of a branch has a condition.
    When(Program),
    /// The result is an object of named expressions.
    Select(Select),
    /// The result is the value, with some members changed.
    Set(Set),
    /// Built-in aggregates, whose members refer to the program's expressions by index.
    Aggregate(Program, Vec<Member>),
}

impl Inline {
    /// The members of a built-in aggregate. Other functions have none.
    pub fn members(&self) -> &[Member] {
        match &self.body {
            Body::Aggregate(_, members) => members,
            _ => &[],
        }
    }

    /// The path into the value, if the function only gives what lies there.
    pub fn as_field(&self) -> Option<Vec<String>> {
        let (Body::Single(_), [expression]) = (&self.body, &self.expressions[..]) else {
            return None;
        };
        let [path] = expression.paths() else { return None };
        let is_whole = expression.source().get(path.span.clone())? == expression.source().trim();
        (is_whole && path.variable == Variable::Value && !path.steps.is_empty())
            .then(|| path.steps.iter().map(|step| step.name.clone()).collect())
    }
}

impl PartialEq for Inline {
    fn eq(&self, other: &Self) -> bool {
        self.expressions == other.expressions
            && self.members() == other.members()
            && (&self.inputs, self.output) == (&other.inputs, other.output)
    }
}
