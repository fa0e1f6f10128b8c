//! From a file's bytes, as any editor saves them, to UTF-8 with `\n` line ends.

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::diagnostic::{Report, Span};

pub const MAX_FILE_BYTES: usize = 1 << 20;

/// After a mistake, the text is what came before it.
pub(crate) fn decode(bytes: &[u8], report: &Report) -> String {
    if bytes.len() > MAX_FILE_BYTES {
        let help = "a YAML file may have at most 1 MiB; is this the right file?";
        report.add(Span::default(), "the file is too large", help);
        return String::new();
    }
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or(match bytes {
        // As YAML specifies: without a byte order mark, the first character is ASCII.
        [0, 1..=255, ..] => (UTF_16BE, 0),
        [1..=255, 0, ..] => (UTF_16LE, 0),
        _ => (UTF_8, 0),
    });
    // No encoding here more than doubles in UTF-8.
    let mut text = String::with_capacity(bytes.len() * 2 + 4);
    let (result, _) = encoding
        .new_decoder_without_bom_handling()
        .decode_to_string_without_replacement(&bytes[mark..], &mut text, true);
    let mut text = text.replace("\r\n", "\n").replace('\r', "\n");

    let control = text.find(|c: char| c.is_control() && !matches!(c, '\n' | '\t'));
    let message = match control {
        Some(at) => {
            text.truncate(at);
            "the file has a control character here".to_owned()
        }
        None if result == DecoderResult::InputEmpty => return text,
        None => format!("the file is not valid {} from here on", encoding.name()),
    };
    let start = text.len();
    text.push('\u{fffd}');
    report.add(Span { start, end: text.len() }, message, "save it as plain text in UTF-8");
    text
}
