//! Follows a path through a JSON Schema, to find what it says of the value there.

use std::collections::HashSet;

use serde_json::Value;
use weir_engine::format::logical::LogicalType;
use weir_pipeline::KnownMembers;

/// The text of a JSON Schema and of the files that it refers to, parsed but not compiled.
pub struct Outline {
    pub root: Value,
    pub references: Vec<(String, Value)>,
}

/// A subschema, and the schema from which its `#` references start.
#[derive(Clone, Copy)]
struct Node<'a> {
    schema: &'a Value,
    base: &'a Value,
}

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

impl Outline {
    /// Returns the type that Confluent's converter for Kafka Connect has noted at `path`.
    pub fn logical_type(&self, path: &[String]) -> Option<LogicalType> {
        self.at(path)?.iter().find_map(|Node { schema, .. }| {
            LogicalType::of_connect(schema["title"].as_str()?, &schema["connect.parameters"])
        })
    }

    /// Returns the members that any alternative gives the object at `path`.
    pub fn members(&self, path: &[&str]) -> Option<KnownMembers> {
        let mut known = KnownMembers { names: Vec::new(), is_open: false };
        for Node { schema, .. } in self.at(path)? {
            if invites_any_name(schema) {
                return None;
            }
            let Some(properties) = schema["properties"].as_object() else { continue };
            let required = schema["required"].as_array().into_iter().flatten();
            known.names.extend(properties.keys().cloned());
            known.names.extend(required.filter_map(|name| Some(name.as_str()?.to_owned())));
            known.is_open |= schema["additionalProperties"] != false;
        }
        (!known.names.is_empty()).then_some(known)
    }

    /// Returns every subschema that may apply at `path`, or `None` if some cannot be found.
    fn at(&self, path: &[impl AsRef<str>]) -> Option<Vec<Node<'_>>> {
        let mut nodes = self.expand(vec![Node { schema: &self.root, base: &self.root }])?;
        for name in path {
            let children = nodes.iter().filter_map(|&Node { schema, base }| {
                let child = schema["properties"].get(name.as_ref()).or(schema.get("items"))?;
                Some(Node { schema: child, base })
            });
            nodes = self.expand(children.collect())?;
        }
        Some(nodes)
    }

    /// Adds the subschemas that apply to the same value as those `pending`.
    fn expand<'a>(&'a self, mut pending: Vec<Node<'a>>) -> Option<Vec<Node<'a>>> {
        let mut seen = HashSet::new();
        let mut nodes = Vec::new();
        while let Some(Node { schema, base }) = pending.pop() {
            if !seen.insert(std::ptr::from_ref(schema)) {
                continue;
            }
            if schema.get("$dynamicRef").or(schema.get("$recursiveRef")).is_some() {
                return None;
            }
            let id = schema["$id"].as_str().or(schema["id"].as_str());
            let base = if id.is_some_and(|id| !id.starts_with('#')) { schema } else { base };
            if let Some(target) = schema["$ref"].as_str() {
                pending.push(self.resolve(target, base)?);
            }
            let combined = COMBINATORS.iter().filter_map(|key| schema[key].as_array()).flatten();
            let conditional = ["if", "then", "else"].iter().filter_map(|key| schema.get(key));
            let dependent = ["dependencies", "dependentSchemas"].iter();
            let dependent = dependent.filter_map(|key| schema[key].as_object());
            let dependent = dependent.flat_map(|all| all.values()).filter(|it| it.is_object());
            let all = combined.chain(conditional).chain(dependent);
            pending.extend(all.map(|schema| Node { schema, base }));
            nodes.push(Node { schema, base });
        }
        Some(nodes)
    }

    fn resolve<'a>(&'a self, target: &str, base: &'a Value) -> Option<Node<'a>> {
        let (file, pointer) = target.split_once('#').unwrap_or((target, ""));
        let base = match file {
            "" => base,
            _ => &self.references.iter().find(|(name, _)| name == file)?.1,
        };
        Some(Node { schema: base.pointer(pointer)?, base })
    }
}

/// Whether a subschema describes members without naming them, or allows objects and says no more.
fn invites_any_name(schema: &Value) -> bool {
    let has = |key: &&str| schema.get(key).is_some_and(|value| *value != false);
    let allows_objects = match &schema["type"] {
        Value::String(only) => only == "object",
        Value::Array(types) => types.iter().any(|it| it == "object"),
        _ => *schema != false,
    };
    let says_more = ["properties", "$ref"].iter().chain(&COMBINATORS).any(has);
    ["additionalProperties", "unevaluatedProperties", "patternProperties"].iter().any(has)
        || (allows_objects && !says_more)
}
