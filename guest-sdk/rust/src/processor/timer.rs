//! Timers, each known by a key and a name.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Processor;
use crate::column::ColumnWriter;
use crate::{Result, wit};

const CANCEL: u8 = 0;
const ON_STREAM_TIME: u8 = 1;
const ON_WALL_CLOCK: u8 = 2;

/// A timer that may or may not be set. It is kept with the node's state, and when it fires the
/// processor's `#[timer]` function runs with its key. Setting it again moves it.
#[must_use = "a timer does nothing until it is set or cancelled"]
pub struct Timer<'a, K: ?Sized = ()> {
    pub(super) processor: Processor<'a>,
    pub(super) name: &'a str,
    /// `None` for the event's.
    pub(super) key: Option<&'a K>,
}

impl<K: Serialize + ?Sized> Timer<'_, K> {
    /// Fires once stream time reaches `at`, in Unix milliseconds.
    pub fn set(self, at: i64) -> Result {
        self.change(ON_STREAM_TIME, at)
    }

    /// Fires once the clock reaches `at`, in Unix milliseconds.
    pub fn set_wall_clock(self, at: i64) -> Result {
        self.change(ON_WALL_CLOCK, at)
    }

    /// Does nothing if the timer is not set.
    pub fn cancel(self) -> Result {
        self.change(CANCEL, 0)
    }

    fn change(self, op: u8, at: i64) -> Result {
        let mut timers = self.processor.run.timers.borrow_mut();
        let event_key = self.processor.key_cell();
        timers.key.clear();
        match (self.key, event_key.bytes) {
            (Some(key), _) => event_key.encoding.encode_key(key, &mut timers.key)?,
            (None, Some(key)) => timers.key.extend_from_slice(key),
            (None, None) => return Err("this event has no key; use `timer_for` to give one".into()),
        }
        timers.push(self.processor.row, op, self.name.as_bytes(), at);
        Ok(())
    }
}

/// The changes made in one call.
#[derive(Default)]
pub struct Timers {
    events: Vec<u32>,
    ops: Vec<u8>,
    keys: ColumnWriter,
    names: ColumnWriter,
    at: Vec<i64>,
    /// Of the next change.
    key: Vec<u8>,
    earliest_on_stream_time: Option<i64>,
    /// Keys and names, kept only if the call has timer events to check against them.
    changed: Option<BTreeSet<(Vec<u8>, Vec<u8>)>>,
}

impl Timers {
    pub fn new(any_will_fire: bool) -> Self {
        Self { changed: any_will_fire.then(BTreeSet::new), ..Self::default() }
    }

    fn push(&mut self, event: usize, op: u8, name: &[u8], at: i64) {
        self.events.push(event as u32);
        self.ops.push(op);
        self.keys.push(Some(&self.key));
        self.names.push(Some(name));
        self.at.push(at);
        if op == ON_STREAM_TIME && !self.falls_due_by(at) {
            self.earliest_on_stream_time = Some(at);
        }
        if let Some(changed) = &mut self.changed {
            changed.insert((self.key.clone(), name.into()));
        }
    }

    pub fn falls_due_by(&self, stream_time: i64) -> bool {
        self.earliest_on_stream_time.is_some_and(|at| at <= stream_time)
    }

    pub fn was_changed(&self, key: Option<&[u8]>, name: Option<&[u8]>) -> bool {
        let timer = (key.unwrap_or_default().into(), name.unwrap_or_default().into());
        self.changed.as_ref().is_some_and(|changed| changed.contains(&timer))
    }

    pub fn finish(self, done: usize) -> wit::processor::Timers {
        let Self { mut events, mut ops, mut keys, mut names, mut at, .. } = self;
        let kept = events.partition_point(|&event| (event as usize) < done);
        events.truncate(kept);
        ops.truncate(kept);
        keys.truncate(kept);
        names.truncate(kept);
        at.truncate(kept);
        wit::processor::Timers { events, ops, keys: keys.finish(), names: names.finish(), at }
    }
}
