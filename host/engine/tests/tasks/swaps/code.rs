//! A plugin without Wasm, whose every version stores its sums in another form.

use serde_json::{Value, json};
use weir_engine::column::Column;
use weir_engine::guest::*;
use weir_pipeline::manifest::{Definition, Manifest, Traits};
use weir_pipeline::topology::Topology;

#[derive(Clone, Default)]
pub struct Code {
    pub version: u32,
    /// What `tag` adds to a value.
    pub tag: &'static str,
    /// `tag` fails on this value, and `migrate` on this sum.
    pub refuses: Option<i64>,
    /// Of `recall`.
    pub schedules: Vec<Schedule>,
}

impl Code {
    fn traits() -> Traits {
        Traits { subtract: true, merge: true, migrate: true, ..Traits::default() }
    }

    pub fn manifest(&self) -> Manifest {
        let stateful = [("sum", "aggregator"), ("recall", "processor"), ("list", "processor")];
        let definitions = stateful.map(|(name, kind)| Definition {
            name: name.into(),
            kind: kind.into(),
            traits: Self::traits(),
            state_version: self.version,
        });
        Manifest { definitions: definitions.into(), ..Manifest::default() }
    }

    pub fn start(&self, topology: &Topology) -> Running {
        let state_version = self.version;
        let schedules = self.schedules.clone();
        Running {
            code: self.clone(),
            info: FunctionInfo { traits: Self::traits(), state_version, schedules },
            names: topology.functions.iter().map(|function| function.name.clone()).collect(),
            migrated: 0,
        }
    }
}

pub struct Running {
    code: Code,
    info: FunctionInfo,
    names: Vec<String>,
    /// How many values have been through `migrate`.
    pub migrated: usize,
}

fn read(cell: &[u8]) -> Value {
    serde_json::from_slice(cell).unwrap()
}

/// Panics at a sum of another version.
fn sum_in(version: u32, value: &Value) -> i64 {
    let sum = value[format!("v{version}")].as_i64();
    sum.unwrap_or_else(|| panic!("{value} does not have version {version}"))
}

fn written(version: u32, sum: i64) -> Vec<u8> {
    json!({ format!("v{version}"): sum }).to_string().into()
}

fn absent<T>() -> Result<T, Trap> {
    Err(Trap { kind: TrapKind::Unavailable, message: "this guest has no such function".into() })
}

impl Running {
    /// Gives null for null.
    fn each(
        &self,
        values: &Column,
        change: impl Fn(Value) -> (Option<i64>, Vec<u8>),
    ) -> Checked<Column> {
        let mut checked = Checked::<Column>::default();
        for (row, cell) in (0..).zip(values.iter()) {
            let (number, changed) = cell.map(read).map(&change).unzip();
            checked.result.push(changed.as_deref());
            if let Some(refused) = number.flatten().filter(|&it| Some(it) == self.code.refuses) {
                checked.failures.push(RowFailure { row, message: format!("not {refused}") });
            }
        }
        checked
    }

    /// What the record's key has in the first store, or all that is there.
    fn look(&self, call: &mut Call<'_>, event: usize) -> Result<String, String> {
        let show = |cell: Option<&[u8]>| cell.map_or(Value::Null, read);
        if self.names[call.function] == "recall" {
            let found = call.host.get(0, Column::from_iter([call.keys.get(event)]))?;
            return Ok(show(found.values.get(0)).to_string());
        }
        let mut all = Vec::new();
        let mut start = None;
        loop {
            let page = call.host.scan(
                0,
                Span { start, limit: 2, ..Span::default() },
                Writes::default(),
            )?;
            all.extend(page.found.values.iter().map(show));
            if !page.more {
                return Ok(Value::from(all).to_string());
            }
            start = Some([page.keys.iter().last().flatten().unwrap(), &[0]].concat());
        }
    }
}

impl Guest for Running {
    fn info(&self, _: usize) -> &FunctionInfo {
        &self.info
    }

    /// `tag` marks a value, and `double` doubles it.
    fn map_values(&mut self, call: Call<'_>) -> Result<Checked<Column>, Trap> {
        Ok(self.each(call.values, |value| match &*self.names[call.function] {
            "tag" => (value.as_i64(), json!([self.code.tag, value]).to_string().into()),
            _ => (None, (2 * value.as_i64().unwrap()).to_string().into()),
        }))
    }

    /// Puts every row in one group.
    fn select_key(&mut self, call: Call<'_>) -> Result<Checked<Column>, Trap> {
        let result = call.values.iter().map(|_| Some(&b"\"all\""[..])).collect();
        Ok(Checked { result, failures: Vec::new() })
    }

    /// `sum` adds up numbers, fields `n`, or other sums.
    fn fold(&mut self, call: Call<'_>, slots: &Column, plan: &FoldPlan) -> Result<Folded, Trap> {
        let version = self.code.version;
        let number = |cell: &[u8]| {
            let value = read(cell);
            value.as_i64().or(value["n"].as_i64()).unwrap_or_else(|| sum_in(version, &value))
        };
        let mut sums = Vec::from_iter(slots.iter().map(|cell| Some(sum_in(version, &read(cell?)))));
        let mut folded = Folded::default();
        for ((&op, &slot), &operand) in plan.ops.iter().zip(&plan.slots).zip(&plan.operands) {
            let sum = sums[slot as usize];
            let operand = operand as usize;
            let row = || call.values.get(operand).map_or(0, number);
            sums[slot as usize] = match op {
                0 => Some(sum.unwrap_or(0) + row()),
                1 => sum.map(|sum| sum - row()),
                2 => Some(sum.unwrap_or(0) + sums[operand].unwrap_or(0)),
                3 => sums[operand],
                _ => {
                    folded.states.push(sum.map(|sum| written(version, sum)).as_deref());
                    sum
                }
            };
        }
        Ok(folded)
    }

    fn migrate(&mut self, call: Call<'_>, version: u32) -> Result<Checked<Column>, Trap> {
        self.migrated += call.values.len();
        Ok(self.each(call.values, |value| {
            let sum = sum_in(version, &value);
            (Some(sum), written(self.code.version, sum))
        }))
    }

    /// `recall` and `list` emit what they look up, and `alarm` only what fires ten milliseconds on.
    fn process(&mut self, mut call: Call<'_>, events: Events<'_>) -> Result<Effects, Trap> {
        let mut effects = Effects { done: events.kinds.len() as u32, ..Effects::default() };
        for (event, &kind) in events.kinds.iter().enumerate() {
            if kind == 0 && self.names[call.function] == "alarm" {
                effects.timers.events.push(event as u32);
                effects.timers.ops.push(1);
                effects.timers.keys.push(call.keys.get(event));
                effects.timers.names.push(Some(b"alarm"));
                effects.timers.at.push(call.timestamps[event] + 10);
                continue;
            }
            let value = match kind {
                0 => self.look(&mut call, event).map_err(Trap::crashed)?,
                _ => "\"fired\"".into(),
            };
            effects.output.parents.push(event as u32);
            effects.output.values.push(Some(value.as_bytes()));
        }
        Ok(effects)
    }

    fn filter(&mut self, call: Call<'_>) -> Result<Checked<Vec<u32>>, Trap> {
        Ok(Checked { result: (0..call.values.len() as u32).collect(), failures: Vec::new() })
    }
    fn flat_map(&mut self, _: Call<'_>) -> Result<Checked<Emitted>, Trap> {
        absent()
    }
    fn branch(&mut self, _: Call<'_>) -> Result<Checked<Vec<i64>>, Trap> {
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
}
