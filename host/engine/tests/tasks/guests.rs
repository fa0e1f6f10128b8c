//! A guest without Wasm, for the tests that need user code but are not about it.

use serde_json::Value;
use weir_engine::column::Column;
use weir_engine::guest::*;

#[derive(Default)]
pub struct Native(FunctionInfo);

fn absent<T>() -> Result<T, Trap> {
    Err(Trap { kind: TrapKind::Unavailable, message: "this guest has no such function".into() })
}

impl Guest for Native {
    fn info(&self, _: usize) -> &FunctionInfo {
        &self.0
    }

    /// Sets a timer ten milliseconds after each record, and emits when it fires.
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
    /// A sum of the field `n`, whose `add` refuses 13 and whose `subtract` refuses 66.
    fn fold(&mut self, call: Call<'_>, slots: &Column, plan: &FoldPlan) -> Result<Folded, Trap> {
        let json =
            |cell: Option<&[u8]>| serde_json::from_slice::<Value>(cell.unwrap_or(b"0")).unwrap();
        let mut sums: Vec<_> = slots.iter().map(|cell| json(cell).as_i64().unwrap()).collect();
        let mut folded = Folded::default();
        for (step, &op) in plan.ops.iter().enumerate() {
            let sum = &mut sums[plan.slots[step] as usize];
            if op == FoldOp::Encode as u8 {
                folded.states.push(Some(sum.to_string().as_bytes()));
                continue;
            }
            let number = json(call.values.get(plan.operands[step] as usize))["n"].as_i64().unwrap();
            let (sign, refused) = if op == FoldOp::Add as u8 { (1, 13) } else { (-1, 66) };
            if number == refused {
                folded.failure =
                    Some(RowFailure { row: step as u32, message: format!("not {number}") });
                break;
            }
            *sum += sign * number;
        }
        Ok(folded)
    }

    fn migrate(&mut self, _: Call<'_>, _: u32) -> Result<Checked<Column>, Trap> {
        absent()
    }
}
