//! Evaluates several expressions on one reading of a record.

use crate::error::{EvalError, Fault};
use crate::eval::Evaluator;
use crate::expression::Expression;
use crate::inputs::{Inputs, Plan, Route, Scratch};
use crate::limits::Budget;
use crate::record::Record;
use crate::tree::{Kind, MemberPath, Node};
use crate::types::Type;
use crate::value::Value;

/// Expressions that share one pass over each record. They are known by their index.
#[derive(Clone, Debug)]
pub struct Program {
    /// Each comes with a route for each of its paths.
    expressions: Vec<(Expression, Vec<Route>)>,
    pub(crate) plan: Plan,
}

impl Program {
    /// Joins expressions, in this order.
    pub fn new(expressions: impl IntoIterator<Item = Expression>) -> Self {
        let mut plan = Plan::default();
        let mut route =
            |path: &MemberPath| plan.add(path.variable, path.steps.iter().map(|step| &*step.name));
        let routed = expressions.into_iter().map(|expression| {
            let routes = expression.paths().iter().map(&mut route).collect();
            (expression, routes)
        });
        Self { expressions: routed.collect(), plan }
    }

    /// Checks each key and value that the expressions read, and finds their members in it.
    ///
    /// Malformed JSON or UTF-8 anywhere in one of those is an error. The rest is not looked at.
    #[inline]
    pub fn read<'a>(
        &'a self,
        record: &'a Record<'a>,
        scratch: &'a mut Scratch,
    ) -> Result<Row<'a>, EvalError> {
        Ok(Row { program: self, inputs: self.plan.read(record, scratch)? })
    }
}

/// What [`Row::write_json`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    /// The result was appended.
    Value,
    /// The result is null, and nothing was appended.
    Null,
    /// The result is an empty optional, and nothing was appended.
    Empty,
}

/// A record that a program has read, on which each of its expressions can be evaluated.
///
/// Each method panics if the program has no expression at `index`.
#[derive(Debug)]
pub struct Row<'a> {
    program: &'a Program,
    pub(crate) inputs: Inputs<'a>,
}

impl<'a> Row<'a> {
    /// Evaluates a condition. Any result but a bool is an error.
    pub fn test(&self, index: usize) -> Result<bool, EvalError> {
        self.run(index, |evaluator, root| evaluator.test(root))
    }

    /// Evaluates an expression to a typed value, which is never [`Value::Json`] itself.
    pub fn value(&self, index: usize) -> Result<Value<'a>, EvalError> {
        self.run(index, |evaluator, root| evaluator.parsed(root))
    }

    /// Appends an expression's result as JSON, in which what is only copied keeps its text.
    pub fn write_json(&self, index: usize, out: &mut Vec<u8>) -> Result<Written, EvalError> {
        let value = self.unparsed(index)?;
        Ok(match value.type_of() {
            Type::Null => Written::Null,
            Type::Empty => Written::Empty,
            _ => {
                value.write_json(out);
                Written::Value
            }
        })
    }

    /// The text of a member of the record, if the expression does no more than name it.
    #[inline]
    pub(crate) fn copied(&self, index: usize) -> Option<&'a str> {
        let (expression, routes) = &self.program.expressions[index];
        let Kind::Path(path) = expression.root().kind else { return None };
        self.inputs.text(expression.paths()[path].variable, *routes[path].last()?)
    }

    #[inline]
    pub(crate) fn unparsed(&self, index: usize) -> Result<Value<'a>, EvalError> {
        self.run(index, |evaluator, root| evaluator.value(root))
    }

    #[inline]
    fn run<T>(
        &self,
        index: usize,
        evaluate: impl FnOnce(&mut Evaluator<'_, 'a>, &'a Node) -> Result<T, Fault>,
    ) -> Result<T, EvalError> {
        let (expression, routes) = &self.program.expressions[index];
        let mut budget = Budget::default();
        let mut evaluator = Evaluator::new(&self.inputs, expression.paths(), routes, &mut budget);
        evaluate(&mut evaluator, expression.root())
            .map_err(|fault| fault.into_eval_error(expression.source()))
    }
}
