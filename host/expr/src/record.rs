//! What the caller hands to an evaluation.

/// A key or a value as bytes, with the way to read them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cell<'a> {
    /// There are no bytes, which expressions see as `null`.
    #[default]
    Null,
    /// The bytes should be JSON text.
    Json(&'a [u8]),
    /// The bytes should be UTF-8, which expressions see as a string.
    Text(&'a [u8]),
    /// Expressions see the bytes as they are.
    Bytes(&'a [u8]),
}

/// One of a record's headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    /// This is the header's name.
    pub name: &'a [u8],
    /// Expressions see this as a string if it is UTF-8, and otherwise as bytes.
    pub value: Option<&'a [u8]>,
}

/// The contents of the variables. Only those that an expression reads need to be filled in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record<'a> {
    /// This is `value`.
    pub value: Cell<'a>,
    /// This is `key`.
    pub key: Cell<'a>,
    /// This is `left`.
    pub left: Cell<'a>,
    /// This is `right`.
    pub right: Cell<'a>,
    /// These are `headers`, in the record's order.
    pub headers: &'a [Header<'a>],
    /// This is `timestamp`, in milliseconds since the epoch.
    pub timestamp: i64,
    /// This is `topic`, which is `null` for a record that came from none.
    pub topic: Option<&'a str>,
    /// This is `window.start`, in milliseconds since the epoch.
    pub window_start: i64,
    /// This is `window.end`, in milliseconds since the epoch.
    pub window_end: i64,
}
