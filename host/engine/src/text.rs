//! Quotes users' text in messages.

/// Returns the start of `text`, on one line and safe to print.
pub fn excerpt(text: impl AsRef<[u8]>) -> String {
    const LENGTH: usize = 60;
    let text = text.as_ref();
    let line = text.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    let mut shown = String::new();
    for character in String::from_utf8_lossy(&line[..line.len().min(LENGTH)]).chars() {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    if line.len() > LENGTH {
        shown.push_str("...");
    }
    shown
}
