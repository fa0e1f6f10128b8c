//! Compiles a schema's text, or its descriptor, into its messages.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, FileDescriptorProto, UninterpretedOption,
};
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::{Schema, builtin};
use crate::document::Document;

const NO_EDITIONS: &str =
    "Protobuf editions are not supported; weir reads the syntaxes `proto2` and `proto3`";

impl Schema {
    /// Compiles the last document as the schema. The others are its imports.
    pub fn parse(documents: &[Document]) -> Result<Self, String> {
        const ROOT: &str = "(schema)";
        let (root, imports) = documents.split_last().ok_or("there is no schema")?;
        let mut files = HashMap::new();
        for (name, text) in imports.iter().map(|i| (&*i.name, &i.text)).chain([(ROOT, &root.text)])
        {
            files.insert(name.to_owned(), descriptor(name, text)?);
        }
        let mut compiler = protox::Compiler::with_file_resolver(ImportResolver(files));
        compiler.open_file(ROOT).map_err(|error| error.to_string())?;
        let file = compiler.descriptor_pool().get_file_by_name(ROOT).ok_or("it has no content")?;
        Ok(Self { file, counts_map_entries: compiled(&root.text).is_some() })
    }
}

/// Returns the names that a file imports.
pub fn imports(name: &str, text: &str) -> Result<Vec<String>, String> {
    Ok(descriptor(name, text)?.dependency)
}

/// Decodes a descriptor in base64, which some registries hand back as a client gave it to them.
fn compiled(text: &str) -> Option<FileDescriptorProto> {
    FileDescriptorProto::decode(&STANDARD.decode(text).ok()?[..]).ok()
}

/// Whether the text declares an edition, of which the parser would only say that it did not expect
/// the word.
fn has_edition(text: &str) -> bool {
    let after_word = text.lines().filter_map(|line| line.trim_start().strip_prefix("edition"));
    let mut values = after_word.filter_map(|rest| rest.trim_start().strip_prefix('='));
    values.any(|value| value.trim_start().starts_with(['"', '\'']))
}

fn descriptor(name: &str, text: &str) -> Result<FileDescriptorProto, String> {
    let mut file = match compiled(text) {
        Some(file) if file.syntax() == "editions" => return Err(NO_EDITIONS.into()),
        Some(file) => file,
        None if has_edition(text) => return Err(NO_EDITIONS.into()),
        // Only the error's `Debug` form has the line and column.
        None => File::from_source(name, text).map_err(|error| format!("{error:?}"))?.into(),
    };
    file.name = Some(name.to_owned());
    // None of these changes a record's bytes, and their definitions may be out of reach.
    (file.options, file.service, file.source_code_info) = Default::default();
    file.message_type.iter_mut().for_each(drop_custom_options);
    for enumeration in &mut file.enum_type {
        drop_enum_options(enumeration);
    }
    Ok(file)
}

fn keep_standard(options: &mut Vec<UninterpretedOption>) {
    options.retain(|option| option.name.iter().all(|part| !part.is_extension));
}

fn drop_custom_options(message: &mut DescriptorProto) {
    let fields = message.field.iter_mut().filter_map(|field| field.options.as_mut());
    fields.for_each(|options| keep_standard(&mut options.uninterpreted_option));
    message.options.iter_mut().for_each(|options| keep_standard(&mut options.uninterpreted_option));
    message.oneof_decl.iter_mut().for_each(|oneof| oneof.options = None);
    message.enum_type.iter_mut().for_each(drop_enum_options);
    message.nested_type.iter_mut().for_each(drop_custom_options);
}

fn drop_enum_options(enumeration: &mut EnumDescriptorProto) {
    if let Some(options) = &mut enumeration.options {
        keep_standard(&mut options.uninterpreted_option);
    }
    enumeration.value.iter_mut().for_each(|value| value.options = None);
}

struct ImportResolver(HashMap<String, FileDescriptorProto>);

impl FileResolver for ImportResolver {
    /// The well-known types are always the real ones, since their fields are taken for granted.
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        GoogleFileResolver::new().open_file(name).or_else(|missing| match self.0.get(name) {
            Some(file) => Ok(file.clone().into()),
            None => File::from_source(name, &builtin::source(name).ok_or(missing)?),
        })
    }
}
