//! What a schema says that a part of a record means, where its JSON does not show that.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use serde::Deserialize;
use serde_json::Value;
use weir_pipeline::topology::TimeUnit;

use super::decimal;
use crate::json;
use crate::text::excerpt;

/// The meaning of one part of a record's JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogicalType {
    /// A number that counts from the epoch in this unit.
    Time(TimeUnit),
    /// A decimal whose digits are in a string.
    DecimalText,
    /// A decimal whose unscaled integer is in base64, with this scale.
    DecimalBytes(i64),
    /// A decimal as an object, with a `scale` and its unscaled `value` in base64.
    DecimalParts,
}

impl LogicalType {
    /// Returns the type that Kafka Connect or Debezium calls `name`. `parameters` are those of its
    /// Connect schema.
    pub fn of_connect(name: &str, parameters: &Value) -> Option<Self> {
        let own = name.strip_prefix("io.debezium.");
        Some(match own.or_else(|| name.strip_prefix("org.apache.kafka.connect."))? {
            "time.Date" | "data.Date" => Self::Time(TimeUnit::Days),
            "time.Timestamp" | "data.Timestamp" => Self::Time(TimeUnit::Milliseconds),
            "time.MicroTimestamp" => Self::Time(TimeUnit::Microseconds),
            "time.NanoTimestamp" => Self::Time(TimeUnit::Nanoseconds),
            "data.VariableScaleDecimal" => Self::DecimalParts,
            "data.Decimal" => {
                let scale = &parameters["scale"];
                Self::DecimalBytes(scale.as_i64().or_else(|| scale.as_str()?.parse().ok())?)
            }
            _ => return None,
        })
    }

    /// Returns the type at `path` in a schema as Connect's `JsonConverter` writes it.
    pub(crate) fn in_connect_schema(mut schema: &Value, path: &[String]) -> Option<Self> {
        for name in path {
            schema = match schema["type"].as_str()? {
                "struct" => schema["fields"].as_array()?.iter().find(|it| it["field"] == **name)?,
                "array" => &schema["items"],
                "map" => &schema["values"],
                _ => return None,
            };
        }
        Self::of_connect(schema["name"].as_str()?, &schema["parameters"])
    }

    /// Returns the unit, if this is a time.
    pub fn time_unit(self) -> Option<TimeUnit> {
        if let Self::Time(unit) = self { Some(unit) } else { None }
    }

    /// Appends a string or an object of this type. A decimal becomes a number.
    pub(crate) fn write(self, json: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        #[derive(Deserialize)]
        struct Parts {
            scale: i64,
            value: String,
        }
        let refusal = || format!("{} is not the decimal that its schema describes", excerpt(json));
        let (base64, scale) = match self {
            Self::Time(_) => {
                out.extend_from_slice(json);
                return Ok(());
            }
            Self::DecimalText => return json::unquote_into(json, out),
            Self::DecimalBytes(scale) => {
                (serde_json::from_slice::<String>(json).map_err(|_| refusal())?, scale)
            }
            Self::DecimalParts => {
                let Parts { scale, value } = serde_json::from_slice(json).map_err(|_| refusal())?;
                (value, scale)
            }
        };
        decimal::write(&STANDARD_PAD_INDIFFERENT.decode(base64).map_err(|_| refusal())?, scale, out)
    }
}
