//! Shows what goes into a node, what comes out, and what it drops, for as long as someone looks.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use weir_pipeline::topology::Format;

use crate::batch::{Row, Window};
use crate::counters::DropReason;
use crate::failure::SourcePosition;
use crate::format;

/// A bounded buffer of the rows seen at one node. Tasks fill it and never wait. Once it is full,
/// they look no further until it has been emptied.
pub struct Tap {
    pub(crate) node: String,
    key: Option<String>,
    capacity: usize,
    /// The room left for passing rows and for dropped ones, kept apart so that neither crowds out
    /// the other.
    room: [AtomicUsize; 2],
    sightings: Mutex<Vec<TappedRow>>,
}

/// What happened to a row at a tapped node.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The row came into the node.
    In {
        /// The name of the node that sent it.
        from: String,
    },
    /// The row left the node.
    Out {
        /// The port that it left by. Port 0 is the main output.
        port: u32,
    },
    /// The node dropped the row, for a reason other than lateness or a failure.
    Dropped(DropReason),
    /// The node dropped the row for being late.
    Late {
        /// How many milliseconds stream time had passed the row's timestamp.
        behind: i64,
    },
    /// The row failed, and `on_error` skipped it or made it a dead letter.
    Failed {
        /// What went wrong.
        message: String,
    },
    /// The row failed under `on_error: fail`, so the task waits before it.
    Halted {
        /// What went wrong.
        message: String,
    },
}

/// One row that a tap has seen.
#[derive(Clone, Debug)]
pub struct TappedRow {
    /// What happened to the row.
    pub event: Event,
    /// The task's partition, or `None` for the task of the global tables.
    pub partition: Option<u32>,
    /// The row's key, up to 16 KiB of it.
    pub key: Option<Vec<u8>>,
    /// The format of `key`.
    pub key_format: Format,
    /// The row's value, up to 16 KiB of it.
    pub value: Option<Vec<u8>>,
    /// The format of `value`. Both are `None` where the node holds the value in a form of its own.
    pub value_format: Option<Format>,
    /// Whether the key or the value was longer than what is shown.
    pub is_cut: bool,
    /// The row's timestamp, in epoch milliseconds.
    pub timestamp: i64,
    /// The row's window, if it has one.
    pub window: Option<Window>,
    /// The input record that led to the row.
    pub source: Option<SourcePosition>,
}

impl Tap {
    /// Makes a tap on `node` with room for `capacity` passing rows and as many dropped ones. `key`
    /// is written as in a query. It picks the rows with that key, and all that they cause.
    pub fn new(node: &str, key: Option<&str>, capacity: usize) -> Self {
        let room = [capacity, capacity].map(AtomicUsize::new);
        let node = node.to_owned();
        let key = key.map(str::to_owned);
        Self { node, key, capacity, room, sightings: Mutex::default() }
    }

    /// Takes the rows seen since the last call. Also returns whether the tap filled up, and so may
    /// have missed some.
    pub fn take(&self) -> (Vec<TappedRow>, bool) {
        let mut sightings = self.sightings.lock().unwrap_or_else(PoisonError::into_inner);
        let left = self.room.each_ref().map(|room| room.swap(self.capacity, Ordering::Relaxed));
        (std::mem::take(&mut sightings), left.contains(&0))
    }

    fn key_as(&self, format: Format) -> Option<Vec<u8>> {
        let text = self.key.as_ref()?;
        let mut json = Vec::new();
        let mut key = Vec::new();
        match format {
            Format::String | Format::Bytes => crate::json::quote(text, &mut json),
            _ => json.extend_from_slice(text.as_bytes()),
        }
        format::key_from_json(format, &json, &mut key).ok()?.then_some(key)
    }
}

/// What one step has seen for one tap. A step that is taken back shows only what halted it.
pub(crate) struct TapBuffer {
    pub tap: Arc<Tap>,
    pub room: [usize; 2],
    /// The tap's key in each format that has come up.
    keys: Vec<(Format, Option<Vec<u8>>)>,
    /// Whether each input record has led to a row with the tap's key.
    followed: Vec<bool>,
    pub sightings: Vec<(u32, TappedRow)>,
}

impl TapBuffer {
    pub fn new(tap: &Arc<Tap>, inputs: usize) -> Self {
        let room = tap.room.each_ref().map(|room| room.load(Ordering::Relaxed));
        Self {
            tap: Arc::clone(tap),
            room,
            keys: Vec::new(),
            followed: vec![false; inputs],
            sightings: Vec::new(),
        }
    }

    /// Hands the sightings to the tap, in the order of the input records.
    pub fn finish(mut self) {
        if self.sightings.is_empty() {
            return;
        }
        self.sightings.sort_by_key(|&(input, _)| input);
        let mut kept = self.tap.sightings.lock().unwrap_or_else(PoisonError::into_inner);
        for (_, sighting) in self.sightings {
            let room = &self.tap.room[sighting.event.quota()];
            if room.load(Ordering::Relaxed) > 0 {
                room.fetch_sub(1, Ordering::Relaxed);
                kept.push(sighting);
            }
        }
    }

    pub fn finish_halted(mut self) {
        self.sightings.retain(|(_, sighting)| matches!(sighting.event, Event::Halted { .. }));
        self.finish();
    }

    pub fn picks(&mut self, row: Row<'_>, format: Format, is_input: bool) -> bool {
        if self.tap.key.is_none() {
            return true;
        }
        let known = self.keys.iter().position(|&(known, _)| known == format).unwrap_or_else(|| {
            self.keys.push((format, self.tap.key_as(format)));
            self.keys.len() - 1
        });
        let has_key = row.key.is_some() && row.key == self.keys[known].1.as_deref();
        let followed = &mut self.followed[row.place.input as usize];
        *followed |= has_key && is_input;
        has_key || (*followed && row.place.has_source && !is_input)
    }
}

impl Event {
    /// Returns which of a tap's two quotas the event counts against.
    pub(crate) fn quota(&self) -> usize {
        usize::from(!matches!(self, Self::In { .. } | Self::Out { .. }))
    }
}
