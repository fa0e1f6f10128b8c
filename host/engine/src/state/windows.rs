//! The layout of windowed stores. Keys start with a time, so that windows close in key order
//! and expire as a range.
//!
//! ```text
//! end start key        a window's value
//! time INDEX key       the windows of `key` that end in the segment whose last instant is `time`
//! ```
//!
//! Only sliding and session aggregates keep the index: their windows cannot be computed.

use weir_pipeline::topology::{WindowKind, Windowing};

use crate::batch::Window;
use crate::pack::{Malformed, Pack, Unpack, checked_time, packed};

const INDEX: i64 = i64::MAX;

/// Replaces the contents of `out`. Without a window, the store key is the row's.
#[inline]
pub(crate) fn write_key(out: &mut Vec<u8>, window: Option<Window>, key: &[u8]) {
    out.clear();
    append_key(out, window, key);
}

#[inline]
pub(crate) fn append_key(out: &mut Vec<u8>, window: Option<Window>, key: &[u8]) {
    if let Some(Window { end, start }) = window {
        out.ordered(end);
        out.ordered(start);
    }
    out.extend_from_slice(key);
}

pub(crate) fn store_key(window: Window, key: &[u8]) -> Vec<u8> {
    packed(|out| write_key(out, Some(window), key))
}

/// The window is `None` for an index entry.
pub(crate) fn read_key(store_key: &[u8]) -> Result<(Option<Window>, &[u8]), Malformed> {
    let mut parts = Unpack(store_key);
    let window = match (parts.ordered_time()?, parts.ordered()?) {
        (_, INDEX) => None,
        (end, start) => Some(Window { end, start: checked_time(start)? }),
    };
    Ok((window, parts.0))
}

/// At observed time `time`, the windows that end before this are closed.
pub(crate) fn closed_before(windowing: Windowing, time: i64) -> i64 {
    match windowing.kind {
        WindowKind::Hopping { .. } | WindowKind::Calendar { .. } => time - windowing.grace + 1,
        WindowKind::Sliding { .. } => time - windowing.grace,
        WindowKind::Session { gap } => time - windowing.grace - gap,
    }
}

/// How long a closed window stays in the store.
pub(crate) fn kept_after_close(windowing: Windowing) -> i64 {
    match windowing.kind {
        // New sliding windows are made from earlier ones, closed or not.
        WindowKind::Sliding { size } => (size + windowing.kept_after_close).max(2 * size),
        _ => windowing.kept_after_close,
    }
}

/// Which index entries list the windows of a key.
#[derive(Clone, Copy)]
pub(crate) struct Segments {
    length: i64,
}

impl Segments {
    pub fn of(windowing: Windowing) -> Option<Self> {
        match windowing.kind {
            WindowKind::Hopping { .. } | WindowKind::Calendar { .. } => None,
            WindowKind::Sliding { size } => Some(Self::sliding(size)),
            WindowKind::Session { gap } => Some(Self::session(gap)),
        }
    }

    pub fn sliding(size: i64) -> Self {
        Self::with_length(size + 1)
    }

    /// Not by `grace`, which may change while the state stays.
    pub fn session(gap: i64) -> Self {
        Self::with_length((2 * gap).max(60_000))
    }

    pub fn with_length(length: i64) -> Self {
        Self { length: length.max(1) }
    }

    pub fn start_of(self, time: i64) -> i64 {
        time.max(0) / self.length * self.length
    }

    /// The last instant of the segment that holds `time`.
    pub fn containing(self, time: i64) -> i64 {
        self.start_of(time) + self.length - 1
    }

    /// The last instant of each segment that overlaps `first..=last`.
    pub fn covering(self, first: i64, last: i64) -> impl Iterator<Item = i64> + Clone {
        (self.containing(first)..=self.containing(last)).step_by(self.length as usize)
    }
}

/// What stands in a window's place in the key of a segment's index entry.
pub(crate) fn index_window(segment: i64) -> Window {
    Window { end: segment, start: INDEX }
}

pub(crate) fn write_index_key(out: &mut Vec<u8>, segment: i64, key: &[u8]) {
    write_key(out, Some(index_window(segment)), key);
}

/// `windows` must be in order.
pub(crate) fn write_index(windows: &[Window]) -> Vec<u8> {
    packed(|out| {
        let mut previous_end = 0;
        for window in windows {
            out.signed(window.end - previous_end);
            out.signed(window.end - window.start);
            previous_end = window.end;
        }
    })
}

pub(crate) fn read_index(bytes: &[u8]) -> Result<Vec<Window>, Malformed> {
    listed(bytes).collect()
}

pub(crate) fn last_in_index(bytes: &[u8]) -> Result<Option<Window>, Malformed> {
    listed(bytes).try_fold(None, |_, window| window.map(Some))
}

fn listed(bytes: &[u8]) -> impl Iterator<Item = Result<Window, Malformed>> {
    let mut parts = Unpack(bytes);
    let mut end = 0_i64;
    std::iter::from_fn(move || {
        (!parts.0.is_empty()).then(|| {
            end = checked_time(end.saturating_add(parts.signed()?))?;
            Ok(Window { end, start: checked_time(end.saturating_sub(parts.signed()?))? })
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::END_OF_TIME;

    #[test]
    fn a_window_that_no_record_could_have_made_is_damage() {
        for (end, is_real) in [(9, true), (END_OF_TIME + 9, true), (i64::MAX - 9, false)] {
            let window = Window { start: 0, end };
            assert_eq!(read_key(&store_key(window, b"k")).is_ok(), is_real);
            assert_eq!(read_index(&write_index(&[window])).is_ok(), is_real);
        }
    }
}
