//! Names the likely causes of mistakes that YAML's own errors do not explain.

use granit_parser::ScanError;

use crate::diagnostic::{Report, Span};

const INVISIBLE: [char; 4] = ['\u{a0}', '\u{202f}', '\u{200b}', '\u{feff}'];

pub(super) fn syntax_error(text: &str, error: &ScanError, report: &Report) {
    let start = text.floor_char_boundary(error.marker().byte_offset().unwrap_or(0));
    let (before, after) = text.split_at(start);
    if after.starts_with('{') && before.ends_with('$') {
        let end = start + after.find(['}', '\n']).map_or(1, |at| at + 1);
        return report.add(
            Span { start: start - 1, end },
            "inside `{ }` or `[ ]`, a value with `${..}` needs quotes",
            "write it as \"${VAR}\", or put the key on a line of its own",
        );
    }
    let line = &text[before.rfind('\n').map_or(0, |at| at + 1)..];
    let help = if line.starts_with("```") {
        "remove the Markdown fences that were copied along with the pipeline"
    } else if line[..line.len() - line.trim_start().len()].contains('\t') {
        "indent with spaces, not tabs"
    } else if after.starts_with('*') {
        "define the anchor above with `&name`, or quote a value that starts with `*`"
    } else if after.starts_with(['%', '@', '`']) {
        "quote a value that starts with this character"
    } else if has_expression(line.lines().next().unwrap_or_default()) {
        "if this line has an expression, put that in single quotes"
    } else {
        "check the indentation, and that quotes and brackets are closed, here and just above"
    };
    let message = format!("this is not valid YAML: {}", error.info());
    report.add(Span { start, end: start + 1 }, message, help);
}

fn has_expression(line: &str) -> bool {
    ["expr:", "value.", "value[", "left.", "right."].iter().any(|sign| line.contains(sign))
}

/// Reports the first character that only looks like the space which YAML needs there. Text copied
/// from a web page often has them. Call it only for a file that has mistakes.
pub(crate) fn invisible_characters(text: &str, report: &Report) {
    let suspect = text.match_indices(INVISIBLE).find(|(start, _)| {
        let before = text[..*start].trim_end_matches(' ');
        before.is_empty() || before.ends_with(['\n', ':', ',', '{', '['])
    });
    if let Some((start, character)) = suspect {
        report.add(
            Span { start, end: start + character.len() },
            format!("this is the invisible character {}, not a space", character.escape_unicode()),
            "replace it, and any others like it, with plain spaces",
        );
    }
}
