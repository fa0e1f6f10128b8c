//! Turns a file's bytes into text with `\n` line ends. They are UTF-8, unless a byte order mark
//! names UTF-16.

use encoding_rs::{DecoderResult, UTF_8};

use crate::diagnostic::{Report, Span};

/// The largest pipeline or test file that is read.
pub const MAX_FILE_BYTES: usize = 1 << 20;

/// Decodes a file. After a mistake, it returns the text that came before the mistake.
pub(crate) fn decode(bytes: &[u8], report: &Report) -> String {
    if bytes.len() > MAX_FILE_BYTES {
        let help = "a YAML file may have at most 1 MiB; is this the right file?";
        report.add(Span::default(), "the file is too large", help);
        return String::new();
    }
    // No encoding here more than doubles in UTF-8.
    let mut text = String::with_capacity(bytes.len() * 2 + 4);
    let mut decoder = UTF_8.new_decoder();
    let (result, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
    let mut text = text.replace("\r\n", "\n").replace('\r', "\n");

    let control = text.find(|c: char| c.is_control() && !matches!(c, '\n' | '\t'));
    let message = match control {
        Some(at) => {
            text.truncate(at);
            "the file has a control character here".to_owned()
        }
        None if result == DecoderResult::InputEmpty => return text,
        None => format!("the file is not valid {} from here on", decoder.encoding().name()),
    };
    let start = text.len();
    text.push('\u{fffd}');
    report.add(Span { start, end: text.len() }, message, "save it as plain text in UTF-8");
    text
}
