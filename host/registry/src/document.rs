//! A schema's text, from a file or from the registry.

/// Bounds the requests and the recursion that one schema can cause.
pub const MAX_DOCUMENTS: usize = 200;

/// In a list of them, each follows all that it imports, and the last is the schema itself.
#[derive(Clone, Debug)]
pub struct Document {
    /// What others import it as.
    pub name: String,
    pub text: String,
    /// Indexes into the list.
    pub imports: Vec<usize>,
}

impl Document {
    pub fn new(name: &str, text: &str) -> Self {
        Self { name: name.to_owned(), text: text.to_owned(), imports: Vec::new() }
    }
}
