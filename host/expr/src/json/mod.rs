//! Reading and writing JSON text without a tree.

pub(crate) mod find;
pub(crate) mod scan;
pub(crate) mod string;
