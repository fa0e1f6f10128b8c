//! Whatever a guest returns, and whatever is on an internal topic, a task does not panic.

use rand::prelude::*;
use weir_engine::column::Column;
use weir_engine::counters::DropReason;
use weir_engine::guest::*;
use weir_engine::record::{Input, Record};
use weir_engine::{Driver, DriverConfig, TaskError};
use weir_pipeline::manifest::Traits;

use crate::cluster::{Cluster, NOW, topology};

/// Mostly plausible, so that its answers get past the first check.
struct Hostile {
    random: StdRng,
    info: FunctionInfo,
}

impl Hostile {
    fn about(&mut self, count: usize) -> usize {
        if self.random.random_bool(0.97) { count } else { self.random.random_range(0..count + 3) }
    }

    fn number(&mut self) -> i64 {
        *[-2, -1, 0, 0, 1, 1, 2, 50, 90, i64::MAX, i64::MIN].choose(&mut self.random).unwrap()
    }

    fn numbers(&mut self, count: usize) -> Vec<i64> {
        (0..self.about(count)).map(|_| self.number()).collect()
    }

    fn indexes(&mut self, count: usize, bound: usize) -> Vec<u32> {
        let bound = self.about(bound).max(1) as u32;
        let mut indexes: Vec<_> = (0..count).map(|_| self.random.random_range(0..bound)).collect();
        if self.random.random_bool(0.97) {
            indexes.sort_unstable();
        }
        indexes
    }

    fn cells(&mut self, count: usize) -> Column {
        let samples: [&[u8]; 9] =
            [b"1", b"2", b"\"out\"", b"{\"a\":1}", b"null", b"", b"\xff\x00", b"{", &[b'7'; 600]];
        let mut data = Vec::new();
        let mut lengths = Vec::new();
        for _ in 0..self.about(count) {
            let sample = samples.get(self.random.random_range(0..samples.len() + 2));
            data.extend_from_slice(sample.copied().unwrap_or_default());
            lengths
                .push(sample.map_or(self.random.random_range(-2..0), |sample| sample.len() as i32));
        }
        Column::from_parts(data, lengths).unwrap()
    }

    fn failure(&mut self, rows: usize) -> Option<RowFailure> {
        self.random
            .random_bool(0.1)
            .then(|| RowFailure { row: self.indexes(1, rows)[0], message: "no".into() })
    }

    fn checked<T>(
        &mut self,
        rows: usize,
        result: impl FnOnce(&mut Self) -> T,
    ) -> Result<Checked<T>, Trap> {
        if self.random.random_bool(0.05) {
            let kind = *[TrapKind::Crashed, TrapKind::TimedOut].choose(&mut self.random).unwrap();
            return Err(Trap { kind, message: "trap".into() });
        }
        Ok(Checked {
            result: result(self),
            failures: (0..2).filter_map(|_| self.failure(rows)).collect(),
        })
    }

    fn emitted(&mut self, parents: usize) -> Emitted {
        let count = self.random.random_range(0..4);
        let fields =
            self.random.random_bool(0.1).then(|| ("headers".to_owned(), self.cells(count)));
        Emitted {
            parents: self.indexes(count, parents),
            ports: if self.random.random_bool(0.9) { Vec::new() } else { self.indexes(count, 2) },
            keys: self.cells(count),
            values: self.cells(count),
            timestamps: self.numbers(count),
            fields: fields.into_iter().collect(),
        }
    }

    fn writes(&mut self, events: usize) -> Writes {
        let count = self.random.random_range(0..3);
        Writes {
            events: self.indexes(count, events),
            stores: self.indexes(count, 1),
            keys: self.cells(count),
            values: self.cells(count),
        }
    }
}

impl Guest for Hostile {
    fn info(&self, _: usize) -> &FunctionInfo {
        &self.info
    }

    fn filter(&mut self, call: Call<'_>) -> Result<Checked<Vec<u32>>, Trap> {
        self.checked(call.keys.len(), |guest| guest.indexes(1, call.keys.len()))
    }

    fn map_values(&mut self, call: Call<'_>) -> Result<Checked<Column>, Trap> {
        for name in ["key", "topic", "partition", "offset", "headers", "window-start", "window-end"]
        {
            assert_eq!(call.host.fetch(0, name).unwrap().len(), call.keys.len());
        }
        self.checked(call.keys.len(), |guest| guest.cells(call.keys.len()))
    }

    fn flat_map(&mut self, call: Call<'_>) -> Result<Checked<Emitted>, Trap> {
        self.checked(call.keys.len(), |guest| guest.emitted(call.keys.len()))
    }

    fn branch(&mut self, call: Call<'_>) -> Result<Checked<Vec<i64>>, Trap> {
        self.checked(call.keys.len(), |guest| guest.numbers(call.keys.len()))
    }

    fn select_key(&mut self, call: Call<'_>) -> Result<Checked<Column>, Trap> {
        self.map_values(call)
    }

    fn select_timestamp(&mut self, call: Call<'_>) -> Result<Checked<Vec<i64>>, Trap> {
        self.branch(call)
    }

    fn select_partition(&mut self, call: Call<'_>, _: u32) -> Result<Checked<Vec<i64>>, Trap> {
        self.branch(call)
    }

    fn join(&mut self, call: Call<'_>, _: Pairs<'_>) -> Result<Checked<Column>, Trap> {
        self.map_values(call)
    }

    fn fold(&mut self, _: Call<'_>, _: &Column, plan: &FoldPlan) -> Result<Folded, Trap> {
        let count = |op| plan.ops.iter().filter(|&&other| other == op as u8).count();
        let steps = plan.ops.len();
        let folded = self.checked(0, |guest| Folded {
            states: guest.cells(count(FoldOp::Encode)),
            results: guest.cells(count(FoldOp::Finish)),
            emptied: guest.failure(steps).map(|step| step.row).into_iter().collect(),
            failure: guest.failure(steps),
        });
        folded.map(|checked| checked.result)
    }

    fn migrate(&mut self, call: Call<'_>, _: u32) -> Result<Checked<Column>, Trap> {
        self.map_values(call)
    }

    fn process(&mut self, call: Call<'_>, _: Events<'_>) -> Result<Effects, Trap> {
        let events = call.keys.len();
        if self.random.random_bool(0.2) {
            let store = self.indexes(1, 2)[0];
            call.host.get(store, self.cells(1)).map_err(Trap::crashed)?;
            let mut bound = || self.cells(1).iter().next().flatten().map(<[u8]>::to_vec);
            let span = Span {
                start: bound(),
                end: bound(),
                reverse: self.random.random(),
                limit: self.number() as u32,
            };
            call.host.scan(store, span, self.writes(events)).map_err(Trap::crashed)?;
        }
        let count = usize::from(self.random.random_bool(0.3));
        let ops = self.indexes(count, 3).into_iter().map(|op| op as u8).collect();
        let timers = TimerChanges {
            events: self.indexes(count, events),
            ops,
            keys: self.cells(count),
            names: self.cells(count),
            at: self.numbers(count),
        };
        let done = self.about(events) as u32;
        let failure = self.failure(1).map(|failure| failure.message);
        Ok(Effects {
            done,
            failure,
            output: self.emitted(events),
            unsent: self.writes(events),
            timers,
        })
    }
}

const EVERY_CALL: &str = "on_error: { dead_letter: dead }
nodes:
  in: { stream: in }
  timed: { stream: timed, timestamp: p.f, to: { topic: { using: p.f, allow: [out] }, partitioner: p.f } }
  rows: { table: rows }
  kept: { from: in, filter: p.f }
  mapped: { from: in, map_values: p.f, to: { topic: longs, value_format: long } }
  split: { from: in, flat_map: p.f, key_format: int, to: out }
  routed: { from: in, branch: { using: p.f, ports: [a] } }
  sums: { from: in, aggregate: p.f, group_by: p.f, store: { ttl: 20ms } }
  visits: { from: in, aggregate: p.f, window: { session: 9ms, grace: 5ms }, emit: final, to: out }
  slides: { from: in, aggregate: p.f, window: { sliding: 9ms, grace: 5ms }, to: out }
  changed: { from: rows, map_values: p.f }
  some: { from: changed, filter: p.f }
  groups: { from: some, aggregate: p.f, group_by: p.f, on_error: skip, to: out }
  pairs: { from: in, join: { with: timed, type: outer, within: 9ms, grace: 0s, using: p.f }, to: out }
  both: { from: rows, join: { with: sums, type: outer, using: p.f }, to: out }
  linked: { from: rows, join: { with: some, type: left, by: p.f }, to: out }
  own: { from: in, process: { using: p.f, stores: { s: { ttl: 9ms } }, reads: [rows], ports: [a] }, to: out }";

#[test]
fn a_guest_that_breaks_the_contract_only_fails_records() {
    let topology = topology(EVERY_CALL);
    let topic = |name| topology.topics.iter().position(|topic| topic.name == name).unwrap();
    let mut errors = 0;
    let mut outputs = 0;
    for seed in 0..150 {
        println!("seed {seed}");
        let mut random = StdRng::seed_from_u64(seed);
        let traits = Traits {
            finish: random.random(),
            migrate: true,
            needs_value: random.random(),
            ..Traits::default()
        };
        let schedules = vec![Schedule {
            name: "s".into(),
            interval_ms: *[0, 7, u64::MAX].choose(&mut random).unwrap(),
            wall_clock: random.random(),
        }];
        let mut guest =
            Hostile { random, info: FunctionInfo { traits, state_version: 0, schedules } };
        let mut cluster = Cluster::with(EVERY_CALL, 2, |config| config.max_record_bytes = 700);
        let mut driver = Driver::new(
            topology.clone(),
            DriverConfig { partitions: 2, max_record_bytes: 700, ..DriverConfig::default() },
        )
        .unwrap();
        for time in 0..60 {
            let name = *["in", "in", "timed", "rows"].choose(&mut guest.random).unwrap();
            let key = guest.number().to_string();
            driver.push(
                topic(name),
                Record {
                    key: Some(key.as_bytes()),
                    value: Some(b"1"),
                    headers: &[],
                    timestamp: time,
                },
            );
            cluster.send(name, &key, "1", time);
            if time % 20 == 19 {
                driver.run(&mut guest, NOW + time, &mut |_, _, _| outputs += 1).unwrap();
                guest.info.state_version += 1;
            }
        }
        driver.drain(&mut guest, NOW + 60, &mut |_, _, _| outputs += 1).unwrap();
        errors +=
            driver.counters().values().map(|counts| counts.dropped(DropReason::Error)).sum::<u64>();
        // The driver takes this graph a record at a time, and the cluster in batches.
        cluster.guest = Box::new(guest);
        cluster.settle();
    }
    assert!(errors > 1000 && outputs > errors, "{errors} errors and {outputs} outputs");
}

#[test]
fn foreign_bytes_on_an_internal_topic_stop_the_task_cleanly() {
    let random = &mut StdRng::seed_from_u64(1);
    let kinds = Vec::from_iter((0x10..0x23).chain(0x30..=0xff));
    let mut refused = 0;
    for _ in 0..300 {
        let mut cluster = Cluster::new(
            "nodes:
              rows: { table: rows }
              others: { table: others }
              groups: { from: rows, count: {}, group_by: { field: g } }
              linked: { from: rows, join: { with: others, by: { field: g } } }",
            1,
        );
        let topic = cluster.topic(
            ["app.groups.repartition", "app.linked.subscriptions", "app.linked.answers"]
                .choose(random)
                .unwrap(),
        );
        let mut value: Vec<u8> = (0..random.random_range(0..14))
            .map(|_| *[0, 1, 2, 0x7f, 0xff].choose(random).unwrap())
            .collect();
        // A kind, and this deployment: the task would wait for any other.
        value.splice(0..0, [*kinds.choose(random).unwrap(), 0]);
        let mut input = Input::new(0);
        input.push(0, Record { key: Some(b"k"), value: Some(&value), headers: &[], timestamp: 1 });
        let pushed = cluster.members[0].task.push(topic, input, &mut *cluster.guest, NOW);
        match pushed.and_then(|()| cluster.step()) {
            Ok(_) => {}
            Err(TaskError::Store(_) | TaskError::Fatal(_)) => refused += 1,
            Err(other) => panic!("{other} for {value:?}"),
        }
    }
    assert!(refused > 100, "{refused}");
}
