//! Records and store entries in a form that compares by meaning, and the diff between them.

use std::fmt;

use similar::{Algorithm, ChangeTag, capture_diff_slices, group_diff_ops};
use weir_engine::json;

/// Unchanged rows shown around each difference.
const CONTEXT_ROWS: usize = 2;
const MOST_DIFF_LINES: usize = 60;

/// Named cells of canonical JSON. An expected row has only the cells that it checks.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row(Vec<Cell>);

/// One named part of a row.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Cell {
    column: Column,
    name: String,
    json: String,
}

/// The parts of a row, in the order shown, which also sorts a store's entries.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Column {
    Key,
    Window,
    Value,
    Timestamp,
    Header(String),
}

impl Row {
    /// Makes a row from an object as `weir run --input` prints it.
    pub fn of(object: &[u8]) -> Self {
        let mut row = Self::default();
        for (name, json) in json::members(object).unwrap_or_default() {
            row.set(&text(name), json);
        }
        row
    }

    pub fn unreadable(error: &str) -> Self {
        Self(vec![Cell { column: Column::Value, name: "error".into(), json: error.into() }])
    }

    pub fn set(&mut self, name: &str, json: &[u8]) {
        let column = match name {
            "key" | "key_text" | "key_base64" => Column::Key,
            "value" | "value_text" | "value_base64" => Column::Value,
            "window" => Column::Window,
            "timestamp" => Column::Timestamp,
            "headers" => return self.set_headers(json),
            _ => return,
        };
        self.insert(Cell { column, name: name.into(), json: canonical(json) });
    }

    fn set_headers(&mut self, object: &[u8]) {
        for (name, json) in json::members(object).unwrap_or_default() {
            let json = match json {
                [b'"' | b'[' | b'{', ..] | b"null" => canonical(json),
                // A header holds text, also where it is written as a number.
                _ => format!("\"{}\"", text(json)),
            };
            let column = Column::Header(text(name));
            let name = format!("headers.{}", text(name));
            self.insert(Cell { column, name, json });
        }
    }

    fn insert(&mut self, cell: Cell) {
        self.0.insert(self.0.partition_point(|other| *other < cell), cell);
    }

    fn describes(&self, actual: &Self) -> bool {
        self.0.iter().all(|cell| actual.0.contains(cell))
    }

    fn show(&self, wanted: impl Fn(&Column) -> bool) -> String {
        let cells = self.0.iter().filter(|cell| wanted(&cell.column));
        let cells: Vec<_> = cells.map(|cell| format!("{}: {}", cell.name, cell.json)).collect();
        format!("{{ {} }}", cells.join(", "))
    }
}

impl fmt::Display for Row {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.show(|_| true))
    }
}

/// Returns the difference, or `None` if each expected row describes the actual row in its position.
pub fn diff(expected: &[Row], actual: &[Row]) -> Option<String> {
    if expected.len() == actual.len() && expected.iter().zip(actual).all(|(e, a)| e.describes(a)) {
        return None;
    }
    let is_checked = |column: &Column| {
        matches!(column, Column::Key | Column::Window | Column::Value)
            || expected.iter().any(|row| row.0.iter().any(|cell| cell.column == *column))
    };
    // A row that meets an expectation is shown as that, so that unchecked cells never differ.
    let show_actual = |(index, row): (usize, &Row)| {
        let mut candidates = expected.get(index).into_iter().chain(expected);
        match candidates.find(|expected| expected.describes(row)) {
            Some(expected) => expected.to_string(),
            None if expected.is_empty() => row.to_string(),
            None => row.show(is_checked),
        }
    };
    let old: Vec<_> = expected.iter().map(Row::to_string).collect();
    let new: Vec<_> = actual.iter().enumerate().map(show_actual).collect();
    Some(diff_lines(&old, &new))
}

pub fn diff_lines(old: &[String], new: &[String]) -> String {
    let mut lines = Vec::new();
    for group in group_diff_ops(capture_diff_slices(Algorithm::Myers, old, new), CONTEXT_ROWS) {
        if group.first().is_some_and(|op| op.old_range().start > 0) {
            lines.push("  ...".to_owned());
        }
        for change in group.iter().flat_map(|op| op.iter_changes(old, new)) {
            let sign = match change.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            lines.push(format!("{sign} {}", change.value_ref()));
        }
    }
    if let hidden @ 1.. = lines.len().saturating_sub(MOST_DIFF_LINES) {
        lines.truncate(MOST_DIFF_LINES);
        lines.push(format!("  ... and {hidden} more lines"));
    }
    lines.join("\n")
}

/// The contents of a string, or any other JSON as it is.
fn text(json: &[u8]) -> String {
    String::from_utf8_lossy(json::unquote(json).as_deref().unwrap_or(json)).into()
}

/// One spelling for equal values: members in order of name, plain escapes, `1.0` as `1`.
/// Integers of any size keep every digit.
pub fn canonical(json: &[u8]) -> String {
    if let Some(elements) = json::elements(json) {
        return format!("[{}]", elements.into_iter().map(canonical).collect::<Vec<_>>().join(", "));
    }
    if let Some(mut members) = json::members(json) {
        // `start` goes first, so that a window reads naturally.
        members.sort_by_cached_key(|&(name, _)| (name != br#""start""#, text(name)));
        let member = |(name, value)| format!("{}: {}", canonical(name), canonical(value));
        return format!("{{{}}}", members.into_iter().map(member).collect::<Vec<_>>().join(", "));
    }
    let text = text(json);
    match text.parse::<f64>() {
        _ if json.starts_with(b"\"") => serde_json::Value::from(text).to_string(),
        Ok(number) if number.is_finite() && text.contains(['.', 'e', 'E']) => {
            // Adding zero turns -0 into 0.
            (number + 0.0).to_string()
        }
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(objects: &[&str]) -> Vec<Row> {
        objects.iter().map(|object| Row::of(object.as_bytes())).collect()
    }

    #[test]
    fn compares_values_by_meaning() {
        let same = |a: &str, b: &str| canonical(a.as_bytes()) == canonical(b.as_bytes());
        assert!(same(r#"{"a":1.0,"b":["\u00e9",1e3]}"#, r#"{ "b": ["é", 1000], "a": 1 }"#));
        assert!(!same("123456789012345678901234567890", "123456789012345678901234567891"));
        assert!(!same("9007199254740993", "9007199254740992"));
        assert!(!same("1", r#""1""#));
        assert!(!same("[1,2]", "[2,1]"));
        assert!(!same(r#"{"a":1}"#, r#"{"a":1,"b":null}"#));
    }

    #[test]
    fn checks_only_the_cells_that_are_expected() {
        let actual = rows(&[r#"{"key":"a","value":1,"timestamp":5,"headers":{"x":"1","y":"2"}}"#]);
        assert_eq!(diff(&rows(&[r#"{"value":1,"headers":{"y":2}}"#]), &actual), None);
        assert_eq!(
            diff(&rows(&[r#"{"key":"a","timestamp":6}"#]), &actual).unwrap(),
            "- { key: \"a\", timestamp: 6 }\n+ { key: \"a\", value: 1, timestamp: 5 }"
        );
    }

    #[test]
    fn order_and_count_matter() {
        let a = r#"{"value":1}"#;
        let b = r#"{"value":2}"#;
        assert!(diff(&rows(&[a, b]), &rows(&[b, a])).is_some());
        assert_eq!(
            diff(&rows(&[a, b]), &rows(&[a, a, b])).unwrap(),
            "  { value: 1 }\n+ { value: 1 }\n  { value: 2 }"
        );
    }
}
