//! The kinds of windows by which an aggregate groups records. All lengths are milliseconds.

use super::{CalendarUnit, Zone};

/// An aggregate's `window`: how windows are cut, and how long they last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Windowing {
    /// How records are assigned to windows.
    pub kind: WindowKind,
    /// How much longer a window accepts late records, in stream time.
    pub grace: i64,
    /// How long a window stays queryable after it closes: `retention`, less the time it is open.
    pub kept_after_close: i64,
}

/// The way in which time is cut into windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowKind {
    /// Windows are `[start, start + size)`, and tumble if `advance` equals `size`.
    Hopping {
        /// The length of each window.
        size: i64,
        /// The step between windows, which start at its multiples.
        advance: i64,
    },
    /// Windows are `[start, end)`, from one local midnight to another.
    Calendar {
        /// How many local days each has.
        unit: CalendarUnit,
        /// Whose midnight it is.
        zone: Zone,
    },
    /// Windows are `[start, start + size]`, one for each distinct set of a key's records.
    Sliding {
        /// How far apart one window's records may be.
        size: i64,
    },
    /// Windows are `[first, last]`, over a run of one key's records.
    Session {
        /// The longest pause between two records of one session.
        gap: i64,
    },
}
