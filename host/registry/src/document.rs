//! A schema's text, from a file or from the registry.

/// The most documents of one schema, which bounds the requests and the recursion that it can cause.
pub const MAX_DOCUMENTS: usize = 200;

/// The text of one schema file. In a list of documents, each follows all that it imports, and the
/// last is the schema itself.
#[derive(Clone, Debug)]
pub struct Document {
    /// The name under which other documents import this one.
    pub name: String,
    /// The source, in the schema language of its format.
    pub text: String,
    /// The positions in the list of the documents that this one imports.
    pub imports: Vec<usize>,
}

impl Document {
    /// Makes a document that imports nothing.
    pub fn new(name: &str, text: &str) -> Self {
        Self { name: name.to_owned(), text: text.to_owned(), imports: Vec::new() }
    }
}
