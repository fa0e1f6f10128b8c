//! Reads `key_format`, `value_format` and `schema_registry`.

use super::item::{Fields, Item};
use crate::config::SchemaRegistry;
use crate::spec::StatedFormat;
use crate::topology::{Format, SchemaSettings};

/// Every format that a file may name. The JSON Schema lists these too.
pub(super) const FORMATS: [Format; 9] = [
    Format::Json,
    Format::String,
    Format::Bytes,
    Format::Int,
    Format::Long,
    Format::Double,
    Format::Avro,
    Format::Protobuf,
    Format::JsonSchema,
];
const SETTINGS: [&str; 6] = ["schema", "subject", "register", "message", "references", "registry"];

impl Item<'_> {
    pub fn format(self) -> Option<StatedFormat> {
        let name = |item: Item<'_>| item.choice(&FORMATS.map(|format| (format.name(), format)));
        if !self.is_map() {
            let settings = SchemaSettings::default();
            let span = self.value.span;
            return Some(StatedFormat { value: name(self)?, settings, span });
        }
        let fields = self.fields(&[&["format"][..], &SETTINGS].concat())?;
        let format = name(fields.require("format", "avro")?)?;
        refuse_misplaced(format, &fields);
        let literal =
            |key, expected| fields.read(key, |item| item.literal(expected)).map(String::from);
        let paths =
            |item: Item<'_>| item.one_or_more(|path| path.literal("a path").map(String::from));
        let subject = |item: Item<'_>| {
            item.parsed("a subject's name", |name| {
                (!matches!(name, "" | "." | "..")).then(|| name.to_owned())
            })
        };
        let settings = SchemaSettings {
            file: literal("schema", "a path"),
            register: fields.read("register", Item::boolean).unwrap_or(true),
            registry: fields.read("registry", Item::flag).unwrap_or(true),
            references: fields.read("references", paths).unwrap_or_default(),
            message: literal("message", "a message's name"),
            subject: fields.read("subject", subject),
        };
        if !settings.registry {
            fields.require("schema", "FILE");
            for item in ["subject", "register"].into_iter().filter_map(|key| fields.get(key)) {
                item.refuse_key(
                    format!("`{}` needs a registry", item.key),
                    "remove it, or `registry: false`",
                );
            }
        }
        let span = fields.get("schema").unwrap_or(self).value.span;
        Some(StatedFormat { value: format, settings, span })
    }

    /// Reads the format of a processor's store. That is on no topic of the user's, so it cannot be
    /// a registry format.
    pub fn store_format(self) -> Option<Format> {
        let format = self.format()?.value;
        if format.is_registry() {
            let message = format!("a store cannot have the format `{}`", format.name());
            return self.fail(message, "use `json`, which is how guests see that format");
        }
        Some(format)
    }
}

fn refuse_misplaced(format: Format, fields: &Fields<'_>) {
    for item in SETTINGS.iter().filter_map(|key| fields.get(key)) {
        let help = match item.key {
            _ if !format.is_registry() => "it goes with `avro`, `protobuf` or `json-schema`",
            "message" if format != Format::Protobuf => "it goes with `protobuf`",
            "registry" if format == Format::JsonSchema => "for plain JSON, use the format `json`",
            "references" if format != Format::Avro => {
                "remove it: weir follows the schema's own imports"
            }
            "references" if fields.get("schema").is_none() => {
                item.refuse_key("`references` needs a schema", "add `schema: FILE`");
                continue;
            }
            _ => continue,
        };
        item.refuse_key(format!("`{}` does not take `{}`", format.name(), item.key), help);
    }
}

pub(super) fn schema_registry(item: Item<'_>) -> Option<SchemaRegistry> {
    let fields = item.fields(&["url", "username", "password", "ca"])?;
    let urls = |item: Item<'_>| {
        item.parsed("a URL that starts with `http://` or `https://`", |text| {
            let urls = text.split(',').map(str::trim);
            urls.map(|url| is_url(url).then(|| url.to_owned())).collect::<Option<Vec<_>>>()
        })
    };
    let urls = fields.require("url", "https://HOST:8081").and_then(|url| url.one_or_more(urls));
    let credentials = (fields.get("username").or(fields.get("password"))).and_then(|_| {
        let text = |key, example| fields.require(key, example)?.text("text");
        text("username", "NAME").zip(text("password", "${REGISTRY_PASSWORD}"))
    });
    let ca = fields.read("ca", Item::path);
    Some(SchemaRegistry { urls: urls?.concat(), credentials, ca })
}

fn is_url(text: &str) -> bool {
    let rest = text.strip_prefix("http://").or(text.strip_prefix("https://"));
    rest.is_some_and(|rest| !rest.is_empty() && !rest.contains(char::is_whitespace))
}
