//! Finds what a part of a record means, from its logical type.

use weir_engine::format::logical::LogicalType;
use weir_pipeline::topology::TimeUnit;

use super::Logical;
use super::decode::{Plan, Step, StepId};

/// What a schema says of the values that can stand at a path.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Meaning {
    Absent,
    Known(LogicalType),
    /// They are plain numbers, or a union's branches disagree.
    Other,
}

impl Plan {
    /// Returns the type at `path`, which leads through the record's JSON as a selector's `field`
    /// does.
    pub fn logical_type(&self, path: &[String]) -> Option<LogicalType> {
        match self.meaning_at(0, path) {
            Meaning::Known(logical) => Some(logical),
            Meaning::Absent | Meaning::Other => None,
        }
    }

    fn meaning_at(&self, step: StepId, path: &[String]) -> Meaning {
        match (&self.steps[step], path) {
            (Step::Union(branches), _) => {
                let found = branches.iter().map(|&branch| self.meaning_at(branch, path));
                let present = found.filter(|&meaning| meaning != Meaning::Absent);
                let agreed = |one, other| if one == other { one } else { Meaning::Other };
                present.reduce(agreed).unwrap_or(Meaning::Absent)
            }
            (Step::Record { fields, defaulted, .. }, [name, rest @ ..]) => {
                let field = fields.iter().chain(defaulted).find(|it| is_label(&it.label, name));
                field.map_or(Meaning::Absent, |field| self.meaning_at(field.step, rest))
            }
            (Step::Tagged(label, inner), [name, rest @ ..]) if is_label(label, name) => {
                self.meaning_at(*inner, rest)
            }
            (Step::Array(inner) | Step::Map(inner), [_, rest @ ..]) => {
                self.meaning_at(*inner, rest)
            }
            (Step::Int | Step::Long | Step::LongAsFloat | Step::LongAsDouble, []) => {
                let time = unit_of(self.meanings[step]).map(LogicalType::Time);
                time.map_or(Meaning::Other, Meaning::Known)
            }
            (Step::Float | Step::FloatAsDouble | Step::Double, []) => Meaning::Other,
            (Step::Bytes(_, Logical::Decimal { .. }), []) => {
                Meaning::Known(LogicalType::DecimalText)
            }
            (Step::Bytes(..) | Step::Record { .. }, []) => match self.meanings[step] {
                // The reader shows the writer's decimal as plain bytes.
                Logical::Decimal { scale, .. } => {
                    Meaning::Known(LogicalType::DecimalBytes(scale as i64))
                }
                Logical::Connect(logical) => Meaning::Known(logical),
                _ => Meaning::Absent,
            },
            _ => Meaning::Absent,
        }
    }
}

/// Whether `label` is `"name":`. Avro's names need no escapes.
fn is_label(label: &[u8], name: &str) -> bool {
    matches!(label, [b'"', inner @ .., b'"', b':'] if inner == name.as_bytes())
}

/// Returns the unit of a date or a timestamp. A local timestamp has no zone, and so counts as UTC.
pub(super) fn unit_of(logical: Logical) -> Option<TimeUnit> {
    match logical {
        Logical::Connect(logical) => logical.time_unit(),
        Logical::Date => Some(TimeUnit::Days),
        Logical::Timestamp { unit_ns: 1_000_000, .. } => Some(TimeUnit::Milliseconds),
        Logical::Timestamp { unit_ns: 1000, .. } => Some(TimeUnit::Microseconds),
        Logical::Timestamp { unit_ns: 1, .. } => Some(TimeUnit::Nanoseconds),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::TimeUnit::{Days, Microseconds, Milliseconds, Nanoseconds};
    use super::*;
    use crate::avro::Schema;

    fn long(logical: &str) -> Value {
        json!({ "type": "long", "logicalType": logical })
    }

    fn record(name: &str, field: &str, of: Value) -> Value {
        json!({ "type": "record", "name": name, "fields": [{ "name": field, "type": of }] })
    }

    fn unit(writer: &Value, reader: Option<&Value>, path: &str) -> Option<TimeUnit> {
        let parse = |schema: &Value| Schema::parse(&[&schema.to_string()]).unwrap();
        let path: Vec<_> = path.split('.').map(String::from).collect();
        Plan::new(&parse(writer), reader.map(parse).as_ref()).logical_type(&path)?.time_unit()
    }

    #[test]
    fn a_logical_type_gives_the_unit() {
        let date = json!({ "type": "int", "logicalType": "date" });
        for (of, expected) in [
            (long("timestamp-millis"), Some(Milliseconds)),
            (long("timestamp-micros"), Some(Microseconds)),
            (long("timestamp-nanos"), Some(Nanoseconds)),
            (long("local-timestamp-millis"), Some(Milliseconds)),
            (long("local-timestamp-micros"), Some(Microseconds)),
            (long("local-timestamp-nanos"), Some(Nanoseconds)),
            (date.clone(), Some(Days)),
            (long("time-micros"), None),
            (json!("long"), None),
            (json!({ "type": "int", "connect.name": "io.debezium.time.Date" }), Some(Days)),
            (json!(["null", "string", long("timestamp-nanos")]), Some(Nanoseconds)),
            (json!([date, long("timestamp-nanos")]), None),
            (json!(["double", long("timestamp-nanos")]), None),
        ] {
            assert_eq!(unit(&record("R", "at", of.clone()), None, "at"), expected, "{of}");
        }
    }

    #[test]
    fn a_path_leads_through_whatever_nests() {
        let inner = || record("A", "at", json!(["null", long("timestamp-micros")]));
        let tagged = json!([inner(), record("B", "at", long("timestamp-nanos"))]);
        for (of, path, expected) in [
            (json!(["null", inner()]), "in.at", Some(Microseconds)),
            (json!({ "type": "array", "items": inner() }), "in.0.at", Some(Microseconds)),
            (json!({ "type": "map", "values": inner() }), "in.any.at", Some(Microseconds)),
            (tagged.clone(), "in.A.at", Some(Microseconds)),
            (tagged, "in.B.at", Some(Nanoseconds)),
            (inner(), "in.other", None),
            (inner(), "in", None),
        ] {
            assert_eq!(unit(&record("R", "in", of), None, path), expected, "{path}");
        }
    }

    #[test]
    fn either_the_reader_or_the_writer_may_give_it() {
        let micros = || long("timestamp-micros");
        let row = |of| record("R", "at", of);
        let with = |key: &str, value| {
            let mut reader = row(micros());
            reader["fields"][0][key] = value;
            reader
        };
        for (writer, reader) in [
            (row(micros()), row(json!("long"))),
            (row(json!("long")), row(micros())),
            (row(json!("long")), row(json!(["null", micros()]))),
            (row(json!(["null", micros()])), row(json!(["long", "null"]))),
            (record("R", "old", json!("long")), with("aliases", json!(["old"]))),
            (record("R", "other", long("timestamp-nanos")), with("default", json!(5))),
        ] {
            assert_eq!(unit(&writer, Some(&reader), "at"), Some(Microseconds), "{writer} {reader}");
        }
    }
}
