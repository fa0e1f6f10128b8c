//! Reads a pipeline's schema files, and all that they import.

use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{io, panic};

use weir_common::read_bounded;
use weir_pipeline::topology::{Codec, Format, SchemaSettings};

use crate::document::{Document, MAX_DOCUMENTS};
use crate::schema::{Schema, Serializer};
use crate::{avro, json_schema, protobuf};

const MAX_FILE_BYTES: usize = 1 << 20;

/// A pipeline's schema file with its imports, both as text and compiled.
pub struct SchemaFile {
    pub documents: Vec<Document>,
    pub schema: Schema,
}

/// Reads a schema file of at most 1 MiB, as UTF-8 or as the UTF-16 that its byte order mark names.
pub fn read(path: &Path) -> io::Result<String> {
    let bytes = read_bounded(path, MAX_FILE_BYTES)?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(io::Error::other("it is not UTF-8 text")),
    }
}

/// Loads schema files, and reads and compiles each only once.
pub struct Files<'a> {
    read: &'a dyn Fn(&str) -> io::Result<String>,
    texts: BTreeMap<String, String>,
    compiled: HashMap<(Format, SchemaSettings), Arc<SchemaFile>>,
}

/// The documents of one schema, as they are found.
#[derive(Default)]
struct ImportWalk {
    documents: Vec<Document>,
    /// The path of each document.
    paths: Vec<String>,
    /// The files whose imports are being followed.
    open: Vec<String>,
}

impl<'a> Files<'a> {
    pub fn new(read: &'a dyn Fn(&str) -> io::Result<String>) -> Self {
        Self { read, texts: BTreeMap::new(), compiled: HashMap::new() }
    }

    pub fn schema(
        &mut self,
        codec: &Codec,
        is_written: bool,
    ) -> Result<Option<Arc<SchemaFile>>, String> {
        let Codec { format, settings, .. } = codec;
        let Some(path) = settings.file.as_deref() else { return Ok(None) };
        let key = (*format, settings.clone());
        if !self.compiled.contains_key(&key) {
            let documents = match format {
                Format::Avro => self.avro(&settings.references, path)?,
                _ => {
                    let mut walk = ImportWalk::default();
                    self.follow(*format, path, tidy(Path::new(path)), &mut walk)?;
                    walk.documents
                }
            };
            let schema = Schema::parse(*format, &documents, settings.message.as_deref())
                .map_err(|cause| invalid(path, &cause))?;
            self.compiled.insert(key.clone(), Arc::new(SchemaFile { documents, schema }));
        }
        let file = &self.compiled[&key];
        if is_written {
            Serializer::new(&file.schema, false).map_err(|cause| invalid(path, &cause))?;
        }
        Ok(Some(Arc::clone(file)))
    }

    fn text(&mut self, path: &str) -> Result<String, String> {
        if !self.texts.contains_key(path) {
            let text = (self.read)(path)
                .map_err(|error| format!("cannot read the schema file `{path}`: {error}"))?;
            self.texts.insert(path.to_owned(), text);
        }
        Ok(self.texts[path].clone())
    }

    /// Reads an Avro schema after its `references`. Avro has no imports, so a document is named
    /// after its top type.
    fn avro(&mut self, references: &[String], root: &str) -> Result<Vec<Document>, String> {
        let mut documents = Vec::<Document>::new();
        for path in references.iter().map(String::as_str).chain([root]) {
            let text = avro::without_comments(&self.text(&tidy(Path::new(path)))?)
                .map_err(|cause| invalid(path, &cause))?;
            let earlier: Vec<_> = documents.iter().map(|document| &*document.text).collect();
            let (name, imports) = avro::Schema::parse(&[&earlier[..], &[&text]].concat())
                .and_then(|schema| check_strictly(&text, &earlier).map(|()| schema))
                .map_err(|cause| invalid(path, &cause))?
                .documents
                .pop()
                .unwrap_or_default();
            documents.push(Document { name, text, imports });
        }
        Ok(documents)
    }

    /// Adds a file after its imports, and returns its index.
    fn follow(
        &mut self,
        format: Format,
        name: &str,
        path: String,
        walk: &mut ImportWalk,
    ) -> Result<usize, String> {
        if let Some(known) = walk.documents.iter().position(|document| document.name == name) {
            return match &walk.paths[known] {
                other if *other == path => Ok(known),
                other => Err(format!("both `{other}` and `{path}` are imported as `{name}`")),
            };
        }
        if walk.open.contains(&path) {
            return Err(invalid(&path, "its imports lead back to it"));
        }
        if walk.open.len() + walk.documents.len() == MAX_DOCUMENTS {
            return Err(format!("a schema may have at most {MAX_DOCUMENTS} files"));
        }
        let mut document = Document::new(name, &self.text(&path)?);
        let names = match format {
            Format::Protobuf => protobuf::imports(&path, &document.text),
            _ => json_schema::imports(&document.text),
        };
        walk.open.push(path.clone());
        for import in names.map_err(|cause| invalid(&path, &cause))? {
            if !(format == Format::Protobuf && protobuf::is_builtin(&import)) {
                let target = self.locate(format, &path, &import);
                document.imports.push(self.follow(format, &import, target, walk)?);
            }
        }
        walk.open.pop();
        walk.documents.push(document);
        walk.paths.push(path);
        Ok(walk.paths.len() - 1)
    }

    /// Returns the path of an import. A Protobuf import starts from some root, which is the file's
    /// directory or one above it.
    fn locate(&mut self, format: Format, importer: &str, name: &str) -> String {
        let directories = Path::new(importer).ancestors().skip(1);
        let paths: Vec<_> = directories.map(|directory| tidy(&directory.join(name))).collect();
        let existing =
            paths.iter().find(|path| format == Format::Protobuf && self.text(path).is_ok());
        existing.or(paths.first()).map_or(name, String::as_str).to_owned()
    }
}

/// Checks an Avro schema with the Apache library, since a registry would refuse what that does,
/// such as a default of the wrong type.
fn check_strictly(text: &str, references: &[&str]) -> Result<(), String> {
    match panic::catch_unwind(|| apache_avro::Schema::parse_str_with_list(text, references)) {
        Ok(parsed) => parsed.map(drop).map_err(|error| error.to_string()),
        Err(_) => Err("it is malformed".into()),
    }
}

fn invalid(path: &str, cause: &str) -> String {
    format!("the schema in `{path}` is not valid: {cause}")
}

/// Resolves `.` and `..` in a path, so that each file has one spelling.
fn tidy(path: &Path) -> String {
    let mut tidied = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if tidied.file_name().is_some() => _ = tidied.pop(),
            other => tidied.push(other),
        }
    }
    tidied.to_string_lossy().into_owned()
}
