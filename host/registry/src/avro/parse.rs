//! Parses a schema's JSON into its types.

use std::collections::HashMap;

use serde_json::{Map, Value};
use weir_engine::excerpt;
use weir_engine::format::decimal::MAX_DIGITS;
use weir_engine::format::logical::LogicalType;

use super::{Field, Kind, Logical, Schema, Type, TypeId, defaults};

type Object = Map<String, Value>;

#[derive(Default)]
struct Parser<'a> {
    types: Vec<Type>,
    /// The named types by their full names, each with the index of the document that defines it.
    named: HashMap<String, (TypeId, usize)>,
    documents: Vec<(String, Vec<usize>)>,
    used: Vec<usize>,
    defaults: defaults::DeclaredDefaults<'a>,
}

impl Schema {
    /// Parses the last text as the schema. Each text may use the named types of those before it.
    pub fn parse(texts: &[&str]) -> Result<Self, String> {
        let parse = |text: &&str| serde_json::from_str(&without_comments(text)?).map_err(not_json);
        let documents = texts.iter().map(parse).collect::<Result<Vec<Value>, _>>()?;
        let mut parser = Parser::default();
        let mut root = None;
        for document in &documents {
            let top = *root.insert(parser.schema(document, "")?);
            let used = std::mem::take(&mut parser.used);
            parser.documents.push((parser.types[top].name.clone(), used));
        }
        let Parser { mut types, documents, defaults, .. } = parser;
        defaults::fill_in(&mut types, &defaults);
        Ok(Self { types, root: root.ok_or("there is no schema")?, documents })
    }
}

/// Blanks out comments, and leaves all else at its position. Avro's Java parser takes comments, so
/// many files have them.
pub fn without_comments(text: &str) -> Result<String, String> {
    let mut text = text.to_owned();
    json_strip_comments::strip(&mut text).map_err(not_json)?;
    Ok(text)
}

fn not_json(error: impl std::fmt::Display) -> String {
    format!("it is not valid JSON: {error}")
}

impl<'a> Parser<'a> {
    fn add(&mut self, name: &str, kind: Kind) -> TypeId {
        let name = name.to_owned();
        let aliases = Vec::new();
        self.types.push(Type { kind, logical: Logical::None, name, aliases });
        self.types.len() - 1
    }

    fn schema(&mut self, json: &'a Value, namespace: &str) -> Result<TypeId, String> {
        match json {
            Value::String(name) => self.by_name(name, namespace),
            Value::Array(branches) => self.union(branches, namespace),
            Value::Object(object) => self.complex(object, namespace),
            other => Err(format!("{other} is not a type")),
        }
    }

    fn by_name(&mut self, name: &str, namespace: &str) -> Result<TypeId, String> {
        let kind = match name {
            "null" => Kind::Null,
            "boolean" => Kind::Boolean,
            "int" => Kind::Int,
            "long" => Kind::Long,
            "float" => Kind::Float,
            "double" => Kind::Double,
            "bytes" => Kind::Bytes,
            "string" => Kind::String,
            _ => {
                let found = self.named.get(&full_name(name, namespace)).or(self.named.get(name));
                let &(id, document) =
                    found.ok_or_else(|| format!("the type `{}` is not defined", excerpt(name)))?;
                if document < self.documents.len() && !self.used.contains(&document) {
                    self.used.push(document);
                }
                return Ok(id);
            }
        };
        Ok(self.add(name, kind))
    }

    fn union(&mut self, branches: &'a [Value], namespace: &str) -> Result<TypeId, String> {
        let branches = branches.iter().map(|branch| self.schema(branch, namespace));
        let branches = branches.collect::<Result<Vec<_>, _>>()?;
        let count = |is: fn(&Kind) -> bool| {
            branches.iter().filter(|&&branch| is(&self.types[branch].kind)).count()
        };
        if count(|kind| matches!(kind, Kind::Union { .. })) > 0 {
            return Err("a union cannot be a branch of another".into());
        }
        let tagged = count(Kind::is_text) > 1 || count(Kind::is_object) > 1;
        Ok(self.add("union", Kind::Union { branches, tagged }))
    }

    fn complex(&mut self, object: &'a Object, namespace: &str) -> Result<TypeId, String> {
        let written = member(object, "type")?;
        let first_new = self.types.len();
        let id = match written.as_str() {
            Some("record" | "error") => self.record(object, namespace)?,
            Some("enum") => {
                let symbols = strings(member(object, "symbols")?);
                let default = object.get("default").and_then(Value::as_str).map(str::to_owned);
                let symbols = symbols.ok_or("`symbols` must be a list of strings")?;
                self.define(object, namespace, Kind::Enum { symbols, default })?
            }
            Some("fixed") => {
                let size = whole(object, "size").filter(|&size| size <= i32::MAX as usize);
                self.define(object, namespace, Kind::Fixed(size.ok_or("`fixed` needs a `size`")?))?
            }
            Some("array") => {
                let items = self.schema(member(object, "items")?, namespace)?;
                self.add("array", Kind::Array(items))
            }
            Some("map") => {
                let values = self.schema(member(object, "values")?, namespace)?;
                self.add("map", Kind::Map(values))
            }
            _ => self.schema(written, namespace)?,
        };
        let logical = logical(object, &self.types[id].kind).or_else(|| connect_type(object));
        if let Some(logical) = logical.filter(|_| id >= first_new) {
            self.types[id].logical = logical;
        }
        Ok(id)
    }

    fn define(&mut self, object: &Object, enclosing: &str, kind: Kind) -> Result<TypeId, String> {
        let name = member(object, "name")?.as_str().ok_or("`name` must be a string")?;
        let name =
            full_name(name, object.get("namespace").and_then(Value::as_str).unwrap_or(enclosing));
        let id = self.add(&name, kind);
        self.types[id].aliases = aliases(object);
        self.named.insert(name, (id, self.documents.len()));
        Ok(id)
    }

    fn record(&mut self, object: &'a Object, enclosing: &str) -> Result<TypeId, String> {
        // It is defined first, since its fields may refer to it.
        let empty = Kind::Record { fields: Vec::new(), positions: HashMap::new() };
        let id = self.define(object, enclosing, empty)?;
        let name = self.types[id].name.clone();
        let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        let mut fields = Vec::new();
        let mut positions = HashMap::new();
        for field in member(object, "fields")?.as_array().ok_or("`fields` must be a list")? {
            let named = field.as_object().zip(field["name"].as_str());
            let (field, name) = named.ok_or_else(|| format!("a field of `{name}` has no name"))?;
            let of = member(field, "type")
                .and_then(|of| self.schema(of, namespace))
                .map_err(|cause| format!("field `{name}`: {cause}"))?;
            if positions.insert(name.to_owned(), fields.len()).is_some() {
                return Err(format!("the field `{name}` is defined twice"));
            }
            self.defaults.extend(field.get("default").map(|value| ((id, fields.len()), value)));
            fields.push(Field {
                name: name.to_owned(),
                aliases: aliases(field),
                of,
                default: None,
            });
        }
        self.types[id].kind = Kind::Record { fields, positions };
        Ok(id)
    }
}

/// Reads a logical type. An unknown or invalid one leaves the plain type, as the specification
/// says.
fn logical(object: &Object, kind: &Kind) -> Option<Logical> {
    let timestamp = |unit_ns, local| Logical::Timestamp { unit_ns, local };
    Some(match (object.get("logicalType")?.as_str()?, kind) {
        ("decimal", Kind::Bytes | Kind::Fixed(_)) => {
            let precision = whole(object, "precision")?;
            let scale = whole(object, "scale");
            let scale = scale.unwrap_or(0);
            (precision > 0 && scale <= precision.min(MAX_DIGITS))
                .then_some(Logical::Decimal { precision, scale })?
        }
        ("uuid", Kind::Fixed(16)) => Logical::Uuid,
        ("date", Kind::Int) => Logical::Date,
        ("time-millis", Kind::Int) => Logical::Time { unit_ns: 1_000_000 },
        ("time-micros", Kind::Long) => Logical::Time { unit_ns: 1000 },
        ("timestamp-millis", Kind::Long) => timestamp(1_000_000, false),
        ("timestamp-micros", Kind::Long) => timestamp(1000, false),
        ("timestamp-nanos", Kind::Long) => timestamp(1, false),
        ("local-timestamp-millis", Kind::Long) => timestamp(1_000_000, true),
        ("local-timestamp-micros", Kind::Long) => timestamp(1000, true),
        ("local-timestamp-nanos", Kind::Long) => timestamp(1, true),
        _ => return None,
    })
}

fn connect_type(object: &Object) -> Option<Logical> {
    let parameters = object.get("connect.parameters").unwrap_or(&Value::Null);
    LogicalType::of_connect(object.get("connect.name")?.as_str()?, parameters).map(Logical::Connect)
}

fn member<'a>(object: &'a Object, name: &str) -> Result<&'a Value, String> {
    object.get(name).ok_or_else(|| format!("`{name}` is missing"))
}

fn whole(object: &Object, name: &str) -> Option<usize> {
    object.get(name)?.as_u64()?.try_into().ok()
}

fn strings(list: &Value) -> Option<Vec<String>> {
    list.as_array()?.iter().map(|item| item.as_str().map(str::to_owned)).collect()
}

fn aliases(object: &Object) -> Vec<String> {
    object.get("aliases").and_then(strings).unwrap_or_default()
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.trim_start_matches('.').to_owned()
    } else {
        format!("{namespace}.{name}")
    }
}
