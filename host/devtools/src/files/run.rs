//! One run of a pipeline in memory, whose failures name lines of its input.

use std::sync::Arc;

use anyhow::anyhow;
use weir_application::Application;
use weir_common::Error;
use weir_engine::late::LateByNode;
use weir_engine::record::Record;
use weir_engine::{Driver, DriverConfig, Failure, OnOutput, TaskError, format};
use weir_pipeline::topology::{JoinType, Op, StoreId, TopicId, Topology};
use weir_wasm::WasmGuest;

use super::input::Batch;
use super::output;
use super::state::InitialState;

pub const LARGE_BATCH: usize = 1024;
/// How many of the failures that `on_error` survives are logged. The rest are only counted.
const MOST_WARNINGS: usize = 10;

/// Takes each record written to a `to` or dead-letter topic.
pub type Sink<'a> = dyn FnMut(TopicId, Record<'_>) + 'a;

/// A pipeline that runs in memory.
pub struct FileRun {
    topology: Arc<Topology>,
    driver: Driver,
    guest: WasmGuest,
    /// Records so far, which is the next one's rank.
    fed: u64,
    warnings: usize,
}

impl FileRun {
    pub fn start(
        application: &Application,
        partitions: u32,
        batch_rows: usize,
        state: Option<&InitialState>,
    ) -> Result<Self, Error> {
        let topology = application.pipeline().topology.clone();
        let codecs = application.schemas().offline();
        let config = DriverConfig { partitions, batch_rows, codecs, ..DriverConfig::default() };
        let mut driver = Driver::new(topology.clone(), config).map_err(super::invalid)?;
        let mut guest = application.guest()?;
        state.map_or(Ok(()), |state| state.load(&topology, &mut driver, &mut guest))?;
        Ok(Self { topology, driver, guest, fed: 0, warnings: 0 })
    }

    pub fn add_worker(&mut self, application: &Application) -> Result<(), Error> {
        self.driver.add_helper(Box::new(application.guest()?));
        Ok(())
    }

    pub fn time_unit_warning(&self) -> Option<String> {
        self.driver.time_unit_warning()
    }

    pub fn take_late(&mut self) -> LateByNode {
        self.driver.take_late()
    }

    pub fn records_fed(&self) -> u64 {
        self.fed
    }

    pub fn feed(&mut self, batch: &Batch, now_ms: i64, sink: &mut Sink<'_>) -> anyhow::Result<()> {
        for (row, &topic) in batch.topics.iter().enumerate() {
            self.driver.push(topic, batch.records.get(row));
        }
        self.drive(batch, sink, |driver, guest, out| driver.run(guest, now_ms, out))
    }

    /// Fires the wall-clock timers that are due.
    pub fn tick(&mut self, now_ms: i64, sink: &mut Sink<'_>) -> anyhow::Result<()> {
        self.feed(&Batch::default(), now_ms, sink)
    }

    pub fn advance(&mut self, to: i64, now_ms: i64, sink: &mut Sink<'_>) -> anyhow::Result<()> {
        let nothing = Batch::default();
        self.drive(&nothing, sink, |driver, guest, out| driver.advance(to, guest, now_ms, out))
    }

    pub fn drain(&mut self, now_ms: i64, sink: &mut Sink<'_>) -> anyhow::Result<()> {
        self.drive(&Batch::default(), sink, |driver, guest, out| driver.drain(guest, now_ms, out))
    }

    /// `batch` is what has been pushed for `work` to process.
    fn drive(
        &mut self,
        batch: &Batch,
        sink: &mut Sink<'_>,
        work: impl FnOnce(&mut Driver, &mut WasmGuest, &mut OnOutput<'_>) -> Result<(), TaskError>,
    ) -> anyhow::Result<()> {
        let first_rank = self.fed;
        self.fed += batch.lines.len() as u64;
        let describe = |failure: &Failure| {
            let row = failure.rank.and_then(|rank| rank.checked_sub(first_rank));
            match row.and_then(|row| batch.lines.get(row as usize)) {
                Some(line) => format!("{}:{line}: {failure}", batch.file),
                None => failure.to_string(),
            }
        };
        let result =
            work(&mut self.driver, &mut self.guest, &mut |topic, _, record| sink(topic, record));
        for failure in self.driver.take_failures().iter().take(MOST_WARNINGS - self.warnings) {
            self.warnings += 1;
            tracing::warn!("{}", describe(failure));
        }
        result.map_err(|error| match error {
            TaskError::Halted(failure) => anyhow!(describe(&failure)),
            error => error.into(),
        })
    }

    /// Returns each of the store's entries as a JSON object.
    pub fn entries(&mut self, store: StoreId) -> anyhow::Result<Vec<Vec<u8>>> {
        let spec = &self.topology.stores[store];
        let entries = self.driver.entries(store, &mut self.guest)?;
        let value_format = format::held(spec.value_format);
        Ok(entries
            .iter()
            .map(|entry| output::entry(entry, spec.key_format, value_format))
            .collect())
    }

    /// A line for each node and reason.
    pub fn drops(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (node, counts) in self.driver.counters() {
            for (reason, count) in counts.drops() {
                let count = super::records(count);
                let reason = reason.name().replace('_', " ");
                lines.push(format!("`{node}` dropped {count}: {reason}"));
            }
        }
        lines
    }

    /// Whether some node keeps results to itself until time passes.
    pub fn holds_results_back(&self) -> bool {
        self.topology.operators.iter().any(|operator| match &operator.op {
            Op::Aggregate(aggregate) => aggregate.emit_final,
            Op::Materialize(table) => table.emit_final,
            Op::StreamJoin(join) => join.joiner.join_type != JoinType::Inner,
            Op::LookupJoin(join) => join.grace.is_some(),
            Op::Throttle { .. } => true,
            _ => false,
        })
    }
}
