//! A processor's keyed timers and periodic schedules.
//!
//! ```text
//! BY_NAME key name         which clock the timer is on, and when it is due
//! clock   at key name      the timers of one clock, in firing order
//! ```

use weir_pipeline::topology::StoreId;

use crate::failure::Interrupt;
use crate::guest::Schedule;
use crate::lineage::Place;
use crate::operator::due::{Due, DueQueue};
use crate::pack::{Malformed, Pack, Unpack, packed};
use crate::progress::Clock;
use crate::step::Context;
use crate::stored::Stored;
use crate::time::NO_TIME;

const BY_NAME: u8 = 0;
/// The position in the operator's clock of the next wall-clock work, after the two queues'
/// positions. It is unset until the first step.
const WALL_DEADLINE: usize = 2;
const NEVER: i64 = i64::MAX;

/// The clock that a timer goes by. The numbers are tags in the store, and the WIT's operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TimeDomain {
    Stream = 1,
    Wall = 2,
}

impl TimeDomain {
    pub fn from_number(number: u8) -> Option<Self> {
        [Self::Stream, Self::Wall].into_iter().find(|&time| time as u8 == number)
    }
}

/// When a processor next has work by the wall clock.
pub(crate) fn wall_deadline(clock: &Clock) -> Option<i64> {
    Some(clock.time(WALL_DEADLINE)).filter(|&time| time != NEVER)
}

/// Makes a step due at once, in which the processor's schedules are asked for again.
pub(crate) fn recheck_schedules(clock: &mut Clock) {
    clock.set_time(WALL_DEADLINE, NO_TIME);
}

/// Packs a timer's key and name, which identify it and also order the timers of one instant.
pub(super) fn identity(key: &[u8], name: &[u8]) -> Vec<u8> {
    packed(|out| {
        out.terminated(key);
        out.extend_from_slice(name);
    })
}

pub(super) fn key_and_name(identity: &[u8]) -> Result<(Vec<u8>, &[u8]), Malformed> {
    let mut parts = Unpack(identity);
    Ok((parts.terminated()?, parts.0))
}

pub(super) struct Timers {
    store: StoreId,
    pub stream: DueQueue,
    pub wall: DueQueue,
    /// Whether wall-clock timers fire in this step. Wall-clock work is done only in ticks, where it
    /// comes between no two records.
    pub is_wall_due: bool,
    pub schedules: Vec<Schedule>,
    /// When each schedule is next due.
    pub next_due: Vec<i64>,
}

impl Timers {
    pub fn open(
        ctx: &mut Context<'_, '_>,
        store: StoreId,
        schedules: Vec<Schedule>,
    ) -> Result<Self, Interrupt> {
        let now = ctx.step.now;
        let stream_time = ctx.step.stream_time(ctx.step.len() as u32 - 1);
        let is_wall_due = ctx.step.is_tick() && ctx.clock.time(WALL_DEADLINE) <= now;
        let first_due = |schedule: &Schedule| {
            if schedule.wall_clock { now.saturating_add(interval(schedule)) } else { 0 }
        };
        let next_due = schedules
            .iter()
            .map(|schedule| {
                ctx.clock
                    .schedules
                    .get(&saved_name(schedule))
                    .copied()
                    .unwrap_or(first_due(schedule))
            })
            .collect();
        let stream = DueQueue::open(ctx, store, TimeDomain::Stream as u8, 0, stream_time)?;
        let wall = DueQueue::open(
            ctx,
            store,
            TimeDomain::Wall as u8,
            1,
            if is_wall_due { now } else { NO_TIME },
        )?;
        Ok(Self { store, stream, wall, is_wall_due, schedules, next_due })
    }

    fn queue(&mut self, time: TimeDomain) -> &mut DueQueue {
        if time == TimeDomain::Stream { &mut self.stream } else { &mut self.wall }
    }

    /// Moves the timer to `due`, or cancels it.
    pub fn set(
        &mut self,
        ctx: &mut Context<'_, '_>,
        identity: &[u8],
        due: Option<(TimeDomain, i64)>,
        place: Place,
    ) -> Result<(), Interrupt> {
        let key = [&[BY_NAME], identity].concat();
        let old = ctx.stores[self.store].get(&key)?.map(|stored| stored.bytes().to_vec());
        if let Some(old) = &old {
            let mut parts = Unpack(old);
            let time = TimeDomain::from_number(parts.byte()?).ok_or(Malformed)?;
            self.queue(time).remove(ctx, parts.ordered_time()?, identity.to_vec(), place)?;
        }
        let timestamp = ctx.step.stream_time(place.input).max(1);
        match due {
            Some((time, at)) => {
                let entry = [&[time as u8][..], &at.to_be_bytes()].concat();
                ctx.stores[self.store].put(&key, Some(Stored::new(timestamp, &entry)), place);
                self.queue(time).insert(
                    ctx,
                    at,
                    identity.to_vec(),
                    Due { timestamp, value: Vec::new() },
                    place,
                );
                if time == TimeDomain::Wall {
                    ctx.clock.set_time(WALL_DEADLINE, at.min(ctx.clock.time(WALL_DEADLINE)));
                }
            }
            None if old.is_some() => ctx.stores[self.store].put(&key, None, place),
            None => {}
        }
        Ok(())
    }

    /// The schedules due at `time`, most overdue first, each moved on in `next_due`.
    pub fn take_due(&self, next_due: &mut [i64], wall_clock: bool, time: i64) -> Vec<usize> {
        let is_due = |&index: &usize| {
            self.schedules[index].wall_clock == wall_clock && next_due[index] <= time
        };
        let mut due: Vec<_> = (0..self.schedules.len()).filter(is_due).collect();
        due.sort_by_key(|&index| next_due[index]);
        due.iter().for_each(|&index| {
            next_due[index] = next_after(&self.schedules[index], next_due[index], time)
        });
        due
    }

    pub fn punctuated(&mut self, index: usize, time: i64) {
        self.next_due[index] = next_after(&self.schedules[index], self.next_due[index], time);
    }

    /// Saves the deadlines in the clock. Returns whether due timers remain that this step could not
    /// read.
    pub fn finish(self, ctx: &mut Context<'_, '_>) -> Result<bool, Interrupt> {
        let timers = if self.is_wall_due {
            self.wall.first_time(ctx)?.unwrap_or(NEVER)
        } else {
            ctx.clock.time(WALL_DEADLINE)
        };
        let schedules = self.schedules.iter().zip(&self.next_due);
        let on_wall = schedules.clone().filter(|(schedule, _)| schedule.wall_clock);
        ctx.clock
            .set_time(WALL_DEADLINE, on_wall.fold(timers, |earliest, (_, &due)| earliest.min(due)));
        ctx.clock.schedules =
            schedules.map(|(schedule, &due)| (saved_name(schedule), due)).collect();
        Ok(self.stream.finish(ctx) | self.wall.finish(ctx))
    }
}

/// Returns a schedule's name in the task record. A schedule whose clock or interval changes starts
/// afresh.
fn saved_name(schedule: &Schedule) -> String {
    format!(
        "{} {} {}",
        if schedule.wall_clock { "wall" } else { "stream" },
        schedule.interval_ms,
        schedule.name
    )
}

fn interval(schedule: &Schedule) -> i64 {
    schedule.interval_ms.clamp(1, 1 << 60) as i64
}

/// Returns when a schedule is next due after `time`. Missed intervals collapse into one, and the
/// grid stays.
fn next_after(schedule: &Schedule, due: i64, time: i64) -> i64 {
    due + ((time - due) / interval(schedule) + 1) * interval(schedule)
}
