//! One compiled expression, and what can be told about it without a record.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use crate::compile::compile;
use crate::error::CompileError;
use crate::scope::{Scope, Variable};
use crate::syntax::{parse, print};
use crate::tree::{MemberPath, Node};
use crate::types::Type;

/// A checked and compiled expression, which is cheap to clone.
///
/// Two expressions are equal if their canonical texts are.
#[derive(Clone)]
pub struct Expression(Arc<Compiled>);

struct Compiled {
    source: String,
    canonical: String,
    root: Node,
    paths: Vec<MemberPath>,
}

impl Expression {
    /// Compiles a text that may name the variables of `scope`, or reports its first mistake.
    pub fn compile(source: &str, scope: &Scope) -> Result<Self, CompileError> {
        let syntax = parse::parse(source)?;
        let (root, paths) = compile(&syntax, scope)?;
        let canonical = print::canonical(&syntax);
        Ok(Self(Arc::new(Compiled { source: source.into(), canonical, root, paths })))
    }

    /// Gives the text as it was written, which is what spans refer to.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// Gives the text with one way to space, quote, spell numbers and set parentheses, and with
    /// no comments. It means the same as the source, and stays the same in later versions.
    pub fn canonical(&self) -> &str {
        &self.0.canonical
    }

    /// Gives the type of the result where that is known without a record. The result may still
    /// be null or an empty optional.
    pub fn result_type(&self) -> Option<Type> {
        self.0.root.known
    }

    /// Gives every place where a variable is read, in the order of the text.
    pub fn paths(&self) -> &[MemberPath] {
        &self.0.paths
    }

    /// Gives the variables that are read.
    pub fn variables(&self) -> BTreeSet<Variable> {
        self.paths().iter().map(|path| path.variable).collect()
    }

    /// Gives the names of the headers that are read, or `None` if any header may be.
    pub fn header_names(&self) -> Option<BTreeSet<&str>> {
        let paths = self.paths().iter().filter(|path| path.variable == Variable::Headers);
        paths.map(|path| path.steps.first().map(|step| &*step.name)).collect()
    }

    pub(crate) fn root(&self) -> &Node {
        &self.0.root
    }
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.canonical() == other.canonical()
    }
}

impl Eq for Expression {}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Expression").field(&self.canonical()).finish()
    }
}
