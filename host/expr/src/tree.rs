//! The compiled form of an expression.

use std::ops::Range;

use crate::error::Span;
use crate::functions::call::{Function, Prepared};
use crate::operators::{Arithmetic, Relation};
use crate::scope::Variable;
use crate::syntax::print;
use crate::types::Type;
use crate::value::Value;

/// One place where an expression reads a variable, with the members that it names in it.
///
/// A path ends where a list is indexed or a name is computed. It has no steps if the variable is
/// used whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberPath {
    /// The path starts at this variable.
    pub variable: Variable,
    /// These are the members, outermost first.
    pub steps: Vec<Step>,
    /// These bytes of the expression's text are the whole path.
    pub span: Range<usize>,
}

/// One member in a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// This is the member's name.
    pub name: String,
    /// These bytes of the expression's text are the name.
    pub span: Range<usize>,
    /// This is true if `has` or `.?` allows for the member's absence, here or elsewhere in
    /// the expression.
    pub is_guarded: bool,
    /// Whether its absence gives an empty optional at this very place.
    pub(crate) is_optional: bool,
}

impl MemberPath {
    /// The text of the variable and its first `count` members.
    pub(crate) fn prefix(&self, count: usize) -> String {
        let steps = self.steps[..count].iter().map(|step| print::member(&step.name, false));
        self.variable.name().to_owned() + &steps.collect::<String>()
    }
}

pub(crate) struct Node {
    pub kind: Kind,
    pub span: Span,
    /// The type of the result, where it is known and the result is neither null nor empty.
    pub known: Option<Type>,
    /// Whether the result is an optional, which makes those of its members optionals too.
    pub is_optional: bool,
}

pub(crate) enum Kind {
    Constant(Value<'static>),
    /// The index of one of the expression's paths.
    Path(usize),
    /// The variable of a macro, counted from the outermost.
    Local(usize),
    Index(Box<[Node; 2]>),
    Not(Box<Node>),
    Negate(Box<Node>),
    /// `||` if true decides the result, and `&&` if false does.
    Logic {
        decisive: bool,
        operands: Box<[Node; 2]>,
    },
    Relation(Relation, Box<[Node; 2]>),
    Arithmetic(Arithmetic, Box<[Node; 2]>),
    Conditional(Box<[Node; 3]>),
    List(Vec<Item>),
    Map(Vec<(Node, Item)>),
    IsPresent(Box<Node>),
    /// The first operand that is not empty, nor null if nulls are skipped, or else the last.
    First {
        skips_null: bool,
        operands: Vec<Node>,
    },
    Call {
        function: &'static Function,
        args: Vec<Node>,
        prepared: Prepared,
    },
    Loop(Box<Loop>),
}

pub(crate) struct Item {
    pub value: Node,
    pub skips_empty: bool,
}

pub(crate) struct Loop {
    pub kind: Macro,
    pub range: Node,
    pub condition: Option<Node>,
    pub body: Node,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Macro {
    All,
    Exists,
    ExistsOne,
    Filter,
    Map,
    OptMap,
}
