//! A schema as the registry holds it, and the rules that come with it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_pipeline::topology::Format;

use crate::wire::SchemaId;

/// A schema in the form in which the registry's REST API takes and returns it.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RegisteredSchema {
    pub schema: String,
    /// The registry's name for the format, which is absent for Avro.
    #[serde(skip_serializing_if = "Option::is_none")]
    schema_type: Option<String>,
    pub references: Option<Vec<Reference>>,
    /// The metadata and the rules are kept so that they go with a schema that is registered under
    /// another subject.
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule_set: Option<Value>,
    #[serde(skip_serializing)]
    id: Option<SchemaId>,
    #[serde(skip_serializing)]
    version: Option<i64>,
}

/// An import of a schema, and the version of a subject that satisfies it.
#[derive(Clone, PartialEq, Eq, Deserialize, Serialize)]
pub struct Reference {
    pub name: String,
    pub subject: String,
    pub version: i64,
}

fn type_name(format: Format) -> &'static str {
    match format {
        Format::Avro => "AVRO",
        Format::Protobuf => "PROTOBUF",
        _ => "JSON",
    }
}

impl RegisteredSchema {
    pub fn new(format: Format, schema: String, references: Vec<Reference>) -> Self {
        let schema_type = (format != Format::Avro).then(|| type_name(format).into());
        Self { schema, schema_type, references: Some(references), ..Self::default() }
    }

    /// Returns a copy that has `number` as its id and its version.
    pub fn numbered(&self, number: SchemaId) -> Self {
        Self { id: Some(number), version: Some(number.into()), ..self.clone() }
    }

    pub fn id(&self) -> Result<SchemaId, String> {
        self.id.ok_or_else(|| "the registry's answer has no `id`".into())
    }

    pub fn version(&self) -> Result<i64, String> {
        self.version.ok_or_else(|| "the registry's answer has no `version`".into())
    }

    /// Checks that the schema is of this format. The error is a clause that names the type that it
    /// has instead.
    pub fn require(&self, format: Format) -> Result<(), String> {
        let found = self.schema_type.as_deref().unwrap_or("AVRO");
        if found == type_name(format) {
            return Ok(());
        }
        Err(format!("is of the type {found:.20}, but the format is `{}`", format.name()))
    }

    /// Whether the schema is a union of Avro types.
    pub fn is_union(&self) -> bool {
        self.schema.trim_start().starts_with('[')
    }

    /// Refuses a schema that has rules for reading. Without applying them, a reader would show,
    /// say, ciphertext as a field's value.
    pub fn check_readable(&self) -> Result<(), String> {
        refuse(self.rules_unless("WRITE").next())
    }

    /// Refuses a schema that has rules for writing, except for those of `written`: a record that is
    /// passed on with that schema has been through them already.
    pub fn check_writable(&self, written: Option<&Self>) -> Result<(), String> {
        let applied: Vec<_> = written.iter().flat_map(|it| it.rules_unless("READ")).collect();
        refuse(self.rules_unless("READ").find(|rule| !applied.contains(rule)))
    }

    /// Returns the enabled rules, except those that apply only in `mode`. Migration rules are left
    /// out: they run only in a consumer that asks for another version than the record's.
    fn rules_unless(&self, mode: &str) -> impl Iterator<Item = &Value> {
        let sets =
            self.rule_set.iter().flat_map(|set| [&set["domainRules"], &set["encodingRules"]]);
        let rules = sets.filter_map(Value::as_array).flatten();
        rules.filter(move |rule| rule["disabled"] != true && rule["mode"] != mode)
    }
}

fn refuse(rule: Option<&Value>) -> Result<(), String> {
    let Some(rule) = rule else { return Ok(()) };
    let [name, kind] = ["name", "type"].map(|member| rule[member].as_str().unwrap_or("?"));
    Err(format!(
        "the schema has the rule `{name:.100}`, of the type {kind:.20}, which weir cannot apply; \
         the format `bytes` passes records on without reading them"
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_rule(set: &str, mode: &str, disabled: bool) -> RegisteredSchema {
        let rule = json!({ "name": "pii", "type": "ENCRYPT", "mode": mode, "disabled": disabled });
        serde_json::from_value(json!({ "schema": "", "ruleSet": { set: [rule] } })).unwrap()
    }

    #[test]
    fn a_rule_refuses_the_directions_that_it_applies_to() {
        for (set, mode, disabled, allowed) in [
            ("domainRules", "WRITEREAD", false, (false, false)),
            ("encodingRules", "WRITEREAD", false, (false, false)),
            ("domainRules", "WRITE", false, (true, false)),
            ("domainRules", "READ", false, (false, true)),
            ("domainRules", "WRITEREAD", true, (true, true)),
            ("migrationRules", "UPGRADE", false, (true, true)),
        ] {
            let entry = with_rule(set, mode, disabled);
            let found = (entry.check_readable().is_ok(), entry.check_writable(None).is_ok());
            assert_eq!(found, allowed, "{set} {mode} {disabled}");
        }
    }

    #[test]
    fn a_copy_keeps_its_own_rules_and_passes_no_others() {
        let checked = with_rule("domainRules", "WRITE", false);
        assert_eq!(checked.check_writable(Some(&checked)), Ok(()));
        assert!(
            checked
                .check_writable(Some(&RegisteredSchema::default()))
                .unwrap_err()
                .contains("`pii`")
        );
        assert_eq!(json!(checked)["ruleSet"]["domainRules"][0]["name"], "pii");
    }
}
