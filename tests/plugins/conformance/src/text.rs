//! Keys and values as the Java oracle sees them: strings, all ASCII.

use std::fmt;

use serde_json::Value;
use weir::Context;

const LONGEST: usize = 48;
const KEPT: usize = 24;

/// Shows as `null` when absent, as in Java.
#[derive(Clone)]
pub struct Text(pub Option<String>);

impl fmt::Display for Text {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.0.as_deref().unwrap_or("null"))
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self(Some(text))
    }
}

/// Besides strings, there are counts and the pairs of joins without a function.
impl From<Option<Value>> for Text {
    fn from(value: Option<Value>) -> Self {
        Self(value.map(|value| match value {
            Value::String(text) => text,
            Value::Object(mut pair) => {
                let [left, right] = ["left", "right"].map(|side| Self::from(pair.remove(side)));
                format!("{{{left},{right}}}")
            }
            other => other.to_string(),
        }))
    }
}

pub struct Row {
    pub key: Text,
    pub value: Text,
}

impl Row {
    pub fn roll(&self, purpose: &str, sides: u32) -> u32 {
        hash(&format!("{}/{}/{purpose}", self.key, self.value)) % sides
    }

    /// In Kafka Streams the window is part of the key, so a row with a window always gets one.
    pub fn pick(&self, context: &Context) -> Option<char> {
        let sides = if context.window().is_some() { 9 } else { 10 };
        "abcabcabc".chars().nth(self.roll("pick", sides) as usize)
    }

    pub fn rekeyed(&self, context: &Context) -> (Option<char>, Option<String>) {
        (self.pick(context), sometimes(format!("{}:{}", self.key, self.value)))
    }
}

/// 32-bit FNV-1a, without its poorly mixed low bits.
pub fn hash(text: &str) -> u32 {
    let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    text.bytes().fold(0x811c_9dc5, step) >> 8
}

/// Keeps a value short, yet dependent on all of its history.
pub fn clip(text: String) -> String {
    if text.len() <= LONGEST {
        text
    } else {
        format!("#{}{}", hash(&text), &text[text.len() - KEPT..])
    }
}

/// Now and then a function's result is null.
pub fn sometimes(text: String) -> Option<String> {
    let row = Row { key: Text(None), value: text.into() };
    if row.roll("null", 9) == 0 { None } else { row.value.0.map(clip) }
}
