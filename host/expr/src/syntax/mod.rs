//! Goes from an expression's text to a syntax tree with spans, and back to a canonical text.

pub(crate) mod ast;
mod lex;
pub(crate) mod parse;
pub(crate) mod print;
