//! The bound on the length of text that comes from a guest.

pub const MAX_MESSAGE_BYTES: usize = 4096;

/// Cuts a guest's message to a length that a log line or a header can carry.
pub fn shorten(mut message: String) -> String {
    if message.len() > MAX_MESSAGE_BYTES {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        message.push_str("...");
        message.shrink_to_fit();
    }
    message
}
