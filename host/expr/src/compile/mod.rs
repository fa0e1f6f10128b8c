//! Checks a syntax tree, and turns it into the tree that is evaluated.

mod calls;
mod names;

use crate::error::{CompileError, Span};
use crate::eval::Evaluator;
use crate::inputs::{Plan, Scratch};
use crate::limits::Budget;
use crate::operators::Relation;
use crate::record::Record;
use crate::scope::Scope;
use crate::syntax::ast::{Entry, Form, Operator, Syntax};
use crate::tree::{Item, Kind, MemberPath, Node};
use crate::types::{Type, mismatch};
use crate::value::Value;

type Compiled = Result<Node, CompileError>;

pub(crate) fn compile(
    syntax: &Syntax,
    scope: &Scope,
) -> Result<(Node, Vec<MemberPath>), CompileError> {
    let mut compiler =
        Compiler { scope, paths: Vec::new(), locals: Vec::new(), budget: Budget::default() };
    let root = compiler.node(syntax)?;
    compiler.share_guards();
    Ok((root, compiler.paths))
}

struct Compiler<'a> {
    scope: &'a Scope,
    paths: Vec<MemberPath>,
    /// The variables of the macros around the current node, outermost first.
    locals: Vec<String>,
    /// All constants together get the work of one evaluation.
    budget: Budget,
}

fn typed(kind: Kind, span: &Span, known: Option<Type>) -> Node {
    Node { kind, span: span.clone(), known, is_optional: false }
}

fn constant(value: Value<'static>, span: &Span) -> Node {
    let known = Some(value.type_of());
    typed(Kind::Constant(value), span, known)
}

fn require(node: Node, expected: &[Type]) -> Compiled {
    match node.known {
        Some(found) if !expected.contains(&found) => {
            Err(CompileError::new(&node.span, mismatch(expected, found)))
        }
        _ => Ok(node),
    }
}

/// The type that all of several alternatives have.
fn common_type(nodes: &[Node]) -> Option<Type> {
    nodes.first()?.known.filter(|first| nodes.iter().all(|node| node.known == Some(*first)))
}

impl Compiler<'_> {
    fn node(&mut self, syntax: &Syntax) -> Compiled {
        let span = &syntax.span;
        let node = match &syntax.form {
            Form::Literal(value) => constant(value.clone(), span),
            Form::Ident(name) => self.ident(name, span)?,
            Form::Member { of, name, is_optional } => {
                let of = self.node(of)?;
                let name = constant(Value::string(name.text.clone()), &name.span);
                self.index(of, name, *is_optional, span)?
            }
            Form::Index { of, index, is_optional } => {
                let of = self.node(of)?;
                let index = self.node(index)?;
                self.index(of, index, *is_optional, span)?
            }
            Form::Call { target, name, args } => self.call(target.as_deref(), name, args, span)?,
            Form::Not(operand) => {
                typed(Kind::Not(Box::new(self.condition(operand)?)), span, Some(Type::Bool))
            }
            Form::Negate(operand) => {
                let operand = require(self.node(operand)?, &[Type::Number, Type::Duration])?;
                let known = operand.known;
                typed(Kind::Negate(Box::new(operand)), span, known)
            }
            Form::Binary(operator, operands) => self.binary(*operator, operands, span)?,
            Form::Conditional(parts) => {
                let parts =
                    [self.condition(&parts[0])?, self.node(&parts[1])?, self.node(&parts[2])?];
                let known = common_type(&parts[1..]);
                let is_optional = parts[1..].iter().any(|part| part.is_optional);
                Node { is_optional, ..typed(Kind::Conditional(Box::new(parts)), span, known) }
            }
            Form::List(entries) => {
                let items = entries.iter().map(|entry| self.item(entry));
                typed(Kind::List(items.collect::<Result<_, _>>()?), span, Some(Type::List))
            }
            Form::Map(entries) => {
                let items = entries.iter().map(|(key, entry)| {
                    let key = require(self.node(key)?, &[Type::String, Type::Number, Type::Bool])?;
                    Ok((key, self.item(entry)?))
                });
                typed(Kind::Map(items.collect::<Result<_, _>>()?), span, Some(Type::Map))
            }
        };
        self.fold(node)
    }

    fn condition(&mut self, syntax: &Syntax) -> Compiled {
        require(self.node(syntax)?, &[Type::Bool])
    }

    fn item(&mut self, entry: &Entry) -> Result<Item, CompileError> {
        Ok(Item { value: self.node(&entry.value)?, skips_empty: entry.is_optional })
    }

    fn binary(&mut self, operator: Operator, operands: &[Syntax; 2], span: &Span) -> Compiled {
        let left = self.node(&operands[0])?;
        let right = self.node(&operands[1])?;
        let kind = match operator {
            Operator::And | Operator::Or => Kind::Logic {
                decisive: operator == Operator::Or,
                operands: Box::new([require(left, &[Type::Bool])?, require(right, &[Type::Bool])?]),
            },
            Operator::Relation(Relation::In) if self.is_header_name(&left, &right) => {
                Kind::IsPresent(Box::new(self.index(right, left, true, span)?))
            }
            Operator::Relation(relation) => {
                let checked = relation.check(left.known, right.known);
                checked.map_err(|fault| fault.into_compile_error(span))?;
                Kind::Relation(relation, Box::new([left, right]))
            }
            Operator::Arithmetic(arithmetic) => {
                let checked = arithmetic.check(left.known, right.known);
                let known = checked.map_err(|fault| fault.into_compile_error(span))?;
                return Ok(typed(
                    Kind::Arithmetic(arithmetic, Box::new([left, right])),
                    span,
                    known,
                ));
            }
        };
        Ok(typed(kind, span, Some(Type::Bool)))
    }

    /// Evaluates a node whose operands are all constant, which also finds its mistakes early.
    fn fold(&mut self, node: Node) -> Compiled {
        let is_constant = |node: &Node| matches!(node.kind, Kind::Constant(_));
        let can_fold = match &node.kind {
            Kind::Not(operand) | Kind::Negate(operand) => is_constant(operand),
            Kind::Index(operands) | Kind::Arithmetic(_, operands) => {
                operands.iter().all(is_constant)
            }
            Kind::List(items) => items.iter().all(|item| is_constant(&item.value)),
            Kind::Map(entries) => {
                entries.iter().all(|(key, item)| is_constant(key) && is_constant(&item.value))
            }
            Kind::Call { args, .. } => args.iter().all(is_constant),
            _ => false,
        };
        if !can_fold {
            return Ok(node);
        }
        let record = Record::default();
        let mut scratch = Scratch::default();
        let inputs = Plan::default().read(&record, &mut scratch);
        let inputs = inputs.map_err(|error| CompileError::new(&node.span, error.message))?;
        let value = Evaluator::new(&inputs, &[], &[], &mut self.budget).value(&node);
        let value = value.and_then(Value::into_owned);
        let value = value.map_err(|fault| fault.into_compile_error(&node.span))?;
        Ok(Node { is_optional: node.is_optional, ..constant(value, &node.span) })
    }
}
