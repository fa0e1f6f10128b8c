//! Reports how far one task has closed each store's windows, and what it waits for.

use weir_pipeline::topology::{Layout, Op, OperatorId, StoreId, StoreKind, Topology};

use crate::operator::repartition;
use crate::progress::Progress;

/// How far one task has closed the windows of one store.
#[derive(Debug, PartialEq, Eq)]
pub struct OpenWindows {
    /// The windowed store that this describes.
    pub store: StoreId,
    /// Windows that end before this time are closed. It is `None` until any could be.
    pub closed_before: Option<i64>,
    /// The partition in which time must pass for more to close: the task's own, or where windows
    /// cross a repartition, that of the slowest writer.
    pub held_by: u32,
}

/// Reads from a task's record how far it has closed each windowed store that the user knows.
pub fn open_windows(
    topology: &Topology,
    layout: &Layout,
    task: u32,
    progress: &Progress,
) -> Vec<OpenWindows> {
    let clock = |id: OperatorId| progress.clocks.get(&topology.operators[id].key);
    let slowest_writer = |owner: OperatorId| {
        let receiver = topology.operators[owner].shape.window?.closed_by;
        let Op::Receive { topic } = topology.operators[receiver].op else { return None };
        let (writer, _) = topology.sender(topic)?;
        let writers = layout.stages[topology.stage_of_operators()[writer]];
        Some(clock(receiver).map_or(0, |clock| repartition::slowest_writer(clock, writers)))
    };
    let stores = topology.stores.iter().enumerate();
    stores
        .filter(|(_, spec)| matches!(spec.kind, StoreKind::Windowed(_)))
        // weir's own bookkeeping follows a store that the user knows.
        .filter(|(_, spec)| task < layout.stages[spec.stage] && !spec.label.contains("._"))
        .map(|(store, spec)| OpenWindows {
            store,
            closed_before: clock(spec.owner)
                .map(|clock| clock.closed_before)
                .filter(|&end| end > 0),
            held_by: slowest_writer(spec.owner).unwrap_or(task),
        })
        .collect()
}
