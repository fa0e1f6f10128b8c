//! The syntax tree.

use crate::error::Span;
use crate::operators::{Arithmetic, Relation};
use crate::value::Value;

pub(crate) struct Syntax {
    pub form: Form,
    pub span: Span,
}

pub(crate) enum Form {
    Literal(Value<'static>),
    Ident(String),
    Member { of: Box<Syntax>, name: Name, is_optional: bool },
    Index { of: Box<Syntax>, index: Box<Syntax>, is_optional: bool },
    Call { target: Option<Box<Syntax>>, name: Name, args: Vec<Syntax> },
    Not(Box<Syntax>),
    Negate(Box<Syntax>),
    Binary(Operator, Box<[Syntax; 2]>),
    Conditional(Box<[Syntax; 3]>),
    List(Vec<Entry>),
    Map(Vec<(Syntax, Entry)>),
}

pub(crate) struct Name {
    pub text: String,
    pub span: Span,
}

/// A value in a list or a map. One marked with `?` is left out if it is an empty optional.
pub(crate) struct Entry {
    pub value: Syntax,
    pub is_optional: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operator {
    Or,
    And,
    Relation(Relation),
    Arithmetic(Arithmetic),
}

pub(super) const OPERATORS: [(&str, Operator); 14] = [
    ("||", Operator::Or),
    ("&&", Operator::And),
    ("==", Operator::Relation(Relation::Equal)),
    ("!=", Operator::Relation(Relation::NotEqual)),
    ("<", Operator::Relation(Relation::Less)),
    ("<=", Operator::Relation(Relation::LessOrEqual)),
    (">", Operator::Relation(Relation::Greater)),
    (">=", Operator::Relation(Relation::GreaterOrEqual)),
    ("in", Operator::Relation(Relation::In)),
    ("+", Operator::Arithmetic(Arithmetic::Add)),
    ("-", Operator::Arithmetic(Arithmetic::Subtract)),
    ("*", Operator::Arithmetic(Arithmetic::Multiply)),
    ("/", Operator::Arithmetic(Arithmetic::Divide)),
    ("%", Operator::Arithmetic(Arithmetic::Remainder)),
];

/// Whether a member's name can follow a dot without backticks.
pub(crate) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !matches!(name, "in" | "null" | "true" | "false")
}
