//! Splits a deployment's file into the parts that people compare: each node, plugin and setting.

use crate::diagnostic::Report;
use crate::{secrets, yaml};

/// One part of a pipeline file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    /// `nodes.NAME`, `plugins.NAME`, or a key at the top of the file.
    pub path: String,
    /// The entry as YAML. It may hold a secret, so show only [`masked`] text.
    pub text: String,
}

/// Lists the parts of a file that [`crate::Parsed::shipped`] gave, in their order there.
pub fn definitions(shipped: &str) -> Vec<Definition> {
    let Some(file) = yaml::parse(shipped, &Report::default()) else { return Vec::new() };
    let mut parts = Vec::new();
    for section in file.entries() {
        if matches!(&*section.key, "nodes" | "plugins") {
            parts.extend(section.value.entries().iter().map(|entry| Definition {
                path: format!("{}.{}", section.key, entry.key),
                text: yaml::document([entry]),
            }));
        } else {
            parts.push(Definition {
                path: section.key.to_string(),
                text: yaml::document([section]),
            });
        }
    }
    parts
}

/// Hides the values that look like secrets and were written into the file itself, and their lengths.
pub fn masked(text: &str) -> String {
    let mut shown = String::new();
    let mut was_hidden = false;
    // The mask has one character for each of the text's.
    for (plain, masked) in text.chars().zip(secrets::mask(text).chars()) {
        let is_hidden = plain != masked || (was_hidden && plain == '*');
        match (is_hidden, was_hidden) {
            (false, _) => shown.push(plain),
            (true, false) => shown.push_str("***"),
            (true, true) => {}
        }
        was_hidden = is_hidden;
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_written_secret_is_hidden_and_a_reference_is_not() {
        let text = "a: 2 * 3\napi_key: pä*ss\ntoken: ${T}\nurl: \"https://u:pw@host\"\nb: 1\n";
        let shown = "a: 2 * 3\napi_key: ***\ntoken: ${T}\nurl: \"https://u:***@host\"\nb: 1\n";
        assert_eq!(masked(text), shown);
    }
}
