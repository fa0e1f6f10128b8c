//! Whatever a guest returns, it only fails records.

use std::sync::Arc;

use weir_engine::column::Column;
use weir_engine::counters::DropReason;
use weir_engine::guest::*;
use weir_engine::store::MemoryStore;
use weir_engine::{Driver, DriverConfig, Progress};
use weir_pipeline::manifest::Traits;

use crate::rig::{self, MAX_RECORD_BYTES, NOW, Rig, TOPOLOGIES};
use crate::{Bytes, Parser, part};

/// Results count as accepted if no record fails.
pub const RESULTS: Parser = Parser {
    name: "results",
    samples: || {
        let pipelines = 0..TOPOLOGIES.len() as u8;
        pipelines
            .flat_map(|number| [0, 1].map(|way| [&[number, way][..], &[0; 80]].concat()))
            .collect()
    },
    read: |bytes| {
        let mut bytes = Bytes(bytes);
        let topology = bytes.pick(&TOPOLOGIES);
        let in_batches = bytes.below(2) == 0;
        let guest = &mut Scripted::new(bytes.0);
        let counters = if in_batches {
            let mut rig = Rig::open(topology, MemoryStore::default(), Progress::default()).unwrap();
            for times in [0..30, 30..60] {
                rig.run(times, guest).unwrap();
                guest.info.state_version += 1;
            }
            rig.task.counters()
        } else {
            let max_record_bytes = MAX_RECORD_BYTES;
            let config = DriverConfig { partitions: 2, max_record_bytes, ..Default::default() };
            let mut driver = Driver::new(Arc::clone(topology), config).unwrap();
            rig::input(topology, 0..45, |topic, record| driver.push(topic, record));
            driver.drain(guest, NOW, &mut |_, _, _| {}).unwrap();
            driver.counters()
        };
        counters.values().all(|counts| counts.dropped(DropReason::Error) == 0)
    },
};

/// The two lists in which cells come out of a component.
pub const COLUMN: Parser = Parser {
    name: "column",
    samples: || {
        let lengths = [2i32, -1, 0, -2, 3].map(i32::to_le_bytes).concat();
        vec![[&part(&lengths)[..], b"abcde"].concat()]
    },
    read: |bytes| {
        let mut bytes = Bytes(bytes);
        let lengths = bytes.part().as_chunks().0.iter().copied().map(i32::from_le_bytes).collect();
        let cells = Column::from_parts(bytes.0.to_vec(), lengths);
        cells.map(|cells| assert!(cells.iter().flatten().flatten().eq(bytes.0))).is_ok()
    },
};

/// A guest whose script decides each part of each result. A zero, or the script's end, keeps the
/// contract.
pub struct Scripted<'a> {
    script: Bytes<'a>,
    info: FunctionInfo,
}

impl<'a> Scripted<'a> {
    pub fn new(script: &'a [u8]) -> Self {
        let mut script = Bytes(script);
        let flags = script.byte();
        let finish = flags & 1 != 0;
        let needs_value = flags & 2 != 0;
        let traits = Traits { finish, needs_value, migrate: true, ..Traits::default() };
        let interval_ms = *script.pick(&[7, 0, u64::MAX]);
        let schedules =
            vec![Schedule { name: "s".into(), interval_ms, wall_clock: flags & 4 != 0 }];
        Self { script, info: FunctionInfo { traits, state_version: 0, schedules } }
    }

    fn strays(&mut self) -> bool {
        self.script.byte() >= 192
    }

    fn about(&mut self, count: usize) -> usize {
        if self.strays() { self.script.below(count + 3) } else { count }
    }

    fn numbers(&mut self, count: usize, usual: i64) -> Vec<i64> {
        let numbers = [usual, -2, -1, 0, 1, 2, 50, 90, NOW, i64::MAX, i64::MIN];
        (0..self.about(count)).map(|_| *self.script.pick(&numbers)).collect()
    }

    fn indexes(&mut self, count: usize, bound: usize) -> Vec<u32> {
        let bound = self.about(bound).max(1);
        let index = |usual| ((usual + self.script.below(bound)) % bound) as u32;
        let mut indexes: Vec<_> = (0..count).map(index).collect();
        if !self.strays() {
            indexes.sort_unstable();
        }
        indexes
    }

    fn cells(&mut self, count: usize) -> Column {
        let samples: [&[u8]; 9] =
            [b"1", b"2", b"\"out\"", b"{\"a\":1}", b"null", b"", b"\xff\x00", b"{", &[b'7'; 600]];
        self.cells_of(count, &samples)
    }

    fn cells_of(&mut self, count: usize, samples: &[&[u8]]) -> Column {
        let mut data = Vec::new();
        let mut lengths = Vec::new();
        for _ in 0..self.about(count) {
            let cell = match self.script.below(samples.len() + 3).checked_sub(samples.len()) {
                None => *self.script.pick(samples),
                Some(0) => self.script.part(),
                Some(absent) => {
                    lengths.push(-(absent as i32));
                    continue;
                }
            };
            data.extend_from_slice(cell);
            lengths.push(cell.len() as i32);
        }
        Column::from_parts(data, lengths).expect("the lengths are those of the cells")
    }

    fn failure(&mut self, rows: usize) -> Option<RowFailure> {
        self.strays().then(|| RowFailure { row: self.indexes(1, rows)[0], message: "no".into() })
    }

    fn checked<T>(
        &mut self,
        rows: usize,
        result: impl FnOnce(&mut Self) -> T,
    ) -> Result<Checked<T>, Trap> {
        if self.strays() {
            let kind = *self.script.pick(&[TrapKind::Crashed, TrapKind::TimedOut]);
            return Err(Trap { kind, message: "trap".into() });
        }
        let result = result(self);
        Ok(Checked { result, failures: (0..2).filter_map(|_| self.failure(rows)).collect() })
    }

    fn emitted(&mut self, parents: usize) -> Emitted {
        let count = self.about(parents);
        let fields = self.strays().then(|| ("headers".to_owned(), self.cells(count)));
        Emitted {
            parents: self.indexes(count, parents),
            ports: if self.strays() { self.indexes(count, 2) } else { Vec::new() },
            keys: self.cells(count),
            values: self.cells(count),
            timestamps: self.numbers(count, 0),
            fields: fields.into_iter().collect(),
        }
    }

    fn writes(&mut self, events: usize) -> Writes {
        let count = self.about(1);
        Writes {
            events: self.indexes(count, events),
            stores: self.indexes(count, 1),
            keys: self.cells(count),
            values: self.cells(count),
        }
    }
}

impl Guest for Scripted<'_> {
    fn info(&self, _: usize) -> &FunctionInfo {
        &self.info
    }

    fn filter(&mut self, call: Call<'_>) -> Result<Checked<Vec<u32>>, Trap> {
        let rows = call.keys.len();
        let kept = self.about(rows);
        self.checked(rows, |guest| guest.indexes(kept, rows))
    }

    fn map_values(&mut self, call: Call<'_>) -> Result<Checked<Column>, Trap> {
        let fields =
            ["key", "topic", "partition", "offset", "headers", "window-start", "window-end"];
        let field = call.host.fetch(0, self.script.pick(&fields));
        assert_eq!(field.map(|cells| cells.len()), Some(call.keys.len()));
        self.checked(call.keys.len(), |guest| guest.cells(call.keys.len()))
    }

    fn flat_map(&mut self, call: Call<'_>) -> Result<Checked<Emitted>, Trap> {
        self.checked(call.keys.len(), |guest| guest.emitted(call.keys.len()))
    }

    fn branch(&mut self, call: Call<'_>) -> Result<Checked<Vec<i64>>, Trap> {
        self.checked(call.keys.len(), |guest| guest.numbers(call.keys.len(), 1))
    }

    fn select_key(&mut self, call: Call<'_>) -> Result<Checked<Column>, Trap> {
        // It also chooses topics.
        let samples: [&[u8]; 5] = [b"\"out\"", b"1", b"{\"a\":1}", b"null", b"{"];
        self.checked(call.keys.len(), |guest| guest.cells_of(call.keys.len(), &samples))
    }

    fn select_timestamp(&mut self, call: Call<'_>) -> Result<Checked<Vec<i64>>, Trap> {
        self.branch(call)
    }

    fn select_partition(&mut self, call: Call<'_>, _: u32) -> Result<Checked<Vec<i64>>, Trap> {
        self.checked(call.keys.len(), |guest| guest.numbers(call.keys.len(), 0))
    }

    fn join(&mut self, call: Call<'_>, _: Pairs<'_>) -> Result<Checked<Column>, Trap> {
        self.map_values(call)
    }

    fn fold(&mut self, _: Call<'_>, _: &Column, plan: &FoldPlan) -> Result<Folded, Trap> {
        let count = |op| plan.ops.iter().filter(|&&other| other == op as u8).count();
        let folded = self.checked(0, |guest| Folded {
            states: guest.cells(count(FoldOp::Encode)),
            results: guest.cells(count(FoldOp::Finish)),
            emptied: guest.failure(plan.ops.len()).map(|step| step.row).into_iter().collect(),
            failure: guest.failure(plan.ops.len()),
        });
        folded.map(|checked| checked.result)
    }

    fn migrate(&mut self, call: Call<'_>, _: u32) -> Result<Checked<Column>, Trap> {
        self.map_values(call)
    }

    fn process(&mut self, call: Call<'_>, events: Events<'_>) -> Result<Effects, Trap> {
        let rows = call.keys.len();
        let store = self.indexes(1, 2)[0];
        call.host.get(store, self.cells(1)).map_err(Trap::crashed)?;
        if self.strays() {
            let mut bound = || self.cells(1).iter().next().flatten().map(<[u8]>::to_vec);
            let start = bound();
            let end = bound();
            let reverse = self.strays();
            let span = Span { start, end, reverse, limit: *self.script.pick(&[5, 0, u32::MAX]) };
            call.host.scan(store, span, self.writes(rows)).map_err(Trap::crashed)?;
        }
        let count = self.about(usize::from(events.kinds[0] == 0));
        let timers = TimerChanges {
            events: self.indexes(count, rows),
            ops: (0..count).map(|_| *self.script.pick(&[1, 0, 2, 3])).collect(),
            keys: self.cells(count),
            names: self.cells(count),
            at: self.numbers(count, call.timestamps[0].saturating_add(20)),
        };
        let done = self.about(rows) as u32;
        let failure = self.failure(1).map(|one| one.message);
        Ok(Effects { done, failure, output: self.emitted(rows), unsent: self.writes(rows), timers })
    }
}
