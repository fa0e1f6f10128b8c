//! The shapes of windows.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Windowing {
    pub kind: WindowKind,
    pub grace: i64,
    /// How long a window stays queryable after it closes: `retention`, less the time it is open.
    pub kept_after_close: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowKind {
    /// `[start, start + size)`, at multiples of `advance`. Tumbling when the two are equal.
    Hopping { size: i64, advance: i64 },
    /// `[start, start + size]`, one for each distinct set of a key's records.
    Sliding { size: i64 },
    /// `[first, last]`, over records at most `gap` apart.
    Session { gap: i64 },
}
