//! CEL expressions that are evaluated straight on a record's bytes.
//!
//! [`Expression::compile`] checks one expression. A [`Program`], a [`Select`] or a [`Set`] joins
//! several, so that one pass over a record's JSON finds every member that they name.
//! `docs/expressions.md` describes the language.
//!
//! ```
//! use weir_expr::{Cell, Expression, Program, Record, Scope, Scratch};
//!
//! let filter = Expression::compile("value.price * 1.2 >= 12", &Scope::record())?;
//! let program = Program::new([filter]);
//! let mut scratch = Scratch::default();
//! let record = Record { value: Cell::Json(br#"{"price": 10}"#), ..Record::default() };
//! assert!(program.read(&record, &mut scratch)?.test(0)?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod compile;
mod error;
mod eval;
mod expression;
mod functions;
mod inputs;
mod json;
pub mod limits;
mod number;
mod object;
mod operators;
mod program;
mod record;
mod scope;
mod syntax;
mod tree;
mod types;
mod value;
mod write;

pub use error::{CompileError, EvalError};
pub use expression::Expression;
pub use inputs::Scratch;
pub use number::{Number, NumberError};
pub use object::{Select, Set};
pub use program::{Program, Row, Written};
pub use record::{Cell, Header, Record};
pub use scope::{Scope, Variable};
pub use tree::{MemberPath, Step};
pub use types::Type;
pub use value::{RawJson, Value};
