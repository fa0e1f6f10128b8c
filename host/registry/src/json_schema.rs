//! The JSON Schema format. Its bytes are JSON already, so a schema only checks them.

use std::error::Error;
use std::sync::Arc;

use boon::{Compiler, Draft, SchemaIndex, Schemas, UrlLoader, ValidationError};
use reqwest::Url;
use serde_json::Value;
use weir_engine::json;

use crate::document::Document;
use crate::error::{DataResult, Within, bad_data};
use crate::json_outline::Outline;
use crate::value::Json;

const ROOT: &str = "weir:/schema";

/// A compiled JSON Schema.
pub struct Schema {
    compiled: Schemas,
    index: SchemaIndex,
    pub outline: Arc<Outline>,
}

impl Schema {
    /// Compiles the last document as the schema. The others are all that it may refer to.
    pub fn parse(documents: &[Document]) -> Result<Self, String> {
        let parsed = documents.iter().map(|d| Ok((d.name.clone(), parse_json(&d.text)?)));
        let mut parsed = parsed.collect::<Result<Vec<_>, String>>()?;
        let (_, root) = parsed.pop().ok_or("there is no schema")?;
        let mut compiler = Compiler::new();
        let mut compiled = Schemas::new();
        // Confluent's registry has the same default.
        compiler.set_default_draft(Draft::V7);
        compiler.use_loader(Box::new(References(parsed.clone())));
        let explain = |error| format!("{error:#}").replace(ROOT, "the schema").replace('\n', " ");
        compiler.add_resource(ROOT, root.clone()).map_err(explain)?;
        let index = compiler.compile(ROOT, &mut compiled).map_err(explain)?;
        Ok(Self { compiled, index, outline: Arc::new(Outline { root, references: parsed }) })
    }

    /// Returns the schema's `title`, which Confluent's serializers take for its record's name.
    pub fn title(&self) -> Option<String> {
        title(&self.outline.root)
    }

    pub fn check(&self, json: &[u8]) -> DataResult {
        let value: Value = serde_json::from_slice(json).or_else(not_json)?;
        self.compiled.validate(&value, self.index).or_else(|error| explain(&error))
    }

    /// Writes JSON with its members in the schema's order. A key's bytes decide its partition, and
    /// producers mostly follow that order.
    pub fn write_in_order(&self, json: &Json<'_>, out: &mut Vec<u8>) {
        write_in_order(&self.outline.root, json, out);
    }
}

/// Checks that the bytes are one JSON value in UTF-8.
pub fn check_syntax(json: &[u8]) -> DataResult {
    let text = str::from_utf8(json).or_else(not_json)?;
    serde_json::from_str::<serde::de::IgnoredAny>(text).map(drop).or_else(not_json)
}

fn not_json<T>(error: impl Error) -> DataResult<T> {
    bad_data(format!("it is not valid JSON: {error}"))
}

fn parse_json(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|error| format!("it is not valid JSON: {error}"))
}

/// Names the cause that lies deepest in the value, which among alternatives came nearest to fitting.
fn explain(error: &ValidationError<'_, '_>) -> DataResult {
    let mut deepest = None::<&ValidationError<'_, '_>>;
    let mut pending = vec![error];
    let depth = |error: &ValidationError<'_, '_>| error.instance_location.tokens.len();
    while let Some(error) = pending.pop() {
        pending.extend(error.causes.iter().rev());
        if error.causes.is_empty() && deepest.is_none_or(|known| depth(known) < depth(error)) {
            deepest = Some(error);
        }
    }
    let cause = deepest.unwrap_or(error);
    let place = cause.instance_location.to_string();
    let mut reason = cause.kind.to_string();
    reason.truncate(reason.floor_char_boundary(300));
    let names = place.rsplit('/').take(depth(cause));
    names.fold(bad_data(reason), |inner, name| {
        inner.within(name.replace("~1", "/").replace("~0", "~"))
    })
}

fn write_in_order(schema: &Value, json: &Json<'_>, out: &mut Vec<u8>) {
    match json {
        Json::Null => out.extend_from_slice(b"null"),
        Json::Boolean(value) => json::write(value, out),
        Json::Number(digits) => out.extend_from_slice(digits.as_bytes()),
        Json::String(text) => json::write(&**text, out),
        Json::Array(items) => {
            out.push(b'[');
            for item in items {
                write_in_order(&schema["items"], item, out);
                out.push(b',');
            }
            json::close(b']', out);
        }
        Json::Object(members) => {
            let properties = &schema["properties"];
            let place = |name: &str| properties.as_object()?.keys().position(|key| key == name);
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_cached_key(|(name, _)| place(name).unwrap_or(usize::MAX));
            out.push(b'{');
            for (name, value) in members {
                json::write_name(name, out);
                write_in_order(&properties[&**name], value, out);
                out.push(b',');
            }
            json::close(b'}', out);
        }
    }
}

pub fn title(schema: &Value) -> Option<String> {
    schema["title"].as_str().map(str::to_owned)
}

/// Returns the other files that a schema names in `$ref`, except for schemas that it bundles under
/// an `$id`.
pub fn imports(text: &str) -> Result<Vec<String>, String> {
    let root = parse_json(text)?;
    let mut referred = Vec::new();
    let mut bundled = Vec::new();
    let mut pending = vec![(&root, Url::parse(ROOT).map_err(|error| error.to_string())?)];
    while let Some((value, mut base)) = pending.pop() {
        let file = |keyword| value[keyword].as_str().and_then(|target| target.split('#').next());
        // Draft 4 spells `$id` as `id`.
        if let Some(id) = file("$id").or(file("id")).and_then(|id| base.join(id).ok()) {
            bundled.push(id.clone());
            base = id;
        }
        if let Some(name) = file("$ref").filter(|name| !name.is_empty() && !name.contains(':')) {
            referred.push((name, base.join(name)));
        }
        let members = value.as_object().into_iter().flat_map(|object| object.values());
        let children = value.as_array().into_iter().flatten().chain(members).rev();
        pending.extend(children.map(|child| (child, base.clone())));
    }
    let mut names = Vec::new();
    for (name, url) in referred {
        if !url.is_ok_and(|url| bundled.contains(&url)) && !names.iter().any(|it| it == name) {
            names.push(name.to_owned());
        }
    }
    Ok(names)
}

/// Replaces the library's loader, so that a schema can reach neither the disk nor the network.
struct References(Vec<(String, Value)>);

impl UrlLoader for References {
    fn load(&self, url: &str) -> Result<Value, Box<dyn Error>> {
        // A relative name has been joined to some `$id` by now.
        let is_named = |name: &str| {
            let name = name.trim_start_matches("./").trim_start_matches("../");
            url.strip_suffix(name).is_some_and(|base| base.is_empty() || base.ends_with('/'))
        };
        let found = self.0.iter().filter(|(name, _)| is_named(name));
        let (_, schema) = found.max_by_key(|(name, _)| name.len()).ok_or("it is no reference")?;
        Ok(schema.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(texts: &[(&str, &str)]) -> Result<Schema, String> {
        Schema::parse(&Vec::from_iter(texts.iter().map(|(name, text)| Document::new(name, text))))
    }

    #[test]
    fn an_error_names_its_field_also_through_a_reference() {
        let line = r#"{"properties": {"a/b": {"type": "integer"}}}"#;
        let order = r#"{"$id": "https://example.com/order.json", "properties": {"lines":
            {"items": {"oneOf": [{"type": "null"}, {"$ref": "parts/line.json"}]}}}}"#;
        assert_eq!(imports(order).unwrap(), ["parts/line.json"]);
        let schema = parse(&[("parts/line.json", line), ("", order)]).unwrap();
        assert_eq!(schema.check(br#"{"lines": [{"a/b": 1}]}"#), Ok(()));
        let error = schema.check(br#"{"lines": [null, {"a/b": "x"}]}"#).unwrap_err();
        assert_eq!(error.to_string(), "field `lines.1.a/b`: want integer, but got string");
    }

    #[test]
    fn a_schema_cannot_load_a_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "{}").unwrap();
        let text = format!(r#"{{"$ref": "file://{}"}}"#, file.path().display());
        assert!(parse(&[("", &text)]).err().unwrap().contains("it is no reference"));
    }

    #[test]
    fn a_key_follows_the_order_of_its_schema() {
        let schema = parse(&[("", r#"{"properties": {"z": {}, "a": {}}}"#)]).unwrap();
        let mut out = Vec::new();
        schema.write_in_order(&Json::parse(br#"{"a": 1.50, "m": [], "z": 2}"#).unwrap(), &mut out);
        assert_eq!(out, br#"{"z":2,"a":1.50,"m":[]}"#);
    }
}
