//! Sliding windows: one for each distinct set of a key's records that lie within `size`.
//!
//! A record at `t` has a *left* window that ends at `t`, and a *right* window that starts at
//! `t + 1`, which exists once it holds a record. Before `size` has passed, `[0, size]` stands in
//! for every left window.
//!
//! ```text
//! size 10:   a@20 -> [10,20]{20}      a@25 -> [21,31]{25}, [15,25]{20,25}
//! ```
//!
//! The order of updates is Kafka Streams'.

use super::plan::Planner;
use crate::batch::Window;
use crate::failure::Interrupt;
use crate::guest::FoldOp;
use crate::state::windows::Segments;

/// A window that exists, as it was before the record.
#[derive(Clone, Copy)]
struct Existing {
    window: Window,
    slot: usize,
    /// The timestamp of its latest record.
    timestamp: i64,
}

/// What a record does to one window.
#[derive(Clone, Copy)]
enum Action {
    Add(Existing),
    /// Starts the window, as a copy of another or empty, and adds the record.
    Start {
        start: i64,
        from: Option<Existing>,
    },
    /// Starts the record's right window as a copy of another.
    StartRight(Existing),
}

impl Planner<'_, '_, '_> {
    /// Plans the record's sliding windows, and returns whether it reached any.
    pub fn plan_sliding(
        &mut self,
        segments: Segments,
        size: i64,
        closed_before: i64,
    ) -> Result<bool, Interrupt> {
        let time = self.time();
        if time + size < closed_before {
            return Ok(false);
        }
        let existing = self.nearby(segments, size)?;
        let actions = if time < size {
            early_actions(time, &existing)
        } else {
            actions(time, size, &existing)
        };

        // All copies come first, since they are of the windows as they were.
        let mut targets = Vec::new();
        for action in actions {
            let (start, from) = match action {
                Action::Add(existing) => (existing.window.start, None),
                Action::Start { start, from } => (start, from),
                Action::StartRight(from) => (time + 1, Some(from)),
            };
            let window = Window { start, end: start + size };
            if window.end < closed_before {
                continue;
            }
            let slot = if let Action::Add(existing) = action {
                existing.slot
            } else {
                self.fresh_slot(Some(window))
            };
            if let Some(from) = from {
                self.step(FoldOp::Copy, slot, from.slot);
            }
            self.set_listed(segments, window, true)?;
            targets.push((slot, action));
        }
        let is_in_time = targets.iter().any(|(_, action)| !matches!(action, Action::StartRight(_)));
        for (slot, action) in targets {
            match action {
                Action::StartRight(from) => self.update(slot, from.timestamp),
                _ => self.add(slot),
            }
        }
        Ok(is_in_time)
    }

    /// Returns the windows near the record, by ascending start: the last that ends before the
    /// record, if it is near, and all from there to the record's right window.
    fn nearby(&mut self, segments: Segments, size: i64) -> Result<Vec<Existing>, Interrupt> {
        let time = self.time();
        let mut existing = Vec::new();
        for window in self.windows_ending(segments, time - size, time + 1 + size)?.into_iter().rev()
        {
            let slot = self.slot(Some(window))?;
            if self.plan.slots[slot].exists {
                existing.push(Existing {
                    window,
                    slot,
                    timestamp: self.plan.slots[slot].timestamp,
                });
                if window.end < time {
                    break;
                }
            }
        }
        existing.reverse();
        Ok(existing)
    }
}

fn actions(time: i64, size: i64, existing: &[Existing]) -> Vec<Action> {
    let containing = || {
        existing.iter().rev().filter(|other| other.window.start <= time && time <= other.window.end)
    };
    let starts_at = |start| existing.iter().any(|other| other.window.start == start);
    let mut actions: Vec<_> = containing().copied().map(Action::Add).collect();
    let left = containing().find(|other| other.window.end == time);
    if left.is_some_and(|left| left.timestamp >= time) {
        // An earlier record of this time has made all the windows.
        return actions;
    }
    let before = existing.first().filter(|first| first.window.end < time);
    let previous = before.or(left).map(|other| other.timestamp);
    if let Some(start) = previous
        .map(|previous| previous + 1)
        .filter(|&start| !starts_at(start) && start + size >= time)
    {
        actions.push(Action::Start { start, from: None });
    }
    if left.is_none() {
        let from = before.filter(|before| before.timestamp >= time - size).copied();
        actions.push(Action::Start { start: time - size, from });
    }
    let newest = containing().find(|other| other.window.end > time);
    actions.extend(
        newest
            .filter(|newest| newest.timestamp > time && !starts_at(time + 1))
            .copied()
            .map(Action::StartRight),
    );
    actions
}

fn early_actions(time: i64, existing: &[Existing]) -> Vec<Action> {
    let containing = || existing.iter().filter(|other| (1..=time).contains(&other.window.start));
    let starts_at = |start| existing.iter().any(|other| other.window.start == start);
    let first = existing.first().filter(|first| first.window.start == 0);
    let mut actions: Vec<_> = containing().copied().map(Action::Add).collect();
    let newest = containing().next_back().or(first);
    actions.extend(
        newest
            .filter(|newest| newest.timestamp > time && !starts_at(time + 1))
            .copied()
            .map(Action::StartRight),
    );
    if let Some(start) =
        first.map(|first| first.timestamp + 1).filter(|&start| start <= time && !starts_at(start))
    {
        actions.push(Action::Start { start, from: None });
    }
    actions.push(first.map_or(Action::Start { start: 0, from: None }, |&first| Action::Add(first)));
    actions
}
