//! What one instance says of its own tasks, to `/v1/status` and `/metrics`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use weir_engine::counters::Counts;
use weir_engine::query;
use weir_kafka::{Offsets, Partition};
use weir_runtime::query::{Reading, View};
use weir_runtime::telemetry::status::{Notes, OrderWait, RestoreProgress, TaskPhase, TaskState};

use crate::Service;

const KAFKA_TIME: Duration = Duration::from_secs(2);

/// What one instance says of itself and its tasks.
#[derive(Serialize, Deserialize)]
pub struct InstanceReport {
    pub version: String,
    pub ready: bool,
    pub tasks: BTreeMap<u32, TaskReport>,
    /// The standbys that are on their way to their first whole copy.
    pub warming: BTreeMap<u32, RestoreProgress>,
    pub notes: Notes,
    pub nodes: BTreeMap<String, NodeCounts>,
}

/// The records that one node has taken and dropped since the instance started.
#[derive(Default, Serialize, Deserialize)]
pub struct NodeCounts {
    pub records: u64,
    /// The dropped records, by reason.
    pub dropped: BTreeMap<String, u64>,
}

/// What an instance says of one of its tasks.
#[derive(Serialize, Deserialize)]
pub struct TaskReport {
    pub phase: TaskPhase,
    pub worker: usize,
    pub error: Option<String>,
    pub restore: Option<RestoreProgress>,
    /// Whether the task is open, and its worker in touch with the group.
    pub is_served: bool,
    /// Where it stands in its inputs, once this instance has a copy of its state.
    pub inputs: Option<Vec<InputReport>>,
    pub windows: Vec<WindowsReport>,
    pub waiting: Vec<OrderWait>,
}

/// Where a task stands in one input.
#[derive(Serialize, Deserialize)]
pub struct InputReport {
    pub topic: String,
    /// The next offset to read, as committed.
    offset: i64,
    #[serde(skip)]
    rows_per_record: i64,
    pub lag: Option<i64>,
}

/// How far one store's windows have closed.
#[derive(Serialize, Deserialize)]
pub struct WindowsReport {
    pub store: String,
    pub closed_before: Option<i64>,
    held_by: u32,
}

impl TaskReport {
    fn new(view: &View, task: u32, state: TaskState) -> Self {
        let TaskState { worker, phase, error, restore, waiting } = state;
        let read = |stale| view.read(Some(task), stale, |reading| progress(task, reading)).ok();
        let current = read(false);
        let is_served = current.is_some();
        let (inputs, windows) = current.or_else(|| read(true)).unzip();
        let windows = windows.unwrap_or_default();
        Self { phase, worker, error, restore, is_served, inputs, windows, waiting }
    }

    pub fn lag(&self) -> Option<i64> {
        self.inputs.as_ref()?.iter().map(|input| input.lag).sum()
    }
}

fn progress(task: u32, reading: &Reading<'_>) -> (Vec<InputReport>, Vec<WindowsReport>) {
    let topology = reading.deployment.topology();
    let layout = &reading.deployment.plan.layout;
    let inputs = (reading.progress.offsets.iter()).map(|(topic, &offset)| InputReport {
        topic: topic.clone(),
        offset,
        rows_per_record: reading.progress.rows_per_record(topic),
        lag: None,
    });
    let windows = query::open_windows(topology, layout, task, reading.progress).into_iter();
    let windows = windows.map(|open| WindowsReport {
        store: topology.stores[open.store].label.clone(),
        closed_before: open.closed_before,
        held_by: open.held_by,
    });
    (inputs.collect(), windows.collect())
}

pub async fn own_report(service: &Service) -> InstanceReport {
    let handle = &service.handle;
    let view = service.view().ok();
    let mut tasks = BTreeMap::new();
    if let Some(view) = &view {
        let states = handle.telemetry().status.tasks().into_iter();
        tasks.extend(states.map(|(task, state)| (task, TaskReport::new(view, task, state))));
        for error in tasks.values_mut().filter_map(|report| report.error.as_mut()) {
            *error = view.deployment().application.redact(error);
        }
    }
    let inputs = tasks.iter_mut().flat_map(|(&task, report)| {
        report
            .inputs
            .iter_mut()
            .flatten()
            .map(move |input| (Partition::new(&input.topic, task), input))
    });
    let inputs: Vec<_> = inputs.collect();
    let ends = ends(service, inputs.iter().map(|(partition, _)| partition.clone()).collect()).await;
    for (partition, input) in inputs {
        input.lag =
            ends.get(&partition).map(|end| (end - input.offset).max(0) * input.rows_per_record);
    }
    InstanceReport {
        version: env!("CARGO_PKG_VERSION").into(),
        ready: view.is_some_and(|view| view.is_ready()),
        tasks,
        warming: handle.telemetry().status.warming(),
        notes: handle.telemetry().status.notes(),
        nodes: handle.telemetry().metrics.nodes.lock().iter().map(node_counts).collect(),
    }
}

fn node_counts((node, counts): (&String, &Counts)) -> (String, NodeCounts) {
    let dropped = counts.drops().map(|(reason, count)| (reason.name().to_owned(), count));
    (node.clone(), NodeCounts { records: counts.records, dropped: dropped.collect() })
}

/// Returns where `partitions` end. For those that Kafka does not tell in time, it gives what Kafka
/// told last.
async fn ends(service: &Service, partitions: Vec<Partition>) -> Offsets {
    let cluster = Arc::clone(&service.cluster);
    let ends = tokio::task::spawn_blocking(move || cluster.ends(&partitions).unwrap_or_default());
    let told = timeout(KAFKA_TIME, ends).await.ok().and_then(Result::ok).unwrap_or_default();
    let mut known = service.ends.lock();
    known.extend(told);
    known.clone()
}
