//! A guest without Wasm, for the tests that need user code but are not about it.

use weir_engine::column::Column;
use weir_engine::guest::*;

/// A processor that sets a timer ten milliseconds after each record, and emits when it fires.
#[derive(Default)]
pub struct Alarms(FunctionInfo);

fn absent<T>() -> Result<T, Trap> {
    Err(Trap { kind: TrapKind::Unavailable, message: "this guest is only a processor".into() })
}

impl Guest for Alarms {
    fn info(&self, _: usize) -> &FunctionInfo {
        &self.0
    }

    /// It never stops at a fence, which leaves that to the host.
    fn process(&mut self, call: Call<'_>, events: Events<'_>) -> Result<Effects, Trap> {
        let mut effects = Effects { done: events.kinds.len() as u32, ..Effects::default() };
        for (event, &kind) in events.kinds.iter().enumerate() {
            if kind == 0 {
                let timers = &mut effects.timers;
                timers.events.push(event as u32);
                timers.ops.push(1);
                timers.keys.push(call.keys.get(event));
                timers.names.push(Some(b"alarm"));
                timers.at.push(call.timestamps[event] + 10);
            } else {
                effects.output.parents.push(event as u32);
                effects.output.values.push(Some(b"1"));
            }
        }
        Ok(effects)
    }

    fn filter(&mut self, _: Call<'_>) -> Result<Checked<Vec<u32>>, Trap> {
        absent()
    }
    fn map_values(&mut self, _: Call<'_>) -> Result<Checked<Column>, Trap> {
        absent()
    }
    fn flat_map(&mut self, _: Call<'_>) -> Result<Checked<Emitted>, Trap> {
        absent()
    }
    fn branch(&mut self, _: Call<'_>) -> Result<Checked<Vec<i64>>, Trap> {
        absent()
    }
    fn select_key(&mut self, _: Call<'_>) -> Result<Checked<Column>, Trap> {
        absent()
    }
    fn select_timestamp(&mut self, _: Call<'_>) -> Result<Checked<Vec<i64>>, Trap> {
        absent()
    }
    fn select_partition(&mut self, _: Call<'_>, _: u32) -> Result<Checked<Vec<i64>>, Trap> {
        absent()
    }
    fn join(&mut self, _: Call<'_>, _: Pairs<'_>) -> Result<Checked<Column>, Trap> {
        absent()
    }
    fn fold(&mut self, _: Call<'_>, _: &Column, _: &FoldPlan) -> Result<Folded, Trap> {
        absent()
    }
    fn migrate(&mut self, _: Call<'_>, _: u32) -> Result<Checked<Column>, Trap> {
        absent()
    }
}
